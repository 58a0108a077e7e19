"""Rough run time and memory, from which jobs are split and resources requested.

The constants were measured on one core of a current server. They only need to be right within a
factor of a few: requests add a margin, and grow with each retry.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean

from pinklqr.exact.cost import evaluator
from pinklqr.model.system import LinearSystem
from pinklqr.noise import Noise, WhiteNoise, noise_settings
from pinklqr.sampling.simulation import block_size

JOB_SECONDS = 60  # work is split into jobs of about this length, up to MOST_AUTOMATIC_JOBS
MOST_AUTOMATIC_JOBS = 200
FEW_JOBS = 4  # so many may be shorter, to keep a laptop's cores busy
TRIVIAL_SECONDS = 10  # less than this is not worth a trip through the queue
TRIVIAL_MB = 1500
MOST_THREADS = 8
TASK_STEP_SECONDS = 5e-5
BASE_MB = 500
NUMBER_MB = 6 * 8e-6  # a double, with the copies that are made of it


@dataclass(frozen=True)
class Size:
    """Seconds on one core, and megabytes for each process to work in and for the result.

    The work, and with it the result, divides into at most `pieces`.
    """

    seconds: float = 1.0
    working_mb: float = BASE_MB
    result_mb: float = 0.0
    pieces: int = 1
    seconds_per_thread: float = 2 * JOB_SECONDS

    @property
    def threads(self) -> int:
        return max(1, min(MOST_THREADS, self.pieces, int(self.seconds // self.seconds_per_thread)))

    @property
    def is_trivial(self) -> bool:
        return self.seconds < TRIVIAL_SECONDS and self.megabytes() < TRIVIAL_MB

    def megabytes(self, threads: int = 1) -> float:
        return threads * self.working_mb + self.result_mb

    def jobs(self, requested: int | None) -> int:
        few = min(FEW_JOBS, int(self.seconds // TRIVIAL_SECONDS))
        automatic = min(MOST_AUTOMATIC_JOBS, max(few, ceil(self.seconds / JOB_SECONDS)))
        return max(1, min(self.pieces, requested or automatic))

    def share(self, jobs: int) -> Size:
        return Size(
            self.seconds / jobs, self.working_mb, self.result_mb / jobs, self.pieces // jobs
        )


@dataclass(frozen=True)
class Workload:
    """How much an experiment does of each kind of work, over all its noises."""

    costs: float = 0  # exact expected costs
    variances: float = 0  # exact variances of the cost
    searches: float = 0  # for an optimal gain
    fixed_points: float = 0  # of the expected policy-gradient update
    episodes: float = 0  # of the linear model
    training_episodes: float = 0  # each with its policy gradient
    slow_episodes: float = 0  # in a real environment, or with constraints on the noise
    working_numbers: float = 0  # in memory at once
    stored_numbers: float = 0
    pieces: int = 1

    def size(self, system: LinearSystem, noises: Sequence[Noise]) -> Size:
        """On this problem, with the work shared evenly between these noises."""
        steps, width = system.steps, sum(system.H.shape)
        is_dense = any("covariance" in noise_settings(noise) for noise in noises)
        numbers = self.working_numbers + 1.4 * steps * (width**2 + is_dense * steps)  # moments
        numbers += min(1.1e7, 2100 * self.searches * system.mask.size)  # they run in batches
        numbers += bool(self.variances) * steps**2 * (system.actions + 3)
        numbers += bool(self.fixed_points) * min((steps * width) ** 2 / 8, 1e8)
        seconds = fmean(self._seconds(system, noise) for noise in noises or [WhiteNoise()])
        return Size(
            seconds, BASE_MB + NUMBER_MB * numbers, NUMBER_MB * self.stored_numbers, self.pieces
        )

    def _seconds(self, system: LinearSystem, noise: Noise) -> float:
        steps, width, entries = system.steps, sum(system.H.shape), system.mask.size
        family = evaluator(system, noise)
        times = family.run_times()
        search = times.gradient * (30 + 2 * min(entries, 60) if family.is_exact else 10)
        update = steps * min(steps, 500) * (1e-8 * width**2 + 2e-11 * width**4)
        seconds = (
            self.costs * (times.cost + 1e-4)
            + self.variances * times.variance
            + self.searches * search
            + self.fixed_points * (min(20 + 4 * entries, 100) * update + 2e-3)
            + self.slow_episodes * steps * TASK_STEP_SECONDS
        )
        # Some noise has an exact cost, but cannot be drawn over a long horizon.
        if episodes := self.episodes + (2 + system.states) * self.training_episodes:
            step = 2e-9 * width + 1e-10 * width**2 + 1e-5 / block_size(system, noise)
            seconds += episodes * (2e-8 * noise.draw_size(system) + steps * step)
        return seconds
