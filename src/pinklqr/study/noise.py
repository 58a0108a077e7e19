"""A study's noise: one model per kind, made from the fields of the library's own classes."""

from collections.abc import Iterable
from dataclasses import fields
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Discriminator, Tag, create_model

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


class NoiseKeys(Model):
    """Keys left out come from the level above, unless its kind differs."""

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in self if value is not None}

    def over(self, base: "NoiseKeys") -> "NoiseKeys":
        """These keys, with the rest from `base`. Another kind takes none: its σ differs."""
        inherited, given = base.given(), self.given()
        same_kind = given.get("kind", inherited["kind"]) == inherited["kind"]
        return noise_keys(**(inherited | given if same_kind else given))

    def with_sigma(self, sigma: float) -> "NoiseKeys":
        return noise_keys(**self.given(), sigma=sigma)

    def build(self) -> Noise:
        return noise_from_settings(self.given())


def _model(
    name: str, doc: str | None, noises: Iterable[type[Noise]], **extra: Any
) -> type[NoiseKeys]:
    """A model with an optional key for each field of these noises."""
    keys: dict[str, Any] = {
        field.name: (TYPES.get(hints[field.name], Matrix) | None, None)
        for noise, hints in ((noise, get_type_hints(noise)) for noise in noises)
        for field in fields(noise)
    }
    model = create_model(name, __base__=NoiseKeys, __doc__=doc, **extra, **keys)
    globals()[name] = model  # where pickle looks for it
    return model


MODELS = {
    kind: _model(
        noise.__name__, str(noise.__doc__).split("\n\n")[0], [noise], kind=(Literal[kind], ...)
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
