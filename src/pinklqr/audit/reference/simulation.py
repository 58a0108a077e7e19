"""Episodes, simulated one step after another, with no states added to the plant's."""

from typing import NamedTuple

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Actuator, Array, StoredProblem

BATCH_NUMBERS = 2**22


class Episodes(NamedTuple):
    costs: Array  # (episodes,)
    paths: Array  # of (s, a), (episodes, T+1, n+m), with no steps unless they were kept
    sensor_noise: Array  # v on those paths, (episodes, T+1, sensors)


def action(K: Array, noise: StoredNoise, draws: Array, t: int, y: Array) -> Array:
    """a = −Ky + ε[t], or −(K + Δ)y under parameter noise, for the measured y (episodes, p)."""
    if noise.is_additive:
        return draws[:, t] - (K @ y.T).T
    return -np.einsum("eij,ej->ei", K + draws[:, t // noise.hold], y)


def simulate(
    problem: StoredProblem,
    K: Array,
    noise: StoredNoise,
    episodes: int,
    seed: list[int],
    keep_paths: bool = False,
    clip: bool = False,
) -> Episodes:
    """The starts, w and v depend on the seed alone, and not on the exploration noise."""
    start_rng, noise_rng, process_rng, sensor_rng = np.random.default_rng(seed).spawn(4)
    (n, m), steps = problem.H.shape, problem.steps
    low, high = problem.limits()[..., n:]
    dynamics, is_disturbed = np.hstack([problem.G, problem.H]), problem.process_cov.any()

    def batch(count: int) -> Episodes:
        s = problem.s0_mean + _normal(start_rng, problem.s0_cov, count)
        w = _normal(process_rng, problem.process_cov, count, steps)
        v = _normal(sensor_rng, problem.sensor_cov, count, steps)
        s, actuator = problem.with_stored_noise(s, v[:, 0]), Actuator(problem)
        draws = noise.draw(problem, noise_rng, count)
        # The episodes lie side by side in memory, which suits NumPy for a few states.
        draws, z = np.moveaxis(np.moveaxis(draws, 0, -1).copy(), -1, 0), np.empty((n + m, count))
        costs, paths = np.zeros(count), np.empty((steps if keep_paths else 0, n + m, count))
        for t in range(steps):
            a = action(K, noise, draws, t, problem.measured(s, v[:, t]))
            if clip and problem.bounds_policy and noise.is_additive:
                a = np.clip(problem.feedback(K, s, v[:, t]), low[t], high[t]) + draws[:, t]
            z[:n], z[n:] = s.T, (np.clip(a, low[t], high[t]) if clip else a).T
            if keep_paths:
                paths[t] = z
            costs += problem.discount**t * np.einsum("ie,ie->e", problem.stage_weight @ z, z)
            if problem.has_late_actions:
                z[n:] = actuator(z[n:].T.copy()).T
            s = (dynamics @ z).T + w[:, t] if is_disturbed else (dynamics @ z).T
            s = problem.with_stored_noise(s, v[:, t])
        costs += problem.discount**steps * np.vecdot(s @ problem.Q_final, s)
        return Episodes(costs, np.moveaxis(paths, -1, 0), v[:, : len(paths)].copy())

    kept = steps * (n * is_disturbed + problem.sensors + (n + m) * keep_paths)
    size = max(1, BATCH_NUMBERS // (n + m + kept + noise.numbers_per_draw(problem)))
    batches = [batch(min(size, episodes - done)) for done in range(0, episodes, size)]
    return Episodes(*map(np.concatenate, zip(*batches, strict=True)))


def path_numbers(problem: StoredProblem) -> int:
    """How many numbers s, a and v take over one episode."""
    return problem.steps * (sum(problem.H.shape) + problem.sensors)


def _normal(rng: np.random.Generator, covariance: Array, *shape: int) -> Array:
    """Samples of N(0, covariance), by a root of the correlation matrix, which has no units."""
    if not covariance.any():
        return np.broadcast_to(0.0, (*shape, len(covariance)))
    std = np.sqrt(np.diag(covariance)) + (np.diag(covariance) == 0)
    values, vectors = np.linalg.eigh(covariance / np.outer(std, std))
    root = std[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0))
    return rng.standard_normal((*shape, len(root))) @ root.T
