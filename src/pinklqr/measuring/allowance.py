"""What a noise may take from a trained policy: a budget on the return, and added terminations."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, as_number, mean_and_error
from pinklqr.design.candidates import DEFAULT_BUDGET, parse_budget
from pinklqr.measuring.measure import Measurement, measure_each
from pinklqr.measuring.sampler import NO_NOISE, Sampler
from pinklqr.sampling.simulation import Seed

# The σ at which a measured loss uses up its allowance, from a few noisy rounds of episodes.
#
# An episode's usage is its loss over the allowance. Near the σ* at which its mean is `target`,
#
#     E[usage] = target · (σ / σ*)^p        Var[usage] = dispersion · E[usage]
#
# A linear loop has p = 2, and one that starts to fall a much larger p, so p is left open.

LOWEST_SIGMA, HIGHEST_SIGMA = 1e-4, 1.0  # as shares of half the action range
POWERS = np.array([1, 1.5, 2, 2.5, 3, 4, 6, 9])
SATURATION = 6.0  # times the target: beyond it, a loss says only that σ is too large
MISFIT = 0.25  # of the power law to √usage, per unit of log σ away from σ*
CONFIDENCE_Z = 2.0  # for one side at 95%, with room for the skew that rare falls give
MARGIN_Z = 0.75  # further below the allowance, so that a confirmation seldom fails


class Usage(NamedTuple):
    """Of one allowance at one σ, by each episode. `worst` is that of an episode that fails."""

    sigma: float
    episodes: Array
    worst: float
    allowance_error: float = 0.0  # relative

    @property
    def mean(self) -> float:
        return float(self.episodes.mean())

    @property
    def error(self) -> float:
        """Two unseen failures are allowed for, so that a sample without any is not certain."""
        count = len(self.episodes)
        variance = self.episodes.var(ddof=1) / count + 2 * (self.worst / count) ** 2
        return float(np.sqrt(variance + (self.mean * self.allowance_error) ** 2))

    @property
    def upper_bound(self) -> float:
        return self.mean + CONFIDENCE_Z * self.error


class SigmaFit(NamedTuple):
    sigma: float
    log_error: float


def dispersion(rounds: Sequence[Usage]) -> float:
    """Var[usage] / E[usage], from the rounds that are not far over the allowance."""
    near = [r.episodes for r in rounds if r.mean < SATURATION] or [r.episodes for r in rounds]
    variance = sum(len(usage) * usage.var(ddof=1) for usage in near)
    return float(variance / sum(len(usage) * max(usage.mean(), 0.5) for usage in near))


def confirmable_usage(dispersion: float, worst: float, episodes: int) -> float:
    """The mean usage u whose upper bound will most likely be below 1 on so many fresh episodes:

    u + z √(dispersion · u / episodes + 2 (worst / episodes)²) = 1
    """
    u = np.linspace(0.05, 1, 96)
    error = np.sqrt(dispersion * u / episodes + 2 * (worst / episodes) ** 2)
    return float(np.interp(1, u + (CONFIDENCE_Z + MARGIN_Z) * error, u))


def fit_sigma(rounds: Sequence[Usage], target: float, dispersion: float) -> SigmaFit:
    """The posterior mean and standard deviation of log σ*, under flat priors on it and on p.

    It fits √usage, whose variance does not depend on its mean. It goes at most a factor of three
    beyond the σ that were tried.
    """
    tried = np.log([r.sigma for r in rounds])
    roots = np.sqrt(np.clip([r.mean / target for r in rounds], 0, SATURATION))
    counts = np.array([len(r.episodes) for r in rounds])
    grid = np.linspace(tried.min() - np.log(3), tried.max() + np.log(3), 1000)
    offsets = tried - grid[:, None]
    predicted = np.minimum(np.exp(POWERS[:, None, None] * offsets / 2), np.sqrt(SATURATION))
    variance = dispersion / target / (4 * counts) + (MISFIT * offsets) ** 2 + 1e-4
    log_likelihood = -0.5 * np.sum((roots - predicted) ** 2 / variance + np.log(variance), axis=-1)
    posterior = np.exp(log_likelihood - log_likelihood.max()).sum(axis=0)
    mean = np.average(grid, weights=posterior)
    error = np.sqrt(np.average((grid - mean) ** 2, weights=posterior))
    return SigmaFit(float(np.clip(np.exp(mean), LOWEST_SIGMA, HIGHEST_SIGMA)), float(error))


GAIN_EPISODES = 32, 256  # the second only if the first leaves the gain in doubt
PENALTY = 2  # times what a failure was taken to lose
GAIN_PRECISION = 0.05
CONFIRMATION_EPISODES, MOST_BY_DEFAULT = 256, 2000
FAILURES_TO_CONFIRM = 20  # that would use up the allowance, in the episodes of a confirmation


class Allowance:
    """`loss` of mean return, by default a tenth of the `gain` of the policy over no policy, and a
    `risk` of terminations beyond those of the policy without noise."""

    def __init__(
        self, sampler: Sampler, budget: float | str | None, risk: float | None, seed: Seed
    ) -> None:
        amount, is_share = parse_budget(DEFAULT_BUDGET if budget is None else budget)
        self.risk = None if risk is None else as_number("risk", risk, 1e-3, 1)
        for episodes in GAIN_EPISODES:
            trained, idle = (
                measure_each(sampler, [NO_NOISE], episodes, seed, with_policy=with_policy)[0]
                for with_policy in (True, False)
            )
            self.gain, error = map(float, mean_and_error(trained.returns - idle.returns))
            if not is_share or error <= GAIN_PRECISION * abs(self.gain):
                break
        if is_share and not self.gain > 4 * error:
            raise ValueError(
                f"The policy's return, {trained.mean_return:.4g} ± {trained.return_error:.2g}, is "
                f"not clearly above the {idle.mean_return:.4g} of no policy, so a share of its "
                "gain buys nothing. Check that it is for this task, or give a budget without %. "
                "For an untrained agent, leave out the policy."
            )
        self.loss = amount * self.gain if is_share else amount
        self.loss_error = error / self.gain if is_share else 0.0
        self.failure_loss = max(self.gain, self.loss)  # until a failure is seen to lose more

    def note_failures(self, runs: Measurement, noise_free: Measurement) -> None:
        """A failure is an added termination or, while most episodes keep to the budget, any one
        that does not. Its mean loss counts, since a penalty can make that many times the gain."""
        lost = noise_free.returns - runs.returns
        is_failure = (runs.terminated & ~noise_free.terminated) | (np.median(lost) < self.loss)
        if (large := lost[is_failure & (lost > PENALTY * self.failure_loss)]).size:
            self.failure_loss = float(large.mean())

    @property
    def worst(self) -> dict[str, float]:
        """The usage of an episode that fails."""
        risk = {"risk": 1 / self.risk} if self.risk else {}
        return {"budget": self.failure_loss / self.loss} | risk

    def confirming_episodes(self, given: int | None) -> int:
        """Those `given`, or by default enough. It refuses too few, or too many by default."""
        enough = ceil(FAILURES_TO_CONFIRM * max(self.worst.values()))
        if given is None and enough <= MOST_BY_DEFAULT:
            return max(CONFIRMATION_EPISODES, enough)
        if given is not None and given >= enough // 4:
            return given
        cause = "so small a budget or risk"
        if self.failure_loss > max(self.gain, self.loss):
            times = self.failure_loss / self.loss
            cause = f"this budget, since one failure loses {times:,.0f} times as much"
        raise ValueError(
            f"It takes about {enough:,} episodes to confirm {cause}. Raise that, or ask for so "
            "many episodes. A budget without % is an amount of return."
        )

    def usage(self, runs: Measurement, noise_free: Measurement) -> dict[str, Usage]:
        """Of each constraint, against the episodes without noise from the same resets."""
        sigma, worst = float(runs.noise.scale), self.worst
        lost = (noise_free.returns - runs.returns) / self.loss
        usage = {"budget": Usage(sigma, lost, worst["budget"], self.loss_error)}
        if self.risk:
            added = np.subtract(runs.terminated, noise_free.terminated, dtype=float)
            usage["risk"] = Usage(sigma, added / self.risk, worst["risk"])
        return usage
