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
from pinklqr.experiments._datasets import Result, on_grid
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import ParallelSweep, axis_values
from pinklqr.experiments._system import SystemBuilder
from pinklqr.study.schema import TopLevel
from pinklqr.study.step import FromAbove
from pinklqr.study.values import count

MOST_POINTS = 200


class RealityCheck(ParallelSweep):
    """It runs on the tasks."""

    draws_at_random = runs_the_task = True
    default_sigmas = [0.01, 0.03, 0.1, 0.3]  # noqa: RUF012
    figures = ("predicted_and_measured",)

    episodes: Annotated[int, count(2, 10**6)] = Field(default=128, description="Per grid point.")
    recommended: bool | None = Field(
        default=None,
        description="Add the recommended β and σ to the sweep. Default: `true`, unless you give "
        "a sweep.",
    )
    recommendation: SkipJsonSchema[Annotated[tuple[float, float] | None, FromAbove]] = None

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        tasks = [name for name, system in study.systems.items() if system.task]
        if not tasks or set(self.systems or ()) - set(tasks):
            raise ValueError("it needs a real environment. Run it on tasks: `gymnasium` or `mjcf`.")
        names = self.with_models(study, self.systems or tasks)
        return (self.resolve(study, name, build) for name in names)

    def with_safe_sigma(self, section: Self) -> Self:
        """Adds the recommended point to the grid, whose own σ is meant to pass the limits."""
        axes = self.sweep or {}
        has_axes = axes.keys() == {"beta", "sigma"}
        if self.recommended and not has_axes:
            raise ValueError("`recommended` needs a sweep over beta and sigma.")
        by_default = has_axes and section.sweep is None
        if not (by_default if self.recommended is None else self.recommended):
            return self if "sigma" in axes else super().with_safe_sigma(section)
        advice = recommend(self.problem, self.gain)
        # Rounded, so that no machine's last digits rerun the episodes.
        point = {"beta": advice.beta, "sigma": float(f"{advice.noise.scale:.4g}")}
        axes = {name: [*axis_values(name, axes[name]).tolist(), point[name]] for name in axes}
        return self.but(sweep=axes, recommendation=tuple(point.values()))

    def check(self) -> None:
        limits.require("The number of grid points", self.point_count, MOST_POINTS)
        limits.require("grid points × episodes", self.point_count * self.episodes, 10**7)
        super().check()
        for noise in self.noise_models():
            evaluator(self.problem.system, noise).require_variance()
        if self.problem.process_cov.any():
            raise ValueError("The real environment has no process noise. Drop process_cov.")

    def workload(self) -> Workload:
        episodes, pieces = self.point_count * self.episodes, self.item_count()
        return Workload(variances=1, slow_episodes=episodes, stored_numbers=episodes, pieces=pieces)

    @property
    def blocks(self) -> int:
        """Of episodes that run side by side, at each grid point."""
        return ceil(self.episodes / COPIES)

    def item_count(self) -> int:
        return self.point_count * self.blocks

    def solve(self, items: Indices) -> dict[str, Array]:
        environment, outcomes = self.real_environment(), np.zeros((len(items), 3, COPIES))
        for row, item in zip(outcomes, tracked(items, "blocks of real episodes"), strict=True):
            point, block = divmod(int(item), self.blocks)
            noise, size = self.noise_grid.noise(point), min(COPIES, self.episodes - block * COPIES)
            seed = [*self.seed_for(noise), block]
            runs, failed, _ = real_episodes(environment, self.gain, noise, size, seed)
            row[:, :size] = runs.costs, runs.lengths, failed
        return {"costs": outcomes[:, 0], "lengths": outcomes[:, 1], "failed": outcomes[:, 2]}

    def compute(self) -> Result:
        problem, K, noises = self.problem, self.gain, self.noise_grid.noises()
        solved = self.solved()
        costs, lengths, failed = (
            solved[name].reshape(len(noises), -1)[:, : self.episodes]
            for name in ("costs", "lengths", "failed")
        )
        std = costs.std(axis=1, ddof=1)
        grid, episodes = partial(on_grid, self.grid, ""), partial(on_grid, self.grid, "episode")
        predicted = [cost_or_estimate(problem, K, noise).total for noise in noises]
        variables = {
            "cost": grid(predicted, "expected cost in the linear model"),
            "cost_std": grid([cost_std(problem, K, n) for n in noises], "its standard deviation"),
            "costs": episodes(costs, "cost of each real episode, to its end"),
            "lengths": episodes(lengths.astype(int), "its number of steps"),
            "failed": episodes(failed > 0, "whether it terminated, or diverged"),
            "measured_cost": grid(costs.mean(axis=1), "mean cost of the real episodes"),
            "measured_std": grid(std, "their standard deviation"),
            "standard_error": grid(std / np.sqrt(self.episodes), "error of that mean"),
            "ended_early": grid(np.mean(lengths < problem.steps, axis=1), "share that terminated"),
        }
        title = "The linear model against the real environment"
        attrs = {"episodes": self.episodes, "simulator": versions()}
        if self.recommendation:
            attrs["recommended_beta"], attrs["recommended_sigma"] = self.recommendation
        return self.result(title, variables, **attrs)
