"""A study's noise: one model per kind, made from the fields of the library's own classes."""

from collections.abc import Iterable
from dataclasses import fields
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Discriminator, Field, Tag, create_model

from pinklqr.noise import KINDS, Noise, noise_from_settings
from pinklqr.noise.guide import Guide
from pinklqr.study.guide import GuideKeys
from pinklqr.study.values import Matrix, Model, Number, count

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
