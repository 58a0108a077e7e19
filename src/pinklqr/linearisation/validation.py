"""Validation rollouts on the real task, which can fail well inside its limits."""

from bisect import bisect_left
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, as_count, mean_and_error, spectral_radius
from pinklqr.answers import risk_lines
from pinklqr.design.recommend import Recommendation, Validation, after_validation
from pinklqr.exact.risk import risk_of
from pinklqr.linearisation.real_environment import (
    MAX_COST_ERROR,
    RealEnvironment,
    cost_error,
    real_and_modelled,
)
from pinklqr.model.problem import Problem
from pinklqr.model.risk import (
    ACCEPTABLE_RISK,
    NOT_LINEAR,
    SMALL,
    Risk,
    is_acceptable,
    real_outcome,
)
from pinklqr.model.stability import stability, warn
from pinklqr.noise import Noise
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.clipped import SAMPLE_SIZES
from pinklqr.sampling.simulation import Runs, simulate

EPISODES = 32
LINEAR_EPISODES = 200
BACKOFF, ATTEMPTS = 0.8, 12  # σ is multiplied by this after each failed validation
SIGNIFICANCE = 0.01  # the chance that a noise which keeps to its risk is lowered all the same
DIVERGED = 8  # times the largest standard deviation that the model gives a state


def validate_on_task(
    advice: Recommendation, env: RealEnvironment, episodes: int = EPISODES
) -> Recommendation:
    """The recommendation after validation rollouts, with its σ lowered if they exceed the risk,
    or if their cost is not the model's.

    The model's σ stands unless a binomial test rejects it. A lowered σ must keep to the risk in
    its own sample. A σ that the user gave is never lowered.
    """
    from scipy.special import bdtrc

    if not as_count("episodes", episodes, 0, 10**5):
        return advice
    risk, K = advice.constraints.risk or ACCEPTABLE_RISK, advice.constraints.response.K

    for attempt in range(ATTEMPTS):
        share = BACKOFF**attempt
        noise, count = advice.best.noise.scaled(share), episodes
        _, failures, is_linear = real_episodes(env, K, noise, count, [attempt, 0])
        failed = int(failures.sum())
        by_chance = not attempt and bdtrc(failed - 1, count, risk) > SIGNIFICANCE
        if by_chance and failed > 1.5 * risk * count:  # too many to pass, and too few to tell
            failed += int(real_episodes(env, K, noise, 2 * count, [0, 1]).failed.sum())
            count *= 3
            by_chance = bdtrc(failed - 1, count, risk) > SIGNIFICANCE
        if ((failed <= risk * count or by_chance) and is_linear) or advice.binds == "sigma":
            return after_validation(advice, Validation(failed, count, share))
    what = f"{failed} of {episodes} episodes fail" if is_linear else "it is far from linear"
    raise ValueError(
        f"This gain does not hold the real task: {what} at "
        f"{share:.0%} of the σ that the model allows. Narrow the start, or change the gain or cost."
    )


class RealOutcome(NamedTuple):
    """How many real episodes failed, and the mean cost of all, each to its end."""

    failed: int
    episodes: int
    cost: float
    standard_error: float


class RealEpisodes(NamedTuple):
    """Whether each `failed`, and whether the others cost what the model's do."""

    runs: Runs
    failed: NDArray[np.bool_]
    is_linear: bool

    @property
    def outcome(self) -> RealOutcome:
        mean, error = map(float, mean_and_error(self.runs.costs))
        return RealOutcome(int(self.failed.sum()), len(self.failed), mean, error)


def real_episodes(
    env: RealEnvironment, K: ArrayLike, noise: Noise, episodes: int, seed: list[int]
) -> RealEpisodes:
    """Rollouts on the real task. One fails if it ends early, or diverges.

    An unstable plant has diverged at a state far beyond any that the linear loop reaches. Where the
    policy's bound has acted, an episode also fails if it does so when it is clipped only once.
    """
    env.has_bounded_policy = False
    problem, both = env.problem, real_and_modelled(env, K, noise, episodes, seed)
    failed = np.array([runs.lengths < problem.steps for runs in both])
    if stability(float(spectral_radius(problem.G))) == "unstable":
        linear = simulate(problem, K, noise, LINEAR_EPISODES, seed).states
        std, mean = linear.std(axis=0), np.abs(linear.mean(axis=0))
        reach = DIVERGED * std.max(axis=0) + mean.max(axis=0)
        failed |= [(np.abs(runs.states) > reach).any(axis=(1, 2)) for runs in both]
    is_linear = cost_error(problem, *both, ~failed.any(axis=0)) <= MAX_COST_ERROR
    if env.has_bounded_policy and not failed[0].all():
        once = RealEnvironment(env.simulators, env.operating_point, problem.but(clips_once=True))
        failed[0] |= real_episodes(once, K, noise, episodes, seed).failed
    return RealEpisodes(both[0], failed[0], is_linear)


# Where an exact answer does not describe the run: past the limits, or on a task that is not linear
# under that noise. The commands, Python and stored results all say so from here.

FEW_EPISODES = 6
STEPS = 40_000  # in all, which take a few seconds
MOST_TRIED = 12, 5  # noises of a grid that are all tried on the task, and how many of more


class ModelWarning(UserWarning):
    """The answer is exact for the linear model, but episodes that meet the limits cost otherwise.

    `expected_cost`, `cost_std`, `optimal_gain` and `learned_gain` give it where the risk is above
    5%, or clipping moves the cost by over 3%. For a `GymTask`'s own `problem` they also try a few
    real episodes, and give it if the task is not linear under that noise.
    """


def warns_past_the_model[Function: Callable[..., Any]](function: Function) -> Function:
    """The public form of a function of a `problem` and a `noise`, that takes K or finds a gain."""
    parameters = signature(function)

    @wraps(function)
    def public(problem: Problem, *args: Any, **kwargs: Any) -> Any:
        answer = function(problem, *args, **kwargs)
        if problem.has_limits or problem.real_environment:
            given = parameters.bind(problem, *args, **kwargs).arguments
            K = answer.gain if hasattr(answer, "gain") else given["K"]
            if sentences := _doubts(problem, K, given["noise"]):
                warn(" ".join(sentences), ModelWarning)
        return answer

    public.__module__ = "pinklqr"  # where pickle looks for it
    return cast(Function, public)


def _doubts(problem: Problem, K: ArrayLike, noise: Noise) -> list[str]:
    risk, sentences = None, list[str]()
    if problem.has_limits:
        try:
            risk = risk_of(problem.system, K, noise, SAMPLE_SIZES[0])
        except ValueError as refusal:
            return [f"The risk of meeting a limit is not known. {refusal}"]
        could_pass = not risk.exact and risk.failures < 1.5 * ACCEPTABLE_RISK * risk.episodes
        if could_pass and not is_acceptable(risk.episode):
            risk = risk_of(problem.system, K, noise)
        sentences += risk_lines(risk, in_full=not is_acceptable(risk.worst))
    real = problem.real_environment and real_check(problem.real_environment(), K, noise, risk)
    if real and not real.is_linear:
        sentences.append(NOT_LINEAR)
    if real and sentences:
        failed, episodes, cost, error = real.outcome
        sentences.append(real_outcome(failed, episodes, f"{cost:.4g} ± {error:.2g}"))
    return sentences


def real_check(
    env: RealEnvironment, K: ArrayLike, noise: Noise, risk: Risk | None
) -> RealEpisodes | None:
    """Real episodes, where they have something to add: the model cannot say what a failure costs,
    nor where it stops holding."""
    problem = env.problem
    may_fail = risk and (risk.failures or problem.saturation_fails) and risk.worst >= SMALL
    if not may_fail and _seems_linear(env, K, noise):
        return None
    return real_episodes(env, K, noise, _affordable_episodes(problem), [0])


def nonlinear_points(
    env: RealEnvironment, gains: Array, grid: NoiseGrid, is_open: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """At which of the points that are `is_open` the task is not linear. `gains` is (points, m, p).

    A task that is linear at one σ is taken to be so below it. Of many noises only a few are tried,
    and those between two get the lower σ of either.
    """

    def is_nonlinear(point: int) -> bool:
        real = real_check(env, gains[point], grid.noise(point), None)
        return bool(real and not real.is_linear)

    def first_nonlinear_factor(base: int) -> float:
        points = np.flatnonzero((grid.base_index == base) & is_open)
        points = points[np.argsort(grid.sigma_factor[points])].tolist()
        if not (points and is_nonlinear(points[-1])):
            return np.inf
        return grid.sigma_factor[points[bisect_left(points[:-1], True, key=is_nonlinear)]]

    count, (all_up_to, few) = len(grid.base_noises), MOST_TRIED
    tried = np.linspace(0, count - 1, count if count <= all_up_to else few).round().astype(int)
    factors = np.array([first_nonlinear_factor(base) for base in tried])
    before, after = (np.searchsorted(tried, grid.base_index, side) for side in ("right", "left"))
    return is_open & (grid.sigma_factor >= np.minimum(factors[before - 1], factors[after]))


def _seems_linear(env: RealEnvironment, K: ArrayLike, noise: Noise) -> bool:
    """By a few episodes, if those are quick."""
    if FEW_EPISODES * env.problem.steps > STEPS:
        return True
    return real_episodes(env, K, noise, FEW_EPISODES, [1]).is_linear


def _affordable_episodes(problem: Problem) -> int:
    return int(np.clip(STEPS // problem.steps, EPISODES, 1000))
