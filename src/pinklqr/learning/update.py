"""The mean policy-gradient step, exactly. docs/learning.md defines it.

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
from pinklqr.learning.learner import Baseline, Learner, require_gaussian, step_precisions
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise

UNSEEN = 1e-13  # a direction of the state with this share of the variance tells the critic nothing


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
        The gain in a = −K s + ε, or (m, p) for a fixed structure.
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
    covariance = additive.covariance_over(problem).dense()
    precision = step_precisions(problem, additive)
    found = mean_steps(loop, covariance[None], precision[None], learner).step[0]
    require_finite(found)
    return found


@np.errstate(all="ignore")
def mean_steps(loop: ClosedLoop, noise: Array, precision: Array, learner: Learner) -> Update:
    """For each gain, `noise` is E[ε[t] ε[u]ᵀ], (batch, T+1, m, T+1, m), and the score is
    `precision`[t] ε[t], (batch, T+1, m, m)."""
    problem, (n, m) = loop.problem, loop.problem.H.shape
    gamma, lam, steps, batch = problem.discount, learner.gae_lambda, problem.steps, len(noise)
    pairs, t = between_steps(loop, noise), np.arange(steps)
    own = np.moveaxis(pairs[:, t, :, t], 0, 1)  # Cov z[t], (batch, T+1, n+m, n+m)
    mean = np.ascontiguousarray(loop.mean_paths())
    M = _step_weights(loop)
    d, moment = M[..., :n] @ mean, own.copy()
    moment[..., :n, :n] += mean @ mean.mT
    costs = np.sum(M * moment, axis=(2, 3))
    costs[:, -1] += gamma * np.vdot(problem.Q_final, problem.process_cov)
    whiten = _whitening(own[..., :n, :n]) if learner.baseline == "critic" else None
    bootstraps = whiten is not None and lam < 1

    # weighted[u, :, t] is [MΣ d] of all that step u adds to Y[t], and Ω[t] = Σ_u Σᵀ [MΣ d].
    weighted, omega = (
        np.empty((batch, steps, n + m, steps, n + 1)),
        np.empty((batch, steps, n + m, n + 1)),
    )
    decay = (gamma * lam) ** np.arange(steps - 1.0, -1, -1)
    for u in reversed(range(steps)):
        weighted[:, u, :, u] = np.dstack([M[:, u] @ own[:, u, :, :n], d[:, u]])
        later = (y[:, u:, :, u].reshape(batch, -1, y.shape[-1]) for y in (pairs, weighted))
        omega[:, u] = next(later).mT @ next(later)
        curvature, slope = gamma * lam * M[:, u], gamma * lam * d[:, u]
        if whiten is not None and bootstraps:
            W = whiten[:, u]
            seen = gamma * (1 - lam) * W @ (W.mT @ omega[:, u, :n])
            curvature[:, :n, :n] += seen[..., :n] @ W @ W.mT
            slope[:, :n] += seen[..., n:]
        row = weighted[:, u, :, :u]
        bent = curvature @ pairs[:, u, :, :u].reshape(batch, n + m, -1)
        row[..., :n], row[..., n] = bent.reshape(batch, n + m, u, n + m)[..., :n], slope
        if gamma * lam < 1:
            row *= decay[steps - u :, None]

    with_noise, X = omega[:, :, n:], own[:, :, n:, :n]
    if whiten is not None:  # the critic takes out what the state already tells of the noise
        with_noise = with_noise - X @ whiten @ (whiten.mT @ omega[:, :, :n])
    per_step = 2 * (with_noise[..., :n] + with_noise[..., n:] @ mean.mT)
    if learner.baseline == "none":
        to_go = costs @ np.tril((gamma * lam) ** np.abs(t - t[:, None]))
        per_step += to_go[..., None, None] * X
    total = np.sum(precision @ per_step, axis=1)

    acts, sees = (
        np.dstack([-loop.K[:, 0], np.broadcast_to(np.eye(m), (batch, m, m))]),
        problem.outputs,
    )
    summed = moment.sum(axis=1)
    squares = np.vecdot(acts @ summed, acts), np.vecdot(sees @ summed[:, :n, :n], sees)
    size = np.sqrt(squares[0][:, :, None] / np.where(squares[1] > 0, squares[1], 1.0)[:, None])
    return Update(-total @ sees.T * problem.mask, costs.sum(axis=1), size)


def _step_weights(loop: ClosedLoop) -> Array:
    """M of each step's cost, (batch, T+1, n+m, n+m). The last takes the final cost."""
    problem, (W, V) = loop.problem, (loop.W, loop.V)
    R = np.broadcast_to(problem.R, (*W.shape[:2], *problem.R.shape))
    M, last = np.block([[W, V], [V.mT, R]]).repeat(problem.steps, axis=1), loop.transition
    M[:, -1] += problem.discount * last.mT @ problem.Q_final @ last
    return M


def _whitening(covariance: Array) -> Array:
    """W with W Wᵀ a pseudo-inverse, since the state is at first confined to a subspace."""
    scaled, root = unit_diagonal(np.nan_to_num(covariance, posinf=0.0, neginf=0.0))
    values, vectors = np.linalg.eigh(scaled)
    return (
        vectors / root[..., None] / np.sqrt(np.where(values > UNSEEN, values, np.inf))[..., None, :]
    )
