"""The expected policy-gradient update, with each return as one dense quadratic form.

An episode is linear in x = (1, ξ), where ξ ~ N(0, I) holds all its randomness. So a state or an
action is a matrix times x, and a return or a baseline is xᵀYx for a matrix Y.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Actuator, Array, StoredProblem

MOST_PRODUCTS = 3e10

Form = Callable[[int], Array]  # the matrix of a step's cost
Advantages = Iterator[tuple[int, Array]]  # each t with the matrix of Â[t], from the last step down


class StoredLearner(NamedTuple):
    baseline: str
    gae_lambda: float
    gamma: float
    bootstrap: bool = False


def update(problem: StoredProblem, K: Array, noise: StoredNoise, learner: StoredLearner) -> Array:
    """u(K) = −Σ_t E[(Y[t] − b[t]) ε[t] y[t]ᵀ] / σ[t]², (m, p), with measured y and the λ-return

        Y[t] = cost[t] + γ ((1 − λ) b[t+1] + λ Y[t+1])

    The critic sees s + v, or (s, v) if the gain is structured, and never u or a pending action.
    """
    (n, m), steps = problem.H.shape, problem.steps
    disturbed = n if problem.process_cov.any() else 0
    size = 1 + n + steps * (m + disturbed + problem.sensors) + problem.sensors
    passes = 1 + (n + problem.sensors + 1) ** 2 // 8 * (learner.baseline == "state_critic")
    if 8 * passes * steps * size**2 * (n + m + problem.sensors + 10) > MOST_PRODUCTS:
        return np.full(K.shape, np.nan)
    ends = np.cumsum([1, n, steps * m, steps * disturbed])
    constant, xi_start, xi_noise, xi_process, xi_sensor = np.split(np.eye(size), ends)
    sigma = np.outer(noise.schedule, noise.std(problem))[..., None]
    unscheduled = np.broadcast_to(noise.but(schedule=[1.0]).covariance_matrix(), (m, steps, steps))
    eps = sigma * (_root(unscheduled) @ xi_noise.reshape(m, steps, size)).swapaxes(0, 1)
    w = _root(problem.process_cov)[:, :disturbed] @ xi_process.reshape(steps, disturbed, size)
    v = _root(problem.sensor_cov) @ xi_sensor.reshape(steps + 1, problem.sensors, size)
    start = np.outer(problem.s0_mean, constant) + _root(problem.s0_cov) @ xi_start
    s, y, a, actuator = [problem.with_stored_noise(start.T, v[0].T).T], [], [], Actuator(problem)
    for t in range(steps):
        y.append(problem.measured(s[t].T, v[t].T).T)
        a.append(eps[t] - K @ y[t])
        following = problem.G @ s[t] + problem.H @ actuator(a[t].T).T + w[t]
        s.append(problem.with_stored_noise(following.T, v[t].T).T)

    y.append(problem.measured(s[-1].T, v[-1].T).T)
    seen = [np.vstack(pair) for pair in zip(s, v, strict=True)] if problem.is_structured else y

    def cost(t: int) -> Array:
        z, final = np.vstack([s[t], a[t]]), problem.discount * problem.Q_final * (t == steps - 1)
        return z.T @ problem.stage_weight @ z + s[-1].T @ final @ s[-1]

    if learner.baseline == "state_critic":
        advantages = _under_state_critic(cost, [np.vstack([constant, f]) for f in seen], learner)
    else:
        advantages = _under_timed_baseline(cost, seen, learner)
    u = -sum(_weighted_moment(eps[t] / sigma[t] ** 2, y[t], A) for t, A in advantages)
    return u * problem.mask


def _weighted_moment(p: Array, q: Array, A: Array) -> Array:
    """E[(px) (qx)ᵀ xᵀAx], by Isserlis' theorem. The last term is since x[0] = 1 is not random."""
    return np.trace(A) * p @ q.T + 2 * p @ A @ q.T - 2 * A[0, 0] * np.outer(p[:, 0], q[:, 0])


def _under_timed_baseline(cost: Form, seen: list[Array], learner: StoredLearner) -> Advantages:
    cost_to_go = np.zeros(())
    for t in reversed(range(len(seen) - 1)):
        Y = cost(t) + learner.gamma * cost_to_go
        b = _baseline(Y, seen[t], learner.baseline)
        cost_to_go = (1 - learner.gae_lambda) * b + learner.gae_lambda * Y
        yield t, Y - b


def _under_state_critic(cost: Form, seen: list[Array], learner: StoredLearner) -> Advantages:
    """b = fᵀBf, where f holds a 1. Σ_t E[f fᵀ Â[t]] = 0 is linear in B, so each entry is tried."""
    _, values, axes = np.linalg.svd(np.hstack(seen[:-1]).T, full_matrices=False)
    kept = values > 1e-7 * values[0]
    f, steps = [axes[kept] @ one / values[kept, None] for one in seen], len(seen) - 1
    upper = np.triu_indices(len(f[0]))

    def advantages(B: Array, with_costs: bool) -> Advantages:
        A, following = np.zeros(()), learner.bootstrap * f[-1].T @ B @ f[-1]
        for t in reversed(range(steps)):
            b = f[t].T @ B @ f[t]
            delta = (cost(t) if with_costs else 0) + learner.gamma * following - b
            A, following = delta + learner.gamma * learner.gae_lambda * A, b
            yield t, A

    def residual(B: Array, with_costs: bool) -> Array:
        return np.sum([_weighted_moment(f[t], f[t], A) for t, A in advantages(B, with_costs)], 0)[
            upper
        ]

    entries = np.zeros((len(upper[0]), len(f[0]), len(f[0])))
    entries[range(len(entries)), *upper] = 1
    entries += entries.mT
    slopes = np.transpose([residual(B, False) for B in entries])
    weights = np.linalg.lstsq(slopes, -residual(0 * entries[0], True))[0]
    return advantages(np.tensordot(weights, entries, 1), True)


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


# What a model-based learner loses, from finite differences of SciPy's Riccati gain.

MOST_WORK = 3000  # states × (states + actions) × noises: so many pairs of Riccati equations
STEP = 1e-2  # of the fit's own error


def relative_loss(problem: StoredProblem, Z: Array, episodes: float) -> float:
    """E tr(δKᵀ U δK S) / tr(P D) after so many episodes, each with the second moment Z.

    The error in [G H] is W^½ ξ (N Z)^(−½) for a standard normal matrix ξ, so the expectation is a
    sum over ξ's entries. D = (1 − γ) E[s0 s0ᵀ] + γ W drives S = γ C S Cᵀ + D.
    """
    from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

    n, gamma, W = len(problem.G), problem.discount, problem.process_cov

    def lqr(model: Array) -> tuple[Array, Array, Array]:
        G, H = np.hsplit(np.sqrt(gamma) * model, [n])
        P = solve_discrete_are(G, H, problem.Q, problem.R, s=problem.N)
        U = problem.R + H.T @ P @ H
        return np.linalg.solve(U, H.T @ P @ G + problem.N.T), P, U

    model = np.hstack([problem.G, problem.H])
    K, P, U = lqr(model)
    D = (1 - gamma) * (problem.s0_cov + np.outer(problem.s0_mean, problem.s0_mean)) + gamma * W
    S = solve_discrete_lyapunov(np.sqrt(gamma) * (problem.G - problem.H @ K), D)
    variances, directions = np.linalg.eigh(W)
    rows, loss = np.linalg.inv(np.linalg.cholesky(episodes * Z)), 0.0
    for column in (directions * np.sqrt(variances.clip(0))).T:
        for row in rows:
            step = STEP * np.outer(column, row)
            dK = (lqr(model + step)[0] - lqr(model - step)[0]) / (2 * STEP)
            loss += np.trace(dK.T @ U @ dK @ S)
    return float(loss / np.trace(P @ D))
