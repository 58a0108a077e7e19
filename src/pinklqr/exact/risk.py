"""The risk of meeting a limit, and the largest σ that keeps to a given risk."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_number
from pinklqr._numerics.progress import tracked
from pinklqr.exact.exposure import Exposure, Spread
from pinklqr.exact.families import evaluator
from pinklqr.model.basis import closed_loop
from pinklqr.model.problem import Problem
from pinklqr.model.risk import BEARABLE, Risk
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.noise.cells import Cells

Model = TypeVar("Model", bound=Noise)


def limit_risk(problem: Problem, K: ArrayLike, noise: Noise) -> Risk:
    """The exact chance per step of being outside `state_limits` or `action_limits`, and the bound

        P(leaves) ≤ Σ over states of [ P(outside at 0) + Σ_t P(inside at t−1, outside at t) ]

    All are for the loop without clipping. Clipping weakens the feedback, and can raise the risk.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a fixed structure.
    noise : additive noise model

    Returns
    -------
    Risk
        `outside` (T+1, n), `clipped` (T+1, m), `clipped_share`, and the bound `episode`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1, state_limits=(-4, 4))
    >>> round(pl.limit_risk(cart, [1, 2], pl.ColoredNoise(beta=1)).episode, 4)
    0.0001
    """
    return next(risks(problem, K, _additive(problem, noise)))


def risks(problem: Problem, K: ArrayLike, noise: Noise, factors: ArrayLike = 1.0) -> Iterator[Risk]:
    """At each of these factors on σ. Under parameter noise it is sampled, and marked so."""
    return evaluator(problem, noise).risks(K, np.atleast_1d(factors))


def cell_risks(problem: Problem, K: ArrayLike, cells: Cells) -> Iterator[tuple[int, Risk]]:
    """Each cell of a sweep with its risk, in no particular order."""
    order = np.argsort(cells.shape_of, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(cells.shape_of[order])) + 1)
    for own in tracked(groups, "risks"):
        shape = cells.shapes[cells.shape_of[own[0]]]
        yield from zip(own.tolist(), risks(problem, K, shape, cells.factor[own]), strict=True)


def scale_to_risk(problem: Problem, K: ArrayLike, noise: Model, risk: float = BEARABLE) -> Model:
    """The noise with the largest σ at which max(`episode`, `clipped_share`) ≤ `risk`.

    Those are `limit_risk`'s. If the start breaks that even without noise, it raises ValueError.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a fixed structure.
    noise : additive noise model
    risk : float
        A chance, such as 0.05.

    Returns
    -------
    noise model

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1, state_limits=(-4, 4))
    >>> round(pl.scale_to_risk(cart, [1, 2], pl.ColoredNoise(beta=1), 0.05).sigma, 3)
    4.517
    """
    additive, exposure = _additive(problem, noise), Exposure(problem, closed_loop(problem, K))
    evaluator(problem, noise).require_effect()
    return noise.scaled(largest_factor(exposure, exposure.driven_by(additive), risk))


def as_risk(risk: float) -> float:
    if not 1e-9 <= as_number("risk", risk) < 1:
        raise ValueError(f"risk must be a chance from 1e-9 to below 1, such as 0.05; not {risk}.")
    return float(risk)


def largest_factor(exposure: Exposure, driven: Spread, risk: float, falls: float = 0.0) -> float:
    """On σ. The search is in 1/σ², in which the log of a Gaussian tail is nearly straight."""
    from scipy.optimize import brentq

    risk = as_risk(risk)
    if not exposure.problem.has_limits:
        raise ValueError("The problem has no limits. Give it state_limits or action_limits.")
    if (quiet := exposure.quiet).with_falls(falls) >= risk:
        raise ValueError(
            f"The start alone breaks a risk of {risk:.3g}: without exploration, the chance of "
            f"leaving the limits is up to {quiet.episode:.3g}, and {quiet.clipped_share:.3g} of "
            "the steps are clipped. Narrow the start, change the gain, or allow more risk."
        )
    room = np.minimum(exposure.high - exposure.mean, exposure.mean - exposure.low)
    with np.errstate(all="ignore"):
        nearness = np.nan_to_num(driven.variance.max(axis=0) / room**2, posinf=0.0).max()
    if not driven.variance[:, np.isfinite(room)].any():
        raise ValueError("The noise moves nothing that has a limit, so no risk bounds it.")

    @cache
    def surplus(precision: float) -> float:
        found = exposure.risk(driven, precision**-0.5).with_falls(falls)
        return float(np.log(max(found, 1e-300) / risk))

    # The nearest limit starts three standard deviations away.
    safe, unsafe = _bracket(surplus, 9 * float(nearness or 1.0), risk)
    tolerance = 1e-9
    root = brentq(surplus, unsafe, safe, xtol=1e-300, rtol=tolerance)
    while surplus(root) > 0:
        root, tolerance = root * (1 + tolerance), 2 * tolerance
    return float(root**-0.5)


def _bracket(surplus: Callable[[float], float], guess: float, risk: float) -> tuple[float, float]:
    upward = surplus(guess) > 0
    for doublings in range(1, 30):
        other = guess * 2.0 ** (doublings if upward else -doublings)
        if (surplus(other) > 0) != upward:
            return (other, guess) if upward else (guess, other)
        guess = other
    raise ValueError(f"No σ has a risk of {risk:g}: the limits bind too rarely, or at once.")


def _additive(problem: Problem, noise: Noise) -> AdditiveNoise:
    if not evaluator(problem, noise).is_linear:
        raise ValueError(
            "Parameter noise and constraints do not leave the state Gaussian, so the risk has no "
            "exact value. "
            "Count early ends with simulate(..., enforce_limits=True)."
        )
    return cast(AdditiveNoise, noise)
