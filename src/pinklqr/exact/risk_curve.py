"""The risk of termination as a function of σ, and the largest σ that keeps to a given risk.

An episode fails if it terminates, at a state limit or a constraint, or if saturation lets it
diverge. The clipped loop and the linear one are the same until something first saturates: the
action or, under a bounded policy, the feedback alone. So

    P(the clipped loop fails) ≤ P(the linear loop terminates) + P(the linear loop ever saturates)

That is `RiskCurve.bound`, and `violation.py` has its two terms. Where the second makes it looser
than a confidence bound, the clipped loop is sampled.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_number
from pinklqr.exact.violation import ConstraintViolation, ViolationProbability
from pinklqr.model.risk import Risk, percent, worst_risk
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise
from pinklqr.sampling.clipped import (
    SAMPLE_SIZES,
    ClippedLoop,
    FixedDraws,
    largest_sampled_factor,
    sample_sizes,
    sampled_risk,
    upper_confidence_bound,
)

NEGLIGIBLE = 0.002  # a probability of saturation that is not worth a sample
TIGHT = 0.97  # of the linear loop's σ; sampling cannot add much to a bound that allows this share
# How many failures a search's sample is to hold at the risk asked for.
QUICK, THOROUGH = 50, 400
TOLERANCE = 1e-9  # of the search for 1/σ², relative
RATIOS = 2.0 ** np.arange(1, 30).cumsum()  # to its first guess, of the points that it tries

# What limits σ: termination, saturation, or neither. The values are released.
Binds = Literal["early ends", "clipping", "neither"]


class LargestFactor(NamedTuple):
    """A factor on σ, what sets it, and whether the exact bound was too loose to find it."""

    factor: float
    binds: Binds
    is_sampled: bool


def as_risk(risk: float) -> float:
    if not 1e-9 <= as_number("risk", risk) < 1:
        raise ValueError(f"risk must be a chance from 1e-9 to below 1, such as 0.05; not {risk}.")
    return float(risk)


class RiskCurve:
    """One noise under one gain, at any factor on σ. Curves of the same noise may share `draws`."""

    def __init__(
        self,
        violation: ConstraintViolation,
        loop: ClippedLoop,
        noise: AdditiveNoise,
        draws: FixedDraws | None = None,
    ) -> None:
        self.violation, self.loop, self.noise, self.system = violation, loop, noise, loop.system
        self.driven = violation.driven_by(noise)
        self.draws = draws or FixedDraws(loop.system, noise)
        self._chances: dict[float, ViolationProbability] = {}

    @classmethod
    def of(
        cls,
        system: LinearSystem,
        K: ArrayLike,
        noise: AdditiveNoise,
        draws: FixedDraws | None = None,
    ) -> Self:
        return cls(ConstraintViolation(system, K), ClippedLoop(system, K), noise, draws)

    def linear(self, factor: float) -> ViolationProbability:
        """The linear loop's probabilities. They are large, so only the last three are kept."""
        if factor == 0:
            return self.violation.noise_free
        if factor not in self._chances:
            self._chances = dict(list(self._chances.items())[-2:])
            self._chances[factor] = ViolationProbability(self.violation, self.driven, factor)
        return self._chances[factor]

    def bound(self, factor: float) -> float:
        """The exact upper bound on the probability that an episode of the clipped loop fails."""
        chances = self.linear(factor)
        return min(1.0, chances.termination + chances.saturation) if self.loop.can_fail else 0.0

    def is_loose(self, factor: float, episodes: int) -> bool:
        """Whether saturation adds more to the bound than this sample's uncertainty would."""
        chances = self.linear(factor)
        if not episodes or self.system.saturation_fails or chances.saturation < NEGLIGIBLE:
            return False
        termination = min(chances.termination, 0.5)
        margin = upper_confidence_bound(termination * episodes, episodes) - termination
        return bool(chances.saturation > margin)

    @cached_property
    def sizes(self) -> list[int]:
        """The numbers of episodes that it is affordable to sample."""
        return sample_sizes(self.system, self.noise)

    def episodes_for(self, risk: float, failures: int) -> int:
        """The smallest sample that holds so many failures at this risk, or the largest."""
        return next((size for size in self.sizes if risk * size >= failures), max([0, *self.sizes]))

    def at(self, factor: float, most_episodes: int = SAMPLE_SIZES[-1]) -> Risk:
        """The risk at this factor on σ: the exact bound, or a sample's if that is tighter."""
        chances, bound = self.linear(factor), self.bound(factor)
        per_step = {key: getattr(chances, key) for key in ("outside", "clipped", "policy_clipped")}
        sizes = [size for size in self.sizes if size <= most_episodes]
        if not self.is_loose(factor, max([0, *sizes])):
            return Risk(episode=bound, **per_step)
        noise_free, excess = self._costs
        linear_cost = noise_free + factor**2 * excess
        sampled = sampled_risk(self.loop, self.draws, factor, sizes, linear_cost)
        sampled = replace(sampled, **per_step)
        return sampled if sampled.episode < bound else replace(sampled, episode=bound, exact=True)

    @cached_property
    def _costs(self) -> tuple[float, float]:
        """The linear loop's cost without noise, and its excess at a factor of 1."""
        excess = self.violation.response.excess(self.noise.covariance_over(self.system))
        return float(self.violation.loop.noise_free_cost().sum()), float(excess[0])

    def worst(self, factor: float, risk: float, sample: bool) -> tuple[float, bool]:
        """`Risk.worst`, closely enough to hold it against `risk`, and whether that took a sample.

        Unless it may `sample`, it gives the linear loop's in place of a sampled one.
        """
        chances, episodes = self.linear(factor), self.episodes_for(risk, QUICK)
        failing, clipped = self.bound(factor), chances.clipped_share
        needs_sample = failing > max(risk, clipped) and self.is_loose(factor, episodes)
        if needs_sample:
            failing = self.at(factor, episodes).episode if sample else chances.termination
        return worst_risk(failing, clipped), needs_sample

    def largest(
        self,
        risk: float,
        share: float,
        most: float = np.inf,
        failures: int = THOROUGH,
        sample: bool = True,
    ) -> LargestFactor:
        """The largest factor ≤ `most` with P(failure) ≤ `risk` and clipped steps ≤ `share`.

        A sample is sized to hold so many `failures`. Unless it may `sample`, it gives the linear
        loop's factor in place of a sampled one.
        """

        def clipped(factor: float) -> float:
            """Rescaled, so that it is held against `risk` too."""
            return self.linear(factor).clipped_share * (risk / share)

        def linear(factor: float) -> float:
            return worst_risk(self.linear(factor).termination, clipped(factor))

        def bounded(factor: float) -> float:
            return worst_risk(self.bound(factor), clipped(factor))

        if not self.system.has_limits:
            raise ValueError("The problem has no limits. Give it state_limits or action_limits.")
        if linear(0.0) >= risk:
            raise self._refusal(risk, self.linear(0.0).termination)
        ceiling = self._solve(linear, risk, most)
        clipping = clipped(ceiling) > self.linear(ceiling).termination
        binds: Binds = "neither" if ceiling == most else "clipping" if clipping else "early ends"
        if bounded(ceiling) <= risk:
            return LargestFactor(ceiling, binds, False)

        episodes = self.episodes_for(risk, failures)
        is_sampled = bounded(TIGHT * ceiling) > risk and self.is_loose(ceiling, episodes)
        if is_sampled and not sample:
            return LargestFactor(ceiling, binds, True)
        factor = 0.0
        if is_sampled:
            factor = largest_sampled_factor(self.loop, self.draws, ceiling, risk, episodes)
        # The sample stands only where it allows more than the exact bound, and `at` would take it.
        if not (factor and bounded(factor) >= risk and self.is_loose(factor, episodes)):
            if bounded(0.0) >= risk:
                raise self._refusal(risk, self.at(0.0, episodes).episode)
            factor = self._solve(bounded, risk, ceiling)
        return LargestFactor(factor, binds if factor == ceiling else "early ends", is_sampled)

    def _refusal(self, risk: float, failing: float) -> ValueError:
        clipped = percent(self.linear(0.0).clipped_share)
        return ValueError(
            f"The start alone passes the {percent(risk)} that are allowed: without exploration, up "
            f"to {percent(failing)} of episodes fail, and {clipped} of the steps are clipped. "
            "Narrow the start, change the gain, or allow more risk."
        )

    def _solve(self, chance: Callable[[float], float], risk: float, most: float) -> float:
        """The largest factor, up to `most`, at which `chance` is at most `risk`."""
        if most < np.inf and chance(most) <= risk:
            return most
        room, variance = np.minimum(*self.violation.room), self.driven.variance
        if not variance[:, np.isfinite(room)].any():
            raise ValueError("The noise moves nothing that has a limit, so no risk bounds it.")
        with np.errstate(all="ignore"):
            nearness = np.nan_to_num(variance.max(axis=0) / room**2, posinf=0.0).max()

        def margin(precision: float) -> float:
            """The search is in 1/σ², in which the log of a Gaussian tail is nearly straight."""
            return -float(np.log(max(chance(precision**-0.5), 1e-300) / risk))

        # Without a factor to start from, the nearest limit is three standard deviations away.
        guess = most**-2 if most < np.inf else 9 * float(nearness or 1.0)
        lower, higher = (guess / ratio for ratio in RATIOS), (guess * ratio for ratio in RATIOS)
        root = find_root(margin, guess, lower, higher, xtol=1e-300, rtol=TOLERANCE)
        if np.isinf(root):
            raise ValueError(
                f"No σ has a risk of {risk:g}: the limits bind too rarely, or at once."
            )
        step = TOLERANCE
        while margin(root) < 0:  # the promise must hold, so end on the safe side
            root, step = root * (1 + step), 2 * step
        return float(root**-0.5)


NARROWEST = 0.02  # of a bracket whose upper end has no value


def find_root(
    increasing: Callable[[float], float],
    guess: float,
    lower: Iterable[float],
    higher: Iterable[float],
    **tolerances: float,
) -> float:
    """The zero of an increasing function, by Brent's method with SciPy's `xtol` and `rtol`.

    The bracket is found by going from `guess` through the `lower` or the `higher` points. If they
    run out, the answer is −∞ or +∞. The function may give +∞ at points too high to have a value.
    If the root is not clear of those, the answer is one of them.
    """
    from scipy.optimize import brentq

    f = cache(increasing)
    upward = f(guess) <= 0
    for point in higher if upward else lower:
        if (f(point) > 0) == upward:
            break
        guess = point
    else:
        return np.inf if upward else -np.inf
    low, high = sorted((guess, point))
    while f(high) == np.inf:
        if high - low < NARROWEST:
            return high
        middle = (low + high) / 2
        low, high = (low, middle) if f(middle) > 0 else (middle, high)
    return float(brentq(f, low, high, **tolerances))
