"""The gain that is used where none is given: the best one for an unending episode."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, regularised_inverse, spectral_radius
from pinklqr._numerics.powers import lyapunov
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.lqr import lqr_gain, require_stabilisable
from pinklqr.model.problem import Problem
from pinklqr.model.stability import MARGIN, is_stable, loop_radius, stability
from pinklqr.optimise.gain import search_stable
from pinklqr.optimise.starts import starting_gains

TRACE = 1e-6  # the share of the start and of Q that is added so that every mode counts
DISCOUNT_STEPS = 60


@np.errstate(all="ignore")
def default_gain(problem: Problem) -> Array:
    """The LQR gain or, for a fixed structure, argmin tr(P E[s0 s0ᵀ]) with P = W + γCᵀPC.

    That is the stabilising gain with the least noise-free cost over an unending episode, or per
    step if process noise makes that infinite. With a discount it is √γ C that is stable.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    (m, p) array

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.default_gain(pl.pd_problem(cart, [1, 0], 0.1)).round(2)
    array([[0.85, 1.53]])
    """
    if not problem.is_structured:
        return lqr_gain(problem)
    limits.require("The number of entries of K", problem.mask.size, limits.GAIN_ENTRIES, "Give K.")
    root = np.sqrt(problem.discount)
    source = problem.s0_moment
    if problem.process_cov.any():
        source = (1 - problem.discount) * source + problem.discount * problem.process_cov
    problem = problem.without_limits().but(
        G=root * problem.G, H=root * problem.H, discount=1.0, horizon=100
    )
    require_stabilisable(problem)
    starts = starting_gains(problem)
    # The sum over an unending episode is the steady state of this source, as process noise.
    problem = problem.unchecked(process_cov=source)
    stable = starts[is_stable(_radius(problem, starts))]
    if not len(stable):
        visited: list[Array] = []
        found = (_stabilised(_every_mode_counts(problem, 1.0), K, visited) for K in starts)
        first = next((K for K in found if K is not None), None)
        if first is None:
            raise ValueError(
                "No gain of this structure was found that stabilises the plant. Let the policy "
                "see more, or give your own K."
            )
        stable = first[None]
    # Where the start or Q leaves out a mode, the cost is least at the very edge of stability.
    for variant in (problem, _every_mode_counts(problem, TRACE)):
        best = search_stable(variant, stable).point(0)
        if best.converged and best.cost > 0 and best.spectral_radius < 1 - 10 * MARGIN:
            break
    return best.gain


def why_not_stable(problem: Problem) -> str:
    """Why a best gain's loop may not be stable, and the remedy."""
    for cause, variant in (("horizon", problem), ("discount", problem.but(discount=1.0))):
        with suppress(ValueError):
            verdict = stability(loop_radius(problem, default_gain(variant)))
            if verdict == "marginal":
                return "Q ignores a mode that does not decay; give it some weight."
            if verdict == "stable" and cause == "horizon":
                return "The horizon is too short to punish that; try a longer one."
            if verdict == "stable":
                return "The discount hides what comes later; bring it closer to 1."
    return "No stabilising gain is known for this plant and policy."


def _radius(problem: Problem, gains: Array) -> Array:
    return ClosedLoop(problem, gains @ problem.outputs).radii


def _stabilised(problem: Problem, K: Array, visited: list[Array]) -> Array | None:
    """Any gain is stable under a heavy enough discount. Optimise there, ease it, and repeat.

    It gives up on meeting a gain that an earlier attempt `visited`, since that led nowhere.
    """
    dead_ends = visited[:]
    radius = float(_radius(problem, K[None])[0])
    slack = 0.05
    for _ in range(DISCOUNT_STEPS):
        shrink = 1 / (radius * (1 + slack))
        discounted = problem.unchecked(G=shrink * problem.G, H=shrink * problem.H)
        K = search_stable(discounted, K[None]).gain[0]
        previous, radius = radius, float(_radius(problem, K[None])[0])
        if radius < 1 - 10 * MARGIN:
            return K
        if any(np.allclose(K, other, rtol=1e-4, atol=0) for other in dead_ends):
            return None
        visited.append(K)
        if radius > previous * (1 - slack / 20):
            slack /= 4  # closer to the edge, the slowest mode weighs more
        if slack < 10 * MARGIN:
            break
    return None


def _every_mode_counts(problem: Problem, share: float) -> Problem:
    """The problem with a start and a Q that leave out no direction, in the plant's own units."""
    C = problem.G / max(1.0, float(spectral_radius(problem.G))) * 0.99
    pushed = lyapunov(C, problem.H @ regularised_inverse(problem.R) @ problem.H.T)
    reach = np.diag(pushed + lyapunov(C, problem.process_cov))
    reach = np.where(reach > 0, reach, reach.max() or 1.0)
    start_size = np.sum(np.diag(problem.process_cov) / reach) or 1.0
    cost_size = np.sum(np.diag(problem.Q) * reach) or 1.0
    return problem.unchecked(
        process_cov=problem.process_cov + share * start_size * np.diag(reach),
        Q=problem.Q + share * cost_size * np.diag(1 / reach),
    )
