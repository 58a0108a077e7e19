"""The gain that is used where none is given: the best one for an unending episode."""

from contextlib import suppress

import numpy as np

from pinklqr.core import limits
from pinklqr.core.arrays import Array, spectral_radius
from pinklqr.core.gain import CellGains, fresh, one_at_a_time, search
from pinklqr.core.loop import Evaluation
from pinklqr.core.lqr import lqr_gain, lyapunov
from pinklqr.core.problem import Problem
from pinklqr.core.stability import MARGIN, is_stable, loop_radius, stability
from pinklqr.core.starts import starting_gains

TRACE = 1e-6  # the share of the start and of Q that is added so that every mode counts
DISCOUNT_STEPS = 60


@np.errstate(all="ignore")
def default_gain(problem: Problem) -> Array:
    """The LQR gain or, for a fixed structure, its counterpart, (m, p).

    That is the stabilising gain with the least noise-free cost tr(P E[s0 s0ᵀ]) over an unending
    episode, where P = W + γCᵀPC. As for LQR, with a discount it is √γ C that is stable.
    """
    if not problem.is_structured:
        return lqr_gain(problem)
    limits.require("The number of entries of K", problem.mask.size, limits.GAIN_ENTRIES, "Give K.")
    root = np.sqrt(problem.discount)
    problem = problem.but(G=root * problem.G, H=root * problem.H, discount=1.0, horizon=100)
    starts = starting_gains(problem)
    stable = starts[is_stable(_radius(problem, starts))]
    if not len(stable):
        found = (_stabilised(_every_mode_counts(problem, 1.0), start) for start in starts)
        first = next((K for K in found if K is not None), None)
        if first is None:
            raise ValueError(
                "No gain of this structure was found that stabilises the plant. Let the policy "
                "see more, or give your own K."
            )
        stable = first[None]
    # Where the start or Q leaves out a mode, the cost is least at the very edge of stability.
    for variant in (problem, _every_mode_counts(problem, TRACE)):
        best = _descend(variant, stable).cell(0)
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
    return spectral_radius(problem.G - problem.H @ gains @ problem.outputs)


def _descend(problem: Problem, starts: Array) -> CellGains:
    """J = tr(W S) and ∇J = −2 (HᵀPC − RK) S, with S = E[s0 s0ᵀ] + C S Cᵀ."""
    H, R = problem.H, problem.R

    def evaluate(K: Array) -> Evaluation | None:
        C, W = problem.G - H @ K, problem.Q + K.T @ R @ K
        if not np.isfinite(C).all() or not is_stable(spectral_radius(C)):
            return None
        S, P = lyapunov(C, problem.s0_moment), lyapunov(C.T, W)
        cost = np.array(np.vdot(W, S))
        parts = cost, cost, -2 * (H.T @ P @ C - R @ K) @ S, R + H.T @ P @ H, S
        return Evaluation(*(part[None] for part in parts))

    return search(problem, one_at_a_time(evaluate), fresh(starts, 1))


def _stabilised(problem: Problem, K: Array) -> Array | None:
    """Any gain is stable under a heavy enough discount. Optimise there, ease it, and repeat."""
    radius = float(_radius(problem, K))
    slack = 0.05
    for _ in range(DISCOUNT_STEPS):
        shrink = 1 / (radius * (1 + slack))
        discounted = problem.unchecked(G=shrink * problem.G, H=shrink * problem.H)
        K = _descend(discounted, K[None]).gain[0]
        previous, radius = radius, float(_radius(problem, K))
        if radius < 1 - 10 * MARGIN:
            return K
        if radius > previous * (1 - slack / 20):
            slack /= 4  # closer to the edge, the slowest mode weighs more
        if slack < 10 * MARGIN:
            break
    return None


def _every_mode_counts(problem: Problem, share: float) -> Problem:
    """The problem with a start and a Q that leave out no direction, in the plant's own units."""
    C = problem.G / max(1.0, float(spectral_radius(problem.G))) * 0.99
    pushed = lyapunov(C, problem.H @ np.linalg.solve(problem.R, problem.H.T))
    reach = np.diag(pushed + lyapunov(C, problem.s0_moment))
    reach = np.where(reach > 0, reach, reach.max() or 1.0)
    start_size = np.sum(np.diag(problem.s0_moment) / reach) or 1.0
    cost_size = np.sum(np.diag(problem.Q) * reach) or 1.0
    return problem.unchecked(
        s0_cov=problem.s0_cov + share * start_size * np.diag(reach),
        Q=problem.Q + share * cost_size * np.diag(1 / reach),
    )
