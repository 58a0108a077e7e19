"""Seeded Monte Carlo of a problem under linear feedback. It shares no formula with exact/."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.random import SFC64, Generator, SeedSequence
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, as_array, as_count
from pinklqr._numerics.display import briefly, tracked
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.system import LinearSystem
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.sampling.rollout import (
    Environment,
    LimitedEnvironment,
    LinearEnvironment,
    NoiseDraws,
    linear_feedback,
    rollout,
)

Seed = int | Sequence[int]

BLOCK_NUMBERS = 2**22  # fewer episodes per block where each needs many numbers


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """The result of `simulate`. An episode that terminates costs nothing more.

    Attributes
    ----------
    costs : (episodes,) array
        Each episode's cost.
    step_costs : (T+1,) array
        The mean cost at each step.
    lengths : (episodes,) array
        The actions taken: T+1, unless the episode terminated.
    states, actions : (keep, T+1, n) and (keep, T+1, m) arrays
        The paths that were kept, which are NaN after a termination. Actions are as commanded.
    sensor_noise : (keep, T+1, sensors or 0) array
        v on those paths.
    """

    costs: Array
    step_costs: Array
    states: Array
    actions: Array
    lengths: Indices
    sensor_noise: Array

    def __repr__(self) -> str:
        terminated = int(np.sum(self.lengths < len(self.step_costs)))
        counts = {"episodes": len(self.costs), "terminated": terminated}
        return briefly(self, mean_cost=self.costs.mean(), **counts, paths_kept=len(self.states))


def simulate(
    problem: Problem,
    K: ArrayLike,
    noise: Noise | ArrayLike,
    episodes: int | None = None,
    seed: Seed = 0,
    keep: int | None = None,
    enforce_limits: bool = False,
) -> Runs:
    """Sampled episodes of s[t+1] = G s[t] + H a[t] + w[t] under a = −K s + ε.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) under static output feedback.
    noise : noise model, or (episodes, T+1, m) array
        Stored samples are added as they are, without `action_scale`.
    episodes : int
        By default 1,000, or all that are stored.
    seed : int
    keep : int
        How many paths are kept, by default all.
    enforce_limits : bool
        If so, actions saturate, and a state or constraint outside its limits ends the episode. The
        policy is bounded before additive noise is added, unless the problem `clips_once`.

    Returns
    -------
    Runs
        `costs` and `lengths` (episodes,), `states` (keep, T+1, n) and `actions` (keep, T+1, m).

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.simulate(cart, [1, 2], pl.ColoredNoise(beta=1), episodes=100, keep=5).states.shape
    (5, 31, 2)
    """
    env = LimitedEnvironment(problem.system) if enforce_limits else None
    return replay(problem.system, K, *model_or_samples(problem, noise), episodes, seed, keep, env)


def model_or_samples(problem: Problem, noise: Noise | ArrayLike) -> tuple[Noise, Array | None]:
    """A user's noise as `replay` takes it: a model, and any stored draws (episodes, T+1, m)."""
    if isinstance(noise, Noise):
        return noise, None
    samples = as_array("noise", noise)
    if samples.ndim == 2 and problem.actions == 1:
        samples = samples[..., None]
    if samples.shape[1:] != (problem.steps, problem.actions):
        raise ValueError(
            f"Stored noise must have shape (episodes, {problem.steps}, {problem.actions}), "
            f"that is (episodes, horizon + 1, actions); found {samples.shape}."
        )
    return WhiteNoise(), samples  # any additive model adds its draws as they are


def replay(
    system: LinearSystem,
    K: ArrayLike,
    noise: Noise,
    stored: Array | None,
    episodes: int | None = None,
    seed: Seed = 0,
    keep: int | None = None,
    env: Environment | None = None,
) -> Runs:
    """`simulate` in any environment, and on the noise's `stored` draws if they are given."""
    available = limits.STORED_NUMBERS if stored is None else len(stored)
    if episodes is None:
        episodes = 1000 if stored is None else available
    episodes = as_count("episodes", episodes, 1, available)
    keep = episodes if keep is None else min(episodes, as_count("keep", keep, 0))
    limits.require(
        "keep × (horizon + 1) × (states + actions)",
        keep * system.steps * (len(system.to_states) + system.actions),
        limits.STORED_NUMBERS,
        "Keep fewer paths, with keep=.",
    )
    runs = Runs(
        np.empty(episodes),
        np.zeros(system.steps),
        np.empty((keep, system.steps, len(system.to_states))),
        np.empty((keep, system.steps, system.actions)),
        np.empty(episodes, np.intp),
        np.empty((keep, system.steps, len(system.to_sensor_noise))),
    )
    for index, block in blocks(system, noise, episodes, env):
        draws = None if stored is None else stored[block]
        part = run_block(system, K, noise, seed, index, block, keep - block.start, draws, env)
        runs.costs[block], runs.lengths[block] = part.costs, part.lengths
        runs.step_costs[:] += part.step_costs * (len(part.costs) / episodes)
        runs.states[block], runs.actions[block] = part.states, part.actions
        runs.sensor_noise[block] = part.sensor_noise
    return runs


def sample_noise(problem: Problem, noise: Noise, episodes: int, seed: Seed = 0) -> Array:
    """The draws that `simulate` makes for this seed: ε in a = −K s + ε, or Δ in a = −(K + Δ) s.

    Parameters
    ----------
    problem : Problem
    noise : noise model
    episodes : int
    seed : int

    Returns
    -------
    array
        ε (episodes, T+1, m), or Δ (episodes, draws per episode, m, p).

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.sample_noise(cart, pl.ColoredNoise(beta=1), 100).shape
    (100, 31, 1)
    """
    return draws_of(problem.system, noise, as_count("episodes", episodes, 1), seed)


def draws_of(system: LinearSystem, noise: Noise, episodes: int, seed: Seed = 0) -> Array:
    shape = episodes, *noise.draw(system, generator(seed, 0, 0), 1).shape[1:]
    limits.require("The number of noise samples", prod(shape), limits.STORED_NUMBERS)
    samples = np.empty(shape)
    for index, block in blocks(system, noise, episodes):
        samples[block] = noise.draw(system, generator(seed, index, 0), block.stop - block.start)
    return samples


def block_size(system: LinearSystem, noise: Noise) -> int:
    """How many episodes of the linear model are simulated side by side."""
    fitting = BLOCK_NUMBERS // noise.draw_size(system)
    return int(np.clip(fitting, 1, LinearEnvironment.max_episodes))


def blocks(
    system: LinearSystem, noise: Noise, episodes: int, env: Environment | None = None
) -> Iterator[tuple[int, slice]]:
    """Each block's index and episodes. Draws are keyed by the index, so blocks can run anywhere."""
    noise.check(system)
    size = min(block_size(system, noise), (env or LinearEnvironment).max_episodes)
    firsts = tracked(range(0, episodes, size), "blocks of episodes")
    return enumerate(slice(i, min(i + size, episodes)) for i in firsts)


@np.errstate(over="ignore", invalid="ignore")
def run_block(
    system: LinearSystem,
    K: ArrayLike,
    noise: Noise,
    seed: Seed,
    index: int,
    block: slice,
    keep: int = 0,
    stored: Array | None = None,
    env: Environment | None = None,
) -> Runs:
    """The episodes of block `index`, by default on the linear model, with the first `keep` paths.

    An episode costs J = Σ_t γᵗ c[t].
    """
    env, episodes = env or LinearEnvironment(system), block.stop - block.start
    if stored is None:
        stored = noise.draw(system, generator(seed, index, 0), episodes)
    draws = NoiseDraws(noise, stored, system.outputs if system.is_structured else None)
    steps = rollout(env, linear_feedback(system.state_gain(K)), draws, generator(seed, index, 1))

    keep, discounts = min(max(keep, 0), episodes), system.step_weights
    totals, step_costs = np.zeros(episodes), np.zeros(system.steps)
    n, sensors = len(system.to_states), slice(system.states - len(system.to_sensor_noise), None)
    paths = np.empty((system.steps, n + system.actions + len(system.to_sensor_noise), keep))
    for t, (states, actions, costs) in enumerate(tracked(steps, "steps", system.steps)):
        if keep:
            parts = states[:n, :keep], actions[:, :keep], states[sensors, :keep]
            np.concatenate(parts, out=paths[t])
        costs = costs if discounts[t] == 1 else discounts[t] * costs
        totals += costs
        step_costs[t] = costs.sum()
    require_finite(totals)
    paths = paths.transpose(2, 0, 1)
    if not env.running.all():
        paths[np.arange(system.steps) >= env.lengths[:keep, None]] = np.nan
    states, actions, sensor_noise = np.split(paths, [n, n + system.actions], axis=-1)
    return Runs(totals, step_costs / episodes, states, actions, env.lengths, sensor_noise)


def generator(seed: Seed, block: int, stream: int) -> Generator:
    """The random numbers of one block of episodes: stream 0 for noise, 1 for the environment."""
    entropy = [as_count("seed", part, 0) for part in np.atleast_1d(np.array(seed, dtype=object))]
    return Generator(SFC64(SeedSequence(entropy, spawn_key=(block, stream))))
