"""The `figures` section: how figures look, and in which formats they are saved."""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from pinklqr.study.step import Step
from pinklqr.study.values import Number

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
