"""A noise at the σ that the constraints allow, and what it then covers, costs and risks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_positive, spectral_radius
from pinklqr._numerics.brief import briefly
from pinklqr.exact.effects import FREE, Effects
from pinklqr.exact.exploration import Part, Space, mean_covariance
from pinklqr.exact.exposure import Exposure
from pinklqr.exact.risk import as_risk, largest_factor
from pinklqr.model.problem import Problem
from pinklqr.model.risk import BEARABLE, Risk
from pinklqr.model.stability import stability
from pinklqr.noise import AdditiveNoise, WhiteNoise
from pinklqr.optimise.budget import extra_cost

DEFAULT_BUDGET = "10%"
# Clipping lets an unstable plant fall, which the bound on early ends does not see. So there the
# share of clipped steps is added to it, this many times. docs/choosing.md has the evidence.
FALLS_PER_CLIPPING = 5.0

Constraint = Literal["budget", "early ends", "clipping", "real episodes", "sigma"]


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """`binds` is what sets σ. `risk` is None without limits.

    `overrun` is its largest ratio to a budget or risk, which only a given σ can take past 1.
    """

    noise: AdditiveNoise
    coverage: float
    excess: float
    risk: Risk | None
    binds: Constraint
    overrun: float

    def __repr__(self) -> str:
        return briefly(self, "noise", "coverage", "excess", "binds", *["risk"] * bool(self.risk))

    @property
    def sigma(self) -> float:
        return float(self.noise.scale)

    @property
    def is_allowed(self) -> bool:
        return self.overrun <= 1 + 1e-9


class Constraints:
    """With limits the risk is bounded, and the cost only if asked. Without, the cost is."""

    share = 1.0  # of the σ that they allow, if the real task bears no more

    def __init__(
        self,
        problem: Problem,
        K: ArrayLike,
        of: Space,
        part: Part,
        budget: float | str | None,
        risk: float | None,
        sigma: float | None,
    ) -> None:
        if risk is not None and not problem.has_limits:
            raise ValueError("A risk needs limits. Give state_limits or action_limits.")
        if budget is None and sigma is None and not problem.has_limits:
            budget = DEFAULT_BUDGET
        self.effects = effects = Effects(problem, K, of)
        self.background = mean_covariance(problem, effects.loop, WhiteNoise(0.0), part)
        self.sigma = None if sigma is None else as_positive("sigma", sigma)
        self.budget = None if budget is None else extra_cost(effects, budget)
        self.exposure = Exposure(problem, effects.loop) if problem.has_limits else None
        self.risk = as_risk(BEARABLE if risk is None else risk) if self.exposure else None
        unstable = stability(float(spectral_radius(problem.G))) == "unstable"
        self.falls = FALLS_PER_CLIPPING if unstable else 0.0

    def candidate(self, noise: AdditiveNoise) -> Candidate:
        """For a noise at σ = 1. Its excess and the covariance that it drives are ∝ σ²."""
        (excess, driven), exposure = self.effects(noise), self.exposure
        spread = exposure and exposure.driven_by(noise)
        binds: Constraint = "sigma"
        sigma = self.sigma or np.inf
        if self.budget and not self.sigma:
            if excess <= 0 and not exposure:
                raise ValueError(FREE)
            sigma, binds = np.sqrt(self.budget / excess) if excess > 0 else np.inf, "budget"
        overrun, risk = 0.0, None
        if exposure and spread and self.risk:
            risk = exposure.risk(spread, sigma) if sigma < np.inf else None
            if risk is None or (risk.with_falls(self.falls) > self.risk and not self.sigma):
                sigma = largest_factor(exposure, spread, self.risk, self.falls)
                risk = exposure.risk(spread, sigma)
                clipping = max(self.falls, 1) * risk.clipped_share
                binds = "early ends" if risk.episode >= clipping else "clipping"
            # Among noises that are sure to leave, the one that is outside least is the mildest.
            sure = (risk.episode == 1) * risk.outside.mean()
            overrun = (risk.with_falls(self.falls) + sure) / self.risk
        if self.share < 1:
            sigma, binds = sigma * self.share, "real episodes"
            risk = exposure.risk(spread, sigma) if exposure and spread else None
        overrun = max(overrun, sigma**2 * excess / (self.budget or np.inf))
        coverage = self.effects.coverage(self.background + sigma**2 * driven)
        return Candidate(noise.scaled(sigma), coverage, sigma**2 * excess, risk, binds, overrun)
