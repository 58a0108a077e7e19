"""Episodes, one step after another."""

from typing import NamedTuple

import numpy as np

from pinklqr.evidence.plain.plant import Array, Plant
from pinklqr.evidence.plain.scheme import Scheme

BATCH_NUMBERS = 2**21


class Episodes(NamedTuple):
    """Costs (episodes,), and paths of (s, a) (episodes, T+1, n+m) if they were kept."""

    costs: Array
    paths: Array


def action(plant: Plant, K: Array, scheme: Scheme, draws: Array, t: int, s: Array) -> Array:
    """At step t in the states s (episodes, n), under these draws of the scheme."""
    y = s @ plant.outputs.T
    if scheme.is_additive:
        return draws[:, t] - y @ K.T
    return -np.einsum("eij,ej->ei", K + draws[:, t // scheme.hold], y)


def simulate(
    plant: Plant, K: Array, scheme: Scheme, episodes: int, seed: list[int], keep: bool = False
) -> Episodes:
    """The starts and the process noise depend on the seed alone."""
    start_rng, noise_rng, process_rng = np.random.default_rng(seed).spawn(3)
    numbers = plant.steps * sum(plant.H.shape) + scheme.numbers_per_draw(plant)
    size, parts = max(1, BATCH_NUMBERS // numbers), []
    for done in range(0, episodes, size):
        count = min(size, episodes - done)
        s = plant.s0_mean + _normal(start_rng, plant.s0_cov, count)
        w = _normal(process_rng, plant.process_cov, count, plant.steps)
        draws, costs, path = scheme.draw(plant, noise_rng, count), np.zeros(count), []
        for t in range(plant.steps):
            a = action(plant, K, scheme, draws, t, s)
            cost = np.vecdot(s @ plant.Q, s) + np.vecdot(2 * s @ plant.N + a @ plant.R, a)
            costs += plant.discount**t * cost
            path.append(np.hstack([s[: count * keep], a[: count * keep]]))
            s = s @ plant.G.T + a @ plant.H.T + w[:, t]
        costs += plant.discount**plant.steps * np.vecdot(s @ plant.Q_final, s)
        parts.append((costs, np.stack(path, axis=1)))
    return Episodes(*map(np.concatenate, zip(*parts, strict=True)))


def _normal(rng: np.random.Generator, covariance: Array, *shape: int) -> Array:
    if not covariance.any():
        return np.broadcast_to(0.0, (*shape, len(covariance)))
    scale = np.sqrt(np.diag(covariance)) + (np.diag(covariance) == 0)
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    root = scale[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0))
    return rng.standard_normal((*shape, len(root))) @ root.T
