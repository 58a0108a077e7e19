"""The choices that define a policy gradient."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_number, unit_diagonal
from pinklqr.exact.families import evaluator
from pinklqr.model.hardware import Augmentation
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, Noise

Baseline = Literal["critic", "mean", "none"]

SMALLEST_STD = 1e-100  # the score divides by its square, and must stay finite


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


def critic_inputs(problem: Problem) -> Array:
    """What a critic sees, as a matrix on the augmented state: the state as it is sensed.

    Under a structured gain it sees the state and the sensor noise. It never sees pending actions.
    """
    signals = Augmentation(problem)
    seen = np.vstack([signals.s, signals.v]) if problem.is_structured else signals.y
    return seen[:, : signals.size]


def require_score(problem: Problem, noise: Noise) -> AdditiveNoise:
    """The noise, if its actions have a log-probability and so a score. Otherwise it refuses."""
    if not (model := evaluator(problem, noise)).is_additive or model.noise.guide:
        raise ValueError("A policy gradient here needs additive noise, without a guide.")
    step_precisions(problem, model.noise)
    return model.noise


def step_precisions(problem: Problem, noise: AdditiveNoise) -> Array:
    """The policy's own inverse covariance, (T+1, m, m), so that the score is precision[t] ε[t].

    It is (M[t] diag(action_scale · σ)² M[t]ᵀ)⁻¹, with M the noise's schedule or other mixing.
    """
    amplitude, mixing = noise.amplitude(problem), noise.mixing(problem)
    if amplitude.min() < SMALLEST_STD:
        raise ValueError(
            f"sigma must be above zero on every action, and at least {SMALLEST_STD:g}, since the "
            "score divides by its square."
        )
    if mixing is None:
        return np.broadcast_to(np.diag(amplitude**-2), (problem.steps, *2 * amplitude.shape))
    root = mixing * amplitude if mixing.ndim == 3 else mixing[:, None, None] * np.diag(amplitude)
    if (silent := np.abs(root).max(axis=2).min(axis=1) < SMALLEST_STD).any():
        raise ValueError(
            f"The noise is zero at step {silent.argmax()}, where the score would divide by it. "
            "Keep every factor of the schedule above zero."
        )
    return inverse_covariance(root @ root.mT, "at some step, so it has no score")


def inverse_covariance(covariance: Array, where: str) -> Array:
    """The inverse of each covariance. `where` ends the message if one is singular."""
    scaled, root = unit_diagonal(covariance)
    if np.linalg.eigvalsh(scaled).min() < 1e-12:
        raise ValueError(f"This noise's covariance is singular {where}.")
    return np.linalg.inv(scaled) / root[..., None] / root[..., None, :]


def require_gaussian(problem: Problem, noise: Noise) -> AdditiveNoise:
    """The noise, if it is also Gaussian, and its covariance between all steps fits in memory."""
    additive, size = require_score(problem, noise), problem.steps * sum(problem.augmented.H.shape)
    what = "(horizon + 1) × (states + actions) for a policy gradient"
    limits.require(what, size, limits.PAIRED_VARIABLES, "Shorten the horizon.")
    if (additive.unit_mixture(problem.steps).chances > 0).sum() > 1:
        raise ValueError(
            "A buffer that persists across episodes and ends within one is not Gaussian, so the "
            "critic is not quadratic. Set run_on to false, or make length a multiple of "
            "horizon + 1."
        )
    return additive
