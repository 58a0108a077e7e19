"""Whether a loop is stable, and saying so when it is not."""

import os
import warnings
from collections.abc import Callable
from functools import wraps
from math import floor, log10
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr.model.loop import ClosedLoop
from pinklqr.model.problem import Problem
from pinklqr.model.system import LinearSystem

# A spectral radius from 1 − INSIDE to 1 + MARGIN is marginal. Rounding splits a double eigenvalue
# by 10⁻⁸ or so, which can only raise the radius.
INSIDE, MARGIN = 1e-8, 1e-7

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

Stability = Literal["stable", "marginal", "unstable"]


class StabilityWarning(UserWarning):
    """The answer is right for this horizon, but the loop behind it is not stable.

    Every function that takes a gain gives it. By the `spectral_radius` of G − HK, a loop's
    `stability` is "stable", "marginal" (from 1 − 10⁻⁸ to 1 + 10⁻⁷) or "unstable".
    """


class HasLoop:
    """An answer that depends on a gain, with the spectral radius of G − HK."""

    spectral_radius: float

    @property
    def stability(self) -> Stability:
        return stability(self.spectral_radius)

    @property
    def stable(self) -> bool:
        return self.stability == "stable"


def is_stable(radius: ArrayLike) -> NDArray[np.bool_]:
    """Whether each spectral radius is below 1 by more than rounding."""
    return np.asarray(radius) < 1 - INSIDE


def stability(radius: float) -> Stability:
    return "stable" if is_stable(radius) else "marginal" if radius <= 1 + MARGIN else "unstable"


def loop_radius(system: LinearSystem, K: ArrayLike) -> float:
    """The spectral radius of G − HK with any delay and lag, and without the discount."""
    return float(ClosedLoop.of(system, K).radii[0])


def settling_steps(states: int, radius: float) -> int:
    """A number of steps k after which a stable loop's transient is gone: radiusᵏ < e⁻⁸⁰."""
    return 10 * states + int(80 / (1 - radius))


def stability_note(radius: float) -> str:
    """A sentence for a loop that is not stable, with enough digits to tell its radius from 1."""
    if stability(radius) == "unstable":
        digits = max(3, 2 - floor(log10(np.fmin(radius, 2) - 1)))
        return f"The loop is unstable: its spectral radius is {radius:.{digits}g}."
    marginal = "The loop is marginal, and not stable: one of its modes does not decay."
    return "" if is_stable(radius) else marginal


def warn(message: str, kind: type[Warning] = UserWarning) -> None:
    """At the user's own line."""
    warnings.warn(message, kind, skip_file_prefixes=(PACKAGE,))


def warn_unless_stable(radius: float) -> None:
    if note := stability_note(radius):
        warn(note, StabilityWarning)


def warns_unless_stable[Function: Callable[..., Any]](function: Function) -> Function:
    """The public form of a function of (problem, K, …), which warns once per call."""

    @wraps(function)
    def public(problem: Problem, K: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        answer = function(problem, K, *args, **kwargs)
        known = isinstance(answer, HasLoop)
        warn_unless_stable(answer.spectral_radius if known else loop_radius(problem.system, K))
        return answer

    public.__module__ = "pinklqr"  # where pickle looks for it
    return cast(Function, public)
