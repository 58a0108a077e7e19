"""A task's reset statistics, and which of its coordinates the actions can move."""

from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, Indices, unit_diagonal
from pinklqr.envs.actuation import GENTLE, Neutral
from pinklqr.envs.refusal import NoLinearModel
from pinklqr.envs.simulator import Simulator

FEW_RESETS = 256  # if these are all alike, so are the rest
SIGNIFICANCE = 4  # standard errors within which a mean or a correlation is taken for zero
PROBES, PROBE_STEPS = 4, 10


class ResetStatistics(NamedTuple):
    """Sampled `resets` of the simulator's full state, with their mean and covariance. Actions
    change the `movable` coordinates, and `scale` is a typical deviation of every coordinate."""

    resets: Array
    mean: Array
    covariance: Array
    movable: Indices
    scale: Array

    def of_resets(self, resets: Array) -> ResetStatistics:
        """For the same resets, in other coordinates."""
        return ResetStatistics(resets, *_moments(resets), self.movable, self.scale)


def reset_statistics(simulator: Simulator, neutral: Neutral) -> ResetStatistics:
    sampled = [simulator.reset(0), *(simulator.reset() for _ in range(FEW_RESETS - 1))]
    if np.ptp(sampled, axis=0).any():
        sampled += (simulator.reset() for _ in range(simulator.coordinates.resets - FEW_RESETS))
    resets = np.array(sampled)
    mean, covariance = _moments(resets)
    gentle, full = (_reach(simulator, resets, neutral, factor) for factor in (1, 1 / GENTLE))
    movable = np.flatnonzero(np.maximum(gentle, full) > 1e-12 * np.abs(resets).max(axis=0))
    if not len(movable):
        raise NoLinearModel("No action changes the state that is read.")
    std = np.sqrt(np.diag(covariance))
    scale = np.select([std > 0, gentle > 0], [std, gentle], full)
    return ResetStatistics(resets, mean, covariance, movable, scale)


def _moments(resets: Array) -> tuple[Array, Array]:
    """The mean and covariance, without what is only sampling error."""
    varies = np.ptp(resets, axis=0) > 1e-14 * (1 + np.abs(resets[0]))
    mean, std = np.where(varies, resets.mean(axis=0), resets[0]), resets.std(axis=0) * varies
    noise_floor = SIGNIFICANCE / np.sqrt(len(resets))
    covariance = np.atleast_2d(np.cov(resets.T)) * np.outer(varies, varies)
    sparse = np.where(np.abs(covariance) < noise_floor * np.outer(std, std), 0, covariance)
    # Where entries depend on each other, even a small correlation is needed.
    if np.linalg.eigvalsh(unit_diagonal(sparse)[0] + np.diag(~varies))[0] > 2 * noise_floor:
        covariance = sparse
    return np.where(np.abs(mean) < noise_floor * std, 0, mean), covariance


def _reach(simulator: Simulator, resets: Array, neutral: Neutral, factor: float) -> Array:
    """How far two runs from one reset get apart, under random actions so many times gentle."""
    rng, reach = np.random.default_rng(0), np.zeros(resets.shape[1])
    low, high = neutral.action + np.outer([-factor, factor], neutral.gentle)
    for start in resets[:PROBES]:
        states = [start, start]
        for _ in range(max(PROBE_STEPS, len(start))):
            steps = [simulator.step(s, rng.uniform(low, high)) for s in states]
            states = [step.state for step in steps]
            reach = np.fmax(reach, np.abs(states[0] - states[1]))
            if any(step.ended for step in steps):
                break
    return reach
