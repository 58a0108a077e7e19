"""Rough run time and memory of each experiment, from which jobs are split and resources asked for.

The constants were measured on one core of a current server. They only need to be right within a
factor of a few: requests add a margin, and grow with each retry.
"""

from dataclasses import dataclass
from math import ceil, prod

from pinklqr.core import multiplicative
from pinklqr.core.noise import Noise, ParameterNoise, WhiteNoise
from pinklqr.core.problem import Problem
from pinklqr.core.simulation import block_size
from pinklqr.experiments.case import Case

JOB_SECONDS = 60  # work is split into jobs of about this length, up to MOST_AUTOMATIC_JOBS
MOST_AUTOMATIC_JOBS = 200
TRIVIAL_SECONDS = 10  # less than this is not worth a trip through the queue
TRIVIAL_MB = 1500
MOST_THREADS = 8
BASE_MB = 500


@dataclass(frozen=True)
class Size:
    """Seconds on one core, megabytes in one process, and into how many pieces the work divides."""

    seconds: float = 1.0
    megabytes: float = BASE_MB
    pieces: int = 1

    @property
    def threads(self) -> int:
        return max(1, min(MOST_THREADS, self.pieces, int(self.seconds // (2 * JOB_SECONDS))))

    @property
    def is_trivial(self) -> bool:
        return self.seconds < TRIVIAL_SECONDS and self.megabytes < TRIVIAL_MB

    def jobs(self, requested: int | None) -> int:
        automatic = min(MOST_AUTOMATIC_JOBS, ceil(self.seconds / JOB_SECONDS))
        return max(1, min(self.pieces, requested or automatic))

    def share(self, jobs: int) -> "Size":
        return Size(self.seconds / jobs, self.megabytes, self.pieces // jobs)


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


def size_of(experiment: str, case: Case) -> Size:
    if experiment == "spectra":
        numbers = case["draws"] * case["length"]
        return Size(1e-7 * numbers * len(case.axes["beta"]), BASE_MB + 48e-6 * numbers)
    problem = case.problem
    cells = prod(map(len, case.axes.values())) if "sweep" in case.settings else 1
    moments = BASE_MB + 64e-6 * problem.steps * sum(problem.H.shape) ** 2
    if "schemes" in case.settings:
        models = list(case.schemes.values())
        if experiment == "spread":
            sampling = sum(_simulation_seconds(problem, n, case["episodes"]) for n in models)
            exact = 1e-10 * len(models) * problem.actions**2 * problem.steps**3
            return Size(
                sampling + exact, moments + 32e-6 * problem.steps**2 * (problem.actions + 3)
            )
        return Size(2 * sum(_gain_seconds(problem, noise) for noise in models), moments)
    if experiment == "recommendation":
        return Size(120 * _cost_seconds(problem, WhiteNoise()), moments)

    noise = (
        case.noise.with_fields(**{k: v[-1] for k, v in case.axes.items()})
        if cells > 1
        else case.noise
    )
    if (
        getattr(noise, "schedule", None) is not None
        or getattr(noise, "covariance", None) is not None
    ):
        moments += 64e-6 * problem.steps**2 * problem.actions
    if experiment == "gain_grid":
        entries = problem.mask.size
        memory = (
            moments
            + 64e-6 * cells * (entries + 4)
            + 256e-6 * min(max(entries**2, 2**22), cells * entries**2)
        )
        # Under additive noise only a few σ are searched from every start.
        sigmas = 1 if isinstance(noise, ParameterNoise) else len(case.axes.get("sigma", [1]))
        searches = cells * (min(sigmas, 7) / sigmas + 0.2) / 3
        return Size(searches * _gain_seconds(problem, noise), memory, cells)
    if experiment == "monte_carlo":
        blocks = cells * ceil(
            case["episodes"] / max(block_size(problem, n) for n in case.cells.shapes)
        )
        return Size(cells * _simulation_seconds(problem, noise, case["episodes"]), moments, blocks)
    if experiment in ("noise", "trajectories"):
        numbers = cells * case["episodes"] * problem.steps * problem.H.size
        return Size(
            cells * _simulation_seconds(problem, noise, case["episodes"]), moments + 48e-6 * numbers
        )
    evaluations = cells
    if cells > 1 and not isinstance(noise, ParameterNoise):
        evaluations //= len(case.axes.get("sigma", [1]))
    return Size(evaluations * _cost_seconds(problem, noise), moments + 1e-4 * cells)
