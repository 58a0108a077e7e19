"""The choices that define a policy gradient."""

from dataclasses import dataclass
from typing import Literal, get_args

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import as_number
from pinklqr.exact.families import evaluator
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, Noise

Baseline = Literal["critic", "mean", "none"]


@dataclass(frozen=True)
class Learner:
    """Â[t] = Y[t] − b[t], where Y[t] = c[t] + γ ((1−λ) b[t+1] + λ Y[t+1]) and λ is `gae_lambda`.

    b[t] is E[Y[t] given s[t]] for the `critic`, E[Y[t]] for the `mean`, or else zero.
    """

    baseline: Baseline = "critic"
    gae_lambda: float = 1.0

    def __post_init__(self) -> None:
        if self.baseline not in get_args(Baseline):
            raise ValueError(f'baseline must be "critic", "mean" or "none", not {self.baseline!r}.')
        object.__setattr__(self, "gae_lambda", as_number("gae_lambda", self.gae_lambda, 0, 1))


def scorable(problem: Problem, noise: Noise) -> AdditiveNoise:
    """The noise, if its actions have a log-probability."""
    if not (model := evaluator(problem, noise)).is_linear or model.noise.guide:
        raise ValueError("A policy gradient here needs additive noise, without a guide.")
    if not noise.scale.all():
        raise ValueError("sigma must be above zero on every action, since the score divides by it.")
    return model.noise


def gaussian(problem: Problem, noise: Noise) -> AdditiveNoise:
    """The noise, if it is also Gaussian, and its covariance between all steps fits in memory."""
    found, size = scorable(problem, noise), problem.steps * sum(problem.H.shape)
    what = "(horizon + 1) × (states + actions) for a policy gradient"
    limits.require(what, size, limits.PAIRED_VARIABLES, "Shorten the horizon.")
    if (found.unit_mixture(problem.steps).chances > 0).sum() > 1:
        raise ValueError(
            "A buffer that runs on into the middle of an episode is not Gaussian, so the critic is "
            "not quadratic. Set run_on to false, or make length a multiple of horizon + 1."
        )
    return found
