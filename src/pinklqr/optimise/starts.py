"""Where the search for the best gain starts."""

import numpy as np

from pinklqr._numerics.arrays import Array, Indices, regularised_inverse
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.lqr import starting_gain
from pinklqr.model.problem import Problem


def starting_gains(problem: Problem) -> Array:
    """The gains of the multi-start search, (starts, m, p). Each is the same in any units.

    They are the LQR gain, no feedback, and the LQR gain for 100 Q. Several actions can share the
    work in several ways, which is where most local minima come from, so they get six more. Under a
    delay or a lag each LQR gain acts on the state that its loop will have when the action arrives.
    """
    ideal, late = problem.ideal(), problem.has_late_actions
    lag = problem.actuator_lag
    mean_delays = np.minimum(problem.action_delay + lag / (1 - lag), problem.steps).round()

    def weighted(state_weight: float) -> Array:
        K = starting_gain(ideal, state_weight)
        return _predictive(ideal, K, mean_delays.astype(int)) if late else K

    lqr = weighted(1.0)
    starts = [lqr, 0 * lqr, weighted(1e2)]
    if problem.actions > 1 or problem.is_structured or late:
        starts += [lqr / 2, lqr / 4, weighted(1e-2), weighted(1e-4 if late else 1e4)]
        starts += [lqr / 10, 1.5 * lqr]
    if problem.is_structured:
        visiting = starting_gain(ideal, 1.0) if late else lqr
        starts = [_closest_structured(ideal, K, visiting) for K in starts]
    return np.array(starts)


def _predictive(ideal: Problem, K: Array, delays: Indices) -> Array:
    """K (G − HK)ᵈ, with each action's own delay d."""
    C = ideal.G - ideal.H @ K
    rows = [row @ np.linalg.matrix_power(C, d) for row, d in zip(K, delays, strict=True)]
    return np.nan_to_num(rows, posinf=0.0, neginf=0.0)


def _closest_structured(problem: Problem, K: Array, lqr: Array) -> Array:
    """The structured gain whose actions best match K's on the states that the LQR loop visits."""
    loop = ClosedLoop(problem, lqr[None])
    by_actions = problem.H @ regularised_inverse(problem.R) @ problem.H.T
    start = problem.s0_moment if problem.s0_moment.any() else by_actions
    M = loop.free_moments(start, min(problem.steps, 1000))[0].sum(axis=0)
    closest = np.zeros(problem.mask.shape)
    if np.isfinite(M).all():
        for row, free in enumerate(problem.mask.astype(bool)):
            E = problem.outputs[free]
            if len(E):
                closest[row, free] = K[row] @ M @ E.T @ regularised_inverse(E @ M @ E.T)
    return closest
