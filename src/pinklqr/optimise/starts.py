"""Where the search for the best gain starts."""

import numpy as np

from pinklqr._numerics.arrays import Array, regularised_inverse
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.lqr import riccati_limit
from pinklqr.model.problem import Problem


def starting_gains(problem: Problem) -> Array:
    """The guard against local minima, (starts, m, p). Each start is the same in any units.

    They are the LQR gain, no feedback, and the LQR gain for 100 Q. Several actions can share the
    work in several ways, which is where most local minima come from, so they get six more.
    """
    lqr = _riccati_start(problem, 1.0)
    starts = [lqr, 0 * lqr, _riccati_start(problem, 1e2)]
    if problem.actions > 1 or problem.is_structured:
        starts += [lqr / 2, lqr / 4, _riccati_start(problem, 1e-2), _riccati_start(problem, 1e4)]
        starts += [lqr / 10, 1.5 * lqr]
    if problem.is_structured:
        starts = [_closest_structured(problem, K, lqr) for K in starts]
    return np.array(starts)


def _riccati_start(problem: Problem, state_weight: float) -> Array:
    """The LQR gain for a scaled Q or, where none exists, the first gain of a finite horizon."""
    Q, N = state_weight * problem.Q, np.sqrt(state_weight) * problem.N
    problem = problem.unchecked(Q=Q if Q.any() else state_weight * problem.Q_final, N=N)
    if (K := riccati_limit(problem)) is not None:
        return K
    P, K = problem.Q, 0 * problem.H.T
    for _ in range(min(problem.horizon, 100)):
        L, U = ClosedLoop(problem, 0 * K[None]).action_weights((P @ problem.H)[None, None])
        if not np.isfinite(U).all():
            break
        K = regularised_inverse(U[0, 0]) @ L[0, 0].T
        loop = ClosedLoop(problem, K[None])
        P = (loop.W + problem.discount * loop.C.mT @ P @ loop.C)[0, 0]
    return np.nan_to_num(K)


def _closest_structured(problem: Problem, K: Array, lqr: Array) -> Array:
    """The structured gain whose actions best match K's on the states that the LQR loop visits."""
    loop = ClosedLoop(problem, lqr[None])
    pushed = problem.H @ regularised_inverse(problem.R) @ problem.H.T
    steps = min(problem.steps, 1000)
    M = loop.free_moments(problem.s0_moment if problem.s0_moment.any() else pushed, steps)[0].sum(0)
    closest = np.zeros(problem.mask.shape)
    if np.isfinite(M).all():
        for row, free in enumerate(problem.mask.astype(bool)):
            E = problem.outputs[free]
            if len(E):
                closest[row, free] = K[row] @ M @ E.T @ regularised_inverse(E @ M @ E.T)
    return closest
