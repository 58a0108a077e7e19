"""Rough run time and memory, from which jobs are split and resources asked for.

The constants were measured on one core of a current server. They only need to be right within a
factor of a few: requests add a margin, and grow with each retry.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

from pinklqr.exact.families import evaluator
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise, noise_settings
from pinklqr.sampling.simulation import block_size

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


def cost_seconds(problem: Problem, noise: Noise) -> float:
    return evaluator(problem, noise).run_times().cost


def gain_seconds(problem: Problem, noise: Noise) -> float:
    model = evaluator(problem, noise)
    evaluations = 30 + 2 * min(problem.mask.size, 60)
    return model.run_times().gradient * (evaluations if model.is_exact else 10)


def simulation_seconds(problem: Problem, noise: Noise, episodes: int) -> float:
    size = sum(problem.H.shape)
    per_episode = 2e-8 * noise.draw_size(problem) + problem.steps * (2e-9 * size + 1e-10 * size**2)
    return episodes * (per_episode + 1e-5 * problem.steps / block_size(problem, noise))


def working_mb(problem: Problem, noises: Iterable[Noise]) -> float:
    """A few stacks of second moments, and of the (T+1, T+1) covariance where noise needs that."""
    dense = any("covariance" in noise_settings(noise) for noise in noises)
    numbers = problem.steps * (sum(problem.H.shape) ** 2 + dense * problem.steps)
    return BASE_MB + 8 * DOUBLE_MB * numbers
