"""What a noise costs under one gain."""

import warnings
from collections.abc import Mapping
from functools import cached_property, partial
from math import ceil
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked
from pinklqr.exact.cost import (
    EstimateWarning,
    cost_or_estimate,
    cost_std,
    evaluator,
    grid_costs,
    is_exact,
    sample_size,
)
from pinklqr.exact.evaluator import Cost
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import (
    Result,
    Variables,
    describe,
    on_grid,
    scheme_axis,
    time_axis,
    variable,
)
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import ParallelSweep, SchemeComparison, SweepExperiment
from pinklqr.io.results import Dataset
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, warn_unless_stable
from pinklqr.noise import Noise
from pinklqr.noise.grid import as_axis, sweep
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import block_size, run_block, simulate
from pinklqr.study.values import Episodes, Number

TITLE = "Expected cost over a grid of noise"


def cost_grid(problem: Problem, K: ArrayLike, noise: Noise, **axes: ArrayLike) -> Dataset:
    """E[J] = the noise-free cost + the excess, over a grid of the noise's settings.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for static output feedback.
    noise : noise model
    **axes : lists of numbers
        Fields of the noise, such as beta and sigma. Every combination is a grid point, and the
        axes keep this order.

    Returns
    -------
    xarray.Dataset
        `cost`, `excess` and `noise_free`. If any point was estimated, also `exact`,
        `standard_error` and `trustworthy`; a point that is not is NaN. Limits add `episode_risk`
        and `clipped_share`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> grid = pl.cost_grid(cart, [1, 2], pl.ColoredNoise(), beta=[0, 1], sigma=[0.5, 1])
    >>> grid["cost"].sel(sigma=1).values.round(3)
    array([72.96, 71.17])
    """
    grid = {name: as_axis(name, values) for name, values in axes.items()}
    variables = _costs(problem, K, noise, grid)
    warn_unless_stable(loop_radius(problem.system, K))
    result = describe(problem, K, noise, grid).assign(variables, title=TITLE)
    return CostGrid.standalone(result, problem)


class CostGrid(SweepExperiment):
    """The expected cost of one gain over a grid of noise settings (Fig. 4)."""

    name = "cost_grid"
    on_by_default = True
    default_points = 41
    figures = ("fig4_expected_cost",)

    def compute(self) -> Result:
        variables = _costs(self.problem, self.gain, self.noise_model, self.grid)
        if (rescaled := self.noise_model.at_unit_variance()) is not None:
            dims, cost, _ = _costs(self.problem, self.gain, rescaled, self.grid)["cost"]
            meaning = "expected cost with the noise rescaled to variance sigma^2"
            variables["cost_unit_variance"] = variable(" ".join(dims), cost, meaning)
        return self.result(TITLE, variables)


def _costs(problem: Problem, K: ArrayLike, noise: Noise, grid: Mapping[str, Array]) -> Variables:
    noise_free, costs = grid_costs(problem, K, sweep(noise, grid))
    per_point = partial(on_grid, grid, "")
    meaning = "expected cost" if costs.exact.all() else "expected cost, ESTIMATED where not exact"
    variables = {
        "cost": per_point(noise_free + costs.excess, meaning),
        "excess": per_point(costs.excess, "cost less its noise-free part"),
        "noise_free": variable("", noise_free, "expected cost without noise"),
    }
    if costs.exact.all():
        return variables
    message = "Some grid points are estimates or missing; see `exact` and `trustworthy`."
    warnings.warn(message, EstimateWarning, stacklevel=3)
    return variables | {
        "exact": per_point(costs.exact, "false where the cost is an estimate"),
        "standard_error": per_point(costs.standard_error, "error of the estimate"),
        "trustworthy": per_point(costs.trustworthy, "false where it is missing: sampling fails"),
    }


TERMS = {
    "noise_free": "cost per step without noise, the paper's J_s0",
    "excess": "all that the noise adds per step",
    "direct": "E[eps' R eps] per step",
    "propagated": "E[x' W x] per step, x the part of the state that the noise drove",
    "cross": "-2 E[x' K' R eps] per step",
}


class CostSplit(SystemExperiment):
    """The expected cost per step, split into its terms (Fig. 6)."""

    name = "cost_split"
    on_by_default = True
    figures = ("fig6_cost_split",)

    @cached_property
    def cost(self) -> Cost:
        return cost_or_estimate(self.problem, self.gain, self.noise_model)

    def compute(self) -> Result:
        cost = self.cost
        variables = {term: variable("t", cost.terms[term], TERMS[term]) for term in cost.terms}
        variables |= {
            "t": time_axis(self.problem),
            "per_step": variable("t", cost.per_step, "expected cost per step"),
            "cost": variable("", cost.total, "expected cost, an estimate unless exact"),
            "exact": variable("", cost.exact, "false if the excess was estimated by sampling"),
            "standard_error": variable("", cost.standard_error, "error of the estimate"),
            "trustworthy": variable("", cost.trustworthy, "false if the excess is missing"),
        }
        if cost.total > 0:
            share = cost.noise_free / cost.total
            variables["noise_free_share"] = variable("", share, "noise-free share of the cost")
        # The paper's J_ε can be negative, and then its ratio is no share.
        if "direct" in cost.terms and cost.total - cost.direct >= cost.noise_free > 0:
            share = cost.noise_free / (cost.total - cost.direct)
            meaning = "J_s0 / (J_s0 + J_eps), as in the paper"
            variables["noise_free_share_without_direct"] = variable("", share, meaning)
        return self.result("Cost per step by term", variables)


MOST_POINTS = 1000


class MonteCarlo(ParallelSweep):
    """Simulated costs beside the exact ones, in constant memory however many episodes are run."""

    name = "monte_carlo"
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


BINS = 80

Probability = Annotated[Number, Field(ge=0.5, le=0.999999)]


class Spread(SchemeComparison):
    """The distribution of one episode's cost, with its exact mean and standard deviation.

    What a scheme leaves out comes from `noise`.
    """

    name = "spread"
    draws_at_random = True
    figures = ("cost_spread",)

    episodes: Episodes = Field(default=50_000, description="Simulated under each scheme.")
    confidence: Probability = Field(
        default=0.95, description="The confidence level of the test that tells two schemes apart."
    )
    power: Probability = Field(default=0.8, description="The power of that test.")

    def check(self) -> None:
        episodes = len(self.noise_models()) * self.episodes
        limits.require("schemes × episodes", episodes, limits.STORED_NUMBERS / 5)
        super().check()

    def check_scheme(self, noise: Noise) -> None:
        evaluator(self.problem.system, noise).require_variance()

    def workload(self) -> Workload:
        count = len(self.named_noises)
        episodes = count * self.episodes
        return Workload(variances=count, episodes=episodes, stored_numbers=episodes)

    def compute(self) -> Result:
        problem, K, episodes = self.problem, self.gain, self.episodes
        noises = self.noise_models()
        means = [cost_or_estimate(problem, K, noise).total for noise in noises]
        stds = [cost_std(problem, K, noise) for noise in noises]
        samples = np.array(
            [simulate(problem, K, n, episodes, self.seed_for(n), keep=0).costs for n in noises]
        )
        edges = np.histogram_bin_edges(
            [samples.min(), np.quantile(samples, 0.995, axis=1).max()], BINS
        )
        density = [np.histogram(costs, edges)[0] / episodes / np.diff(edges) for costs in samples]
        squares = (samples - samples.mean(axis=1, keepdims=True)) ** 2
        pairs = list(zip(means, stds, strict=True))
        needed = [
            [sample_size([a, b], [s, t], self.confidence, self.power) for b, t in pairs]
            for a, s in pairs
        ]
        trusted = [
            evaluator(problem.system, noise).trusts(K, Sample.of(costs))
            for noise, costs in zip(noises, samples, strict=True)
        ]
        root, per_scheme = np.sqrt(episodes), partial(variable, "scheme")
        # The histogram holds whatever the tail is, but these moments do not.
        samples[~np.array(trusted)] = squares[~np.array(trusted)] = np.nan
        variables = scheme_axis(self.named_noises) | {
            "cost": per_scheme(means, "exact expected cost"),
            "cost_std": per_scheme(stds, "exact standard deviation of the cost"),
            "episodes_needed": variable(
                "scheme other_scheme",
                np.array(needed, dtype=float),
                "episodes of each to tell two schemes apart; infinite for equal costs",
            ),
            "other_scheme": variable("other_scheme", [*self.named_noises], "scheme compared with"),
            "edges": variable("edge", edges, "edges of the histogram's bins"),
            "density": variable("scheme bin", density, "sampled probability density of the cost"),
            "sample_mean": per_scheme(samples.mean(axis=1), "sample mean of the cost"),
            "standard_error": per_scheme(samples.std(axis=1, ddof=1) / root, "its error"),
            "sample_variance": per_scheme(samples.var(axis=1, ddof=1), "variance of the sample"),
            "variance_error": per_scheme(squares.std(axis=1, ddof=1) / root, "its error"),
            "trustworthy": per_scheme(trusted, "false where those are missing: sampling fails"),
        }
        test = {"episodes": episodes, "confidence": self.confidence, "power": self.power}
        return self.result("The distribution of the cost", variables, **test)
