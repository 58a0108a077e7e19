"""The exact moments of the score under each baseline."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, whitening
from pinklqr.learning.learner import Learner
from pinklqr.learning.pairs import Pairs

# PPO's own critic, exactly: one quadratic b(f) for all steps, at the fixed point of TD(λ).
#
#     δ[t] = c[t] + γ b(f[t+1]) − b(f[t])      Â[t] = δ[t] + γλ Â[t+1]      Σ_t E[φ(f[t]) Â[t]] = 0
#
# f is what the critic sees, and φ its monomials up to degree two. With a constant 1 appended to f,
# b = fᵀBf. Â[t] is a weighted sum of quadratics xᵀMx in later steps, and for p = (f, score) at step
# t, Isserlis' theorem gives
#
#     E[p pᵀ xᵀMx] = E[p pᵀ] E[xᵀMx] + 2 YᵀMY − 2 μ_p μ_pᵀ (μ_xᵀ M μ_x)        Y = E[x pᵀ]
#
# Summed over t, the block for (f, f) is the equation for B, and that for (score, f) is the update.

RIDGE = 1e-14  # for monomials that are zero throughout, or the same as others


def under_state_critic(
    pairs: Pairs,
    learner: Learner,
    weights: tuple[Array, Array],
    seen: Array,
    precision: Array,
    strict: bool = False,
) -> Array:
    """Σ_t E[score[t] f[t]ᵀ Â[t]], (batch, m, seen), for f = `seen` · s and score = `precision` · ε.

    `weights` are those of a step's cost and of the final one, on z = (s, ε), each (batch, ·, ·).
    If `strict`, it is NaN where the critic's own learning leads away from its fixed point.
    """
    loop, (count, n), batch = pairs.loop, seen.shape, len(precision)
    steps, size = loop.system.steps, pairs.moments.shape[-1] + 1
    mean = np.zeros((batch, steps + 1, size, 1))  # of (z, 1)
    mean[:, :, :n], mean[:, :, -1] = loop.mean_paths(steps + 1), 1
    squared = mean * mean.mT
    moment = squared + np.pad(pairs.moments, [(0, 0), (0, 0), (0, 1), (0, 1)])
    stage, final = (np.pad(M, [(0, 0), (0, 1), (0, 1)])[:, None] for M in weights)

    # Fourth moments would square f's condition number twice, so f is whitened first.
    raw = np.zeros((count + 1, size))
    raw[:count, :n], raw[-1, -1] = seen, 1
    pooled = raw @ moment[:, :-1].mean(axis=1) @ raw.T
    white = whitening(pooled)
    F, d = (white.mT @ raw)[:, None], count + 1
    rows = np.zeros((batch, steps, d + size - 1 - n, size))  # from (z, 1) to p
    rows[:, :, :d], rows[:, :, d:, n:-1] = F, precision

    # E[p pᵀ Â] = of_costs + of_critic · B, with the entries of p pᵀ along the second axis.
    of_costs, of_critic = _of_pairs(pairs, learner, (stage, final), F, rows, mean)
    for factor, M in (1, moment), (-2, squared):
        outer = factor * (rows @ M[:, :-1] @ rows.mT).reshape(batch, steps, -1).mT
        costs = np.sum(stage * M[:, :-1], axis=(2, 3))[..., None]
        costs[:, -1] += np.sum(final * M[:, -1:], axis=(2, 3))
        values = (F @ M @ F.mT).reshape(batch, steps + 1, -1)
        of_costs += outer @ learner.discounted_sums(costs)
        of_critic += outer @ learner.discounted_sums(learner.differences(values))

    p, (i, j) = rows.shape[2], np.triu_indices(d)
    of_critic = of_critic[..., i * d + j] + of_critic[..., j * d + i]  # B is symmetric
    A = np.nan_to_num(of_critic[:, i * p + j], posinf=0.0, neginf=0.0)  # an overflow shows below
    ridge = RIDGE * np.abs(A).max(axis=(1, 2), keepdims=True, initial=1.0) * np.eye(len(i))
    B = np.linalg.solve(A - ridge, -of_costs[:, i * p + j])
    if strict and learner.bootstrap:
        B[_repels(A, F @ moment[:, :-1] @ F.mT, F @ squared[:, :-1] @ F.mT)] = np.nan
    with_score = (of_costs + of_critic @ B).reshape(batch, p, p)[:, d:, :d]
    return with_score @ white.mT @ pooled[..., :-1]  # back from the whitened f


def _repels(A: Array, moment: Array, squared: Array) -> NDArray[np.bool_]:
    """Whether regression on its own returns, dB/dτ = (Σ_t E[φφᵀ])⁻¹ A B + …, has a mode grow."""
    (batch, steps, d, _), (i, j) = moment.shape, np.triu_indices(moment.shape[-1])
    flat = (M.reshape(batch, steps, -1) for M in (moment, squared))
    paired, means = ((M.mT @ M).reshape(batch, d, d, d, d) for M in flat)
    fourth = paired + paired.transpose(0, 1, 3, 2, 4) + paired.transpose(0, 1, 3, 4, 2) - 2 * means
    white = whitening(fourth[:, i, j][:, :, i, j])
    return np.linalg.eigvals(white.mT @ A @ white).real.max(axis=1) > 1e-9


def _of_pairs(
    pairs: Pairs, learner: Learner, weights: tuple[Array, Array], F: Array, rows: Array, mean: Array
) -> tuple[Array, Array]:
    """The sums of 2 YᵀMY: for the costs (batch, p², 1), and for each entry of B (batch, p², d²)."""
    (batch, steps, p, _), d = rows.shape, F.shape[2]
    of_costs, of_critic = np.zeros((batch, p, p)), np.zeros((batch, d * p, d * p))
    for chunk in pairs.chunks():
        own = rows[:, chunk.start : chunk.stop]
        centred = pairs.between(chunk, own[..., :-1])
        t, k = np.array(chunk), np.arange(centred.shape[1])[:, None]
        later = mean[..., 0][:, np.minimum(t + k, steps)].mT
        Y = np.ascontiguousarray(later)[..., None] * (own @ mean[:, t])[:, None, None, ..., 0]
        Y[:, :, :-1] += centred
        flat = Y.reshape(*Y.shape[:3], -1)

        # How many steps of the episode each pair stands for: within it, and at its end.
        last = np.where(t == pairs.distinct - 1, steps - 1, t)
        within = np.maximum(np.minimum(last, steps - 1 - k) - t + 1, 0)
        at_end = (t + k <= steps) & (last + k >= steps)
        decay = learner.decay ** np.maximum(k - 1, 0) * (k > 0)
        shares = within * learner.decay**k, at_end * decay
        for M, share in zip(weights, shares, strict=True):
            if M.any() and share.any():
                weighted = (M @ flat).reshape(Y.shape) * share[:, None, :, None]
                of_costs += Y.reshape(batch, -1, p).mT @ weighted.reshape(batch, -1, p)

        share = (
            learner.gamma * decay * ((1 - learner.gae_lambda) * within + learner.bootstrap * at_end)
        )
        features = (F @ flat).reshape(batch, -1, d, len(t), p).swapaxes(2, 3)
        share[0] = within[0]  # for −b(f[t]), whose sign comes below
        features = np.multiply(features, np.sqrt(share)[..., None, None], order="C")
        now, then = (
            features[:, 0].reshape(batch, -1, d * p),
            features[:, 1:].reshape(batch, -1, d * p),
        )
        of_critic += then.mT @ then - now.mT @ now
    of_critic = of_critic.reshape(batch, d, p, d, p).transpose(0, 2, 4, 1, 3)
    return 2 * of_costs.reshape(batch, -1, 1), 2 * of_critic.reshape(batch, p * p, d * d)


# The baselines that know the time, exactly: a critic for each step, the mean return, or none.
#
# With z = (s, ε), each step's cost and each critic is a quadratic g(z[u]) with curvature M and
# slope 2d at the mean. By Isserlis' theorem, with p = (f, score) at step t, Σ = Cov(z[u], p) and μ
# = E f:
#
#     E[score fᵀ g] = E[score fᵀ] E g + 2 (Σᵀd)_score μᵀ + 2 (ΣᵀMΣ)_score,f


def under_timed_baseline(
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
