"""The cost per step in the long run, and the gain that minimises it. Neither is discounted."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.core import limits, multiplicative
from pinklqr.core.arrays import Array, spectral_radius
from pinklqr.core.basis import ACCEPTABLE, safe_basis
from pinklqr.core.default_gain import default_gain
from pinklqr.core.gain import (
    CellGains,
    OptimalGain,
    check_optimisable,
    fresh,
    in_safe_basis,
    one_at_a_time,
    search,
)
from pinklqr.core.loop import Evaluation, Loop, require_finite
from pinklqr.core.lqr import lyapunov, riccati_limit, settling_steps
from pinklqr.core.noise import AdditiveNoise, Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stability import is_stable, loop_radius
from pinklqr.core.stacks import matmul, recur_backward
from pinklqr.core.starts import starting_gains

LAG_NUMBERS = 2 * 10**7  # lags × n × m
SEARCH_LAGS = 20_000


def average_cost(problem: Problem, K: ArrayLike, noise: Noise) -> float:
    """lim J / (T+1) = tr(W S) − 2 tr(RK X) + tr(R D), averaged over a buffer's period.

    X = Σ_k Cᵏ⁻¹ H r(k) and S = C S Cᵀ + C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ. Parameter noise vanishes with
    the state, so its long-run cost is zero wherever it is finite.
    """
    radius = loop_radius(problem, K)
    if not is_stable(radius):
        raise ValueError(
            f"The loop has spectral radius {radius:.6g}, so there is no steady state. "
            "Use a stabilising gain."
        )
    basis = safe_basis(replace(problem, discount=1.0), K, settling_steps(problem.states, radius))
    problem, gain = basis.problem, basis.gain
    if isinstance(noise, ParameterNoise):
        with np.errstate(all="ignore"):
            growth = multiplicative.mean_square_growth(problem, gain, noise)
        if not is_stable(growth):
            raise ValueError(
                f"The mean square of the state grows by {growth:.4g} per draw of this parameter "
                "noise, so there is no steady state. Lower sigma."
            )
        return 0.0
    assert isinstance(noise, AdditiveNoise)
    lags = _lags(problem, noise, radius)
    limits.require(
        "(lags that matter) × states × actions",
        len(lags) * problem.H.size,
        LAG_NUMBERS,
        "Both the loop and the noise forget too slowly; shorten the noise's memory.",
    )
    cost = _direct(problem, noise) + float(_evaluate(problem, gain, lags).cost[0])
    require_finite(cost)
    return cost


@np.errstate(all="ignore")
def optimal_average_gain(
    problem: Problem, noise: Noise, start: ArrayLike | None = None
) -> OptimalGain:
    """argmin_K `average_cost` over stable gains. For white noise it is the LQR gain.

    `start` is one more gain to search from, which helps where stable gains are hard to find.
    """
    if not isinstance(noise, AdditiveNoise):
        raise ValueError(
            "Under parameter noise every gain that is stable in mean square has long-run cost "
            "zero, so none is best. Use optimal_gain."
        )
    check_optimisable(problem, noise)
    problem = replace(problem, discount=1.0, horizon=100)
    starts = list(starting_gains(problem))
    if start is not None:
        problem.state_gain(start)
        starts.append(np.reshape(start, problem.mask.shape))
    if not problem.is_structured:
        # Where Q ignores a marginal mode no LQR start is stable, though stable gains exist.
        fallback = riccati_limit(problem.but(Q=1))
        starts += [] if fallback is None else [fallback]
    elif not is_stable([loop_radius(problem, K) for K in starts]).any():
        starts.append(default_gain(problem))
    radii = spectral_radius(problem.G - problem.H @ starts @ problem.outputs)
    if not is_stable(radii).any():
        raise ValueError("No stable gain of this structure was found to start from. Give one.")
    radius = float(radii[is_stable(radii)][0])
    # Noise with no power at some frequency draws a pole towards the unit circle, without end.
    most_lags = max(SEARCH_LAGS, 2 * len(_lags(problem, noise, radius)))

    solve = partial(_search, noise, min(most_lags, LAG_NUMBERS // problem.H.size))
    stable = np.array(starts)[is_stable(radii)]
    best = in_safe_basis(problem, stable, solve, settling_steps(problem.states, radius)).cell(0)
    cost = average_cost(problem, best.gain, noise)
    agrees = abs(best.cost + _direct(problem, noise) - cost) <= ACCEPTABLE * cost
    return replace(best, cost=cost, converged=best.converged and agrees)


def _search(noise: AdditiveNoise, most_lags: int, problem: Problem, starts: Array) -> CellGains:
    r = noise.steady_state(problem, most_lags + 1)

    def one(K: Array) -> Evaluation | None:
        C = problem.G - problem.H @ K
        radius = float(spectral_radius(C)) if np.isfinite(C).all() else np.inf
        if not is_stable(radius):
            return None
        lags = r[: settling_steps(problem.states, radius)]
        return _evaluate(problem, K, lags) if len(lags) <= most_lags else None

    return search(problem, one_at_a_time(one), fresh(starts, 1))


def _direct(problem: Problem, noise: AdditiveNoise) -> float:
    return float(noise.steady_state(problem, 1)[0] @ np.diag(problem.R))


def _lags(problem: Problem, noise: AdditiveNoise, radius: float) -> Array:
    """r(k), (lags, m), until the noise or the loop has forgotten."""
    forgotten = settling_steps(problem.states, radius)
    return noise.steady_state(problem, min(forgotten, LAG_NUMBERS // problem.H.size + 1))


def _evaluate(problem: Problem, K: Array, r: Array) -> Evaluation:
    """The steady state of `additive.evaluate`, for one stable gain."""
    loop = Loop(problem, K[None])
    C, W, RK, H = loop.C[0, 0], loop.W[0, 0], loop.RK[0, 0], problem.H
    h = loop.impulse_response(len(r))[0]
    X = (h[:-1] * r[1:, None]).sum(axis=0)
    half = (C @ X + H * r[0] / 2) @ H.T
    S, P = lyapunov(C, half + half.T), lyapunov(C.T, W)
    L, U = H.T @ P @ C - RK, problem.R + H.T @ P @ H
    mu = recur_backward(matmul, loop.C, (L.T * r[1:, None])[None])[0]
    gradient = -2 * (L @ S + U @ X.T + H.T @ np.einsum("kij,klj->il", mu[1:], h[:-2]))
    through_state = np.vdot(W, S)
    parts = (through_state - 2 * np.vdot(RK.T, X), through_state, gradient, U, S)
    return Evaluation(*(np.asarray(part)[None] for part in parts))
