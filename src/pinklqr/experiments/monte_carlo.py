"""Simulated costs beside the exact ones, in constant memory however many episodes are run."""

from functools import cached_property, partial
from math import ceil

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked
from pinklqr.exact.cost import cost_or_estimate, is_exact
from pinklqr.exact.families import evaluator
from pinklqr.experiments._datasets import Result, on_grid
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.model.loop import require_finite
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import block_size, run_block
from pinklqr.study.values import Episodes

MOST_POINTS = 1000


class MonteCarlo(ParallelSweep):
    draws_at_random = True
    previews = ("sampled_costs",)

    episodes: Episodes = Field(default=100_000, description="Per grid point.")

    def check(self) -> None:
        limits.require("The number of grid points", self.point_count, MOST_POINTS)
        episodes = self.point_count * self.episodes
        limits.require("grid points × episodes", episodes, 10 * limits.EPISODES)
        super().check()

    def workload(self) -> Workload:
        largest = max(block_size(self.problem.system, noise) for noise in self.noise_models())
        blocks = self.point_count * ceil(self.episodes / largest)
        episodes = self.point_count * self.episodes
        return Workload(episodes=episodes, stored_numbers=5 * blocks, pieces=blocks)

    @cached_property
    def first_blocks(self) -> Indices:
        """The number of each grid point's first block of episodes, and last the total."""
        sizes = [block_size(self.problem.system, noise) for noise in self.noise_grid.base_noises]
        return np.cumsum([0, *(-(-self.episodes // sizes[i]) for i in self.noise_grid.base_index)])

    def item_count(self) -> int:
        return int(self.first_blocks[-1])

    def solve(self, items: Indices) -> dict[str, Array]:
        """For each block of episodes: their number, and the mean, variance and range of costs."""
        first = self.first_blocks
        point_of = np.searchsorted(first, items, side="right") - 1
        rows = np.empty((len(items), 5))
        for point in tracked(np.unique(point_of), "grid points"):
            noise = self.noise_grid.noise(point)
            size, seed = block_size(self.problem.system, noise), self.seed_for(noise)
            for row in tracked(np.flatnonzero(point_of == point), "blocks of episodes"):
                index = int(items[row] - first[point])
                episodes = slice(index * size, min((index + 1) * size, self.episodes))
                costs = run_block(
                    self.problem.system, self.gain, noise, seed, index, episodes
                ).costs
                rows[row] = len(costs), costs.mean(), costs.var(), costs.min(), costs.max()
        return {"summary": rows}

    def compute(self) -> Result:
        problem, episodes = self.problem, self.episodes
        rows = self.solved()["summary"]
        noises = self.noise_grid.noises()
        means, variances, trusted = [], [], []
        for noise, blocks in zip(noises, np.split(rows, self.first_blocks[1:-1]), strict=True):
            count, block_mean, block_variance, lowest, highest = blocks.T
            mean = np.sum(count * block_mean) / episodes
            # The law of total variance, over the blocks.
            variance = np.sum(count * (block_variance + (block_mean - mean) ** 2)) / (episodes - 1)
            require_finite(variance)
            largest = max(highest.max() - mean, mean - lowest.min())
            sample = Sample(episodes, mean, variance, largest)
            trusted.append(evaluator(problem.system, noise).trusts(self.gain, sample))
            means.append(mean if trusted[-1] else np.nan)
            variances.append(variance if trusted[-1] else np.nan)

        per_point = partial(on_grid, self.grid, "")
        variables = {
            "sample_mean": per_point(means, "sample mean of the cost"),
            "sample_std": per_point(np.sqrt(variances), "sample standard deviation of the cost"),
            "standard_error": per_point(np.sqrt(np.divide(variances, episodes)), "of that mean"),
            "trustworthy": per_point(trusted, "false where those are missing: sampling fails"),
        }
        if all(is_exact(problem, noise) for noise in noises):
            costs = [cost_or_estimate(problem, self.gain, noise) for noise in noises]
            variables["cost"] = per_point([cost.total for cost in costs], "exact expected cost")
            if "cross" in costs[0].terms:
                variables["cross"] = per_point([cost.cross for cost in costs], "its cross term")
        return self.result("Simulated costs", variables, episodes=episodes)
