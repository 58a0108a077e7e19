"""Independent evidence about one stored result: fresh simulation, and the gains next door."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from pinklqr.audit.findings import Finding, is_lowest, matches_sample, undecided
from pinklqr.core.arrays import Array, Indices
from pinklqr.core.noise import Noise
from pinklqr.core.problem import Problem
from pinklqr.core.simulation import Runs, simulate
from pinklqr.core.tails import is_trustworthy
from pinklqr.experiments.case import keyed_seed
from pinklqr.experiments.datasets import stored_problem

EPISODES = 20_000
SIMULATION_WORK = 10**8  # episodes × numbers per episode, in one simulated check
NEIGHBOUR_STEP = 1e-3  # relative to each entry of the gain
NEIGHBOUR_DIRECTIONS = 4


@dataclass(frozen=True)
class Evidence:
    """A stored result, with the audit's seed and its episodes per check (None: by size)."""

    dataset: xr.Dataset
    seed: int
    episodes: int | None

    def __getitem__(self, name: str) -> Array:
        return self.dataset[name].values

    @cached_property
    def problem(self) -> Problem:
        return stored_problem(self.dataset)

    def episode_count(self, problem: Problem, noise: Noise) -> int:
        numbers = problem.steps * problem.states + noise.draw_size(problem)
        return self.episodes or int(np.clip(SIMULATION_WORK // numbers, 2, EPISODES))

    def seed_for(self, noise: Noise) -> list[int]:
        """Never the draws that the result itself used."""
        return keyed_seed(self.seed, "audit", self.dataset.attrs["system"], noise)

    def simulate(self, K: Array, noise: Noise, problem: Problem | None = None) -> Runs:
        problem = problem or self.problem
        return simulate(
            problem, K, noise, self.episode_count(problem, noise), self.seed_for(noise), 0
        )

    def cost_by_simulation(
        self, check: str, cost: float, K: Array, noise: Noise, problem: Problem | None = None
    ) -> Finding:
        problem = problem or self.problem
        check = f"{check} against simulation"
        try:
            costs = self.simulate(K, noise, problem).costs
        except ValueError as error:
            return undecided(check, 1, f"cannot be simulated: {error}")
        trusted = is_trustworthy(problem, problem.state_gain(K), noise, costs)
        standard_error = costs.std(ddof=1) / np.sqrt(len(costs))
        return matches_sample(check, cost, costs.mean(), standard_error, len(costs), trusted)


def spread_evenly(count: int, most: int) -> Indices:
    return np.unique(np.linspace(0, count - 1, max(1, min(count, most))).round().astype(np.intp))


def neighbours(gains: Array) -> Iterator[Array]:
    """The gains (cells, m, p) moved a little both ways: entry by entry, or if many, at random."""
    shape, size = gains.shape[1:], gains[0].size
    directions = np.eye(size)
    if size > NEIGHBOUR_DIRECTIONS:
        directions = np.random.default_rng(0).choice([-1.0, 1.0], (NEIGHBOUR_DIRECTIONS, size))
    for direction in directions:
        for sign in (1, -1):
            yield gains * (1 + sign * NEIGHBOUR_STEP * direction.reshape(shape))


def optimality(
    check: str, gains: Array, converged: Sequence[bool] | Array, cost_of: Callable[[Array], Array]
) -> Iterator[Finding]:
    """`cost_of` gives the cost of each cell of a stack of gains."""
    settled = np.asarray(converged, dtype=bool)
    if settled.any():
        rivals = np.min([cost_of(moved) for moved in neighbours(gains)], axis=0)
        yield is_lowest(f"{check} against its neighbours", cost_of(gains)[settled], rivals[settled])
    if not settled.all():
        yield undecided(
            f"{check} is a minimum", int(np.sum(~settled)), "the search did not converge"
        )
