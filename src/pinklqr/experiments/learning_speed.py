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
from pinklqr.experiments._datasets import Result, gain_dims, on_grid, variable
from pinklqr.experiments._learning import BaselineKey, LearningExperiment, learner_attrs
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.learning import speed
from pinklqr.learning.learner import require_score
from pinklqr.learning.training import Trainer, numbers_per_run
from pinklqr.noise import AdditiveNoise, WhiteNoise
from pinklqr.optimise.gain import optimal_gain
from pinklqr.optimise.search import OptimalGain
from pinklqr.study.values import count

CRITERIA = ("equal sigma", "equal cost")  # by which the noises are matched
TUNING = len(speed.STEP_SIZES) * speed.TUNING_RUNS  # runs that choose the step size


class LearningSpeed(ParallelSweep, LearningExperiment):
    """Its sweep has one field."""

    draws_at_random = True
    default_points = 5
    sweeps_sigma = False
    figures = ("episodes_to_learn",)

    baseline: BaselineKey = "state_critic"
    batches: list[Annotated[int, count(2, 10**5)]] = Field(
        default=[4, 16, 64],
        min_length=1,
        max_length=12,
        description="The batch sizes, in episodes.",
    )
    runs: Annotated[int, count(8, 10**4)] = Field(default=200, description="Per grid point.")
    episodes: Annotated[int, count(2, 10**7)] = Field(
        default=4096, description="The most in a run."
    )

    def with_defaults(self) -> Self:
        return super().with_defaults().but(batches=sorted(set(self.batches)))

    @cached_property
    def K0(self) -> OptimalGain:
        """The best gain without noise."""
        return optimal_gain(self.problem, WhiteNoise(0.0))

    @cached_property
    def response(self) -> NoiseResponse:
        return NoiseResponse(self.problem, self.gain, "states")

    @property
    def start_cost(self) -> float:
        return NoiseResponse(self.problem, self.initial_gain, "states").noise_free

    def noise_at(self, point: int, criterion: int) -> AdditiveNoise:
        """The point's noise. At equal cost it is scaled to the excess of white noise of its σ."""
        noise = require_score(self.problem.system, self.noise_grid.noise(point))
        ratio = self.response(WhiteNoise(noise.scale))[0] / self.response(noise)[0]
        return noise.scaled(np.sqrt(ratio)) if criterion else noise

    def check(self) -> None:
        if len(self.grid) != 1:
            raise ValueError("Sweep one field of the noise, such as beta.")
        limits.require("The number of grid points", self.point_count, 1000)
        super().check()
        if self.episodes < self.batches[-1]:
            raise ValueError("episodes must hold at least one batch of each size.")
        if not self.start_cost > (1 + speed.WITHIN) * self.K0.cost:
            raise ValueError("The start is already within 5% of the best cost. Give a worse start.")
        for point in range(self.point_count):
            require_score(self.problem.system, self.noise_grid.noise(point))
        what, remedy = "The memory for training, in numbers,", "Use smaller batches, or no critic."
        limits.require(what, self.workload().working_numbers, limits.TRAINING_NUMBERS, remedy)

    def workload(self) -> Workload:
        items = self.item_count()
        per_run = numbers_per_run(
            self.problem.system, self.learner_with(self.baseline), self.batches[-1]
        )
        return Workload(
            training_episodes=items * (TUNING + self.runs) * self.episodes / 4,
            working_numbers=max(TUNING, self.runs) * per_run,
            stored_numbers=items * self.runs * self.problem.mask.size,
            pieces=items,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.point_count, len(CRITERIA), len(self.batches)

    def item_count(self) -> int:
        return prod(self.shape)

    @property
    def step_unit(self) -> float:
        """‖K0‖² / J(start), of which the step sizes are multiples."""
        return float(np.sum(self.K0.gain**2)) / self.start_cost

    def solve(self, items: Indices) -> dict[str, Array]:
        rows, goal = [], (1 + speed.WITHIN) * self.K0.cost
        for item in tracked(items, "grid points"):
            point, criterion, size = map(int, np.unravel_index(item, self.shape))
            batch = self.batches[size]
            seed = self.seed_for(self.noise_grid.noise(point), f"{CRITERIA[criterion]} {batch}")
            trainers = partial(self._trainer, self.noise_at(point, criterion), batch, seed)
            best, runs = speed.at_best_step_size(
                trainers, self.step_unit, goal, self.episodes, self.runs
            )
            rows.append((best, *runs))
        best_steps, episodes, gains = map(np.array, zip(*rows, strict=True))
        return {"best": best_steps, "episodes": episodes, "gains": gains}

    def _trainer(
        self, noise: AdditiveNoise, batch: int, seed: list[int], sizes: Array, draw: int
    ) -> Trainer:
        learner = self.learner_with(self.baseline)
        system, start = self.problem.system, self.initial_gain
        return Trainer(system, noise, learner, "usual", start, sizes, batch, [*seed, draw])

    def compute(self) -> Result:
        solved = {k: v.reshape(*self.shape, *v.shape[1:]) for k, v in self.solved().items()}
        episodes, best = solved["episodes"], solved["best"].astype(int)
        median, low, high = speed.median_with_interval(episodes)
        at_edge = np.isin(best, [0, len(speed.STEP_SIZES) - 1])
        pairs = [[self.noise_at(point, i) for i in range(2)] for point in range(self.point_count)]
        excess, coverage = np.moveaxis(
            np.array([list(map(self._excess_and_coverage, pair)) for pair in pairs]), -1, 0
        )
        factors = [[1.0, matched.scale.max() / given.scale.max()] for given, matched in pairs]

        dims, grid = gain_dims(self.problem), partial(on_grid, self.grid)
        per_item, per_noise = partial(grid, "footing batch"), partial(grid, "footing")
        variables = {
            "footing": variable("footing", CRITERIA, "criterion by which the noises are matched"),
            "batch": variable("batch", self.batches, "episodes in a batch"),
            "episodes": grid("footing batch run", episodes, "until within 5%; infinite if never"),
            "arrival": grid(
                f"footing batch run {dims}", solved["gains"], "gain then; missing if never"
            ),
            "never": per_item(np.isinf(episodes).sum(axis=-1), "runs that never got there"),
            "median": per_item(median, "median of the episodes, over all runs"),
            "low": per_item(low, "low end of its 95% confidence interval"),
            "high": per_item(high, "high end of that"),
            "step_size": per_item(self.step_unit * speed.STEP_SIZES[best], "best step size"),
            "step_at_edge": per_item(at_edge, "whether it is the least or greatest tried"),
            "factor": per_noise(factors, "factor on sigma"),
            "excess": per_noise(excess, "extra cost under K"),
            "coverage": per_noise(coverage, "coverage of the states under K"),
            "singular": per_noise(np.isnan(coverage), "true where coverage has no value"),
            "start_gain": variable(dims, self.initial_gain, "gain at which training begins"),
            "noise_free_gain": variable(dims, self.K0.gain, "best constant gain without noise"),
            "noise_free": variable("", self.K0.cost, "its cost"),
        }
        learner = learner_attrs(self.learner_with(self.baseline))
        return self.result("Episodes to learn", variables, most_episodes=self.episodes, **learner)

    def _excess_and_coverage(self, noise: AdditiveNoise) -> tuple[float, float]:
        excess, driven = self.response(noise)
        try:
            return excess, self.response.coverage(driven)
        except SingularCovariance:
            return excess, np.nan
