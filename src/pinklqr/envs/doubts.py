"""Where an exact answer does not describe the run: past the limits, or on a task that is not linear
under that noise. The commands, Python and stored results all say so from here."""

from bisect import bisect_left
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array
from pinklqr.envs.real_environment import RealEnvironment
from pinklqr.envs.validation import EPISODES, RealEpisodes, real_episodes
from pinklqr.exact.risk import risk_of
from pinklqr.model.problem import Problem
from pinklqr.model.risk import ACCEPTABLE_RISK, SMALL, Risk, is_acceptable, risk_note
from pinklqr.model.stability import warn
from pinklqr.noise import Noise
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.risk import SAMPLE_SIZES

FEW_EPISODES = 6
STEPS = 40_000  # in all, which take a few seconds
MOST_TRIED = 12, 5  # noises of a grid that are all tried on the task, and how many of more
NOT_LINEAR = "The task is not linear under this noise, so the model's cost is not its own."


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
    risk, sentences = None, []
    if problem.has_limits:
        try:
            risk = risk_of(problem.system, K, noise, SAMPLE_SIZES[0])
        except ValueError as refusal:
            return [f"The risk of meeting a limit is not known. {refusal}"]
        could_pass = not risk.exact and risk.failures < 1.5 * ACCEPTABLE_RISK * risk.episodes
        if could_pass and not is_acceptable(risk.episode):
            risk = risk_of(problem.system, K, noise)
        if risk.clipping_matters:
            sentences.append(f"With clipping: {risk.cost_in_words}.")
        if not is_acceptable(risk.worst):
            sentences += [f"{risk.in_words.capitalize()}.", risk_note(risk.worst)]
    real = problem.real_environment and real_check(problem.real_environment(), K, noise, risk)
    if real and not real.is_linear:
        sentences.append(NOT_LINEAR)
    if real and sentences:
        failed, episodes, cost, error = real.outcome
        sentences.append(
            f"On the real task, {failed} of {episodes} episodes failed, and the mean cost of all "
            f"was {cost:.4g} ± {error:.2g}."
        )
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
