"""Whether a loop is stable, and saying so when it is not."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr.core.arrays import spectral_radius
from pinklqr.core.problem import Problem

# Rounding moves a double eigenvalue by 10⁻⁸, so one this close to the unit circle may be on it.
MARGIN = 1e-7

Stability = Literal["stable", "marginal", "unstable"]
Function = TypeVar("Function", bound=Callable[..., Any])


class StabilityWarning(UserWarning):
    """The answer is right for this horizon, but the loop behind it is not stable."""


class HasLoop:
    """An answer that rests on a gain, with the spectral radius of G − HK."""

    spectral_radius: float

    @property
    def stability(self) -> Stability:
        return stability(self.spectral_radius)

    @property
    def stable(self) -> bool:
        return self.stability == "stable"


def is_stable(radius: ArrayLike) -> NDArray[np.bool_]:
    return np.asarray(radius) < 1 - MARGIN


def stability(radius: float) -> Stability:
    return "stable" if is_stable(radius) else "marginal" if radius <= 1 + MARGIN else "unstable"


def loop_radius(problem: Problem, K: ArrayLike) -> float:
    """The spectral radius of G − HK, without the discount."""
    return float(spectral_radius(problem.G - problem.H @ problem.state_gain(K)))


def stability_note(radius: float) -> str:
    """A sentence for a loop that is not stable, and nothing for one that is."""
    return {
        "stable": "",
        "marginal": "The loop is marginal, and not stable: one of its modes does not decay.",
        "unstable": f"The loop is UNSTABLE: its spectral radius is {radius:.8g}.",
    }[stability(radius)]


def warns_unless_stable(function: Function) -> Function:
    """The public form of a function of (problem, K, …), which warns once per call."""

    @wraps(function)
    def public(problem: Problem, K: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        answer = function(problem, K, *args, **kwargs)
        if note := stability_note(loop_radius(problem, K)):
            warnings.warn(note, StabilityWarning, stacklevel=2)
        return answer

    public.__module__ = "pinklqr"  # where pickle looks for it
    return cast(Function, public)
