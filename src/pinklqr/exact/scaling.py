"""Scaling σ to a matching criterion, equal power or equal cost, so that noises can be compared."""

from collections.abc import Callable
from functools import cache
from itertools import count, islice

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_positive
from pinklqr.exact.cost import announced, cost_or_estimate, evaluator, is_exact
from pinklqr.exact.coverage import power_as_cost
from pinklqr.exact.evaluator import Cost
from pinklqr.exact.risk_curve import find_root
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise

OVERFLOW = 1e3  # stands for the logarithm of a cost that is too large for floating point

# A function like `cost_or_estimate`, whose `excess` is what gets scaled.
Measure = Callable[[Problem, ArrayLike, Noise], Cost]


def scale_to_power(problem: Problem, K: ArrayLike, noise: Noise, power: float) -> Noise:
    """The noise with the σ at which `noise_power`, Σ_t E[εᵀε] / (m (T+1)), is `power`.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model
    power : float

    Returns
    -------
    noise model

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.scale_to_power(cart, [1, 2], pl.WhiteNoise(), 0.04)
    WhiteNoise(sigma=0.2)
    """
    scaled = scaled_to(power_as_cost, problem, K, noise, as_positive("power", power))
    if not is_exact(problem, scaled):
        announced(power_as_cost(problem, K, scaled), "power")
    return scaled


def scale_to_cost(problem: Problem, K: ArrayLike, noise: Noise, excess: float) -> Noise:
    """The noise with the σ at which E[J] = the noise-free cost + `excess`.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model
    excess : float

    Returns
    -------
    noise model

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.scale_to_cost(cart, [1, 2], pl.WhiteNoise(), 1.0).sigma, 4)
    0.1666
    """
    scaled = scaled_to(cost_or_estimate, problem, K, noise, as_positive("excess", excess))
    if not is_exact(problem, scaled):
        announced(cost_or_estimate(problem, K, scaled), "cost")
    return scaled


def scaled_to(
    measure: Measure, problem: Problem, K: ArrayLike, noise: Noise, target: float
) -> Noise:
    """The noise with the σ at which the excess of `measure` is `target`.

    It raises `Untrustworthy` if the target lies beyond every σ that can be vouched for.
    """
    # Any noise's effect is proportional to σ² while σ is small, which gives a first guess.
    is_proportional = evaluator(problem.system, noise).scales_with_variance
    small = 1.0 if is_proportional else 1e-4
    at_small = measure(problem, K, noise.scaled(small))
    while at_small.doubt and small > 1e-12:
        small /= 100
        at_small = measure(problem, K, noise.scaled(small))
    if at_small.require_trustworthy("scale").excess <= 0:
        raise ValueError(
            f"The noise ({noise.label()}) adds nothing, so it cannot be scaled. Give it a sigma "
            "above zero and, for parameter noise, a start other than zero."
        )
    guess = small * np.sqrt(target / at_small.excess)
    if is_proportional:
        return noise.scaled(guess)

    @cache
    def measured(log_factor: float) -> Cost | None:
        try:
            return measure(problem, K, noise.scaled(np.exp(log_factor)))
        except ValueError:  # it overflowed
            return None

    def surplus(log_factor: float) -> float:
        if (cost := measured(log_factor)) is None:
            return OVERFLOW
        return np.inf if cost.doubt else float(np.log(max(cost.excess / target, 1e-300)))

    start = float(np.log(guess))
    lower, higher = count(start - 1, -1), islice(count(start + 0.5, 0.5), 11)
    root = find_root(surplus, start, lower, higher, xtol=1e-12 if at_small.exact else 1e-7)
    if root == np.inf:
        raise ValueError("No σ gets that far: the noise's constraints hold it back. Ask less.")
    (measured(root) or at_small).require_trustworthy("scale")
    return noise.scaled(np.exp(root))
