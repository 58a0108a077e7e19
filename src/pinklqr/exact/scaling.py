"""Putting different noises on the same footing, by scaling σ."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_positive
from pinklqr.exact.cost import announced, cost_or_estimate, is_exact
from pinklqr.exact.coverage import power_as_cost
from pinklqr.exact.evaluator import Cost
from pinklqr.exact.families import evaluator
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise

# A function like `cost_or_estimate`, whose `excess` is what gets scaled.
Measure = Callable[[Problem, ArrayLike, Noise], Cost]


def scale_to_power(problem: Problem, K: ArrayLike, noise: Noise, power: float) -> Noise:
    """The noise with the σ at which `noise_power`, Σ_t E[εᵀε] / (m (T+1)), is `power`.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a fixed structure.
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
        The gain in a = −K s + ε, or (m, p) for a fixed structure.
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
    """Raises `Untrustworthy` if the target lies beyond every σ that can be vouched for."""
    # Parameter noise feeds back on itself, so its effect is ∝ σ² only while σ is small.
    scales_with_variance = evaluator(problem, noise).scales_with_variance
    small = 1.0 if scales_with_variance else 1e-4
    at_small = measure(problem, K, noise.scaled(small))
    while at_small.doubt and small > 1e-12:
        small /= 100
        at_small = measure(problem, K, noise.scaled(small))
    if at_small.vouched("scale").excess <= 0:
        raise ValueError(
            f"The noise ({noise.label()}) adds nothing, so it cannot be scaled. Give it a sigma "
            "above zero and, for parameter noise, a start other than zero."
        )
    guess = small * np.sqrt(target / at_small.excess)
    if scales_with_variance:
        return noise.scaled(guess)

    from scipy.optimize import brentq

    @cache
    def measured(log_factor: float) -> Cost | None:
        try:
            return measure(problem, K, noise.scaled(np.exp(log_factor)))
        except ValueError:  # it overflowed
            return None

    def surplus(log_factor: float) -> float:
        """Large where there is no value."""
        found = measured(log_factor)
        if found is None or found.doubt:
            return 1e3
        return float(np.log(max(found.excess / target, 1e-300)))

    low = high = float(np.log(guess))
    while surplus(low) > 0:
        low, high = low - 1, low
    while surplus(high) <= 0:
        if high > np.log(guess) + 5:
            raise ValueError("No σ gets that far: the noise's constraints hold it back. Ask less.")
        low, high = high, high + 0.5
    # The answer must lie between two values that hold.
    while (top := measured(high)) is not None and top.doubt:
        if high - low < 0.02:
            top.vouched("scale")
        middle = (low + high) / 2
        low, high = (low, middle) if surplus(middle) > 0 else (middle, high)
    root = brentq(surplus, low, high, xtol=1e-12 if at_small.exact else 1e-7)
    (measured(root) or at_small).vouched("scale")
    return noise.scaled(np.exp(root))
