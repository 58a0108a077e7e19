"""What a noise does on any Gymnasium task, measured on its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, as_count, mean_and_error
from pinklqr._numerics.display import briefly
from pinklqr.envs.imports import import_module_of
from pinklqr.measuring import coverage
from pinklqr.measuring.sampler import BLOCK, Block, Sampler
from pinklqr.noise import AdditiveNoise
from pinklqr.sampling.simulation import Seed

PER_EPISODE = ("returns", "lengths", "terminated", "seeds", "rewarded")
GROWTH = 4  # of the number of episodes, from one stage to the next


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """The result of `measure`. Each `…_error` is a standard error over the episodes.

    Attributes
    ----------
    returns, lengths, terminated, seeds : (episodes,) arrays
        Termination may be failure or success. The seeds are those of the resets.
    rewarded : (episodes,) array
        Whether any step's reward was positive, or above the median step's without noise. An end
        that stops a penalty for each step counts too.
    mean_return, mean_length, termination_rate : float
        The means of the first three.
    return_error, length_error, termination_error : float
        The errors of those.
    coverage, coverage_error : float
        The log-determinant of the observations' covariance, over all steps.
    entries : array
        Those of the flattened observation that vary on their own, and count. Two coverages compare
        only on the same entries.
    observations : list of arrays
        Of the first `keep` episodes.
    task, policy, noise
        What was measured.
    """

    task: str
    policy: str
    noise: AdditiveNoise
    returns: Array
    lengths: Indices
    terminated: NDArray[np.bool_]
    seeds: Indices
    rewarded: NDArray[np.bool_]
    observations: list[Array]
    moments: Array
    origin: Array

    def __repr__(self) -> str:
        shown = "mean_return", "mean_length", "termination_rate", "coverage"
        return briefly(self, "task", "policy", *shown, episodes=len(self.returns))

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def return_error(self) -> float:
        return float(mean_and_error(self.returns)[1])

    @property
    def mean_length(self) -> float:
        return float(self.lengths.mean())

    @property
    def length_error(self) -> float:
        return float(mean_and_error(1.0 * self.lengths)[1])

    @property
    def termination_rate(self) -> float:
        return float(self.terminated.mean())

    @property
    def termination_error(self) -> float:
        return float(proportion_error(self.terminated))

    @cached_property
    def entries(self) -> Indices:
        return coverage.varying_entries([self.moments], self.origin)

    @property
    def coverage(self) -> float:
        return float(self._coverage[0]) if len(self.entries) else -np.inf

    @property
    def coverage_error(self) -> float:
        return float(self._coverage[1])

    @cached_property
    def _coverage(self) -> tuple[Array, Array]:
        return mean_and_error(coverage.pseudo_values(self.moments, self.entries))


def proportion_error(events: NDArray[np.bool_]) -> Array:
    """Agresti and Coull's, over the last axis. It is not zero where nothing happened."""
    count = events.shape[-1] + 4
    share = (events.sum(axis=-1) + 2) / count
    return np.sqrt(share * (1 - share) / count)


def measure(
    env: Any,
    noise: AdditiveNoise,
    policy: Any = None,
    episodes: int = 100,
    seed: Seed = 0,
    *,
    horizon: int | None = None,
    keep: int = 0,
    cores: int | None = None,
) -> Measurement:
    """Episodes of any task under a = clip(clip(policy(o)) + ε), through `reset` and `step` alone.

    A PPO model has no inner clip, as in its own training. An episode has terminated if it ends
    before the time limit, whatever the task calls that, and this may be failure or success. Under
    one seed, all noises meet the same resets.

    Parameters
    ----------
    env : a registered name, or an environment
        With continuous, bounded actions. `module:name` imports the module that registers it.
    noise : additive noise model
        Its σ is a share of half the action range.
    policy : anything that `Policy` takes
        By default the middle of the action range, near which an untrained agent starts.
    episodes : int
    seed : int
    horizon : int
        T. Episodes are cut after T + 1 steps, by default at the task's own time limit.
    keep : int
        Of how many episodes to keep the observations.
    cores : int
        By default all. No number depends on it.

    Returns
    -------
    Measurement
        `returns`, `lengths`, `terminated` and `coverage`, and their means with standard errors.

    Examples
    --------
    >>> runs = pl.measure("MountainCarContinuous-v0", pl.ColoredNoise(beta=1, sigma=0.5))
    >>> 0.3 < runs.termination_rate < 0.5  # here that is reaching the flag
    True
    """
    episodes = as_count("episodes", episodes, 2, limits.TASK_EPISODES)
    import_module_of(env)
    sampler = Sampler(env, policy, horizon, cores)
    with sampler.progress(episodes):
        return measure_each(sampler, [noise], episodes, seed, as_count("keep", keep, 0))[0]


def require_additive(noise: object, sampler: Sampler) -> None:
    if not isinstance(noise, AdditiveNoise):
        raise ValueError(f"On a task, noise must be additive, as ColoredNoise() is; not {noise!r}.")
    noise.check(sampler.episode)


def measure_each(
    sampler: Sampler,
    noises: Sequence[AdditiveNoise],
    episodes: int,
    seed: Seed,
    keep: int = 0,
    with_policy: bool = True,
    clips_once: bool = False,
    steps: int | None = None,
) -> list[Measurement]:
    """A measurement of each noise, all on the same resets and normal draws. Given `steps`, it ends
    with fewer episodes once each noise has had about so many."""
    for noise in noises:
        require_additive(noise, sampler)
    origin = sampler.origin
    kept_numbers = len(noises) * min(keep, episodes) * sampler.episode.steps * len(origin)
    limits.require(
        "The number of observations' entries to keep", kept_numbers, limits.STORED_NUMBERS
    )
    measurements = [
        Measurement(
            task=sampler.name,
            policy=sampler.policy_name if with_policy else "none",
            noise=noise,
            returns=np.zeros(episodes),
            lengths=np.zeros(episodes, dtype=np.intp),
            terminated=np.zeros(episodes, dtype=bool),
            seeds=np.zeros(episodes, dtype=np.intp),
            rewarded=np.zeros(episodes, dtype=bool),
            observations=[],
            moments=coverage.empty_moments(len(origin)),
            origin=origin,
        )
        for noise in noises
    ]
    done, goal = 0, BLOCK if steps else episodes
    while done < (goal := min(goal, episodes)):
        blocks = [
            Block(noise, seed, first // BLOCK, min(BLOCK, goal - first), with_policy, clips_once)
            for noise, first in product(noises, range(done, goal, BLOCK))
        ]
        places = product(measurements, range(done, goal))
        for (runs, i), episode in zip(places, sampler.run(blocks), strict=True):
            runs.returns[i], runs.terminated[i] = episode.total_reward, episode.terminated
            runs.lengths[i], runs.seeds[i] = len(episode.observations), episode.seed
            runs.rewarded[i] = episode.has_reward_above(sampler.no_reward)
            coverage.add_episode(runs.moments, i, episode.observations - origin)
            runs.observations.extend([episode.observations] * (i < keep))
        done = goal
        if steps:  # in stages, since a few episodes tell little about the lengths of others
            length = np.mean([runs.lengths[:done] for runs in measurements])
            goal = min(GROWTH * done, BLOCK * round(steps / length / BLOCK))
    measurements = [
        replace(runs, **{name: getattr(runs, name)[:done] for name in PER_EPISODE})
        for runs in measurements
    ]
    _count_early_truncations(measurements, sampler.episode.steps)
    sampler.require_unchanged([runs.returns for runs in measurements])
    return measurements


def _count_early_truncations(measurements: Sequence[Measurement], steps: int) -> None:
    """Some tasks report a crash as a truncation. Only one at the time limit is a time-out, and a
    limit that was not declared shows as the longest length, which several episodes share."""
    lengths = np.concatenate([runs.lengths for runs in measurements])
    limit = lengths.max() if np.sum(lengths == lengths.max()) > 1 else steps
    for runs in measurements:
        runs.terminated[runs.lengths < limit] = True
