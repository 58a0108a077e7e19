"""The study format. This one model gives validation, defaults and the JSON schema."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator

from pinklqr.audit.verdicts import Audit
from pinklqr.experiments._base import Experiment, OnSystem, declared
from pinklqr.experiments._step import Switch
from pinklqr.settings.system import Shared, System
from pinklqr.settings.values import Seed, SystemName, count
from pinklqr.study.figures import Figures

MOST_SYSTEMS = 40


def _section(model: type[Switch]) -> Any:
    """A field for which true or false may stand in for the whole section."""

    def expand(value: Any) -> Any:
        if isinstance(value, bool | str):
            return {"enabled": value}
        return {} if value is None else value

    switchable = BeforeValidator(expand, json_schema_input_type=model | bool | None)
    return Annotated[model, switchable], model(enabled=model.on_by_default)


class TopLevel(Shared):
    format_version: Annotated[Literal[1], count(1)] = 1
    seed: Seed = 0
    systems: dict[SystemName, System] = Field(min_length=1, max_length=MOST_SYSTEMS)
    figures: Annotated[Figures, BeforeValidator(lambda given: {} if given is None else given)] = (
        Figures()
    )

    @field_validator("systems", mode="wrap")
    @classmethod
    def _distinct_folders(cls, given: Any, validate: Any) -> Any:
        systems = validate(given)
        if len({name.casefold() for name in systems}) < len(given):
            raise ValueError("two names would share one folder on some disks. Rename one.")
        return systems

    @model_validator(mode="after")
    def _known_systems(self) -> Self:
        for section in self.experiments():
            for name in section.systems or [] if isinstance(section, OnSystem) else []:
                if name not in self.systems:
                    known, key = ", ".join(self.systems), f"{section.name()}.systems"
                    raise ValueError(f"{key}: there is no system {name!r}. Use {known}.")
        return self

    def experiments(self) -> list[Experiment]:
        """Those that are switched on."""
        return [value for _, value in self if isinstance(value, Experiment) and value.enabled]


SECTIONS: dict[str, type[Switch]] = {
    name: model
    for name, model in declared().items()
    if issubclass(model, Experiment) and model.is_section
} | {"audit": Audit}

if TYPE_CHECKING:

    class Study(TopLevel):
        audit: Audit

else:
    Study = create_model(
        "Study",
        __base__=TopLevel,
        __doc__="A pinklqr study.",
        **{name: _section(model) for name, model in SECTIONS.items()},
    )
