"""A study's movement primitive. Demonstrations become their mean and covariance as it is read."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_count
from pinklqr.noise.primitive import statistics
from pinklqr.study.values import Bounds, Matrices, Matrix, MatrixFile, Model, Number, count


class DemonstrationsFile(MatrixFile):
    """A table with a row per sample, one array of them all, one array each, or MATLAB's structs."""

    time: str | int | Literal[False] | None = Field(
        default=None, description="The name or number of the time's column, or false for none."
    )
    layout: str | None = Field(
        default=None,
        description="The axes of the arrays, such as TdN: samples, outputs, demonstrations.",
    )


class GuideKeys(Model):
    """Exploration guided by demonstrations, or by their mean and covariance at each step."""

    demonstrations: DemonstrationsFile | list[Any] | None = None
    steps: Annotated[int, count(2, limits.DENSE_STEPS)] | None = Field(
        default=None, description="To which demonstrations are stretched: horizon + 1."
    )
    mean: Matrix | None = None
    cov: Matrices | None = None
    tracking_gain: Matrix = Field(description="From the moved path to the action.")
    rate: Number | None = None
    weights: Matrix | None = None
    normals: Matrix | None = Field(default=None, description="A in A path <= b.")
    bounds: Bounds | None = Field(default=None, description="b, perhaps with a row per step.")

    @model_validator(mode="before")
    @classmethod
    def _from_demonstrations(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {key: value for key, value in given.items() if value is not None}
        if ("normals" in given) != ("bounds" in given):
            raise ValueError("constraints need both normals and bounds.")
        sources = given.keys() & {"demonstrations", "steps", "mean", "cov"}
        if sources == {"mean", "cov"}:
            return given
        if sources - {"steps"} != {"demonstrations"}:
            raise ValueError("give demonstrations, with or without steps, or else mean and cov.")
        paths, steps = given.pop("demonstrations"), given.pop("steps", None)
        if isinstance(paths, dict):
            paths = dict(DemonstrationsFile.model_validate(paths))
        mean, cov = statistics(paths, None if steps is None else as_count("steps", steps, 2))
        return given | {"mean": mean.tolist(), "cov": cov.tolist()}
