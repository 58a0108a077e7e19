"""A noise at the σ that the constraints allow, and what it then covers, costs and risks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_number, as_positive
from pinklqr._numerics.display import briefly
from pinklqr.answers import Record, attributes, risk_record
from pinklqr.exact.coverage import (
    FREE,
    NoiseResponse,
    Part,
    SingularCovariance,
    Space,
    SwampedCovariance,
    mean_covariance,
    spanning_states,
)
from pinklqr.exact.model_based import TARGET, ModelLearner, require_linear
from pinklqr.exact.risk_curve import QUICK, RiskCurve, as_risk
from pinklqr.exact.violation import ConstraintViolation
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.risk import ACCEPTABLE_RISK, Risk, no_sigma
from pinklqr.noise import AdditiveNoise, ColoredNoise, WhiteNoise
from pinklqr.sampling.clipped import ClippedLoop

DEFAULT_BUDGET = "10%"

Constraint = Literal["budget", "early ends", "clipping", "real episodes", "sigma"]


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """A `noise` with its `coverage` and the `excess` that it adds to the cost.

    Where its σ would rest on a default, there is no `noise`, but only the one that was `compared`.

    `binds` is what sets σ, and `is_sampled` whether it took episodes of the clipped loop.
    `overrun` is its largest ratio to a budget or risk, which only a given σ can take past 1.
    """

    compared: AdditiveNoise
    coverage: float
    excess: float
    binds: Constraint
    overrun: float
    is_sampled: bool
    constraints: Constraints

    def __repr__(self) -> str:
        if self.constraints.missing:
            return briefly(self, "sigma", "coverage", "excess", noise=self.compared.label())
        return briefly(self, "noise", "coverage", "excess", "binds", *["risk"] * bool(self.risk))

    def record(self, with_episodes: bool) -> Record:
        """What an answer says of it."""
        counts = " episodes_to_fit enough_episodes" * with_episodes
        record = attributes(self, f"sigma coverage excess binds{counts}")
        keys = {"episode": "early_end", "exact": "risk_exact", "summary": "risk_summary"}
        record |= risk_record(self.risk, **keys) if self.risk else {}
        return record | {"allowed": bool(self.is_allowed), "_risk": self.risk}

    @property
    def noise(self) -> AdditiveNoise:
        if self.constraints.missing:
            raise ValueError(no_sigma(self.constraints.missing))
        return self.compared

    @property
    def sigma(self) -> float | None:
        return None if self.constraints.missing else float(self.compared.scale)

    @property
    def is_allowed(self) -> bool:
        return self.overrun <= 1 + 1e-9

    @cached_property
    def risk(self) -> Risk | None:
        """Its risk of termination and saturation, or None without limits."""
        if not (allowed := self.constraints.risk):
            return None
        curve = self.constraints.curve(self.compared)
        return curve.at(1.0, curve.episodes_for(allowed, QUICK))

    @property
    def episodes_to_fit(self) -> float | None:
        """The episodes after which `model_based_loss` is 0.1% of the best cost per step.

        It is None where that loss is refused, as it is for too few episodes: see `enough_episodes`.
        """
        count, fewest = self._episodes or (0, np.inf)
        return count if count >= fewest else None

    @property
    def enough_episodes(self) -> float | None:
        """`episodes_to_fit` or, if that is too few to be trusted, an upper bound on it."""
        return float(max(self._episodes)) if self._episodes else None

    @cached_property
    def _episodes(self) -> tuple[float, int] | None:
        """The count to first order, and the fewest episodes at which that order holds."""
        if learner := self.constraints.learner:
            with suppress(ValueError):
                require_linear(self.risk)
                loss, fewest = learner.fit(self.constraints.response.K, self.compared)
                return loss / (TARGET * learner.best_cost), fewest
        return None


class Constraints:
    """What a noise must keep to: a `budget` of extra cost, a `risk`, or a given `sigma`.

    With limits the risk is bounded, and the cost only if asked. Without limits, the cost is.
    `missing` has the keys whose defaults σ would rest on. A risk from a start that nobody gave says
    nothing, so without one the cost is bounded.
    """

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
        self.options = of, part, budget, risk, sigma
        if risk is not None and not problem.has_limits:
            raise ValueError("A risk needs limits. Give state_limits or action_limits.")
        risk = as_risk(ACCEPTABLE_RISK if risk is None else risk)
        self.missing = problem.missing if sigma is None else []
        self.risk = risk if problem.has_limits and "s0_cov" not in self.missing else None
        if budget is None and sigma is None and not self.risk:
            budget = DEFAULT_BUDGET
        if budget is not None and not (problem.has_limits or parse_budget(budget)[1]):
            self.missing = [key for key in self.missing if key != "s0_cov"]  # no excess rests on it
        self.response = response = NoiseResponse(problem, K, of)
        self.background = mean_covariance(problem.system, response.loop, WhiteNoise(0.0), part)
        self.asked_dimensions = len(response.entries)
        try:
            response.coverage(thinnest := self.background + response(ColoredNoise(2))[1])
        except SwampedCovariance:
            pass  # a search refuses it
        except SingularCovariance:
            if of != "states_and_actions" and (states := spanning_states(problem, thinnest, of)):
                self.response = NoiseResponse(problem, K, states)
        self.sigma = None if sigma is None else float(WhiteNoise(as_positive("sigma", sigma)).scale)
        self.budget = None if budget is None else extra_cost(response, budget)

    def curve(self, noise: AdditiveNoise) -> RiskCurve:
        """The noise's risk as a function of σ. All noises share the work that the gain needs."""
        return RiskCurve(*self._loops, noise)

    @cached_property
    def learner(self) -> ModelLearner | None:
        """None where `model_based_loss` refuses the problem, as it does without process noise."""
        with suppress(ValueError):
            return ModelLearner(self.response.problem)
        return None

    @cached_property
    def _loops(self) -> tuple[ConstraintViolation, ClippedLoop]:
        problem, K = self.response.problem, self.response.K
        return ConstraintViolation(problem.system, K), ClippedLoop(problem.system, K)

    @np.errstate(over="ignore", invalid="ignore")
    def candidate(self, noise: AdditiveNoise, sample: bool = True) -> Candidate:
        """The noise, given at σ = 1, at the σ that was asked for or else the largest allowed.

        Unless it may `sample`, one that `is_sampled` is judged by the linear loop: no promise.
        """
        excess, driven = self.response(noise)  # both are proportional to σ²
        binds: Constraint
        if self.sigma:
            sigma, binds = np.float64(self.sigma), "sigma"
            require_finite(sigma**2 * excess, sigma**2 * driven)
            overrun, is_sampled = self._risk_overrun(noise, self.sigma, sample)
        else:
            overrun, (sigma, binds, is_sampled) = 0.0, self._largest_sigma(noise, excess, sample)
        if self.share < 1:
            sigma, binds = sigma * self.share, "real episodes"
        excess = float(sigma**2 * excess)
        overrun = max(overrun, excess / (self.budget or np.inf))
        coverage = self.response.coverage(self.background + sigma**2 * driven)
        return Candidate(noise.scaled(sigma), coverage, excess, binds, overrun, is_sampled, self)

    def _largest_sigma(
        self, noise: AdditiveNoise, excess: float, sample: bool
    ) -> tuple[np.float64, Constraint, bool]:
        """The largest σ allowed, what sets it, and whether it took a sample."""
        if excess <= 0 and not self.risk:
            raise ValueError(FREE)
        sigma = np.sqrt(self.budget / excess if self.budget and excess > 0 else np.inf)
        if not self.risk:
            return sigma, "budget", False
        factor, binds, is_sampled = self.curve(noise).largest(
            self.risk, self.risk, sigma, QUICK, sample
        )
        return np.float64(factor), "budget" if binds == "neither" else binds, is_sampled

    def _risk_overrun(self, noise: AdditiveNoise, sigma: float, sample: bool) -> tuple[float, bool]:
        """The worst-case risk at this σ over the risk allowed, and whether it took a sample."""
        if not self.risk:
            return 0.0, False
        curve = self.curve(noise)
        worst, is_sampled = curve.worst(sigma, self.risk, sample)
        # Among noises that are sure to fail, the one that is past its limits least is mildest.
        chances = curve.linear(sigma)
        past = np.hstack([chances.outside, chances.broken]).mean() + chances.clipped_share
        return (worst + past * (worst == 1)) / self.risk, is_sampled


# A budget on the extra cost.


def parse_budget(budget: float | str) -> tuple[float, bool]:
    """The amount, and whether it is a share: "10%" is (0.1, True), and 5 is (5, False)."""
    text = str(budget).strip()
    try:
        amount = as_positive("budget", text.removesuffix("%"))
    except ValueError:
        raise ValueError(
            f"budget must be a share of the noise-free cost, such as 10%, or an extra cost above "
            f"zero, such as 2.5; not {budget!r}."
        ) from None
    return (amount / 100, True) if text.endswith("%") else (amount, False)


def extra_cost(response: NoiseResponse, budget: float | str) -> float:
    """The budget in units of cost."""
    amount, is_share = parse_budget(budget)
    if is_share and response.noise_free == 0:
        raise ValueError("The noise-free cost is zero, so a share of it buys nothing. Drop the %.")
    return amount * response.noise_free if is_share else amount


# Searching over the color, β.


def check_beta_range(beta_range: Sequence[float]) -> tuple[float, float]:
    low, high = (as_number("beta_range", end) for end in beta_range)
    if not low < high:
        raise ValueError(f"beta_range must run from low to high, not from {low:g} to {high:g}.")
    return low, high


def beta_grid(beta_range: Sequence[float], points: int) -> Array:
    return np.linspace(*check_beta_range(beta_range), points).round(12)


def best_beta(score: Callable[[float], float], betas: Array, scores: Array) -> float:
    """The β with the highest score: the grid's best, refined to three decimals."""
    from scipy.optimize import minimize_scalar

    top = int(np.argmax(scores))
    low, high = betas[max(top - 1, 0)], betas[min(top + 1, len(betas) - 1)]
    just_inside = betas[top] + 1e-3 * (low + high - 2 * betas[top])
    if top in (0, len(betas) - 1) and score(just_inside) < scores[top]:
        return float(betas[top])
    refined = minimize_scalar(lambda b: -score(b), bounds=(low, high), options={"xatol": 2e-4})
    beta = min(max(round(float(refined.x), 3), low), high)
    return float(beta if score(beta) > scores[top] else betas[top])
