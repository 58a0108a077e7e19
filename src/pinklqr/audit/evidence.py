"""A stored result, with the reference mathematics applied to its problem and noise."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.findings import FEWEST_EPISODES, Finding, agrees, matches_mean, undecided
from pinklqr.audit.reference.moments import estimated_seconds, moments
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem, Values
from pinklqr.audit.reference.simulation import (
    Act,
    Episodes,
    TaskEpisode,
    fresh_episodes,
    path_numbers,
    simulate,
)
from pinklqr.envs.environments import as_environment
from pinklqr.exact.cost import evaluator
from pinklqr.experiments._datasets import keyed_seed
from pinklqr.io.results import Dataset, stored_problem
from pinklqr.noise import noise_from_settings
from pinklqr.policies.policy import Policy
from pinklqr.sampling.estimate import Sample

EPISODES = 20_000
SIMULATION_NUMBERS = 10**8  # in one simulated check
PATH_NUMBERS = 10**7  # in one that keeps its paths
GRID_SECONDS = 3  # for recomputing a grid, by `estimated_seconds`


class FreshEpisodes(NamedTuple):
    costs: Array  # (episodes,)
    paths: Array  # of (s, a), (episodes, T+1, n+m), if they were kept
    trusted: bool  # false if the tails are too heavy for a verdict on a sample mean


@dataclass(frozen=True)
class Evidence:
    """What a check gets. `evidence[name]` is a stored variable, as an array."""

    dataset: Dataset
    seed: int
    episodes: int | None = None  # per simulated check; by default as many as can be afforded
    results: Collection[Dataset] = ()  # of the whole study

    def __getitem__(self, name: str) -> Array:
        return self.dataset.variables[name].values

    def __contains__(self, name: str) -> bool:
        return name in self.dataset

    def get(self, name: str, default: ArrayLike) -> Array:
        return np.asarray(self.dataset.get(name, default))

    @property
    def attrs(self) -> Mapping[Any, Any]:
        return self.dataset.attrs

    def about(self, experiment: str, system: str) -> Self:
        """The evidence about another of the study's results."""
        results = {(d.attrs["experiment"], d.attrs.get("system")): d for d in self.results}
        return replace(self, dataset=results[experiment, system])

    def at_horizon(self, horizon: int) -> Self:
        return replace(self, dataset=self.dataset.assign_attrs(horizon=horizon))

    # The problem and its noise

    @cached_property
    def problem(self) -> StoredProblem:
        return StoredProblem.of(self.dataset)

    @property
    def noise(self) -> StoredNoise:
        """Of a result with one noise. It lacks the settings that are swept."""
        return StoredNoise(json.loads(self.attrs["noise"]), self.problem.steps)

    @property
    def no_noise(self) -> StoredNoise:
        return StoredNoise({"kind": "white", "sigma": 0.0}, self.problem.steps)

    @property
    def schemes(self) -> list[tuple[int, str, StoredNoise]]:
        """The index, name and noise of each scheme, in a result that compares several."""
        return [
            (i, str(self["scheme"][i]), StoredNoise(json.loads(settings), self.problem.steps))
            for i, settings in enumerate(self["scheme_noise"])
        ]

    @property
    def sensor_noise(self) -> Array:
        """v on the stored `paths`, (…, path, T+1, sensors)."""
        return self["sensor_noise"] if self.problem.sensors else self["paths"][..., :0]

    # The grid of a sweep, whose points are numbered with the last axis fastest

    @cached_property
    def grid(self) -> dict[str, Array]:
        return {axis: self[axis] for axis in self.attrs["sweep"].split()}

    def per_point(self, name: str) -> Array:
        """A variable with the grid's axes flattened into one."""
        return self[name].reshape(-1, *self[name].shape[len(self.grid) :])

    def index_of(self, point: int) -> tuple[np.intp, ...]:
        return np.unravel_index(point, [len(values) for values in self.grid.values()])

    def settings_at(self, point: int) -> dict[str, Any]:
        index = self.index_of(point)
        return {axis: self.grid[axis][i].item() for axis, i in zip(self.grid, index, strict=True)}

    def noise_at(self, point: int) -> StoredNoise:
        return self.noise.but(**self.settings_at(point))

    def label(self, point: int) -> str:
        symbols, settings = {"beta": "β", "sigma": "σ"}, self.settings_at(point).items()
        return ", ".join(f"{symbols.get(k, k)} = {v:.4g}" for k, v in settings) or "its noise"

    def points_to_simulate(self, costs: Array) -> list[int]:
        """Of the points that have a cost: the end of the first row, the middle one and the last."""
        row = len([*self.grid.values()][-1]) if len(self.grid) == 2 else 1
        known = np.flatnonzero(~np.isnan(costs) | np.isnan(costs).all())
        return sorted({*known[known < row][-1:], known[len(known) // 2], known[-1]})

    # Exact values

    def moments(self, gains: Array, noise: StoredNoise, factors: ArrayLike = 1.0) -> Values:
        """The cost, its terms and the state's moments, as `reference.moments` lists them."""
        return moments(self.problem, gains, noise, factors)

    def cost(self, gains: Array, noise: StoredNoise, factors: ArrayLike = 1.0) -> Array:
        """The expected cost of gains (…, m, p), with factors on σ."""
        return self.moments(gains, noise, factors)["cost"]

    @cached_property
    def noise_free_cost(self) -> Array:
        return self.cost(self["K"], self.no_noise)

    def grid_costs(self, gains: Array, **changes: Any) -> Array:
        """The costs (…, points) of one gain, or of gains (…, points, m, p), over the grid.

        `changes` apply to the noise. A large grid is NaN but for evenly spaced points.
        """
        points = prod(len(values) for values in self.grid.values())
        gains = np.broadcast_to(gains, (*gains.shape[:-3], points, *gains.shape[-2:]))
        costs = np.full(gains.shape[:-2], np.nan)
        # A row of σ is one call of the reference, since σ is only a factor.
        factors = np.ones(1)
        if [*self.grid][-1:] == ["sigma"]:
            factors, changes = self["sigma"], changes | {"sigma": 1.0}
        columns, last = np.arange(len(factors)), self.noise_at(points - 1)

        def row_seconds() -> float:
            return estimated_seconds(self.problem, last, costs.size // points * len(columns))

        while len(columns) > 1 and row_seconds() > 1:
            columns = evenly_spaced(len(factors), len(columns) // 2)
        for row in evenly_spaced(points // len(factors), int(GRID_SECONDS / row_seconds())):
            chosen = row * len(factors) + columns
            noise = self.noise_at(chosen[0]).but(**changes)
            costs[..., chosen] = self.cost(gains[..., chosen, :, :], noise, factors[columns])
        return costs

    # Simulation

    def run_episodes(
        self,
        K: Array,
        noise: StoredNoise,
        keep_paths: bool = False,
        clip: bool = False,
        noise_off: bool = False,
    ) -> Episodes:
        """`clip` saturates the actions. `noise_off` gives the same episodes without the noise."""
        numbers = path_numbers(self.problem)
        affordable = SIMULATION_NUMBERS // (numbers + noise.numbers_per_draw(self.problem))
        count = self.episodes or min(affordable, EPISODES)
        count = max(2, min(count, PATH_NUMBERS // numbers) if keep_paths else count)
        model = noise_from_settings(noise.settings)
        seed = keyed_seed(self.seed, "audit", self.attrs["system"], model)
        noise = self.no_noise if noise_off else noise
        return simulate(self.problem, K, noise, count, seed, keep_paths, clip)

    def simulate(
        self,
        K: Array,
        noise: StoredNoise,
        keep_paths: bool = False,
        clip: bool = False,
        noise_off: bool = False,
    ) -> FreshEpisodes:
        """The costs and paths of `run_episodes`, and whether their mean can be trusted."""
        costs, paths, _ = self.run_episodes(K, noise, keep_paths, clip, noise_off)
        if clip or noise_off or noise.is_additive or len(costs) < FEWEST_EPISODES:
            return FreshEpisodes(costs, paths, True)
        # The library has a say only in whether the tails are too heavy for a verdict.
        model = noise_from_settings(noise.settings)
        trusted = evaluator(stored_problem(self.dataset).system, model).trusts(K, Sample.of(costs))
        return FreshEpisodes(costs, paths, trusted)

    # A measured task

    @cached_property
    def task(self) -> tuple[Any, Act | None]:
        """Its environment and policy. The library only makes the one and reads the other."""
        job = json.loads(self.attrs["settings"])
        env, stored = as_environment(job.get("mjcf") or job["gymnasium"]), job.get("policy")
        policy = Policy(stored["file"]) if stored else None
        if policy and policy.digest != stored["digest"]:
            raise NotImplementedError("its policy's file has changed")
        return env, policy.on(env.observation_space, env.action_space) if policy else None

    def task_episodes(self, point: int, count: int) -> list[TaskEpisode]:
        settings = json.loads(self.attrs["noise"]) | self.settings_at(point)
        seed = keyed_seed(self.seed, "audit", self.attrs["system"], noise_from_settings(settings))
        noise = StoredNoise(settings, self.attrs["horizon"] + 1)
        return fresh_episodes(*self.task, noise, count, seed)

    # Checks that many experiments make

    def check_by_simulation(
        self, what: str, cost: ArrayLike, K: Array, noise: StoredNoise, stored_error: float = 0.0
    ) -> Finding:
        """A stored cost, with its standard error if it is an estimate, against fresh episodes."""
        check = f"{what} against simulation"
        if np.isnan(cost):
            return undecided(check, 1, "it has no value, since sampling fails")
        if noise["kind"] == "gaussian" and noise.steps > 4096:
            return undecided(check, 1, "this noise is too long to simulate")
        costs, _, trusted = self.simulate(K, noise)
        return matches_mean(check, cost, costs, trusted, stored_error=stored_error)

    def check_noise_free_cost(self) -> Finding:
        check = "noise-free cost against the reference"
        return agrees(check, self["noise_free"], self.noise_free_cost)


def evenly_spaced(count: int, most: int) -> Array:
    """Up to `most` of the indices below `count`, and always the last."""
    return np.unique(np.linspace(count - 1, 0, min(count, max(1, most))).round().astype(int))
