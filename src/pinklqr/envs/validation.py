"""Validation rollouts on the real task, which can fail well inside its limits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import as_count, spectral_radius
from pinklqr.design.recommend import Recommendation, Validation, after_validation
from pinklqr.envs.agreement import MAX_COST_ERROR, cost_error, real_and_modelled
from pinklqr.envs.coverage import mean_and_error
from pinklqr.envs.operating_point import OperatingPoint
from pinklqr.envs.real_environment import RealEnvironment
from pinklqr.model.risk import ACCEPTABLE_RISK
from pinklqr.model.stability import stability
from pinklqr.noise import Noise
from pinklqr.sampling.simulation import Runs, simulate

EPISODES = 32
LINEAR_EPISODES = 200
BACKOFF, ATTEMPTS = 0.8, 12  # σ is multiplied by this after each failed validation
SIGNIFICANCE = 0.01  # the chance that a noise which keeps to its risk is lowered all the same
DIVERGED = 8  # times the largest standard deviation that the model gives a state


def on_task(advice: Recommendation, point: OperatingPoint, default_gain: bool) -> Recommendation:
    """With what it needs to know of the task, and whether its gain came from the cost."""
    cost_is_given = default_gain and point.peak_reward is None
    return replace(advice, cost_is_given=cost_is_given, task_half_range=point.half_range)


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
