"""A study's noise: one model per kind, made from the fields of the library's own classes."""

from collections.abc import Iterable
from dataclasses import fields
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Discriminator, Field, Tag, create_model, model_validator

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_count
from pinklqr.noise import KINDS, Noise, noise_from_settings
from pinklqr.noise.guide import Guide
from pinklqr.noise.primitive import statistics
from pinklqr.study.values import Bounds, Matrices, Matrix, MatrixFile, Model, Number, count

# A study's movement primitive. Demonstrations become their mean and covariance as it is read.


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


INHERITED = "inherited"
# The type of a noise's field, and that of its key in a study. All else is a Matrix.
TYPES: dict[Any, Any] = {
    bool: bool,
    float: Number,
    int | None: Annotated[int, count(1)],
    Guide | None: GuideKeys,
}
MEANINGS = {
    "sigma": "The scale σ, in action units times `action_scale`: one number, or one per "
    "action, or for `parameter` one per entry of K. Default: 1, or less on a "
    "system with limits.",
    "beta": "The color β: 0 is white, 1 pink and 2 red. One number, or one per action.",
    "length": "Samples in one draw. A longer draw is cut off, and a shorter one is "
    "followed by independent draws. Default: T + 1.",
    "fmin": "The spectrum is flat below this frequency, in cycles per step.",
    "unit_variance": "Rescale the generator's variance, which exceeds σ², to σ².",
    "run_on": "The buffer persists across episodes, as in `pink-noise-rl`.",
    "theta": "θ, the pull towards zero.",
    "dt": "The noise's own step, whatever the plant's.",
    "stationary": "Start from the steady state, and not from zero.",
    "spectrum": "The density at evenly spaced frequencies from 0 to ½ cycle per step, "
    "joined by straight lines. All ones is white noise of variance 1.",
    "autocovariance": "r(0), r(1), …, and zero beyond.",
    "covariance": "E[z[t] z[u]], at least (T+1, T+1).",
    "power": "The variance at each frequency k / `length`, for k ≤ `length` / 2, with "
    "one column or one per action.",
    "resample_every": "Steps between draws of Δ. Default: once per episode.",
    "schedule": "Factors on σ, spread evenly from t = 0 to T and joined by straight lines. "
    "`[1, 0]` fades the noise out.",
    "random_scale": "`[low, high]`: a factor on σ is drawn for each episode, log-uniformly "
    "between these.",
    "guide": "A movement primitive that the noise drives.",
}


class NoiseKeys(Model):
    """Keys left out come from the level above, unless its kind differs."""

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in self if value is not None}

    def over(self, base: NoiseKeys) -> NoiseKeys:
        """These keys, with the rest from `base`. Another kind takes none: its σ differs."""
        inherited, given = base.given(), self.given()
        same_kind = given.get("kind", inherited["kind"]) == inherited["kind"]
        return noise_keys(**(inherited | given if same_kind else given))

    def with_sigma(self, sigma: float) -> NoiseKeys:
        return noise_keys(**self.given(), sigma=sigma)

    def build(self) -> Noise:
        return noise_from_settings(self.given())


def _key(name: str, default: Any) -> Any:
    """A key that is left out is None, so only its description can state the noise's default."""
    meaning = MEANINGS[name]
    if isinstance(default, bool | float) and "Default:" not in meaning:
        meaning += f" Default: `{str(default).lower().removesuffix('.0')}`."
    return Field(default=None, description=meaning)


def _model(
    name: str, doc: str | None, noises: Iterable[type[Noise]], **extra: Any
) -> type[NoiseKeys]:
    """A model with an optional key for each field of these noises."""
    keys: dict[str, Any] = {
        field.name: (TYPES.get(hints[field.name], Matrix) | None, _key(field.name, field.default))
        for noise, hints in ((noise, get_type_hints(noise)) for noise in noises)
        for field in fields(noise)
    }
    model = create_model(name, __base__=NoiseKeys, __doc__=doc, **extra, **keys)
    globals()[name] = model  # where pickle looks for it
    return model


MODELS = {
    kind: _model(
        noise.__name__,
        str(noise.__doc__).split("\n\n")[0],
        [noise],
        kind=(Literal[kind], Field(description="The exploration scheme.")),
    )
    for kind, noise in KINDS.items()
}
MODELS[INHERITED] = _model(
    "InheritedNoise", "Changes to the noise of the level above, colored at the top.", KINDS.values()
)


def noise_keys(kind: str = "colored", **keys: Any) -> NoiseKeys:
    """The keys of a noise, from values that are already valid."""
    _require_known(kind, keys)
    keys["kind"] = kind
    return MODELS[kind].model_construct(**keys)


def _require_known(kind: str, keys: dict[str, Any]) -> None:
    known = MODELS[kind].model_fields
    for key in keys.keys() & MODELS[INHERITED].model_fields.keys() - known.keys():
        raise ValueError(f"{kind} noise has no {key}. It takes {', '.join(list(known)[1:])}.")


def _normalise_kind(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    given = {key: value for key, value in given.items() if value is not None}
    if "kind" in given:
        given["kind"] = str(given["kind"]).lower()
        if given["kind"] not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS)}.")
        _require_known(given["kind"], given)
    return given


def _kind(given: Any) -> str:
    keys = given if isinstance(given, dict) else getattr(given, "__dict__", {})
    return str(keys.get("kind", INHERITED))


if TYPE_CHECKING:
    NoiseSettings = NoiseKeys
else:
    NoiseSettings = Annotated[
        reduce(or_, (Annotated[model, Tag(f"[{kind}]")] for kind, model in MODELS.items())),
        Discriminator(lambda given: f"[{_kind(given)}]"),
        BeforeValidator(_normalise_kind),
    ]
