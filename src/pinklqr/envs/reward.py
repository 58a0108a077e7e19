"""The cost that a reward stands for: (its peak − the reward) ≈ zᵀ [[Q, N], [Nᵀ, R]] z."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.equilibrium import balance, equilibrium, resting_directions
from pinklqr.envs.linearisation import Linearisation, steadiest

DIFFERENCES = (3e-1, 3e-2, 3e-3)  # as shares of the scale
NEGLIGIBLE = 1e-3  # of the largest curvature, in units of the scale


class Quadratic(NamedTuple):
    """The reward's fall from `peak` is 2 slopeᵀz + zᵀ weight z, in units of the scale."""

    peak: float
    slope: Array
    weight: Array


def not_a_cost(reason: str) -> ValueError:
    return ValueError(f"The reward {reason}, so it gives no quadratic cost. Give Q and R.")


def reward_cost(local: Linearisation) -> tuple[Linearisation, float, Array]:
    """The equilibrium with the most reward, that reward, and the joint weight (n+m, n+m)."""
    found = _quadratic(local)
    if _slopes(found):
        free = resting_directions(balance(local))
        curvature = np.linalg.pinv(free.T @ found.weight @ free, NEGLIGIBLE**2)
        try:
            local = equilibrium(local.moved(-free @ curvature @ free.T @ found.slope * local.scale))
        except ValueError:
            raise not_a_cost("does not peak at the equilibrium") from None
        found = _quadratic(local)
    if _slopes(found):
        raise not_a_cost("does not peak at the equilibrium")
    values, vectors = np.linalg.eigh(found.weight)
    weight = found.weight - vectors * np.minimum(values, 0) @ vectors.T
    return local, found.peak, weight / np.outer(local.scale, local.scale)


def reward_error(
    local: Linearisation, peak: float, weight: Array, departures: Array, bases: Array | None
) -> float:
    """How far the quadratic misses from these dz, as a share of the real fall in reward."""
    steps = [local.step(dz, None if bases is None else bases[i]) for i, dz in enumerate(departures)]
    real = np.array([peak - step.reward for step in steps])
    alive = [not step.ended for step in steps]
    missed = real - np.vecdot(departures @ weight, departures)
    return float(np.abs(missed[alive]).sum() / (np.abs(real[alive]).sum() or 1.0))


def _slopes(found: Quadratic) -> bool:
    return bool(np.abs(found.slope).max() > NEGLIGIBLE * np.abs(found.weight).max())


def _quadratic(local: Linearisation) -> Quadratic:
    size, peak = len(local.scale), local.step(0 * local.scale).reward

    def fall(dz: Array) -> float:
        return peak - local.step(dz * local.scale).reward

    def weight_at(step: float) -> Array:
        found, nudges = np.empty((size, size)), step * np.eye(size)
        for i, j in combinations_with_replacement(range(size), 2):
            along, across = nudges[i] + nudges[j], nudges[i] - nudges[j]
            found[i, j] = found[j, i] = fall(along) + fall(-along) - fall(across) - fall(-across)
        return found / (8 * step**2)

    weight, change = steadiest(weight_at, DIFFERENCES)
    step = DIFFERENCES[-1]
    slope = np.array([fall(dz) - fall(-dz) for dz in step * np.eye(size)]) / (4 * step)
    largest = np.abs(weight).max()
    if not largest and not slope.any() and not change:
        raise not_a_cost("is constant near the equilibrium")
    if not change < 0.05 * largest:
        raise not_a_cost("has no steady curvature at the equilibrium, as a distance has none")
    if np.linalg.eigvalsh(weight)[0] < -NEGLIGIBLE * largest:
        raise not_a_cost("does not peak at the equilibrium")
    return Quadratic(peak, slope, weight)
