"""The standard deviation of an episode's cost, and the episodes needed to compare two noises."""

from math import ceil, hypot
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_number
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.families import evaluator
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise


@np.errstate(over="ignore", invalid="ignore")
def cost_std(problem: Problem, K: ArrayLike, noise: Noise) -> float:
    """The exact standard deviation of J over episodes.

    Under additive noise J = ξᵀAξ with ξ = (s0, w, ε) ~ N(μ, Σ), so Var J = 2 tr(AΣAΣ) + 4 μᵀAΣAμ.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model

    Returns
    -------
    float

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.cost_std(cart, [1, 2], pl.ColoredNoise(beta=1)), 3)
    42.585
    """
    family = evaluator(problem.system, noise)
    family.require_variance()
    variance = family.variance(closed_loop(problem.system, K))
    require_finite(variance)
    return float(np.sqrt(max(variance, 0.0)))


def episodes_to_distinguish(
    problem: Problem,
    K: ArrayLike,
    first: Noise,
    second: Noise,
    confidence: float = 0.95,
    power: float = 0.8,
) -> float:
    """Episodes of each noise that a two-sided z-test needs to find that their costs differ:

        N = ⌈(z_{(1+confidence)/2} + z_power)² (std₁² + std₂²) / (J₁ − J₂)²⌉

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    first, second : noise models
    confidence, power : float
        Of the test.

    Returns
    -------
    int
        Or infinity, if the costs are equal.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.episodes_to_distinguish(cart, [1, 2], pl.WhiteNoise(), pl.OUNoise())
    23
    """
    stds = [cost_std(problem, K, noise) for noise in (first, second)]
    costs = [cost_or_estimate(problem, K, noise).total for noise in (first, second)]
    return sample_size(costs, stds, confidence, power)


def sample_size(costs: list[float], stds: list[float], confidence: float, power: float) -> float:
    """⌈(z_{(1+confidence)/2} + z_power)² (std₁² + std₂²) / (J₁ − J₂)²⌉, or infinity."""
    quantile = NormalDist().inv_cdf
    z = quantile((1 + as_number("confidence", confidence, 0.5, 1 - 1e-12)) / 2)
    z += quantile(as_number("power", power, 0.5, 1 - 1e-12))
    difference = abs(costs[0] - costs[1])
    if difference <= 1e-12 * max(costs):
        return np.inf
    return max(2, ceil((z * hypot(*stds) / difference) ** 2))
