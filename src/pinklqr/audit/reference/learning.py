"""The expected policy-gradient update, with each return as one dense quadratic form.

An episode is linear in x = (1, ξ), where ξ ~ N(0, I) holds all its randomness. So a state or an
action is a matrix times x, and a return or a baseline is xᵀYx for a matrix Y.
"""

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Actuator, Array, StoredProblem

MOST_PRODUCTS = 3e10


def update(
    problem: StoredProblem, K: Array, noise: StoredNoise, baseline: str, gae_lambda: float
) -> Array:
    """u(K) = −Σ_t E[(Y[t] − b[t]) ε[t] y[t]ᵀ] / σ[t]², (m, p), with measured y and the λ-return

        Y[t] = cost[t] + γ ((1 − λ) b[t+1] + λ Y[t+1])

    The critic sees s + v, or (s, v) if the gain is structured, and never u or a pending action.
    """
    (n, m), steps = problem.H.shape, problem.steps
    disturbed = n if problem.process_cov.any() else 0
    size = 1 + n + steps * (m + disturbed + problem.sensors)
    if 8 * steps * size**2 * (n + m + problem.sensors + 10) > MOST_PRODUCTS:
        return np.full(K.shape, np.nan)
    ends = np.cumsum([1, n, steps * m, steps * disturbed])
    constant, xi_start, xi_noise, xi_process, xi_sensor = np.split(np.eye(size), ends)
    sigma = np.outer(noise.schedule, noise.std(problem))[..., None]
    unscheduled = np.broadcast_to(noise.but(schedule=[1.0]).covariance_matrix(), (m, steps, steps))
    eps = sigma * (_root(unscheduled) @ xi_noise.reshape(m, steps, size)).swapaxes(0, 1)
    w = _root(problem.process_cov)[:, :disturbed] @ xi_process.reshape(steps, disturbed, size)
    v = _root(problem.sensor_cov) @ xi_sensor.reshape(steps, problem.sensors, size)
    start = np.outer(problem.s0_mean, constant) + _root(problem.s0_cov) @ xi_start
    s, y, a, actuator = [problem.with_stored_noise(start.T, v[0].T).T], [], [], Actuator(problem)
    for t in range(steps):
        y.append(problem.measured(s[t].T, v[t].T).T)
        a.append(eps[t] - K @ y[t])
        following = problem.G @ s[t] + problem.H @ actuator(a[t].T).T + w[t]
        s.append(problem.with_stored_noise(following.T, v[t].T).T)

    u, cost_to_go = np.zeros(K.shape), s[-1].T @ problem.Q_final @ s[-1]
    for t in reversed(range(steps)):
        z = np.vstack([s[t], a[t]])
        Y = z.T @ problem.stage_weight @ z + problem.discount * cost_to_go
        b = _baseline(Y, np.vstack([s[t], v[t]]) if problem.is_structured else y[t], baseline)
        cost_to_go = (1 - gae_lambda) * b + gae_lambda * Y
        # Isserlis' theorem for E[ε yᵀ xᵀAx]. ε has no mean, so x[0] = 1 is never counted thrice.
        advantage, score = Y - b, eps[t] / sigma[t] ** 2
        u -= np.trace(advantage) * score @ y[t].T + 2 * score @ advantage @ y[t].T
    return u * problem.mask


def _baseline(Y: Array, state: Array, baseline: str) -> Array:
    """Zero for "none", E[xᵀYx] for "mean", and E[xᵀYx | state] for "critic"."""
    b = np.zeros_like(Y)
    if baseline == "critic":
        # Knowing the state is knowing x along some directions. The rest is averaged out.
        random = state * (np.arange(len(Y)) > 0)
        norms = np.linalg.norm(random, axis=1, keepdims=True)
        _, values, rows = np.linalg.svd(random / np.where(norms, norms, 1), full_matrices=False)
        known = np.vstack([np.eye(1, len(Y)), rows[values**2 > 1e-13]])
        b = known.T @ (known @ Y @ known.T) @ known
    if baseline != "none":
        b[0, 0] += np.trace(Y) - np.trace(b)
    return b


def _root(covariance: Array) -> Array:
    """L with LLᵀ = covariance, over the last two axes. Eigenvalues at rounding count as zero."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-15 * values[..., -1:] * values.shape[-1]
    return vectors * np.sqrt(np.where(kept, values, 0))[..., None, :]
