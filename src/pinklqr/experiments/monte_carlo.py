"""Simulated costs beside the exact ones, in constant memory however many episodes are run."""

from functools import cached_property, partial
from math import ceil

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked
from pinklqr.exact.cost import cost_or_estimate, is_exact
from pinklqr.exact.families import evaluator
from pinklqr.experiments._datasets import on_grid
from pinklqr.experiments._sizes import DOUBLE_MB, Size, simulation_seconds, working_mb
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.io.results import Dataset
from pinklqr.model.loop import require_finite
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import block_size, run_block
from pinklqr.study.values import Episodes

MOST_CELLS = 1000


class MonteCarlo(ParallelSweep):
    draws_at_random = True
    previews = ("sampled_costs",)

    episodes: Episodes = 100_000

    def check(self) -> None:
        limits.require("The number of cells", self.point_count, MOST_CELLS)
        limits.require("cells × episodes", self.point_count * self.episodes, 10 * limits.EPISODES)
        super().check()

    def size(self) -> Size:
        seconds = self.point_count * simulation_seconds(
            self.problem, self.last_noise, self.episodes
        )
        largest = max(block_size(self.problem, noise) for noise in self.noise_models())
        blocks = self.point_count * ceil(self.episodes / largest)
        return Size(
            seconds, working_mb(self.problem, [self.last_noise]), 30 * DOUBLE_MB * blocks, blocks
        )

    @cached_property
    def first_blocks(self) -> Indices:
        """Blocks are numbered through all cells: each cell's first, and then their number."""
        sizes = [block_size(self.problem, shape) for shape in self.cells.shapes]
        return np.cumsum([0, *(-(-self.episodes // sizes[i]) for i in self.cells.shape_of)])

    def item_count(self) -> int:
        return int(self.first_blocks[-1])

    def solve(self, items: Indices) -> dict[str, Array]:
        first = self.first_blocks
        cell_of = np.searchsorted(first, items, side="right") - 1
        rows = np.empty((len(items), 5))
        for cell in tracked(np.unique(cell_of), "cells"):
            noise = self.cells.noise(cell)
            size, seed = block_size(self.problem, noise), self.seed_for(noise)
            for row in tracked(np.flatnonzero(cell_of == cell), "blocks of episodes"):
                index = int(items[row] - first[cell])
                episodes = slice(index * size, min((index + 1) * size, self.episodes))
                costs = run_block(self.problem, self.gain, noise, seed, index, episodes).costs
                rows[row] = len(costs), costs.mean(), costs.var(), costs.min(), costs.max()
        return {"summary": rows}

    def run(self) -> Dataset:
        problem, episodes = self.problem, self.episodes
        rows = self.solved()["summary"]
        models = self.cells.noises()
        means, variances, trusted = [], [], []
        for noise, blocks in zip(models, np.split(rows, self.first_blocks[1:-1]), strict=True):
            count, block_mean, block_variance, lowest, highest = blocks.T
            mean = np.sum(count * block_mean) / episodes
            variance = np.sum(count * (block_variance + (block_mean - mean) ** 2)) / (episodes - 1)
            require_finite(variance)
            largest = max(highest.max() - mean, mean - lowest.min())
            sample = Sample(episodes, mean, variance, largest)
            trusted.append(evaluator(problem, noise).trusts(self.gain, sample))
            means.append(mean if trusted[-1] else np.nan)
            variances.append(variance if trusted[-1] else np.nan)

        grid = partial(on_grid, self.grid, "")
        variables = {
            "sample_mean": grid(means, "sample mean of the cost"),
            "sample_std": grid(np.sqrt(variances), "sample standard deviation of the cost"),
            "standard_error": grid(
                np.sqrt(np.divide(variances, episodes)), "error of the sample mean"
            ),
            "trustworthy": grid(trusted, "false where those are missing: sampling fails"),
        }
        if all(is_exact(problem, noise) for noise in models):
            costs = [cost_or_estimate(problem, self.gain, noise) for noise in models]
            variables["cost"] = grid([cost.total for cost in costs], "exact expected cost")
            if "cross" in costs[0].terms:
                variables["cross"] = grid([cost.cross for cost in costs], "its cross term")
        return self.dataset("Simulated costs", variables, episodes=episodes)
