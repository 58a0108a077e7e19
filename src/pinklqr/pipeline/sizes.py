"""Rough run time and memory of each experiment, from which jobs are split and resources asked for.

The constants were measured on one core of a current server. They only need to be right within a
factor of a few: requests add a margin, and grow with each retry.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, prod

from pinklqr.core import multiplicative
from pinklqr.core.noise import Noise, ParameterNoise, WhiteNoise, noise_settings
from pinklqr.core.problem import Problem
from pinklqr.core.recommend import SEARCH_POINTS
from pinklqr.core.simulation import block_size
from pinklqr.experiments.case import Case

JOB_SECONDS = 60  # work is split into jobs of about this length, up to MOST_AUTOMATIC_JOBS
MOST_AUTOMATIC_JOBS = 200
TRIVIAL_SECONDS = 10  # less than this is not worth a trip through the queue
TRIVIAL_MB = 1500
MOST_THREADS = 8
BASE_MB = 500
DOUBLE_MB = 8e-6


@dataclass(frozen=True)
class Size:
    """Seconds on one core, and megabytes for each process to work in and for the result.

    The work, and with it the result, divides into at most `pieces`.
    """

    seconds: float = 1.0
    working_mb: float = BASE_MB
    result_mb: float = 0.0
    pieces: int = 1

    @property
    def threads(self) -> int:
        return max(1, min(MOST_THREADS, self.pieces, int(self.seconds // (2 * JOB_SECONDS))))

    @property
    def is_trivial(self) -> bool:
        return self.seconds < TRIVIAL_SECONDS and self.megabytes() < TRIVIAL_MB

    def megabytes(self, threads: int = 1) -> float:
        return threads * self.working_mb + self.result_mb

    def jobs(self, requested: int | None) -> int:
        automatic = min(MOST_AUTOMATIC_JOBS, ceil(self.seconds / JOB_SECONDS))
        return max(1, min(self.pieces, requested or automatic))

    def share(self, jobs: int) -> "Size":
        return Size(
            self.seconds / jobs, self.working_mb, self.result_mb / jobs, self.pieces // jobs
        )


def _cost_seconds(problem: Problem, noise: Noise) -> float:
    """One cost with its gradient."""
    size = sum(problem.H.shape)
    seconds = problem.steps * (4e-8 * size**2 + 5e-10 * size**3)
    if not isinstance(noise, ParameterNoise):
        return seconds
    if not multiplicative.is_affordable(problem, noise):
        return 2 * _simulation_seconds(problem, noise, 20_000)
    hold = noise.hold(problem)
    nodes = 1 if hold == 1 else multiplicative.node_count(problem, noise, hold + 1)
    return seconds * nodes / 2 + 2e-4 * problem.steps / hold


def _gain_seconds(problem: Problem, noise: Noise) -> float:
    starts = 3 if problem.actions == 1 else 7
    return _cost_seconds(problem, noise) * starts * (8 + 2 * min(problem.mask.size, 100))


def _simulation_seconds(problem: Problem, noise: Noise, episodes: int) -> float:
    size = sum(problem.H.shape)
    per_episode = 2e-8 * noise.draw_size(problem) + problem.steps * (2e-9 * size + 1e-10 * size**2)
    return episodes * (per_episode + 1e-5 * problem.steps / block_size(problem, noise))


def _working_mb(problem: Problem, noises: Iterable[Noise]) -> float:
    """A few stacks of second moments, and of the (T+1, T+1) covariance where noise needs that."""
    dense = any({"schedule", "covariance"} & noise_settings(noise).keys() for noise in noises)
    numbers = problem.steps * (sum(problem.H.shape) ** 2 + dense * problem.steps * problem.actions)
    return BASE_MB + 8 * DOUBLE_MB * numbers


def size_of(experiment: str, case: Case) -> Size:
    if experiment == "spectra":
        numbers = case["draws"] * case["length"]
        return Size(1e-7 * numbers * len(case.axes["beta"]), result_mb=6 * DOUBLE_MB * numbers)
    if "sweep" in case.settings:
        return _sweep_size(experiment, case)
    if "schemes" in case.settings:
        return _schemes_size(experiment, case)
    noise = case.noise if "noise" in case.settings else WhiteNoise()
    costs = 2 * SEARCH_POINTS if experiment == "recommendation" else 1
    return Size(costs * _cost_seconds(case.problem, noise), _working_mb(case.problem, [noise]))


def _sweep_size(experiment: str, case: Case) -> Size:
    problem, cells = case.problem, prod(map(len, case.axes.values()))
    noise = case.noise.with_fields(**{name: values[-1] for name, values in case.axes.items()})
    working = _working_mb(problem, [noise])
    # Under additive noise, cells that differ only in σ share most of their work.
    sigmas = 1 if isinstance(noise, ParameterNoise) else len(case.axes.get("sigma", [1]))
    if experiment == "cost_grid":
        seconds = 2 * cells / sigmas * (_cost_seconds(problem, noise) + 1e-4)
        return Size(seconds, working, 12 * DOUBLE_MB * cells)
    if experiment == "gain_grid":
        entries = problem.mask.size
        hessians = 30 * DOUBLE_MB * min(max(entries**2, 2**22), cells * entries**2)
        seconds = cells * (min(sigmas, 7) / sigmas + 0.2) / 3 * _gain_seconds(problem, noise)
        return Size(seconds, working + hessians, 8 * DOUBLE_MB * cells * (entries + 4), cells)
    seconds = cells * _simulation_seconds(problem, noise, case["episodes"])
    if experiment == "monte_carlo":
        largest = max(block_size(problem, shape) for shape in case.cells.shapes)
        blocks = cells * ceil(case["episodes"] / largest)
        return Size(seconds, working, 30 * DOUBLE_MB * blocks, blocks)
    stored = cells * case["episodes"] * problem.steps * problem.H.size
    return Size(seconds, working, 6 * DOUBLE_MB * stored)


def _schemes_size(experiment: str, case: Case) -> Size:
    problem, models = case.problem, case.schemes.values()
    working = _working_mb(problem, models)
    if experiment != "spread":
        return Size(2 * sum(_gain_seconds(problem, noise) for noise in models), working)
    sampling = sum(_simulation_seconds(problem, noise, case["episodes"]) for noise in models)
    exact = 1e-10 * len(models) * problem.actions**2 * problem.steps**3
    working += 4 * DOUBLE_MB * problem.steps**2 * (problem.actions + 3)
    return Size(sampling + exact, working, 4 * DOUBLE_MB * len(models) * case["episodes"])
