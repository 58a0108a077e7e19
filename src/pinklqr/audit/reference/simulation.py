"""Episodes, simulated one step after another."""

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem

BATCH_NUMBERS = 2**23


def action(
    problem: StoredProblem, K: Array, noise: StoredNoise, draws: Array, t: int, s: Array
) -> Array:
    """a = −Ky + ε[t], or −(K + Δ)y under parameter noise, in the states s (episodes, n)."""
    y = s @ problem.outputs.T
    if noise.is_additive:
        return draws[:, t] - y @ K.T
    return -np.einsum("eij,ej->ei", K + draws[:, t // noise.hold], y)


def simulate(
    problem: StoredProblem,
    K: Array,
    noise: StoredNoise,
    episodes: int,
    seed: list[int],
    keep_paths: bool = False,
    clip: bool = False,
) -> tuple[Array, Array]:
    """The costs (episodes,), and the paths of (s, a) (episodes, T+1, n+m), empty unless kept.

    The starts and the process noise depend on the seed alone, and not on the exploration noise.
    """
    start_rng, noise_rng, process_rng = np.random.default_rng(seed).spawn(3)
    (n, m), steps = problem.H.shape, problem.steps
    low, high = problem.limits()[..., n:]
    dynamics = np.vstack([problem.G.T, problem.H.T])

    def batch(count: int) -> tuple[Array, Array]:
        s = problem.s0_mean + _normal(start_rng, problem.s0_cov, count)
        w = _normal(process_rng, problem.process_cov, count, steps)
        draws = noise.draw(problem, noise_rng, count)
        costs, paths = np.zeros(count), np.empty((count, steps if keep_paths else 0, n + m))
        for t in range(steps):
            a = action(problem, K, noise, draws, t, s)
            z = np.concatenate([s, np.clip(a, low[t], high[t]) if clip else a], axis=1)
            if keep_paths:
                paths[:, t] = z
            costs += problem.discount**t * np.einsum("ei,ei->e", z @ problem.stage_weight, z)
            s = z @ dynamics + w[:, t] if problem.process_cov.any() else z @ dynamics
        return costs + problem.discount**steps * np.vecdot(s @ problem.Q_final, s), paths

    size = max(1, BATCH_NUMBERS // (steps * (n + m) + noise.numbers_per_draw(problem)))
    batches = [batch(min(size, episodes - done)) for done in range(0, episodes, size)]
    costs, paths = map(np.concatenate, zip(*batches, strict=True))
    return costs, paths


def _normal(rng: np.random.Generator, covariance: Array, *shape: int) -> Array:
    """Samples of N(0, covariance), by a root of the correlation matrix, which has no units."""
    if not covariance.any():
        return np.broadcast_to(0.0, (*shape, len(covariance)))
    std = np.sqrt(np.diag(covariance)) + (np.diag(covariance) == 0)
    values, vectors = np.linalg.eigh(covariance / np.outer(std, std))
    root = std[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0))
    return rng.standard_normal((*shape, len(root))) @ root.T
