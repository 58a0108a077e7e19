"""What a noise may take from a trained policy: a budget on the return, and added terminations."""

from math import ceil

import numpy as np

from pinklqr._numerics.arrays import as_number
from pinklqr.design.budget import parse_budget
from pinklqr.design.candidates import DEFAULT_BUDGET
from pinklqr.envs.coverage import mean_and_error
from pinklqr.envs.measure import Measurement, measure_each
from pinklqr.envs.sampler import NO_NOISE, Sampler
from pinklqr.envs.sigma_fit import Usage
from pinklqr.sampling.simulation import Seed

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
        self.idle_return = idle.mean_return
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
