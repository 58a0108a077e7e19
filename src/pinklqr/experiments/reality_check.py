"""What the linear model predicts for a task, beside rollouts in the real environment."""

from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked
from pinklqr.design.recommend import recommend
from pinklqr.envs.environments import versions
from pinklqr.envs.real_environment import COPIES
from pinklqr.envs.validation import real_episodes
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.cost_variance import cost_std
from pinklqr.exact.families import evaluator
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import on_grid
from pinklqr.experiments._sizes import DOUBLE_MB, Size, working_mb
from pinklqr.experiments._sweeps import ParallelSweep, axis_values
from pinklqr.experiments._system import SystemBuilder
from pinklqr.io.results import Dataset
from pinklqr.study.schema import TopLevel
from pinklqr.study.step import FromAbove
from pinklqr.study.values import count

SIGMAS = [0.01, 0.03, 0.1, 0.3]
MOST_CELLS = 200
STEP_SECONDS = 5e-5


class RealityCheck(ParallelSweep):
    draws_at_random = True
    figures = ("predicted_and_measured",)

    episodes: Annotated[int, count(2, 10**6)] = Field(default=128, description="In each cell.")
    recommended: bool | None = Field(
        default=None,
        description="Add the recommended beta and sigma to the sweep; true if none is given.",
    )
    recommendation: SkipJsonSchema[Annotated[tuple[float, float] | None, FromAbove]] = None

    def steps(self, study: TopLevel, plants: SystemBuilder) -> Iterator[Experiment]:
        tasks = [name for name, system in study.systems.items() if system.gymnasium]
        if not tasks or set(self.systems or ()) - set(tasks):
            raise ValueError("it needs a real environment. Run it on systems with `gymnasium`.")
        return super(RealityCheck, self.but(systems=self.systems or tasks)).steps(study, plants)

    def with_defaults(self) -> Self:
        found = super().with_defaults()
        if self.sweep is None and "sigma" in (found.sweep or {}):
            return found.but(sweep=(found.sweep or {}) | {"sigma": SIGMAS})
        return found

    def within_limits(self, section: Self, built: Self) -> Self:
        """Its own range of σ is meant to reach past the limits."""
        axes = self.sweep or {}
        has_axes = axes.keys() == {"beta", "sigma"}
        if self.recommended and not has_axes:
            raise ValueError("`recommended` needs a sweep over beta and sigma.")
        by_default = has_axes and section.sweep is None
        if not (by_default if self.recommended is None else self.recommended):
            return self if "sigma" in axes else super().within_limits(section, built)
        advice = recommend(built.problem, built.gain)
        # Rounded, so that no machine's last digits rerun the episodes.
        point = {"beta": advice.beta, "sigma": float(f"{advice.sigma:.4g}")}
        axes = {name: [*axis_values(name, axes[name]).tolist(), point[name]] for name in axes}
        return self.but(sweep=axes, recommendation=tuple(point.values()))

    def check(self) -> None:
        limits.require("The number of cells", self.point_count, MOST_CELLS)
        limits.require("cells × episodes", self.point_count * self.episodes, 10**7)
        super().check()
        for noise in self.noise_models():
            evaluator(self.problem, noise).require_variance()
        if self.problem.process_cov.any():
            raise ValueError("The real environment has no process noise. Drop process_cov.")

    def size(self) -> Size:
        episodes = self.point_count * self.episodes
        seconds = episodes * self.problem.steps * STEP_SECONDS
        spread = 4 * DOUBLE_MB * self.problem.steps**2 * (self.problem.actions + 3)
        working = working_mb(self.problem, self.noise_models()) + spread
        return Size(seconds, working, 4 * DOUBLE_MB * episodes, self.item_count())

    @property
    def blocks(self) -> int:
        return ceil(self.episodes / COPIES)

    def item_count(self) -> int:
        return self.point_count * self.blocks

    def solve(self, items: Indices) -> dict[str, Array]:
        world, found = self.real_environment(), np.zeros((len(items), 3, COPIES))
        for row, item in zip(found, tracked(items, "blocks of real episodes"), strict=True):
            cell, block = divmod(int(item), self.blocks)
            noise, size = self.cells.noise(cell), min(COPIES, self.episodes - block * COPIES)
            seed = [*self.seed_for(noise), block]
            runs, failed = real_episodes(world, self.gain, noise, size, seed)
            row[:, :size] = runs.costs, runs.lengths, failed
        return {"costs": found[:, 0], "lengths": found[:, 1], "failed": found[:, 2]}

    def run(self) -> Dataset:
        problem, K, solved, models = self.problem, self.gain, self.solved(), self.cells.noises()
        costs, lengths, failed = (
            solved[name].reshape(len(models), -1)[:, : self.episodes]
            for name in ("costs", "lengths", "failed")
        )
        grid, std = partial(on_grid, self.grid, ""), costs.std(axis=1, ddof=1)
        predicted = [cost_or_estimate(problem, K, noise).total for noise in models]
        variables = {
            "cost": grid(predicted, "expected cost in the linear model"),
            "cost_std": grid([cost_std(problem, K, n) for n in models], "its standard deviation"),
            "costs": on_grid(self.grid, "episode", costs, "cost of each real episode, to its end"),
            "lengths": on_grid(self.grid, "episode", lengths.astype(int), "its number of steps"),
            "failed": on_grid(self.grid, "episode", failed > 0, "whether it ended early, or fell"),
            "measured_cost": grid(costs.mean(axis=1), "mean cost of the real episodes"),
            "measured_std": grid(std, "their standard deviation"),
            "standard_error": grid(std / np.sqrt(self.episodes), "error of that mean"),
            "ended_early": grid(np.mean(lengths < problem.steps, axis=1), "share that ended early"),
        }
        title = "The linear model against the real environment"
        attrs = {"episodes": self.episodes, "simulator": versions()}
        if self.recommendation:
            attrs["recommended_beta"], attrs["recommended_sigma"] = self.recommendation
        return self.dataset(title, variables, **attrs)
