"""The top level of a study. experiments/_study.py adds a section for each experiment."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pinklqr.study.figures import Figures
from pinklqr.study.step import Section
from pinklqr.study.system import Shared, System
from pinklqr.study.values import Episodes, Seed, SystemName, count

MOST_SYSTEMS = 40


def section(model: type[Section], description: str | None) -> Any:
    """A field for which true or false may stand in for the whole section."""

    def expand(value: Any) -> Any:
        if isinstance(value, bool | str):
            return {"enabled": value}
        return {} if value is None else value

    switchable = BeforeValidator(expand, json_schema_input_type=model | bool | None)
    default = model(enabled=model.on_by_default)
    return Annotated[model, switchable], Field(default=default, description=description)


class AuditKeys(Section):
    """Checks of the stored results against independent evidence. See docs/results.md."""

    on_by_default = True

    episodes: Episodes | None = Field(
        default=None, description="Per simulated check. Default: 20000, fewer for large problems."
    )
    paper_claims: bool = Field(
        default=False,
        description="Also judge the paper's claims. It needs the paper's systems and experiments.",
    )


class TopLevel(Shared):
    format_version: Annotated[Literal[1], count(1)] = Field(
        default=1, description="The version of this format."
    )
    seed: Seed = Field(default=0, description="The seed of all random draws.")
    systems: dict[SystemName, System] = Field(
        min_length=1,
        max_length=MOST_SYSTEMS,
        description="The systems, by name. A name has up to 64 letters, digits, spaces and `_ - "
        "+ .`, because it names a folder.",
    )
    figures: Annotated[Figures, BeforeValidator(lambda given: {} if given is None else given)] = (
        Field(
            default=Figures(), description="How figures look, and in which formats they are saved."
        )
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
        for key, value in self:
            chosen = (
                isinstance(value, Section) and value.enabled and getattr(value, "systems", None)
            )
            for name in chosen or []:
                if name not in self.systems:
                    known = ", ".join(self.systems)
                    raise ValueError(f"{key}.systems: there is no system {name!r}. Use {known}.")
        return self
