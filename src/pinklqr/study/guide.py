"""A study's movement primitive. Demonstrations become their mean and covariance as it is read."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_count
from pinklqr.noise.primitive import statistics
from pinklqr.study.values import Bounds, Matrices, Matrix, MatrixFile, Model, Number, count


class DemonstrationsFile(MatrixFile):
    """A file of N demonstrations, each with T samples of d outputs.

    - A table: a row per sample. A column named like `demo_id`, `trial` or `episode`, or else the
      first, tells the demonstrations apart. One named like `t`, `time (s)` or `step` is the time,
      and row numbers are skipped. The rest are outputs.
    - `.npy`, `.npz`: one array of them all, (N, T, d), or one array each, (T, d). A single output
      needs no axis.
    - `.mat`: the same, or a cell array of arrays or of structs, or a struct array. Of a struct it
      reads `pos`, as the LASA data set has it, or the field given as `name: demos.q`.

    An array named like `t` beside them is their time. Without a time, samples are evenly spaced.
    """

    time: str | int | Literal[False] | None = Field(
        default=None,
        description="The name of the time's column or array, or `false` for none. A column may "
        "go by its number, from 1 and without an index. It is asked for when no "
        "column is named as a time, and an output rises evenly and is not named x, "
        "y or z.",
    )
    layout: str | None = Field(
        default=None,
        description="The order of the axes, as in `TdN`, or `dT` for one array each. It is "
        "asked for when a .mat file has one array of them all, or when T is not the "
        "longest axis and neither a time nor differing lengths show which it is.",
    )


class GuideKeys(Model):
    """Exploration guided by demonstrations of d outputs. See docs/guided.md."""

    demonstrations: DemonstrationsFile | list[Any] | None = Field(
        default=None, description="Two or more paths, or a file of them."
    )
    steps: Annotated[int, count(2, limits.DENSE_STEPS)] | None = Field(
        default=None,
        description="The points to which each is stretched evenly in time. It must be T + 1. "
        "Default: as many as the longest has.",
    )
    mean: Matrix | None = Field(
        default=None, description="With `cov`, in place of demonstrations: their mean, (T+1, d)."
    )
    cov: Matrices | None = Field(
        default=None, description="Their covariance, (T+1, d, d), or variances, (T+1, d)."
    )
    tracking_gain: Matrix = Field(
        description="B, (m, d), which turns the moved path into an action."
    )
    rate: Number | None = Field(
        default=None,
        description="The kernel is exp(−rate (t − u)²), with time scaled to [0, 1]. Default: 50.",
    )
    weights: Matrix | None = Field(
        default=None,
        description="The primitive's (λ, β). Large weights pull the path towards zero where "
        "demonstrations vary. Default: `[6, 6]`.",
    )
    normals: Matrix | None = Field(
        default=None, description="Constraints, `normals` · path ≤ `bounds`, with a row for each."
    )
    bounds: Bounds | None = Field(
        default=None, description="One per constraint, or a row of those per step."
    )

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
