"""The risk of the clipped loop as a function of σ, and the largest σ that keeps to a given risk.

The clipped loop and the linear one are the same until the first clipped action, so

    P(the clipped loop fails) ≤ P(the linear loop leaves) + P(the linear loop ever saturates)

Where the second term makes that bound looser than a confidence bound, the clipped loop is sampled.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_number
from pinklqr.exact.violation import ConstraintViolation, ViolationProbability
from pinklqr.model.basis import closed_loop
from pinklqr.model.problem import Problem
from pinklqr.model.risk import Risk, percent
from pinklqr.noise import AdditiveNoise
from pinklqr.sampling.clipped import ClippedLoop
from pinklqr.sampling.fixed_draws import FixedDraws
from pinklqr.sampling.risk import (
    SAMPLE_SIZES,
    largest_sampled_factor,
    sample_sizes,
    sampled_risk,
    upper_confidence_bound,
)

NEGLIGIBLE = 0.002  # a chance of saturating that is not worth a sample
TIGHT = 0.97  # of the linear loop's σ; sampling cannot add much to a bound that allows this share
# How many failures a search's sample is to hold at the risk asked for.
QUICK, THOROUGH = 50, 400

Binds = Literal["early ends", "clipping", "neither"]


class Largest(NamedTuple):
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
        exposure: ConstraintViolation,
        loop: ClippedLoop,
        noise: AdditiveNoise,
        draws: FixedDraws | None = None,
    ) -> None:
        self.exposure, self.loop, self.noise, self.problem = exposure, loop, noise, loop.problem
        self.driven, self.draws = (
            exposure.driven_by(noise),
            draws or FixedDraws(loop.problem, noise),
        )
        self._chances: dict[float, ViolationProbability] = {}

    @classmethod
    def of(
        cls, problem: Problem, K: ArrayLike, noise: AdditiveNoise, draws: FixedDraws | None = None
    ) -> Self:
        return cls(
            ConstraintViolation(problem, closed_loop(problem, K)),
            ClippedLoop(problem, K),
            noise,
            draws,
        )

    def linear(self, factor: float) -> ViolationProbability:
        if factor not in self._chances:
            recent = list(self._chances.items())[-2:]
            self._chances = dict(recent) | {
                factor: ViolationProbability(self.exposure, self.driven, factor)
            }
        return self._chances[factor]

    def bound(self, factor: float) -> float:
        """The exact one."""
        chances = self.linear(factor)
        return min(1.0, chances.leaving + chances.saturating) if self.loop.can_fail else 0.0

    def is_loose(self, factor: float, episodes: int) -> bool:
        """Whether saturation adds more to the bound than this sample's uncertainty would."""
        chances = self.linear(factor)
        if not episodes or self.problem.saturation_fails or chances.saturating < NEGLIGIBLE:
            return False
        leaving = min(chances.leaving, 0.5)
        margin = upper_confidence_bound(leaving * episodes, episodes) - leaving
        return bool(chances.saturating > margin)

    @cached_property
    def sizes(self) -> list[int]:
        return sample_sizes(self.problem, self.noise)

    def episodes_for(self, risk: float, failures: int) -> int:
        """The smallest sample that holds so many failures at this risk, or the largest."""
        return next((size for size in self.sizes if risk * size >= failures), max([0, *self.sizes]))

    def at(self, factor: float, most_episodes: int = SAMPLE_SIZES[-1]) -> Risk:
        chances, bound = self.linear(factor), self.bound(factor)
        exact = Risk(chances.outside, chances.clipped, bound)
        sizes = [size for size in self.sizes if size <= most_episodes]
        if not self.is_loose(factor, max([0, *sizes])):
            return exact
        quiet, excess = self._costs
        sampled = sampled_risk(self.loop, self.draws, factor, sizes, quiet + factor**2 * excess)
        sampled = replace(sampled, outside=chances.outside, clipped=chances.clipped)
        return sampled if sampled.episode < bound else replace(sampled, episode=bound, exact=True)

    @cached_property
    def _costs(self) -> tuple[float, float]:
        """The linear loop's cost without noise, and its excess at a factor of 1."""
        excess = self.exposure.response.excess(self.noise.covariance_over(self.problem))
        return float(self.exposure.loop.noise_free_cost().sum()), float(excess[0])

    def worst(self, factor: float, risk: float, sample: bool) -> tuple[float, bool]:
        """`Risk.worst`, closely enough to hold it against `risk`, and whether that took a sample.

        Unless it may `sample`, it gives the linear loop's in place of a sampled one.
        """
        chances, episodes = self.linear(factor), self.episodes_for(risk, QUICK)
        failing = self.bound(factor)
        needs_sample = failing > max(risk, chances.clipped_share) and self.is_loose(
            factor, episodes
        )
        if needs_sample:
            failing = self.at(factor, episodes).episode if sample else chances.leaving
        return max(failing, chances.clipped_share), needs_sample

    def largest(
        self,
        risk: float,
        share: float,
        most: float = np.inf,
        failures: int = THOROUGH,
        sample: bool = True,
    ) -> Largest:
        """Up to `most`, at which failures keep to the `risk`, and clipped steps to the `share`.

        Unless it may `sample`, it gives the linear loop's factor in place of a sampled one.
        """

        def clipped(factor: float) -> float:
            return self.linear(factor).clipped_share * (risk / share)

        def linear(factor: float) -> float:
            return max(self.linear(factor).leaving, clipped(factor))

        def bounded(factor: float) -> float:
            return max(self.bound(factor), clipped(factor))

        if not self.problem.has_limits:
            raise ValueError("The problem has no limits. Give it state_limits or action_limits.")
        self._chances[0.0] = quiet = self.exposure.quiet
        if linear(0.0) >= risk:
            raise self._refusal(risk, quiet.leaving)
        top = self._root(linear, risk, most)
        clipping = clipped(top) > self.linear(top).leaving
        binds: Binds = "neither" if top == most else "clipping" if clipping else "early ends"
        if bounded(top) <= risk:
            return Largest(top, binds, False)

        episodes = self.episodes_for(risk, failures)
        is_sampled = bounded(TIGHT * top) > risk and self.is_loose(top, episodes)
        if is_sampled and not sample:
            return Largest(top, binds, True)
        factor = 0.0
        if is_sampled:
            factor = largest_sampled_factor(self.loop, self.draws, top, risk, episodes)
        # The sample stands only where it allows more than the exact bound, and `at` would take it.
        if not (factor and bounded(factor) >= risk and self.is_loose(factor, episodes)):
            if bounded(0.0) >= risk:
                raise self._refusal(risk, self.at(0.0, episodes).episode)
            factor = self._root(bounded, risk, top)
        return Largest(factor, binds if factor == top else "early ends", is_sampled)

    def _refusal(self, risk: float, failing: float) -> ValueError:
        clipped = percent(self.exposure.quiet.clipped_share)
        return ValueError(
            f"The start alone passes the {percent(risk)} that are allowed: without exploration, up "
            f"to {percent(failing)} of episodes fail, and {clipped} of the steps are clipped. "
            "Narrow the start, change the gain, or allow more risk."
        )

    def _root(self, chance: Callable[[float], float], risk: float, most: float) -> float:
        """The search is in 1/σ², in which the log of a Gaussian tail is nearly straight."""
        from scipy.optimize import brentq

        if most < np.inf and chance(most) <= risk:
            return most
        room, variance = np.minimum(*self.exposure.room), self.driven.variance
        if not variance[:, np.isfinite(room)].any():
            raise ValueError("The noise moves nothing that has a limit, so no risk bounds it.")
        with np.errstate(all="ignore"):
            nearness = np.nan_to_num(variance.max(axis=0) / room**2, posinf=0.0).max()

        @cache
        def surplus(precision: float) -> float:
            return float(np.log(max(chance(precision**-0.5), 1e-300) / risk))

        # Without a factor to start from, the nearest limit is three standard deviations away.
        guess = most**-2 if most < np.inf else 9 * float(nearness or 1.0)
        safe, unsafe = _bracket(surplus, guess, risk)
        tolerance = 1e-9
        root = brentq(surplus, unsafe, safe, xtol=1e-300, rtol=tolerance)
        while surplus(root) > 0:
            root, tolerance = root * (1 + tolerance), 2 * tolerance
        return float(root**-0.5)


def _bracket(surplus: Callable[[float], float], guess: float, risk: float) -> tuple[float, float]:
    upward = surplus(guess) > 0
    for doublings in range(1, 30):
        other = guess * 2.0 ** (doublings if upward else -doublings)
        if (surplus(other) > 0) != upward:
            return (other, guess) if upward else (guess, other)
        guess = other
    raise ValueError(f"No σ has a risk of {risk:g}: the limits bind too rarely, or at once.")
