"""The choices that define a policy gradient."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self, get_args

import numpy as np

from pinklqr._numerics.arrays import Array, as_flag, as_number, unit_diagonal
from pinklqr.exact.cost import evaluator
from pinklqr.learning.pairs import FORGOTTEN
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise

Baseline = Literal["state_critic", "critic", "mean", "none"]

GAE_LAMBDA, GAMMA = 0.95, 0.99  # as PPO has them in Stable-Baselines3
SMALLEST_STD = 1e-100  # the score divides by its square, and must stay finite


@dataclass(frozen=True)
class Learner:
    """Â[t] = Y[t] − b[t], with Y[t] = c[t] + γ ((1−λ) b[t+1] + λ Y[t+1]): see `expected_update`."""

    baseline: Baseline
    gae_lambda: float
    gamma: float
    bootstrap: bool

    @classmethod
    def of(
        cls,
        system: LinearSystem,
        baseline: Baseline = "state_critic",
        gae_lambda: float | None = None,
        gamma: float | None = None,
        bootstrap: bool = True,
    ) -> Self:
        """Checked. The state critic has PPO's λ and γ, and other baselines the whole return."""
        if baseline not in get_args(Baseline):
            names = '"state_critic", "critic", "mean" or "none"'
            raise ValueError(f"baseline must be {names}, not {baseline!r}.")
        is_ppo = baseline == "state_critic"
        usual_lambda, usual_gamma = (GAE_LAMBDA, GAMMA) if is_ppo else (1.0, system.discount)
        learner = cls(
            baseline,
            as_number("gae_lambda", usual_lambda if gae_lambda is None else gae_lambda, 0, 1),
            as_number("gamma", usual_gamma if gamma is None else gamma, 0, 1),
            as_flag("bootstrap", bootstrap) and is_ppo,
        )
        if learner.bootstrap and learner.gamma == 1:
            raise ValueError(
                "With gamma 1, a critic that bootstraps has no fixed point: its values grow "
                "without end. Lower gamma, or set bootstrap to false."
            )
        return learner

    @property
    def decay(self) -> float:
        """γλ."""
        return self.gamma * self.gae_lambda

    def lags(self, steps: int, cut: float = FORGOTTEN) -> int:
        """How many steps, from its own on, an advantage depends on by more than (γλ)ᵏ = `cut`."""
        if self.decay == 1:
            return steps + 1
        return min(steps + 1, 2 + int(np.log(cut) / np.log(max(self.decay, cut))))

    def differences(self, values: Array) -> Array:
        """γ b[t+1] − b[t] for t ≤ T, from b for t ≤ T+1 along the second axis."""
        following = self.gamma * values[:, 1:]
        following[:, -1] *= self.bootstrap
        return following - values[:, :-1]

    def discounted_sums(self, terms: Array) -> Array:
        """Y[t] += γλ Y[t+1] along the second axis, from the last step down, in place."""
        for later, step in pairwise(terms.swapaxes(0, 1)[::-1]):
            step += self.decay * later
        return terms


def require_score(system: LinearSystem, noise: Noise) -> AdditiveNoise:
    """The noise, if its actions have a log-probability and so a score. Otherwise it refuses."""
    if not (model := evaluator(system, noise)).is_additive or model.noise.guide:
        raise ValueError("A policy gradient here needs additive noise, without a guide.")
    if model.noise.random_scale is not None:
        raise ValueError("A policy gradient's score needs one known σ. Drop random_scale.")
    step_precisions(system, model.noise)
    return model.noise


def step_precisions(system: LinearSystem, noise: AdditiveNoise) -> Array:
    """The policy's own inverse covariance, (T+1, m, m), so that the score is precision[t] ε[t].

    It is (M[t] diag(action_scale · σ)² M[t]ᵀ)⁻¹, with M the noise's schedule or other mixing.
    """
    amplitude, mixing = noise.amplitude(system), noise.mixing(system)
    if amplitude.min() < SMALLEST_STD:
        raise ValueError(
            f"sigma must be above zero on every action, and at least {SMALLEST_STD:g}, since the "
            "score divides by its square."
        )
    if mixing is None:
        return np.broadcast_to(np.diag(amplitude**-2), (system.steps, *2 * amplitude.shape))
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


def require_gaussian(system: LinearSystem, noise: Noise) -> AdditiveNoise:
    """The noise, if it is also Gaussian."""
    additive = require_score(system, noise)
    if (additive.unit_mixture(system.steps).chances > 0).sum() > 1:
        raise ValueError(
            "A buffer that persists across episodes and ends within one is not Gaussian, so the "
            "critic is not quadratic. Set run_on to false, or make length a multiple of "
            "horizon + 1."
        )
    return additive
