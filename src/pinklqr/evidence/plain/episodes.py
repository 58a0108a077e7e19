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


def run(plant: Plant, K: Array, scheme: Scheme, starts: Array, draws: Array) -> Episodes:
    """From these starts (episodes, n), under these draws of the scheme."""
    s, paths = starts, np.empty((plant.steps, len(starts), sum(plant.H.shape)))
    costs = np.zeros(len(starts))
    for t in range(plant.steps):
        y = s @ plant.outputs.T
        if scheme.is_additive:
            a = draws[:, t] - y @ K.T
        else:
            a = -np.einsum("eij,ej->ei", K + draws[:, t // scheme.hold], y)
        costs += plant.discount**t * (np.vecdot(s @ plant.Q, s) + np.vecdot(a @ plant.R, a))
        paths[t] = np.hstack([s, a])
        s = s @ plant.G.T + a @ plant.H.T
    return Episodes(costs, paths.swapaxes(0, 1))


def simulate(
    plant: Plant, K: Array, scheme: Scheme, episodes: int, seed: list[int], keep: bool = False
) -> Episodes:
    """The starts depend on the seed alone."""
    start_rng, noise_rng = np.random.default_rng(seed).spawn(2)
    scale = np.sqrt(np.diag(plant.s0_cov)) + (np.diag(plant.s0_cov) == 0)
    values, vectors = np.linalg.eigh(plant.s0_cov / np.outer(scale, scale))
    root = scale[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0))
    numbers = plant.steps * sum(plant.H.shape) + scheme.numbers_per_draw(plant)
    size, parts = max(1, BATCH_NUMBERS // numbers), []
    for done in range(0, episodes, size):
        count = min(size, episodes - done)
        starts = plant.s0_mean + start_rng.standard_normal((count, len(root))) @ root.T
        costs, paths = run(plant, K, scheme, starts, scheme.draw(plant, noise_rng, count))
        parts.append((costs, paths[: count * keep].copy()))
    return Episodes(*map(np.concatenate, zip(*parts, strict=True)))
