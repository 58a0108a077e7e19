"""The spread of one episode's cost, and how many episodes it takes to compare two noises."""

from math import ceil, hypot
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.core import limits, multiplicative
from pinklqr.core.arrays import Array, as_number
from pinklqr.core.basis import safe_basis
from pinklqr.core.cost import cost_or_estimate
from pinklqr.core.loop import Loop, require_finite
from pinklqr.core.noise import AdditiveNoise, Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stacks import matmul, powers


def check_spread(problem: Problem, noise: Noise) -> None:
    noise.check(problem)
    if isinstance(noise, ParameterNoise):
        multiplicative.require_affordable_spread(problem, noise)
    if isinstance(noise, AdditiveNoise):
        limits.require(
            "(buffer offsets) × (horizon + 1)²",
            noise.mixture_size(problem.steps) * problem.steps**2,
            limits.MIXTURE_ENTRIES,
            "Shorten the horizon, or choose a length that shares a larger factor with horizon + 1.",
        )
    limits.require(
        "states + actions × (horizon + 1) for the spread",
        problem.states + problem.actions * problem.steps,
        limits.SPREAD_VARIABLES,
        "Shorten the horizon.",
    )
    limits.require(
        "horizon + 1 for the spread", problem.steps, limits.SPREAD_STEPS, "Shorten the horizon."
    )


@np.errstate(over="ignore", invalid="ignore")
def cost_std(problem: Problem, K: ArrayLike, noise: Noise) -> float:
    """The exact standard deviation of J over episodes.

    J = ξᵀNξ with ξ = (s0, ε) ~ N(μ, Σ), so Var J = 2 tr(NΣNΣ) + 4 μᵀNΣNμ. A buffer that runs on
    is a mixture of such Gaussians, which the law of total variance combines.
    """
    check_spread(problem, noise)
    basis = safe_basis(problem, K)
    problem, gain = basis.problem, basis.gain
    if isinstance(noise, ParameterNoise):
        variance = multiplicative.cost_variance(problem, gain, noise)
    else:
        assert isinstance(noise, AdditiveNoise)
        form = _QuadraticForm(Loop(problem, gain[None]))
        chances, means, variances = np.transpose(
            [
                (chance, *form.moments(noise.episode_matrix(problem, unit)))
                for chance, unit in noise.unit_mixture(problem.steps)
            ]
        )
        variance = chances @ (variances + (means - chances @ means) ** 2)
    require_finite(variance)
    return float(np.sqrt(max(variance, 0.0)))


class _QuadraticForm:
    """N, built one pair of actions at a time so that memory grows with T² and not (mT)²."""

    def __init__(self, loop: Loop) -> None:
        self.problem = problem = loop.problem
        weights = problem.step_weights
        P = loop.cost_to_go(weights)
        L, U = loop.action_weights(weights, P)
        transition = powers(matmul, loop.C, np.eye(problem.states), problem.steps)
        self.start = P[0, 0]
        self.noise_start = matmul(L, transition)[0]  # between ε[t] and s0: L[t] Cᵗ
        self.L, self.U, self.h = L[0], U[0], loop.impulse_response(problem.steps)[0]
        t = np.arange(problem.steps)
        self.lag = t[:, None] - t - 1

    def _earlier(self, i: int, j: int) -> Array:
        """Between ε_i[t] and ε_j[u] for u < t: L_i[t] h_j[t−u−1]."""
        by_lag = self.L[:, i] @ self.h[:, :, j].T
        return np.tril(np.take_along_axis(by_lag, self.lag, axis=1), -1)

    def _block(self, i: int, j: int) -> Array:
        return self._earlier(i, j) + self._earlier(j, i).T + np.diag(self.U[:, i, j])

    def moments(self, covariance: Array) -> tuple[float, float]:
        """The mean excess and the variance of J, for noise of covariance (T+1, T+1, m)."""
        Sigma, mu = self.problem.s0_cov, self.problem.s0_mean
        channels = np.ascontiguousarray(np.moveaxis(covariance, -1, 0))
        pull, spread = self.start @ mu, self.start @ Sigma
        mean, variance = 0.0, 2 * np.vdot(spread, spread.T) + 4 * pull @ Sigma @ pull
        for i, own in enumerate(channels):
            coupling = self.noise_start[:, i]
            variance += 4 * np.vdot(coupling.T @ own @ coupling, self.problem.s0_moment)
            for j, other in enumerate(channels[: i + 1]):
                block = self._block(i, j)
                variance += (2 if i == j else 4) * np.vdot(own @ block, block @ other)
            mean += np.vdot(block, own)
        return float(mean), float(variance)


def episodes_to_distinguish(
    problem: Problem,
    K: ArrayLike,
    first: Noise,
    second: Noise,
    confidence: float = 0.95,
    power: float = 0.8,
) -> float:
    """Episodes of each noise that a two-sided z-test needs to find that their costs differ."""
    spreads = [cost_std(problem, K, noise) for noise in (first, second)]
    costs = [cost_or_estimate(problem, K, noise).total for noise in (first, second)]
    return sample_size(costs, spreads, confidence, power)


def sample_size(costs: list[float], spreads: list[float], confidence: float, power: float) -> float:
    """⌈(z_{(1+confidence)/2} + z_power)² (std₁² + std₂²) / (J₁ − J₂)²⌉, or infinity."""
    quantile = NormalDist().inv_cdf
    z = quantile((1 + as_number("confidence", confidence, 0.5, 1 - 1e-12)) / 2)
    z += quantile(as_number("power", power, 0.5, 1 - 1e-12))
    difference = abs(costs[0] - costs[1])
    if difference <= 1e-12 * max(costs):
        return np.inf
    return max(2, ceil((z * hypot(*spreads) / difference) ** 2))
