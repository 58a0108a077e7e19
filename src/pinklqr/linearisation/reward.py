"""The cost that a reward stands for: (its peak − the reward) ≈ zᵀ [[Q, N], [Nᵀ, R]] z."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.linearisation.operating_point import (
    Linearisation,
    equilibrium_directions,
    find_operating_point,
    richardson,
)
from pinklqr.linearisation.simulator import NoLinearModel, not_a_cost

STEP_SIZES = (3e-1, 3e-2, 3e-3)  # of the differences, as shares of the scale
NEGLIGIBLE = 1e-3  # of the largest curvature, in units of the scale
NO_PEAK = "does not peak at the equilibrium"


class RewardExpansion(NamedTuple):
    """reward(dz) ≈ peak − 2 slopeᵀdz − dzᵀ weight dz, with dz in units of the scale."""

    peak: float
    slope: Array
    weight: Array

    @property
    def is_stationary(self) -> bool:
        return not np.abs(self.slope).max() > NEGLIGIBLE * np.abs(self.weight).max()


def reward_cost(point: Linearisation) -> tuple[Linearisation, float, Array]:
    """The equilibrium with the most reward, that reward, and the joint weight (n+m, n+m)."""
    reward = _expand(point)
    if not reward.is_stationary:  # one Newton step among the equilibria
        free = equilibrium_directions(point, point.jacobian)
        inverse = np.linalg.pinv(free.T @ reward.weight @ free, NEGLIGIBLE**2)
        move = -free @ inverse @ free.T @ reward.slope * point.scale
        try:
            point = find_operating_point(point.moved(move))
        except NoLinearModel:
            raise not_a_cost(NO_PEAK) from None
        reward = _expand(point)
    if not reward.is_stationary:
        raise not_a_cost(NO_PEAK)
    values, vectors = np.linalg.eigh(reward.weight)
    semidefinite = reward.weight - vectors * np.minimum(values, 0) @ vectors.T
    return point, reward.peak, semidefinite / np.outer(point.scale, point.scale)


def reward_error(
    point: Linearisation, peak: float, weight: Array, deviations: Array, bases: Array | None
) -> float:
    """How far the quadratic misses from these dz, as a share of the real loss of reward."""
    steps = [point.step(dz, None if bases is None else bases[i]) for i, dz in enumerate(deviations)]
    real = np.array([peak - step.reward for step in steps])
    running = [not step.ended for step in steps]
    missed = real - np.vecdot(deviations @ weight, deviations)
    return float(np.abs(missed[running]).sum() / (np.abs(real[running]).sum() or 1.0))


def _expand(point: Linearisation) -> RewardExpansion:
    """The reward to second order, by central differences. It refuses one that is not concave."""
    size, peak = len(point.scale), point.step(0 * point.scale).reward

    def loss(dz: Array) -> float:
        return peak - point.step(dz * point.scale).reward

    def weight_at(step: float) -> Array:
        weight, nudges = np.empty((size, size)), step * np.eye(size)
        for i, j in combinations_with_replacement(range(size), 2):
            along, across = nudges[i] + nudges[j], nudges[i] - nudges[j]
            weight[i, j] = weight[j, i] = loss(along) + loss(-along) - loss(across) - loss(-across)
        return weight / (8 * step**2)

    weight, change = richardson(weight_at, STEP_SIZES)
    step = STEP_SIZES[-1]
    slope = np.array([loss(dz) - loss(-dz) for dz in step * np.eye(size)]) / (4 * step)
    largest = np.abs(weight).max()
    if not largest and not slope.any() and not change:
        raise not_a_cost("is constant near the equilibrium")
    if not change < 0.05 * largest:
        raise not_a_cost("has no steady curvature at the equilibrium, as a distance has none")
    if np.linalg.eigvalsh(weight)[0] < -NEGLIGIBLE * largest:
        raise not_a_cost(NO_PEAK)
    return RewardExpansion(peak, slope, weight)
