"""What is learnt of a task before a point is chosen: where it resets, and what can move."""

from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.envs.environments import half_range
from pinklqr.envs.simulator import Simulator

RESETS = 8192  # their variance is then known to about 1.5%
CHANCE = 4  # standard errors within which a mean or a correlation is taken for zero
TRIALS, TRIAL_STEPS = 4, 10
GENTLE = 0.1  # of half the action range


class ResetStatistics(NamedTuple):
    """Of the simulator's whole state. `scale` is a usual size of each coordinate."""

    resets: Array
    mean: Array
    covariance: Array
    movable: Indices
    scale: Array


def reset_statistics(simulator: Simulator) -> ResetStatistics:
    resets = np.array([simulator.reset(0), *(simulator.reset() for _ in range(RESETS - 1))])
    fixed, chance = np.ptp(resets, axis=0) == 0, CHANCE / np.sqrt(RESETS)
    mean, spread = np.where(fixed, resets[0], resets.mean(axis=0)), resets.std(axis=0) * ~fixed
    covariance = np.atleast_2d(np.cov(resets.T)) * np.outer(~fixed, ~fixed)
    covariance[np.abs(covariance) < chance * np.outer(spread, spread)] = 0
    mean[np.abs(mean) < chance * spread] = 0

    middle = middle_action(simulator)
    once, twice = (simulator.step(resets[0], middle) for _ in range(2))
    if not np.allclose(np.hstack(once), np.hstack(twice), rtol=1e-9, atol=0):
        raise ValueError(
            "The same state and action gave two different steps. Either the step is random, or it "
            "depends on more than the state that is read. Give get_state and set_state for all of "
            "it, and switch off any randomness."
        )
    gentle, full = (_reach(simulator, resets, share) for share in (GENTLE, 1.0))
    movable = np.flatnonzero(np.maximum(gentle, full) > 1e-12 * np.abs(resets).max(axis=0))
    if not len(movable):
        raise ValueError("No action changes the state that is read. Give get_state and set_state.")
    scale = np.select([~fixed, gentle > 0], [spread, gentle], full)
    return ResetStatistics(resets, mean, covariance, movable, scale)


def middle_action(simulator: Simulator) -> Array:
    low, high = simulator.action_range
    half = half_range(simulator.action_range)
    return np.clip(0.0, low + half, high - half)


def _reach(simulator: Simulator, resets: Array, share: float) -> Array:
    """How far random actions part two runs from the same reset, in each coordinate."""
    rng, reach = np.random.default_rng(0), np.zeros(resets.shape[1])
    middle, size = middle_action(simulator), share * half_range(simulator.action_range)
    for start in resets[:TRIALS]:
        states = [start, start]
        for _ in range(max(TRIAL_STEPS, len(start))):
            steps = [simulator.step(s, rng.uniform(middle - size, middle + size)) for s in states]
            states = [step.state for step in steps]
            reach = np.fmax(reach, np.abs(states[0] - states[1]))
            if any(step.ended for step in steps):
                break
    return reach
