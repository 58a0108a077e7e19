"""Does color speed up learning? The episodes that it takes, over β and the batch size."""

from functools import cached_property, partial
from math import prod
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.progress import tracked
from pinklqr.exact.coverage import SingularCovariance
from pinklqr.exact.noise_response import NoiseResponse
from pinklqr.experiments._datasets import gain_dims, on_grid, variable
from pinklqr.experiments._learning import LearningExperiment
from pinklqr.experiments._sizes import DOUBLE_MB, Size, simulation_seconds, working_mb
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.io.results import Dataset
from pinklqr.learning import speed
from pinklqr.learning.learner import Baseline, Learner, require_score
from pinklqr.learning.training import Trainer, numbers_per_run
from pinklqr.noise import AdditiveNoise, WhiteNoise
from pinklqr.optimise.gain import OptimalGain, optimal_gain
from pinklqr.study.values import count

FOOTINGS = ("equal sigma", "equal cost")
TUNING = len(speed.STEP_SIZES) * speed.TUNING_RUNS


class LearningSpeed(ParallelSweep, LearningExperiment):
    draws_at_random = True
    default_points = 5
    sweeps_sigma = False
    figures = ("episodes_to_learn",)

    baseline: Baseline = "critic"
    batches: list[Annotated[int, count(2, 10**5)]] = Field(
        default=[4, 16, 64], min_length=1, max_length=12
    )
    runs: Annotated[int, count(8, 10**4)] = Field(default=200, description="In each cell.")
    episodes: Annotated[int, count(2, 10**7)] = Field(
        default=4096, description="The most in a run."
    )

    def with_defaults(self) -> Self:
        return super().with_defaults().but(batches=sorted(set(self.batches)))

    @cached_property
    def quiet(self) -> OptimalGain:
        return optimal_gain(self.problem, WhiteNoise(0.0))

    @cached_property
    def effects(self) -> NoiseResponse:
        return NoiseResponse(self.problem, self.gain, "states")

    @property
    def start_cost(self) -> float:
        return NoiseResponse(self.problem, self.timid_start, "states").noise_free

    def noise_at(self, cell: int, footing: int) -> AdditiveNoise:
        """At equal cost, it adds what white noise of its σ would under the system's gain."""
        noise = require_score(self.problem, self.cells.noise(cell))
        ratio = self.effects(WhiteNoise(noise.scale))[0] / self.effects(noise)[0]
        return noise.scaled(np.sqrt(ratio)) if footing else noise

    def check(self) -> None:
        if len(self.grid) != 1:
            raise ValueError("Sweep one field of the noise, such as beta.")
        limits.require("The number of cells", self.point_count, 1000)
        super().check()
        if self.episodes < self.batches[-1]:
            raise ValueError("episodes must hold at least one batch of each size.")
        if not self.start_cost > (1 + speed.WITHIN) * self.quiet.cost:
            raise ValueError("The start is already within 5% of the best cost. Give a worse start.")
        for cell in range(self.point_count):
            require_score(self.problem, self.cells.noise(cell))
        limits.require(
            "The memory for training, in numbers,",
            self._numbers,
            limits.TRAINING_NUMBERS,
            "Use smaller batches, or no critic.",
        )

    @property
    def _numbers(self) -> int:
        each = numbers_per_run(self.problem, Learner(self.baseline), self.batches[-1])
        return max(TUNING, self.runs) * each

    def size(self) -> Size:
        episodes = self.item_count() * (TUNING + self.runs) * self.episodes // 4
        seconds = (2 + self.problem.states) * simulation_seconds(
            self.problem, self.last_noise, episodes
        )
        working = working_mb(self.problem, [self.last_noise]) + 5 * DOUBLE_MB * self._numbers
        stored = 4 * DOUBLE_MB * self.item_count() * self.runs * self.problem.mask.size
        return Size(seconds, working, stored, self.item_count())

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.point_count, len(FOOTINGS), len(self.batches)

    def item_count(self) -> int:
        return prod(self.shape)

    @property
    def unit(self) -> float:
        return float(np.sum(self.quiet.gain**2)) / self.start_cost

    def solve(self, items: Indices) -> dict[str, Array]:
        found, goal = [], (1 + speed.WITHIN) * self.quiet.cost
        for cell, footing, size in tracked(
            np.transpose(np.unravel_index(items, self.shape)), "cells"
        ):
            seed = self.seed_for(
                self.cells.noise(cell), f"{FOOTINGS[footing]} {self.batches[size]}"
            )
            trainers = partial(
                self._trainer, self.noise_at(cell, footing), self.batches[size], seed
            )
            best, runs = speed.at_best_step_size(
                trainers, self.unit, goal, self.episodes, self.runs
            )
            found.append((best, *runs))
        return dict(
            zip(("best", "episodes", "gains"), map(np.array, zip(*found, strict=True)), strict=True)
        )

    def _trainer(
        self, noise: AdditiveNoise, batch: int, seed: list[int], sizes: Array, draw: int
    ) -> Trainer:
        learner = Learner(self.baseline, self.gae_lambda)
        return Trainer(
            self.problem, noise, learner, "usual", self.timid_start, sizes, batch, [*seed, draw]
        )

    def run(self) -> Dataset:
        solved = {k: v.reshape(*self.shape, *v.shape[1:]) for k, v in self.solved().items()}
        episodes, best, dims = (
            solved["episodes"],
            solved["best"].astype(int),
            gain_dims(self.problem),
        )
        median, low, high = speed.median_with_interval(episodes)
        noises = [[self.noise_at(cell, i) for i in range(2)] for cell in range(self.point_count)]
        excess, coverage = np.moveaxis(
            np.array([list(map(self._bought, p)) for p in noises]), -1, 0
        )
        factors = [[1.0, cost.scale.max() / sigma.scale.max()] for sigma, cost in noises]
        grid, each = partial(on_grid, self.grid), "footing batch"
        variables = {
            "footing": variable("footing", FOOTINGS, "what the noises have in common"),
            "batch": variable("batch", self.batches, "episodes in a batch"),
            "episodes": grid(
                f"{each} run", episodes, "episodes until within 5%; infinite if never"
            ),
            "arrival": grid(f"{each} run {dims}", solved["gains"], "gain then; missing if never"),
            "never": grid(each, np.isinf(episodes).sum(axis=-1), "runs that never got there"),
            "median": grid(each, median, "median of the episodes, over all runs"),
            "low": grid(each, low, "low end of its 95% confidence interval"),
            "high": grid(each, high, "high end of that"),
            "step_size": grid(each, self.unit * speed.STEP_SIZES[best], "best step size"),
            "step_at_edge": grid(
                each, np.isin(best, [0, len(speed.STEP_SIZES) - 1]), "of those tried"
            ),
            "factor": grid("footing", factors, "factor on sigma"),
            "excess": grid("footing", excess, "extra cost under K"),
            "coverage": grid("footing", coverage, "coverage of the states under K"),
            "singular": grid("footing", np.isnan(coverage), "true where coverage has no value"),
            "start_gain": variable(dims, self.timid_start, "gain at which training begins"),
            "noise_free_gain": variable(dims, self.quiet.gain, "best constant gain without noise"),
            "noise_free": variable("", self.quiet.cost, "its cost"),
        }
        learner = {"baseline": self.baseline, "gae_lambda": self.gae_lambda}
        return self.dataset("Episodes to learn", variables, most_episodes=self.episodes, **learner)

    def _bought(self, noise: AdditiveNoise) -> tuple[float, float]:
        excess, driven = self.effects(noise)
        try:
            return excess, self.effects.coverage(driven)
        except SingularCovariance:
            return excess, np.nan
