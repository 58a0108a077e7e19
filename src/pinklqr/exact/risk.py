"""The risk of termination, and the largest σ that keeps to one. `risk_curve.py` has the bound."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.display import tracked
from pinklqr.exact.cost import evaluator
from pinklqr.exact.risk_curve import RiskCurve, as_risk
from pinklqr.model.problem import Problem
from pinklqr.model.risk import ACCEPTABLE_RISK, SMALL, Risk, no_sigma
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.clipped import SAMPLE_SIZES, FixedDraws

ROUND_FACTORS = [float(f"{m}e{e}") for e in range(-9, 0) for m in (1, 1.5, 2, 3, 5, 7)] + [1.0]
FEW_POINTS = 12  # a larger grid samples each point no more than it must


def limit_risk(problem: Problem, K: ArrayLike, noise: Noise) -> Risk:
    """An upper bound on the chance that an episode fails, by termination or by divergence.

        P(the clipped loop fails) ≤ P(the linear loop terminates, or ever saturates)

    Where that is loose, the clipped loop is sampled, and the answer is a confidence bound. It holds
    whether or not the policy is bounded before the noise is added, unless the problem `clips_once`.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : additive noise model

    Returns
    -------
    Risk
        The bound `episode`, and whether it is `exact`. Also `clipped_share`, `clipped_cost`, and
        the linear loop's exact chances per step, `outside` (T+1, n) and `clipped` (T+1, m).

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1, state_limits=(-4, 4))
    >>> round(pl.limit_risk(cart, [1, 2], pl.ColoredNoise(beta=1)).episode, 4)
    0.0001
    """
    return risk_of(problem.system, K, _gaussian(problem.system, noise))


def risk_of(
    system: LinearSystem, K: ArrayLike, noise: Noise, most_episodes: int = SAMPLE_SIZES[-1]
) -> Risk:
    """`limit_risk` under any noise. If that is not Gaussian, the chances per step are sampled."""
    draws = FixedDraws(system, noise)
    return next(evaluator(system, noise).risks(K, np.ones(1), draws, most_episodes))


def grid_risks(
    system: LinearSystem, gains: ArrayLike, grid: NoiseGrid
) -> Iterator[tuple[int, Risk]]:
    """Each grid point with its risk, in any order. `gains` is (m, p), or (points, m, p)."""
    gains, episodes = np.asarray(gains), SAMPLE_SIZES[-1 if len(grid) <= FEW_POINTS else 0]
    order = np.argsort(grid.base_index, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(grid.base_index[order])) + 1)
    for group in tracked(groups, "risks"):
        noise = grid.base_noises[grid.base_index[group[0]]]
        family, draws = evaluator(system, noise), FixedDraws(system, noise)
        for points in group[:, None] if gains.ndim == 3 else [group]:
            K = gains[points[0]] if gains.ndim == 3 else gains
            risks = family.risks(K, grid.sigma_factor[points], draws, episodes)
            yield from zip(points.tolist(), risks, strict=True)


def scale_to_risk[Model: Noise](
    problem: Problem,
    K: ArrayLike,
    noise: Model,
    risk: float = ACCEPTABLE_RISK,
    clipped_share: float | None = None,
) -> Model:
    """The noise with the largest σ at which `episode` ≤ `risk`, and few steps are clipped.

    The risk is `limit_risk`'s, so the promise holds with clipping. Where it is sampled, σ is a few
    percent below the largest safe one. It raises ValueError if the start alone breaks either, or if
    the problem's horizon or start was left to its default.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : additive noise model
    risk : float
        A chance, such as 0.05.
    clipped_share : float
        The share of steps that may be clipped. By default it is `risk` too, so that the linear
        model's other answers still describe the loop.

    Returns
    -------
    noise model

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1, horizon=30, s0_cov=1)
    >>> cart = cart.but(state_limits=(-4, 4))
    >>> round(pl.scale_to_risk(cart, [1, 2], pl.ColoredNoise(beta=1), 0.05).sigma, 3)
    4.517
    """
    curve = RiskCurve.of(problem.system, K, _gaussian(problem.system, noise))
    evaluator(problem.system, noise).require_effect()
    if problem.has_limits and problem.missing:
        raise ValueError(no_sigma(problem.missing))
    share = as_risk(risk if clipped_share is None else clipped_share)
    return noise.scaled(curve.largest(as_risk(risk), share).factor)


def safe_sigma_factor(system: LinearSystem, K: ArrayLike, noise: Noise) -> float:
    """The largest round factor on σ, up to 1, at which the risk is too small to warn of.

    If the start alone comes near that, the noise may add a quarter to it.
    """
    family, draws = evaluator(system, noise), FixedDraws(system, noise)

    def worst(factor: float) -> float:
        return next(family.risks(K, np.array([factor]), draws, SAMPLE_SIZES[0])).worst

    allowed = max(SMALL, 1.25 * worst(0.0))
    safe = bisect_left(ROUND_FACTORS, True, key=lambda factor: worst(factor) >= allowed)
    return ROUND_FACTORS[max(safe - 1, 0)]


def _gaussian(system: LinearSystem, noise: Noise) -> AdditiveNoise:
    """The noise, unless it leaves the state other than Gaussian."""
    if not evaluator(system, noise).noise.is_gaussian:
        raise ValueError(
            "Parameter noise, a random scale and constraints do not leave the state Gaussian, so "
            "the risk has no exact value. Count terminations with "
            "simulate(..., enforce_limits=True)."
        )
    return cast(AdditiveNoise, noise)
