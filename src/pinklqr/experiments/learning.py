"""What a policy gradient learns under a noise, and how fast."""

from functools import cached_property, partial
from math import prod
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked
from pinklqr.exact.cost import cost_or_estimate, grid_costs
from pinklqr.exact.coverage import NoiseResponse, SingularCovariance
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import Result, gain_dims, on_grid, variable
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.experiments.gains import noise_free_variables
from pinklqr.learning import training as speed
from pinklqr.learning.fixed_point import Status
from pinklqr.learning.gain import as_start, grid_fixed_points, learned_gain
from pinklqr.learning.learner import Baseline, Learner, require_gaussian, require_score
from pinklqr.learning.training import Score, Trainer, numbers_per_run, train
from pinklqr.learning.update import require_affordable
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.stability import is_stable
from pinklqr.noise import AdditiveNoise, WhiteNoise
from pinklqr.optimise.default_gain import default_gain
from pinklqr.optimise.gain import check_optimisable, grid_gains, optimal_gain
from pinklqr.optimise.minimize import Stop
from pinklqr.optimise.search import OptimalGain
from pinklqr.study.values import Matrix, Number, count

LOW_GAIN = 0.01  # the factor on Q whose default gain is the default start of a training run

Share = Annotated[Number, Field(ge=0, le=1)]
BaselineKey = Annotated[
    Baseline,
    Field(description="`state_critic` (PPO's), `critic` (which knows the time), `mean` or `none`."),
]


class LearningExperiment(SystemExperiment):
    gae_lambda: Share | None = Field(
        default=None, description="GAE's λ. Default: 0.95 for the state critic, else 1."
    )
    gamma: Share | None = Field(
        default=None,
        description="The learner's own γ. Default: 0.99 for the state critic, else the discount.",
    )
    bootstrap: bool = Field(
        default=True, description="Whether the state critic values the state after the last step."
    )
    start: Matrix | None = Field(
        default=None,
        description="The gain at which learning begins. Default: the default gain for Q / 100, "
        "which has much to learn.",
    )

    def learner_with(self, baseline: Baseline) -> Learner:
        return Learner.of(
            self.problem.system, baseline, self.gae_lambda, self.gamma, self.bootstrap
        )

    @cached_property
    def initial_gain(self) -> Array:
        """Where training begins: by default a low gain, which is stable but has much to learn."""
        problem = self.problem
        if self.start is not None:
            return as_start(problem, self.start)
        lenient = problem.but(Q=LOW_GAIN * problem.Q, N=np.sqrt(LOW_GAIN) * problem.N)
        return as_start(problem, default_gain(lenient))


def learner_attrs(learner: Learner) -> dict[str, Any]:
    """NetCDF's attributes hold no booleans."""
    return vars(learner) | {"bootstrap": int(learner.bootstrap)}


STATUSES = ", ".join(f"{status.value} {status.reason}" for status in Status)


class LearnedGrid(ParallelSweep, LearningExperiment):
    """The fixed point of learning over a grid of noise settings: the counterpart of Fig. 5."""

    name = "learned_grid"
    default_points = 21
    # Without noise nothing is learnt, so σ starts above zero.
    default_sigmas = {"start": 0.05, "stop": 1.0, "num": 20}  # noqa: RUF012
    ignores = ("K",)
    figures = ("learned_gain_shift",)

    baseline: BaselineKey = "state_critic"
    start: Matrix | None = Field(
        default=None,
        description="The gain at which learning begins. Default: LQR, or its counterpart.",
    )

    def check(self) -> None:
        super().check()
        problem, learner = self.problem, self.learner_with(self.baseline)
        start = as_start(problem, self.start)
        for noise in self.noise_models():
            weakest = require_gaussian(
                problem.system, noise.scaled(self.noise_grid.sigma_factor.min())
            )
            check_optimisable(problem, weakest)
            require_affordable(problem.system, start, weakest, learner)

    def workload(self) -> Workload:
        points = self.point_count
        stored = points * (3 * self.problem.mask.size + 12)
        return Workload(
            searches=points / 3, fixed_points=points, stored_numbers=stored, pieces=points
        )

    def solve(self, items: Indices) -> dict[str, Array]:
        problem, noises = self.problem, self.noise_grid.take(items)
        learner = self.learner_with(self.baseline)
        learned = grid_fixed_points(problem, noises, learner, self.start)
        optima = grid_gains(problem, noises)
        pairs = zip(learned.gain, noises.noises(), strict=True)
        costs = [cost_or_estimate(problem, K, noise) for K, noise in pairs]
        arrays: dict[str, Any] = learned._asdict() | {
            "cost": [cost.total for cost in costs],
            "cost_without_noise": [cost.noise_free for cost in costs],
            "optimal_gain": optima.gain,
            "optimal_converged": optima.stop == Stop.CONVERGED,
            "optimal_cost": optima.cost,
        }
        return {name: np.asarray(values) for name, values in arrays.items()}

    def compute(self) -> Result:
        problem, solved, dims = self.problem, self.solved(), gain_dims(self.problem)
        K0 = optimal_gain(problem, WhiteNoise(0.0))
        noise_free, costs_of_K0 = grid_costs(problem, K0.gain, self.noise_grid)
        gain, status = solved["gain"], solved["end"]
        radius, shift = ClosedLoop.on_outputs(problem.system, gain).radii, gain - K0.gain
        moved = safe_basis(problem.system, K0.gain).system  # where rounding is harmless
        noise_off = ClosedLoop.on_outputs(moved, solved["optimal_gain"]).noise_free_totals()
        regret = solved["cost"] / solved["optimal_cost"] - 1
        per_point, gains = partial(on_grid, self.grid, ""), partial(on_grid, self.grid, dims)
        variables = {
            "gain": gains(gain, "fixed point of learning, or where it was given up"),
            "converged": per_point(status == Status.CONVERGED, "whether it is a fixed point"),
            "status": per_point(status.astype(np.int8), f"how learning ended: {STATUSES}"),
            "attracts": per_point(solved["attracts"], "whether that point is locally stable"),
            "spectral_radius": per_point(radius, "spectral radius of its loop"),
            "stable": per_point(is_stable(radius), "whether that is below 1"),
            "cost": per_point(solved["cost"], "its expected cost"),
            "cost_without_noise": per_point(solved["cost_without_noise"], "with the noise off"),
            "optimal_gain": gains(solved["optimal_gain"], "best constant gain found, K*"),
            "optimal_converged": per_point(solved["optimal_converged"], "of that search"),
            "optimal_cost": per_point(solved["optimal_cost"], "expected cost of K*"),
            "optimal_cost_without_noise": per_point(noise_off, "with the noise off"),
            "regret": per_point(regret, "share by which learning costs more than K*"),
            **noise_free_variables(problem, K0),
            "noise_free": variable("", noise_free, "expected cost of K0 with the noise off"),
            "noise_free_gain_cost": per_point(noise_free + costs_of_K0.excess, "and with it on"),
            "gain_shift": gains(shift, "learned gain - K0"),
            "shift_norm": per_point(np.linalg.norm(shift, axis=(1, 2)), "its Frobenius norm"),
        }
        learner = learner_attrs(self.learner_with(self.baseline))
        return self.result("The fixed point of learning", variables, **learner)


LEARNERS: dict[str, tuple[Baseline, Score]] = {
    "state critic": ("state_critic", "usual"),
    "critic": ("critic", "usual"),
    "mean baseline": ("mean", "usual"),
    "unbiased score": ("critic", "unbiased"),
}
# Their fixed points are marked.
BASELINES: tuple[Baseline, ...] = ("state_critic", "critic", "mean")
SETTINGS = ("gae_lambda", "its λ"), ("gamma", "its γ"), ("bootstrap", "whether it bootstraps")
POINTS = 25  # on each axis of the contours
STEP = 0.02  # the default step size, times ‖K₀‖² over the start's expected cost


class LearningPaths(LearningExperiment):
    """Real training runs in the plane of two entries of K, over the cost's contours."""

    name = "learning_paths"
    draws_at_random = True
    ignores = ("K",)
    figures = ("paths_in_gain_space",)

    batch: Annotated[int, count(2, 10**6)] = Field(default=128, description="Episodes in a step.")
    iterations: Annotated[int, count(10, 10**5)] = Field(
        default=1500, description="Steps in a run."
    )
    runs: Annotated[int, count(1, 100)] = Field(default=4, description="Training runs.")
    step_size: Annotated[Number, Field(gt=0)] | None = Field(
        default=None,
        description="The learning rate. Default: by the size of the gain and of the cost.",
    )

    def check(self) -> None:
        super().check()
        if self.problem.mask.sum() < 2:
            raise ValueError("A plane needs a gain with two free entries. Use learned_grid.")
        noise, sizes = require_gaussian(self.problem.system, self.noise_model), np.zeros(self.runs)
        # This refuses noise that has no score, and a batch that is too large.
        for name, (_, score) in LEARNERS.items():
            learner, start = self._learner(name), self.initial_gain
            Trainer(self.problem.system, noise, learner, score, start, sizes, self.batch, 0)
            require_affordable(self.problem.system, start, noise, learner)

    def _learner(self, name: str) -> Learner:
        baseline, score = LEARNERS[name]
        return (
            self.learner_with(baseline)
            if score == "usual"
            else Learner.of(self.problem.system, baseline)
        )

    def workload(self) -> Workload:
        episodes = len(LEARNERS) * self.runs * self.iterations * self.batch
        return Workload(
            costs=POINTS**2, fixed_points=3, training_episodes=episodes, working_numbers=2.1e7
        )

    def compute(self) -> Result:
        problem, noise, start = self.problem, self.noise_model, self.initial_gain
        learners = list(map(self.learner_with, BASELINES))
        learned = [learned_gain(problem, noise, start=start, **vars(one)) for one in learners]
        best, K0 = learned[0].optimal.gain, learned[0].noise_free.gain
        start_cost = cost_or_estimate(problem, start, noise).total
        step_size = self.step_size or STEP * float(np.sum(K0**2)) / start_cost
        paths = [self._training_paths(name, step_size) for name in LEARNERS]

        marks = np.array([start, best, K0, *(point.gain for point in learned if point.converged)])
        entries, (x, y) = _plane(marks, problem.mask)
        plane = np.tile(best.ravel(), (POINTS, POINTS, 1))
        plane[..., entries[0]], plane[..., entries[1]] = x[:, None], y
        costs = [[self._cost(K.reshape(best.shape)) for K in row] for row in plane]

        dims, diverged = gain_dims(problem), np.isnan(paths).any(axis=(2, 3, 4))
        per_baseline = partial(variable, "baseline")
        variables = {
            "learner": variable("learner", list(LEARNERS), "baseline and score"),
            "paths": variable(
                f"learner run iteration {dims}", paths, "gain; missing once it diverged"
            ),
            "diverged": variable("learner run", diverged, "whether it did"),
            "baseline": per_baseline(BASELINES, "baseline of the usual score"),
            **{
                key: per_baseline([vars(one)[key] for one in learners], text)
                for key, text in SETTINGS
            },
            "learned_gain": variable(f"baseline {dims}", [p.gain for p in learned], "fixed point"),
            "converged": per_baseline([p.converged for p in learned], "whether it is one"),
            "attracts": per_baseline([p.attracts for p in learned], "whether it is locally stable"),
            "gain": variable(dims, best, "best constant gain found, K*"),
            "noise_free_gain": variable(dims, K0, "best constant gain without noise, K0"),
            "start_gain": variable(dims, start, "gain at which training begins"),
            "entries": variable("axis", entries, "the plane's entries of K, counted row by row"),
            "first": variable("first", x, "value of the first entry"),
            "second": variable("second", y, "value of the second entry"),
            "cost": variable("first second", costs, "expected cost, with other entries as in K*"),
        }
        settings = {"batch": self.batch, "step_size": step_size}
        return self.result("Training runs", variables, **settings)

    def _training_paths(self, learner: str, step_size: float) -> Array:
        """The gains of every run, (runs, iterations + 1, m, n)."""
        noise, counts = self.noise_model, (self.iterations, self.batch, self.runs)
        keys: dict[str, Any] = vars(self._learner(learner)) | {"score": LEARNERS[learner][1]}
        keys |= {"start": self.initial_gain, "seed": self.seed_for(noise, learner)}
        return train(self.problem, noise, step_size, *counts, **keys).gains

    def _cost(self, K: Array) -> float:
        try:
            return cost_or_estimate(self.problem, K, self.noise_model).total
        except ValueError:  # a corner of the plane where the loop overflows
            return np.inf


def _plane(marks: Array, mask: Array) -> tuple[list[int], list[Array]]:
    """The two free entries in which the marked gains differ most, and their ranges."""
    flat = marks.reshape(len(marks), -1)
    spans = np.where(mask.ravel(), np.ptp(flat, axis=0), -1)
    entries = sorted(np.argsort(-spans, kind="stable")[:2].tolist())
    margins = [0.15 * (spans[e] or np.abs(flat).max() or 1.0) for e in entries]
    return entries, [
        np.linspace(flat[:, e].min() - margin, flat[:, e].max() + margin, POINTS)
        for e, margin in zip(entries, margins, strict=True)
    ]


CRITERIA = ("equal sigma", "equal cost")  # by which the noises are matched
TUNING = len(speed.STEP_SIZES) * speed.TUNING_RUNS  # runs that choose the step size


class LearningSpeed(ParallelSweep, LearningExperiment):
    """Does color speed up learning? The episodes that it takes, over β and the batch size.

    Its sweep has one field.
    """

    name = "learning_speed"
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
