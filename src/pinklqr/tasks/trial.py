"""Trying a recommendation on the real task, which can fail well inside its limits."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_count
from pinklqr.exact.cost import expected_trajectory
from pinklqr.exact.exploration import covariances
from pinklqr.model.risk import BEARABLE
from pinklqr.noise import Noise
from pinklqr.optimise.recommend import Recommendation, Trial, after_trial
from pinklqr.sampling.simulation import replay
from pinklqr.tasks.world import RealWorld

EPISODES = 32
LOWER, TRIES = 0.8, 12
CHANCE = 0.01  # that a noise which keeps to its risk is lowered all the same
ASTRAY = 8  # times the largest standard deviation that the model gives a state


def tried(found: Recommendation, world: RealWorld, episodes: int = EPISODES) -> Recommendation:
    """If more episodes fail than chance explains, σ is lowered until they keep to the risk.

    A σ that the user gave is only tried.
    """
    from scipy.special import bdtrc

    if not as_count("episodes", episodes, 0, 10**5):
        return found
    risk, K = found.constraints.risk or BEARABLE, found.constraints.effects.K
    for attempt in range(TRIES):
        share = LOWER**attempt
        noise, count = found.best.noise.scaled(share), episodes
        failed = _failures(world, K, noise, count, [attempt, 0])
        by_chance = not attempt and bdtrc(failed - 1, count, risk) > CHANCE
        if by_chance and failed > 1.5 * risk * count:  # too many to pass, and too few to tell
            failed, count = failed + _failures(world, K, noise, 2 * count, [0, 1]), 3 * count
            by_chance = bdtrc(failed - 1, count, risk) > CHANCE
        if failed <= risk * count or by_chance or found.binds == "sigma":
            return after_trial(found, Trial(failed, count, share))
    raise ValueError(
        f"This gain does not hold the real task: {failed} of {episodes} episodes fail at "
        f"{share:.0%} of the σ that the model allows. Narrow the start, or change the gain or cost."
    )


def _failures(world: RealWorld, K: ArrayLike, noise: Noise, episodes: int, seed: list[int]) -> int:
    """Episodes that end early, or that go where the model says none can: a fall without an end."""
    problem = world.problem
    runs = replay(problem, K, noise, None, episodes, seed, None, world)
    spread = np.sqrt(np.einsum("tii->ti", covariances(problem, K, noise).states).max(axis=0))
    mean = expected_trajectory(problem, K)
    astray = np.abs(runs.states - mean) > ASTRAY * spread + np.abs(mean).max(axis=0)
    return int(np.sum((runs.lengths < problem.steps) | astray.any(axis=(1, 2))))
