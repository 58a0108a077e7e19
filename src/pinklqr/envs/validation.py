"""Trying a recommendation on the real task, which can fail well inside its limits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import as_count, spectral_radius
from pinklqr.design.recommend import Recommendation, Validation, after_validation
from pinklqr.envs.real_environment import RealEnvironment
from pinklqr.model.risk import BEARABLE
from pinklqr.model.stability import stability
from pinklqr.noise import Noise
from pinklqr.sampling.simulation import Runs, replay, simulate

EPISODES, STEPS, LINEAR_EPISODES = 32, 80_000, 200
LOWER, TRIES = 0.8, 12
CHANCE = 0.01  # that a noise which keeps to its risk is lowered all the same
ASTRAY = 8  # times the largest standard deviation that the model gives a state


def validate_on_task(
    found: Recommendation, world: RealEnvironment, episodes: int = EPISODES
) -> Recommendation:
    """If more episodes fail than chance explains, σ is lowered until they keep to the risk.

    A σ that the user gave is only tried.
    """
    from scipy.special import bdtrc

    if not as_count("episodes", episodes, 0, 10**5):
        return found
    risk, K = found.constraints.risk or BEARABLE, found.constraints.response.K
    for attempt in range(TRIES):
        share = LOWER**attempt
        noise, count = found.best.noise.scaled(share), episodes
        failed = _failures(world, K, noise, count, [attempt, 0])
        by_chance = not attempt and bdtrc(failed - 1, count, risk) > CHANCE
        if by_chance and failed > 1.5 * risk * count:  # too many to pass, and too few to tell
            failed, count = failed + _failures(world, K, noise, 2 * count, [0, 1]), 3 * count
            by_chance = bdtrc(failed - 1, count, risk) > CHANCE
        if failed <= risk * count or by_chance or found.binds == "sigma":
            return after_validation(found, Validation(failed, count, share))
    raise ValueError(
        f"This gain does not hold the real task: {failed} of {episodes} episodes fail at "
        f"{share:.0%} of the σ that the model allows. Narrow the start, or change the gain or cost."
    )


class RealOutcome(NamedTuple):
    """How many real episodes failed, and the mean cost of all, each to its end."""

    failed: int
    episodes: int
    cost: float
    standard_error: float


def real_outcome(world: RealEnvironment, K: ArrayLike, noise: Noise) -> RealOutcome:
    """From as many episodes as take a few seconds."""
    episodes = int(np.clip(STEPS // world.problem.steps, EPISODES, 1000))
    runs, failed = real_episodes(world, K, noise, episodes, [0])
    error = runs.costs.std(ddof=1) / np.sqrt(episodes)
    return RealOutcome(int(failed.sum()), episodes, float(runs.costs.mean()), float(error))


def real_episodes(
    world: RealEnvironment, K: ArrayLike, noise: Noise, episodes: int, seed: list[int]
) -> tuple[Runs, NDArray[np.bool_]]:
    """With whether each failed: it ended early, or an unstable plant fell without that ending it.

    A fall is a state far beyond any that the linear loop reaches.
    """
    problem = world.problem
    runs = replay(problem, K, noise, None, episodes, seed, None, world)
    failed = runs.lengths < problem.steps
    if stability(float(spectral_radius(problem.G))) == "unstable":
        linear = simulate(problem, K, noise, LINEAR_EPISODES, seed).states
        reach = ASTRAY * linear.std(axis=0).max(axis=0) + np.abs(linear.mean(axis=0)).max(axis=0)
        failed |= (np.abs(runs.states) > reach).any(axis=(1, 2))
    return runs, failed


def _failures(
    world: RealEnvironment, K: ArrayLike, noise: Noise, episodes: int, seed: list[int]
) -> int:
    return int(real_episodes(world, K, noise, episodes, seed)[1].sum())
