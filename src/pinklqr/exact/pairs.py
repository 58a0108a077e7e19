"""The covariance between every two steps of an episode."""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.model.loop import ClosedLoop


def between_steps(loop: ClosedLoop, noise: Array) -> Array:
    """Cov(z[u], z[t]) at [gain, u, :, t, :] for z = (s, ε). Only t ≤ u is filled in.

    `noise` is E[ε[u] ε[t]ᵀ] in the same layout. s[u+1] = [C H] z[u] + w carries each row on.
    """
    problem, (n, m), transition = loop.problem, loop.problem.H.shape, loop.transition
    batch, steps = noise.shape[:2]
    with_noise = np.zeros((batch, n + m, steps * m))  # Cov(z[t], ε[u]) for all u
    pairs = np.empty((batch, steps, n + m, steps, n + m))
    for t in range(steps):
        with_noise[:, :n] = transition @ with_noise
        with_noise[:, n:] = noise[:, t].reshape(batch, m, -1)
        pairs[:, t:, n:, t] = with_noise[..., t * m :].mT.reshape(batch, -1, m, n + m)
        pairs[:, t, :n, t, n:] = with_noise[:, :n, t * m : (t + 1) * m]
    pairs[:, 0, :n, 0, :n] = problem.s0_cov
    rows = pairs.reshape(batch, steps, n + m, -1)
    for u in range(1, steps):
        np.matmul(transition, rows[:, u - 1, :, : u * (n + m)], out=rows[:, u, :n, : u * (n + m)])
        pairs[:, u, :n, u, :n] = pairs[:, u, :n, u - 1] @ transition.mT + loop.disturbance[:, 0]
    return pairs
