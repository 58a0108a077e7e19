"""The expected policy-gradient update, exactly. docs/learning.md defines it.

With z = (s, ε), each step's cost and each critic is a quadratic f(z[u]) with curvature M and slope
2d at the mean. By Isserlis' theorem, with Σ = Cov(z[u], z[t]) and μ = E s[t]:

    E[ε[t] s[t]ᵀ f] = E[ε sᵀ] E f + 2 (Σᵀd)_ε μᵀ + 2 (ΣᵀMΣ)_εs
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, unit_diagonal
from pinklqr.exact.pairs import between_steps
from pinklqr.learning.learner import (
    Baseline,
    Learner,
    critic_inputs,
    require_gaussian,
    step_precisions,
)
from pinklqr.model.basis import Basis, safe_basis
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise

RCOND = 1e-13  # a direction of the state with this share of the variance tells the critic nothing


class Update(NamedTuple):
    """For a batch of gains: u (batch, m, p), the undiscounted cost, and each entry's natural
    size, which is its action's root mean square over its output's."""

    step: Array
    cost: Array
    size: Array


def expected_update(
    problem: Problem,
    K: ArrayLike,
    noise: Noise,
    baseline: Baseline = "critic",
    gae_lambda: float = 1.0,
) -> Array:
    """The mean step of a policy gradient that scores its noise as if it were independent:

        u(K) = E[−Σ_t ε[t] y[t]ᵀ Â[t] / σ[t]²]        Â[t] = Y[t] − b[t]
        Y[t] = c[t] + γ ((1−λ) b[t+1] + λ Y[t+1])

    σ[t] is σ times `action_scale` and the schedule. Learning moves K along −u. For white noise,
    γ = 1 and λ = 1, u is the gradient of E[J].

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) under static output feedback.
    noise : additive noise model
    baseline : "critic", "mean" or "none"
        b[t] is E[Y[t] given s[t]], E[Y[t]], or zero.
    gae_lambda : float
        λ, from 0 to 1.

    Returns
    -------
    array
        In the shape of K.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.expected_update(cart, pl.lqr_gain(cart), pl.ColoredNoise(beta=1)).round(3)
    array([[  8.014, -10.226]])
    """
    learner, additive = Learner(baseline, gae_lambda), require_gaussian(problem, noise)
    basis = safe_basis(problem, K)
    loop = ClosedLoop(basis.problem, basis.gain[None])
    seen = seen_in(basis, problem)
    covariance = additive.covariance_over(problem).dense()
    precision = step_precisions(problem, additive)
    update = mean_steps(loop, covariance[None], precision[None], learner, seen).step[0]
    require_finite(update)
    return update


def seen_in(basis: Basis, problem: Problem) -> Array | None:
    """`critic_inputs` in this basis, or None if a critic sees the whole state."""
    return None if problem.is_ideal else critic_inputs(problem) @ basis.to_states


@np.errstate(all="ignore")
def mean_steps(
    loop: ClosedLoop, noise: Array, precision: Array, learner: Learner, seen: Array | None
) -> Update:
    """The `expected_update` of each gain of the loop.

    `noise` is E[ε[t] ε[u]ᵀ], (batch, T+1, m, T+1, m), and the score is `precision`[t] ε[t], with
    the shape (batch, T+1, m, m). A critic sees `seen` · s.
    """
    problem, n, t = loop.problem, loop.problem.states, np.arange(loop.problem.steps)
    pairs = between_steps(loop, noise)
    covariance = np.moveaxis(pairs[:, t, :, t], 0, 1)  # Cov z[t], (batch, T+1, n+m, n+m)
    mean, moment = np.ascontiguousarray(loop.mean_paths()), covariance.copy()
    moment[..., :n, :n] += mean @ mean.mT
    M = _step_weights(loop)
    costs = np.sum(M * moment, axis=(2, 3))
    costs[:, -1] += problem.discount * np.vdot(problem.Q_final, problem.process_cov)

    whiten = _whitening(covariance[..., :n, :n], seen) if learner.baseline == "critic" else None
    omega = _return_moments(pairs, M, mean, whiten, problem.discount, learner.gae_lambda)
    with_noise, X = omega[:, :, n:], covariance[:, :, n:, :n]
    if whiten is not None:  # the critic takes out what the state already tells of the noise
        with_noise = with_noise - X @ whiten @ (whiten.mT @ omega[:, :, :n])
    per_step = 2 * (with_noise[..., :n] + with_noise[..., n:] @ mean.mT)  # E[ε[t] s[t]ᵀ Â[t]]
    if learner.baseline == "none":  # any baseline cancels the term E[ε sᵀ] E[Y]
        decay = problem.discount * learner.gae_lambda
        per_step += (costs @ np.tril(decay ** np.abs(t - t[:, None])))[..., None, None] * X
    update = -np.sum(precision @ per_step, axis=1) @ problem.outputs.T * problem.mask
    return Update(update, costs.sum(axis=1), _natural_size(loop, moment.sum(axis=1)))


def _return_moments(
    pairs: Array, M: Array, mean: Array, whiten: Array | None, gamma: float, lam: float
) -> Array:
    """Ω[t] = Σ_{u≥t} Σᵀ [M Σ_s, d], (batch, T+1, n+m, n+1), summed over the quadratics in Y[t].

    Σ = Cov(z[u], z[t]) comes from `pairs`, and Σ_s is its columns for s[t]. Step u adds its cost
    with the weight (γλ)ᵘ⁻ᵗ. With `whiten` and λ < 1 it also adds the critic b[u], which is the
    regression of Y[u] on s[u], and so follows from Ω[u].
    """
    (batch, steps, size, _), n = M.shape, mean.shape[2]
    d = M[..., :n] @ mean
    weighted = np.empty((batch, steps, size, steps, n + 1))  # [M Σ_s, d] at [u, :, t]
    omega = np.empty((batch, steps, size, n + 1))
    decay = (gamma * lam) ** np.arange(steps - 1.0, -1, -1)
    for u in reversed(range(steps)):
        weighted[:, u, :, u] = np.dstack([M[:, u] @ pairs[:, u, :, u, :n], d[:, u]])
        later = pairs[:, u:, :, u].reshape(batch, -1, size)
        omega[:, u] = later.mT @ weighted[:, u:, :, u].reshape(batch, -1, n + 1)
        curvature, slope = gamma * lam * M[:, u], gamma * lam * d[:, u]
        if whiten is not None and lam < 1:
            W = whiten[:, u]
            critic = gamma * (1 - lam) * W @ (W.mT @ omega[:, u, :n])
            curvature[:, :n, :n] += critic[..., :n] @ W @ W.mT
            slope[:, :n] += critic[..., n:]
        row = weighted[:, u, :, :u]
        product = curvature @ pairs[:, u, :, :u].reshape(batch, size, -1)
        row[..., :n], row[..., n] = product.reshape(batch, size, u, size)[..., :n], slope
        if gamma * lam < 1:
            row *= decay[steps - u :, None]
    return omega


def _natural_size(loop: ClosedLoop, moment: Array) -> Array:
    """RMS(a_i) / RMS(y_j), (batch, m, p), from Σ_t E[z zᵀ], (batch, n+m, n+m)."""
    (n, m), outputs = loop.problem.H.shape, loop.problem.outputs
    to_actions = np.dstack([-loop.K[:, 0], np.broadcast_to(np.eye(m), (len(moment), m, m))])
    a_squared = np.vecdot(to_actions @ moment, to_actions)
    y_squared = np.vecdot(outputs @ moment[:, :n, :n], outputs)
    return np.sqrt(a_squared[:, :, None] / np.where(y_squared > 0, y_squared, 1.0)[:, None])


def _step_weights(loop: ClosedLoop) -> Array:
    """M of each step's cost, (batch, T+1, n+m, n+m). The last takes the final cost."""
    problem, (W, V) = loop.problem, (loop.W, loop.V)
    R = np.broadcast_to(problem.R, (*W.shape[:2], *problem.R.shape))
    M, last = np.block([[W, V], [V.mT, R]]).repeat(problem.steps, axis=1), loop.transition
    M[:, -1] += problem.discount * last.mT @ problem.Q_final @ last
    return M


def _whitening(covariance: Array, seen: Array | None) -> Array:
    """W with W Wᵀ a pseudo-inverse, since the state is at first confined to a subspace."""
    if seen is not None:
        return seen.T @ _whitening(seen @ covariance @ seen.T, None)
    scaled, root = unit_diagonal(np.nan_to_num(covariance, posinf=0.0, neginf=0.0))
    values, vectors = np.linalg.eigh(scaled)
    stds = np.sqrt(np.where(values > RCOND, values, np.inf))
    return vectors / root[..., None] / stds[..., None, :]
