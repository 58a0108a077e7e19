"""Simulated costs beside the exact ones, in constant memory however many episodes are run."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from pinklqr.core.arrays import Indices
from pinklqr.core.cost import cost_or_estimate, is_exact
from pinklqr.core.estimate import summary_is_trustworthy
from pinklqr.core.loop import require_finite
from pinklqr.core.simulation import block_size, run_block
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import described, for_case, on_grid
from pinklqr.experiments.parts import Part


def _first_blocks(case: Case) -> Indices:
    """Blocks are numbered through all cells: where each cell's begin, and where the last ends."""
    sizes = [block_size(case.problem, shape) for shape in case.cells.shapes]
    return np.cumsum([0, *(-(-case["episodes"] // sizes[i]) for i in case.cells.shape_of)])


def run_part(case: Case, part: Part) -> xr.Dataset:
    return xr.concat(part.map(partial(_summarise, case), int(_first_blocks(case)[-1])), "block")


def _summarise(case: Case, blocks: Indices) -> xr.Dataset:
    first = _first_blocks(case)
    cell_of = np.searchsorted(first, blocks, side="right") - 1
    rows = np.empty((len(blocks), 5))
    for cell in np.unique(cell_of):
        noise = case.cells.noise(cell)
        size, seed = block_size(case.problem, noise), case.seed_for(noise, "monte_carlo")
        for row in np.flatnonzero(cell_of == cell):
            index = int(blocks[row] - first[cell])
            episodes = slice(index * size, min((index + 1) * size, case["episodes"]))
            costs = run_block(case.problem, case.K, noise, seed, index, episodes).costs
            rows[row] = len(costs), costs.mean(), costs.var(), costs.min(), costs.max()
    return xr.Dataset({"summary": (("block", "statistic"), rows)}, {"block": blocks})


def merge(case: Case, parts: Sequence[xr.Dataset]) -> xr.Dataset:
    problem, episodes = case.problem, case["episodes"]
    rows = xr.concat(parts, "block").sortby("block")["summary"].values
    models = case.cells.noises()
    means, variances, trusted = [], [], []
    for noise, blocks in zip(models, np.split(rows, _first_blocks(case)[1:-1]), strict=True):
        count, block_mean, block_variance, lowest, highest = blocks.T
        mean = np.sum(count * block_mean) / episodes
        variance = np.sum(count * (block_variance + (block_mean - mean) ** 2)) / (episodes - 1)
        require_finite(variance)
        largest = max(highest.max() - mean, mean - lowest.min())
        summary = episodes, mean, variance, largest
        trusted.append(summary_is_trustworthy(problem, case.K, noise, *summary))
        means.append(mean if trusted[-1] else np.nan)
        variances.append(variance if trusted[-1] else np.nan)

    grid = partial(on_grid, case.axes, "")
    variables = {
        "sample_mean": grid(means, "sample mean of the cost"),
        "sample_std": grid(np.sqrt(variances), "sample standard deviation of the cost"),
        "standard_error": grid(np.sqrt(np.divide(variances, episodes)), "error of the sample mean"),
        "trustworthy": grid(trusted, "false where those are missing: sampling fails"),
    }
    if all(is_exact(problem, noise) for noise in models):
        costs = [cost_or_estimate(problem, case.K, noise) for noise in models]
        variables["cost"] = grid([cost.total for cost in costs], "exact expected cost")
        if "cross" in costs[0].terms:
            variables["cross"] = grid([cost.cross for cost in costs], "its cross term")
    dataset = described("Simulated costs", variables, problem, case.K, case.noise, case.axes)
    return for_case(dataset.assign_attrs(episodes=episodes), case)
