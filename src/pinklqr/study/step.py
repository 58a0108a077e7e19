"""What the workflow needs to know of anything that it runs."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from pinklqr.io.results import Dataset
from pinklqr.study.values import Model, Seed

RESOLVED = "resolved"  # the context in which a job's own settings are read


def _not_in_a_study(value: Any, info: ValidationInfo) -> Any:
    if info.context != RESOLVED:
        raise ValueError("this key belongs elsewhere. Check its indentation.")
    return value


# For a setting that comes down from the study or the system, and that a section cannot give.
FromAbove = AfterValidator(_not_in_a_study)


class Step(Model):
    """A job's settings, with the work that they call for."""

    draws_at_random: ClassVar[bool] = False  # if not, the seed is left out and reruns nothing

    seed: SkipJsonSchema[Annotated[Seed | None, FromAbove]] = None

    _inputs: Mapping[str, Dataset] = PrivateAttr(default={})
    _threads: int = PrivateAttr(default=1)

    def but(self, **changes: Any) -> Self:
        """A copy with these settings, as `Problem.but` gives. Nothing cached is carried over."""
        fields = {key: getattr(self, key) for key in type(self).model_fields}
        changed: Any = self.model_construct(**fields | changes)
        changed.__pydantic_private__ = dict(self.__pydantic_private__ or {})
        return changed

    def with_inputs(self, inputs: Mapping[str, Dataset], threads: int = 1) -> Self:
        """A copy that has its rule's input files, by path, and may use so many processes."""
        copy = self.but()
        copy._inputs, copy._threads = inputs, threads
        return copy

    def inputs_from(self, experiment: str) -> list[Dataset]:
        """The inputs that this experiment made."""
        return [d for d in self._inputs.values() if d.attrs["experiment"] == experiment]

    def check(self) -> None:
        """Raise ValueError for what can be refused before any job starts."""

    def run(self) -> Dataset:
        raise NotImplementedError


class Section(Step):
    """A step that a study configures under its name, and can switch on or off."""

    on_by_default: ClassVar[bool] = False

    enabled: bool = Field(
        default=True,
        description="Whether it runs. `true` or `false` may stand for the whole section. "
        "Default: true, if the section is given.",
    )
