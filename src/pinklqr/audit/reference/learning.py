"""The mean policy-gradient step, with each return as one dense quadratic form.

Everything is linear in x = (1, ξ) with ξ ~ N(0, I), so a return is xᵀYx.
"""

import numpy as np

from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.scheme import Scheme

MOST_WORK = 3e10  # multiplications


def update(
    plant: StoredProblem, K: Array, scheme: Scheme, baseline: str, gae_lambda: float
) -> Array:
    """u(K), (m, p). It is NaN if the work is out of reach."""
    (n, m), steps, gamma, shaken = (
        plant.H.shape,
        plant.steps,
        plant.discount,
        plant.process_cov.any(),
    )
    size = 1 + n + steps * (m + n * shaken)
    if 8 * steps * size**2 * (n + m + 10) > MOST_WORK:
        return np.full(K.shape, np.nan)
    x, std = np.eye(size), np.outer(scheme.schedule, scheme.std(plant))[..., None]
    roots = _root(np.broadcast_to(scheme.but(schedule=[1.0]).matrix(steps), (m, steps, steps)))
    noises = (roots @ x[1 + n :][: m * steps].reshape(m, steps, size)).swapaxes(0, 1) * std
    scores = noises / std**2
    states, actions = [np.outer(plant.s0_mean, x[0]) + _root(plant.s0_cov) @ x[1 : 1 + n]], []
    for t in range(steps):
        actions.append(noises[t] - K @ plant.outputs @ states[t])
        w = _root(plant.process_cov) @ x[1 + n + m * steps + n * t :][:n] if shaken else 0
        states.append(plant.G @ states[t] + plant.H @ actions[t] + w)

    joint = np.block([[plant.Q, plant.N], [plant.N.T, plant.R]])
    found, onward = np.zeros((m, n)), states[-1].T @ plant.Q_final @ states[-1]
    for t in reversed(range(steps)):
        z = np.vstack([states[t], actions[t]])
        Y = z.T @ joint @ z + gamma * onward
        b = _baseline(Y, states[t], baseline)
        onward = (1 - gae_lambda) * b + gae_lambda * Y
        # Isserlis' theorem for E[ε s xᵀAx]. ε has no mean, so x[0] = 1 is never counted thrice.
        found -= np.trace(Y - b) * scores[t] @ states[t].T + 2 * scores[t] @ (Y - b) @ states[t].T
    return found @ plant.outputs.T * plant.mask


def _baseline(Y: Array, state: Array, baseline: str) -> Array:
    """Knowing the state is knowing x along some directions. The rest is averaged out."""
    b = np.zeros_like(Y)
    if baseline == "critic":
        random = state * (np.arange(len(Y)) > 0)
        lengths = np.linalg.norm(random, axis=1, keepdims=True)
        _, values, seen = np.linalg.svd(random / np.where(lengths, lengths, 1), full_matrices=False)
        known = np.vstack([np.eye(1, len(Y)), seen[values**2 > 1e-13]])
        b = known.T @ (known @ Y @ known.T) @ known
    if baseline != "none":
        b[0, 0] += np.trace(Y) - np.trace(b)
    return b


def _root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-15 * values[..., -1:] * len(values.T)
    return vectors * np.sqrt(np.where(kept, values, 0))[..., None, :]
