"""Where the search for the best gain starts."""

import numpy as np

from pinklqr.core.arrays import Array
from pinklqr.core.loop import Loop
from pinklqr.core.lqr import riccati_gain, riccati_limit
from pinklqr.core.minimize import regularised_inverse
from pinklqr.core.problem import Problem


def starting_gains(problem: Problem) -> Array:
    """The guard against local minima, (starts, m, p). Each start is the same in any units.

    They are the LQR gain, no feedback, and the LQR gain for 100 Q. Several actions can share the
    work in several ways, which is where most local minima come from, so they get four more.
    """
    lqr = _riccati_start(problem, 1.0)
    starts = [lqr, 0 * lqr, _riccati_start(problem, 1e2)]
    if problem.actions > 1 or problem.is_structured:
        starts += [lqr / 2, lqr / 4, _riccati_start(problem, 1e-2), _riccati_start(problem, 1e4)]
    if problem.is_structured:
        starts = [_closest_structured(problem, K, lqr) for K in starts]
    return np.array(starts)


def _riccati_start(problem: Problem, state_weight: float) -> Array:
    """The LQR gain for a scaled Q or, where none exists, the first gain of a finite horizon."""
    root = np.sqrt(problem.discount)
    G, H, Q, R = root * problem.G, root * problem.H, state_weight * problem.Q, problem.R
    K = riccati_limit(problem.unchecked(Q=Q))
    if K is not None:
        return K
    P = Q
    for _ in range(min(problem.horizon, 100)):
        K = riccati_gain(G, H, R, P)
        P = Q + K.T @ R @ K + (G - H @ K).T @ P @ (G - H @ K)
    return np.nan_to_num(np.asarray(K))


def _closest_structured(problem: Problem, K: Array, lqr: Array) -> Array:
    """The structured gain whose actions best match K's on the states that the LQR loop visits."""
    loop = Loop(problem, lqr[None])
    pushed = problem.H @ np.linalg.solve(problem.R, problem.H.T)
    steps = min(problem.steps, 1000)
    M = loop.free_moments(problem.s0_moment if problem.s0_moment.any() else pushed, steps)[0].sum(0)
    closest = np.zeros(problem.mask.shape)
    if np.isfinite(M).all():
        for row, free in enumerate(problem.mask.astype(bool)):
            E = problem.outputs[free]
            if len(E):
                closest[row, free] = K[row] @ M @ E.T @ regularised_inverse(E @ M @ E.T)
    return closest
