"""Simulated costs beside the exact ones, in constant memory however many episodes are run."""

from collections.abc import Iterator
from functools import cached_property, partial
from math import ceil

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked
from pinklqr.datasets import Dataset, on_grid
from pinklqr.evidence.findings import Finding, agrees, matches_sample, undecided
from pinklqr.evidence.result import Evidence
from pinklqr.exact.cost import cost_or_estimate, is_exact
from pinklqr.exact.families import evaluator
from pinklqr.experiments._sweeps import Split
from pinklqr.model.loop import require_finite
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import block_size, run_block
from pinklqr.settings.values import Episodes
from pinklqr.sizes import DOUBLE_MB, Size, simulation_seconds, working_mb

MOST_CELLS = 1000


class MonteCarlo(Split):
    draws_at_random = True
    previews = ("sampled_costs",)

    episodes: Episodes = 100_000

    def check(self) -> None:
        limits.require("The number of cells", self.cell_count, MOST_CELLS)
        limits.require("cells × episodes", self.cell_count * self.episodes, 10 * limits.EPISODES)
        super().check()

    def size(self) -> Size:
        seconds = self.cell_count * simulation_seconds(self.problem, self.last_noise, self.episodes)
        largest = max(block_size(self.problem, noise) for noise in self.models())
        blocks = self.cell_count * ceil(self.episodes / largest)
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

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        check, episodes = "cost against the stored simulation", found.attrs["episodes"]
        if "cost" not in found.dataset:
            yield undecided(check, found["sample_mean"].size, "there is no exact value")
            return
        K, cost, mean, error = (
            found["K"],
            *map(found.cells, ("cost", "sample_mean", "standard_error")),
        )
        again = found.grid_costs(np.broadcast_to(K, (1, len(cost), *K.shape)))[0]
        yield agrees("cost against the plain recursion", cost, again)
        if "cross" in found.dataset:
            cross = found.exact(K, found.cell_noise(len(cost) - 1))["cross"].sum()
            yield agrees(
                "cross against the plain recursion", found.cells("cross")[-1], cross, cost[-1]
            )
        for trusted in (True, False):
            part = found.cells("trustworthy") == trusted
            if part.any():
                yield matches_sample(check, cost[part], mean[part], error[part], episodes, trusted)
