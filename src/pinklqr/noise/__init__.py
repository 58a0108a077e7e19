"""Noise models, and their settings as study and result files state them."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from pinklqr.noise.base import AdditiveNoise, GuidedNoise, Noise
from pinklqr.noise.colored import ColoredNoise
from pinklqr.noise.episode import EpisodeLike, EpisodeSpec
from pinklqr.noise.gaussian import GaussianNoise
from pinklqr.noise.guide import Guide
from pinklqr.noise.ornstein_uhlenbeck import OUNoise
from pinklqr.noise.parameter import ParameterNoise
from pinklqr.noise.primitive import MovementPrimitive
from pinklqr.noise.sinusoids import SinusoidNoise
from pinklqr.noise.white import WhiteNoise

__all__ = [
    "AdditiveNoise",
    "ColoredNoise",
    "EpisodeLike",
    "EpisodeSpec",
    "GaussianNoise",
    "GuidedNoise",
    "MovementPrimitive",
    "Noise",
    "OUNoise",
    "ParameterNoise",
    "SinusoidNoise",
    "WhiteNoise",
]

KINDS: dict[str, type[Noise]] = {
    "colored": ColoredNoise,
    "white": WhiteNoise,
    "ou": OUNoise,
    "gaussian": GaussianNoise,
    "sinusoids": SinusoidNoise,
    "parameter": ParameterNoise,
}


def noise_from_settings(settings: Mapping[str, Any]) -> Noise:
    """The model that {"kind": …, field: value, …} describes."""
    arguments = dict(settings)
    kind = arguments.pop("kind", "colored")
    known = [field.name for field in fields(KINDS[kind])]
    for name in arguments:
        if name not in known:
            raise ValueError(f"{kind} noise has no {name}. It takes {', '.join(known)}.")
    if "guide" in arguments:
        arguments["guide"] = Guide.from_settings(dict(arguments["guide"]))
    return KINDS[kind](**arguments)


def noise_settings(noise: Noise) -> dict[str, Any]:
    """The inverse of `noise_from_settings`, in plain numbers and lists."""
    kind = next((k for k, model in KINDS.items() if type(noise) is model), type(noise).__name__)
    values = {field.name: getattr(noise, field.name) for field in fields(noise)}
    return {"kind": kind} | {
        name: value.settings() if isinstance(value, Guide) else np.asarray(value).tolist()
        for name, value in values.items()
        if value is not None
    }
