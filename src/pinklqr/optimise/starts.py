"""Where the search for the best gain starts."""

import numpy as np

from pinklqr._numerics.arrays import Array, regularised_inverse, spectral_radius
from pinklqr.model.basis import source_costs
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.lqr import riccati_step, starting_gain
from pinklqr.model.problem import Problem
from pinklqr.model.stability import MARGIN, is_stable
from pinklqr.model.system import LinearSystem

# Under a delay or a lag: the factors on Q, how many starts are kept, and the most that one may
# cost, as a ratio to the cheapest.
LATE_STATE_WEIGHTS, LATE_STARTS, LATE_RATIO = (1.0, 1e2, 1e-2, 1e-4, 1e-6), 5, 1e3
MOST_RICCATI_STEPS = 5000


def starting_gains(problem: Problem) -> Array:
    """The gains of the multi-start search, (starts, m, p). Each is the same in any units.

    They are the LQR gain, no feedback, and the LQR gain for 100 Q. Several actions can share the
    work in several ways, which is where most local minima come from, so they get six more.
    """
    if problem.has_late_actions:
        return _for_late_actions(problem)
    ideal = problem.ideal().system
    lqr = starting_gain(ideal, 1.0)
    starts = [lqr, 0 * lqr, starting_gain(ideal, 1e2)]
    if ideal.actions > 1 or ideal.is_structured:
        starts += [lqr / 2, lqr / 4, starting_gain(ideal, 1e-2), starting_gain(ideal, 1e4)]
        starts += [lqr / 10, 1.5 * lqr]
    starts += _not_yet_stabilising(ideal)
    if ideal.is_structured:
        starts = [_closest_structured(ideal, K, lqr) for K in starts]
    return np.array(starts)


def _not_yet_stabilising(system: LinearSystem) -> list[Array]:
    """The finite-horizon gains with a quarter, half and all of the episode to go, while unstable.

    In a short episode it may pay to let a slow mode grow and hold the fast ones. No stable start
    leads there, and without feedback the fast modes would swamp the cost.
    """
    gains, P, steps = [], system.Q_final, min(system.steps, MOST_RICCATI_STEPS)
    if spectral_radius(system.G) <= 1 + MARGIN:
        return []
    for to_go in range(1, steps + 1):
        if not np.isfinite(system.H.T @ P @ system.H).all():
            break
        K, P = riccati_step(system, P)
        is_kept = to_go in (steps // 4, steps // 2, steps)
        if is_kept or to_go % 16 == 0:
            if not np.isfinite(K).all() or is_stable(spectral_radius(system.G - system.H @ K)):
                break
            gains += [K] * is_kept
    return gains


def _for_late_actions(problem: Problem) -> Array:
    """The cheapest of the ideal plant's gains. Many are unstable, and would be slow to descend.

    Each LQR gain K is also tried as a predictor, K (G − HK)ᵈ, with d each action's mean delay.
    """
    ideal, lag = problem.ideal().system, problem.actuator_lag
    delays = np.minimum(problem.action_delay + lag / (1 - lag), problem.steps).round().astype(int)
    gains = []
    for state_weight in LATE_STATE_WEIGHTS:
        K = starting_gain(ideal, state_weight)
        ahead = {d: K @ np.linalg.matrix_power(ideal.G - ideal.H @ K, d) for d in set(delays)}
        gains += [K, np.nan_to_num([ahead[d][j] for j, d in enumerate(delays)], posinf=0, neginf=0)]
    gains += [gains[0] / 4, gains[1] / 4, 0 * gains[0], *_not_yet_stabilising(ideal)]
    if problem.is_structured:
        gains = [_closest_structured(ideal, K, gains[0]) for K in gains]
    starts = np.array(gains)
    costs = np.abs(source_costs(ClosedLoop.on_outputs(problem.system, starts), problem.steps))
    costs[np.isnan(costs)] = np.inf
    ratios = np.nan_to_num(costs / costs.min(axis=0), nan=1.0, posinf=np.inf).sum(axis=1)
    cheapest = np.argsort(ratios, kind="stable")[:LATE_STARTS]
    return starts[cheapest[ratios[cheapest] <= LATE_RATIO * ratios.min()]]


def _closest_structured(system: LinearSystem, K: Array, lqr: Array) -> Array:
    """The structured gain whose actions best match K's on the states that the LQR loop visits."""
    loop = ClosedLoop(system, lqr[None])
    by_actions = system.H @ regularised_inverse(system.R) @ system.H.T
    start = system.s0_moment if system.s0_moment.any() else by_actions
    M = loop.free_moments(start, min(system.steps, 1000))[0].sum(axis=0)
    closest = np.zeros(system.mask.shape)
    if np.isfinite(M).all():
        for row, free in enumerate(system.mask.astype(bool)):
            E = system.outputs[free]
            if len(E):
                closest[row, free] = K[row] @ M @ E.T @ regularised_inverse(E @ M @ E.T)
    return closest
