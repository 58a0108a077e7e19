"""A task's reset statistics, and which of its coordinates the actions can move."""

from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.envs.environments import half_range
from pinklqr.envs.simulator import Simulator

RESETS = 8192  # their variance is then known to about 1.5%
SIGNIFICANCE = 4  # standard errors within which a mean or a correlation is taken for zero
PROBES, PROBE_STEPS = 4, 10
GENTLE = 0.1  # of half the action range


class ResetStatistics(NamedTuple):
    """Sampled `resets` of the simulator's full state, with their mean and covariance. Actions
    change the `movable` coordinates, and `scale` is a typical deviation of every coordinate."""

    resets: Array
    mean: Array
    covariance: Array
    movable: Indices
    scale: Array


def reset_statistics(simulator: Simulator) -> ResetStatistics:
    """It refuses a simulator whose step is not a function of the state and the action."""
    resets = np.array([simulator.reset(0), *(simulator.reset() for _ in range(RESETS - 1))])
    fixed, noise_floor = np.ptp(resets, axis=0) == 0, SIGNIFICANCE / np.sqrt(RESETS)
    mean, std = np.where(fixed, resets[0], resets.mean(axis=0)), resets.std(axis=0) * ~fixed
    covariance = np.atleast_2d(np.cov(resets.T)) * np.outer(~fixed, ~fixed)
    covariance[np.abs(covariance) < noise_floor * np.outer(std, std)] = 0
    mean[np.abs(mean) < noise_floor * std] = 0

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
    scale = np.select([~fixed, gentle > 0], [std, gentle], full)
    return ResetStatistics(resets, mean, covariance, movable, scale)


def middle_action(simulator: Simulator) -> Array:
    """The middle of the action range or, where that is unbounded, a valid action near zero."""
    low, high = simulator.action_range
    half = half_range(simulator.action_range)
    return np.clip(0.0, low + half, high - half)


def _reach(simulator: Simulator, resets: Array, share: float) -> Array:
    """How far two runs from one reset get apart, under random actions of this share of range."""
    rng, reach = np.random.default_rng(0), np.zeros(resets.shape[1])
    middle, size = middle_action(simulator), share * half_range(simulator.action_range)
    for start in resets[:PROBES]:
        states = [start, start]
        for _ in range(max(PROBE_STEPS, len(start))):
            steps = [simulator.step(s, rng.uniform(middle - size, middle + size)) for s in states]
            states = [step.state for step in steps]
            reach = np.fmax(reach, np.abs(states[0] - states[1]))
            if any(step.terminated for step in steps):
                break
    return reach
