"""The top level of a study. experiments/_study.py adds a section for each experiment."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from pinklqr.study.system import Shared, System
from pinklqr.study.values import Episodes, Number, Section, Seed, Step, SystemName, count

# The `figures` section: how figures look, and in which formats they are saved.

Format = Literal["png", "svg", "pdf"]  # a report shows the first of these that there is
PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point
NARROWEST, WIDEST = 3.0, 20.0


def _inches(width: Any) -> Any:
    match = isinstance(width, str) and re.fullmatch(r"(\d+\.?\d*) *(in|cm|mm|pt)?", width.strip())
    if isinstance(width, str) and not match:
        raise ValueError(f"must be inches, or have a unit as in 8.5cm or 246pt; not {width!r}.")
    return float(match[1]) / PER_INCH[match[2] or "in"] if match else width


def _check_width(width: float) -> float:
    if not NARROWEST <= width <= WIDEST:
        raise ValueError(
            f"must be from {NARROWEST:g} to {WIDEST:g} inches, not {width:.3g}. "
            "Other units go after the number, as in 8.5cm or 246pt."
        )
    return width


def _sorted_formats(formats: Any) -> Any:
    given = [formats] if isinstance(formats, str) else formats
    if isinstance(given, list):
        given = {str(kind).lower().lstrip(".") for kind in given}
        if given and given <= set(get_args(Format)):
            return [kind for kind in get_args(Format) if kind in given]
    raise ValueError(f"must list one or more of {', '.join(get_args(Format))}.")


class Look(Step):
    """The settings that a figure's job depends on. Its formats are not among them."""

    width: Annotated[
        Number,
        BeforeValidator(_inches, json_schema_input_type=float | str),
        AfterValidator(_check_width),
    ] = Field(
        default=7.2, description="From 3 to 20 inches, or with a unit: `8.5cm`, `85mm`, `246pt`."
    )
    titles: bool = Field(
        default=True, description="Show each system's name, gain, start and horizon."
    )
    footnotes: bool = Field(default=True, description="Show the noise, and what the marks mean.")


class Figures(Look):
    """How figures look, and in which formats they are saved. See docs/figures.md."""

    formats: Annotated[list[Format], BeforeValidator(_sorted_formats)] = Field(
        default=["png", "pdf"], description="Any of `png`, `svg` and `pdf`."
    )

    @property
    def look(self) -> Look:
        return Look().but(**{key: getattr(self, key) for key in Look.model_fields})


MOST_SYSTEMS = 40


def section(model: type[Section]) -> Any:
    """A field for which true or false may stand in for the whole section."""

    def expand(value: Any) -> Any:
        if isinstance(value, bool | str):
            return {"enabled": value}
        return {} if value is None else value

    switchable = BeforeValidator(expand, json_schema_input_type=model | bool | None)
    default = model(enabled=model.on_by_default)
    summary = str(model.__doc__).split("\n\n")[0]
    return Annotated[model, switchable], Field(default=default, description=summary)


class AuditKeys(Section):
    """Checks of the stored results against independent evidence. See docs/results.md."""

    name = "audit"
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
