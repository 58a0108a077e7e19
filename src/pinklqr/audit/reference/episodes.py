"""Episodes, one step after another."""

from typing import NamedTuple

import numpy as np

from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.scheme import Scheme

BATCH_NUMBERS = 2**23


class Episodes(NamedTuple):
    """Costs (episodes,), and paths of (s, a) (episodes, T+1, n+m) if they were kept."""

    costs: Array
    paths: Array


def action(plant: StoredProblem, K: Array, scheme: Scheme, draws: Array, t: int, s: Array) -> Array:
    """At step t in the states s (episodes, n), under these draws of the scheme."""
    y = s @ plant.outputs.T
    if scheme.is_additive:
        return draws[:, t] - y @ K.T
    return -np.einsum("eij,ej->ei", K + draws[:, t // scheme.hold], y)


def simulate(
    plant: StoredProblem,
    K: Array,
    scheme: Scheme,
    episodes: int,
    seed: list[int],
    keep: bool = False,
    clip: bool = False,
) -> Episodes:
    """The starts and the process noise depend on the seed alone."""
    start_rng, noise_rng, process_rng = np.random.default_rng(seed).spawn(3)
    numbers = plant.steps * sum(plant.H.shape) + scheme.numbers_per_draw(plant)
    size, parts = max(1, BATCH_NUMBERS // numbers), []
    (n, m), onward = plant.H.shape, np.vstack([plant.G.T, plant.H.T])
    weight = np.block([[plant.Q, plant.N], [plant.N.T, plant.R]])
    low, high = plant.limits()[..., n:]
    for done in range(0, episodes, size):
        count = min(size, episodes - done)
        s = plant.s0_mean + _normal(start_rng, plant.s0_cov, count)
        w = _normal(process_rng, plant.process_cov, count, plant.steps)
        draws, path = (
            scheme.draw(plant, noise_rng, count),
            np.empty((plant.steps if keep else 1, count, n + m)),
        )
        costs = np.zeros(count)
        for t in range(plant.steps):
            z = path[t * keep]
            z[:, :n], z[:, n:] = s, action(plant, K, scheme, draws, t, s)
            if clip:
                z[:, n:] = np.clip(z[:, n:], low[t], high[t])
            costs += plant.discount**t * np.einsum("ei,ei->e", z @ weight, z)
            s = z @ onward + w[:, t] if plant.process_cov.any() else z @ onward
        costs += plant.discount**plant.steps * np.vecdot(s @ plant.Q_final, s)
        parts.append((costs, path[:, : count * keep].swapaxes(0, 1).copy()))
    return Episodes(*map(np.concatenate, zip(*parts, strict=True)))


def _normal(rng: np.random.Generator, covariance: Array, *shape: int) -> Array:
    if not covariance.any():
        return np.broadcast_to(0.0, (*shape, len(covariance)))
    scale = np.sqrt(np.diag(covariance)) + (np.diag(covariance) == 0)
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    root = scale[:, None] * vectors * np.sqrt(np.where(values > 1e-14, values, 0))
    return rng.standard_normal((*shape, len(root))) @ root.T
