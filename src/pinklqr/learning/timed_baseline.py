"""The baselines that know the time, exactly: a critic for each step, the mean return, or none.

With z = (s, ε), each step's cost and each critic is a quadratic g(z[u]) with curvature M and slope
2d at the mean. By Isserlis' theorem, with p = (f, score) at step t, Σ = Cov(z[u], p) and μ = E f:

    E[score fᵀ g] = E[score fᵀ] E g + 2 (Σᵀd)_score μᵀ + 2 (ΣᵀMΣ)_score,f
"""

from collections.abc import Iterator

import numpy as np

from pinklqr._numerics.arrays import Array, whitening
from pinklqr.exact.pairs import Pairs
from pinklqr.learning.learner import Learner


def score_moment(
    pairs: Pairs, learner: Learner, weights: tuple[Array, Array], seen: Array, precision: Array
) -> Array:
    """As `state_critic.score_moment`."""
    loop, (count, n), (batch, steps, m, _) = pairs.loop, seen.shape, precision.shape
    mean, (stage, final) = np.ascontiguousarray(loop.mean_paths(steps)), weights
    M = stage[:, None].repeat(steps, axis=1)
    M[:, -1] += loop.transition.mT @ final[:, :n, :n] @ loop.transition
    rows = np.zeros((batch, steps, count + m, n + m))  # from z to p
    rows[..., :count, :n], rows[..., count:, n:] = seen, precision
    with_f = rows @ pairs.moments[:, :-1, :, :n] @ seen.T
    white = whitening(with_f[:, :, :count]) if learner.baseline == "critic" else None
    omega = _return_moments(pairs, learner, M, mean, rows, white)

    with_score, X = omega[:, :, count:], with_f[:, :, count:]
    if white is not None:  # the critic takes out what f already tells of the noise
        with_score = with_score - X @ white @ (white.mT @ omega[:, :, :count])
    per_step = 2 * (with_score[..., :-1] + with_score[..., -1:] @ (seen @ mean).mT)
    if learner.baseline == "none":  # any baseline cancels the term E[score fᵀ] E[Y]
        costs = np.sum(M * pairs.moments[:, :-1], axis=(2, 3))
        costs += (mean.mT @ M[..., :n, :n] @ mean)[..., 0, 0]
        costs[:, -1] += np.sum(final[:, :n, :n] * loop.disturbance[0], axis=(1, 2))
        per_step += learner.discounted_sums(costs)[..., None, None] * X
    return per_step.sum(axis=1)


def _return_moments(
    pairs: Pairs, learner: Learner, M: Array, mean: Array, rows: Array, white: Array | None
) -> Array:
    """Ω[t] = Σ_{u≥t} Σᵀ [M Σ_f, d], (batch, T+1, p, f+1), summed over the quadratics in Y[t].

    Step u adds its cost with the weight (γλ)ᵘ⁻ᵗ. With `white` and λ < 1 it also adds the critic
    b[u], which is the regression of Y[u] on f[u], and so follows from Ω[u].
    """
    (batch, steps, p, size), n = rows.shape, mean.shape[2]
    count, d = p - (size - n), M[..., :n] @ mean
    curvature, slope = learner.decay * M, learner.decay * d  # as the step before sees them
    decay = learner.decay ** np.arange(pairs.lags - 1.0)[:, None, None]
    omega = np.empty((batch, steps, p, count + 1))
    for t, Sigma in _last_to_first(pairs, rows):
        lags = min(Sigma.shape[1], steps - t)
        Sigma, weighted = Sigma[:, :lags], np.empty((batch, lags, size, count + 1))
        weighted[:, 0, :, :-1], weighted[:, 0, :, -1:] = M[:, t] @ Sigma[:, 0, :, :count], d[:, t]
        later = np.s_[:, t + 1 : t + lags]
        np.matmul(curvature[later], Sigma[:, 1:, :, :count], out=weighted[:, 1:, :, :-1])
        weighted[:, 1:, :, -1:] = slope[later]
        if learner.decay < 1:
            weighted[:, 1:] *= decay[: lags - 1]
        omega[:, t] = Sigma.reshape(batch, -1, p).mT @ weighted.reshape(batch, -1, count + 1)
        if white is not None and learner.gae_lambda < 1:
            regression = rows[:, t, :count].mT @ white[:, t] @ white[:, t].mT
            critic = learner.gamma * (1 - learner.gae_lambda) * regression @ omega[:, t, :count]
            curvature[:, t] += critic[..., :-1] @ regression.mT
            slope[:, t] += critic[..., -1:]
    return omega


def _last_to_first(pairs: Pairs, rows: Array) -> Iterator[tuple[int, Array]]:
    """Each t, with Cov(z[t+k], p[t]) for all k, (batch, k, n+m, p)."""
    for chunk in reversed([*pairs.chunks()]):
        Y = np.moveaxis(pairs.between(chunk, rows[:, chunk.start : chunk.stop]), 3, 0).copy()
        stop = rows.shape[1] if chunk.stop == pairs.distinct else chunk.stop
        for t in reversed(range(chunk.start, stop)):
            yield t, Y[min(t, chunk[-1]) - chunk.start]
