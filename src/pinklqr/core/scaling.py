"""Putting different noises on the same footing, by scaling σ."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.core.arrays import as_positive
from pinklqr.core.cost import cost_or_estimate
from pinklqr.core.exploration import noise_power
from pinklqr.core.noise import AdditiveNoise, Noise
from pinklqr.core.problem import Problem


def scale_to_power(problem: Problem, K: ArrayLike, noise: Noise, power: float) -> Noise:
    """The same model with σ scaled so that `noise_power` under K equals `power`."""
    return _scale(noise, lambda model: noise_power(problem, K, model), as_positive("power", power))


def scale_to_cost(problem: Problem, K: ArrayLike, noise: Noise, excess: float) -> Noise:
    """The same model with σ scaled so that it adds `excess` to the expected cost under K."""
    target = as_positive("excess", excess)
    return _scale(noise, lambda model: cost_or_estimate(problem, K, model).excess, target)


def _scale(noise: Noise, measure: Callable[[Noise], float], target: float) -> Noise:
    # Parameter noise feeds back on itself, so its effect is ∝ σ² only while σ is small.
    small = 1.0 if isinstance(noise, AdditiveNoise) else 1e-4
    at_small = measure(noise.scaled(small))
    if at_small <= 0:
        raise ValueError(
            f"The noise ({noise.label()}) adds nothing, so it cannot be scaled. Give it a sigma "
            "above zero and, for parameter noise, a start other than zero."
        )
    guess = small * np.sqrt(target / at_small)
    if isinstance(noise, AdditiveNoise):
        return noise.scaled(guess)

    from scipy.optimize import brentq

    def surplus(log_factor: float) -> float:
        try:
            return float(np.log(max(measure(noise.scaled(np.exp(log_factor))) / target, 1e-300)))
        except ValueError:  # it overflowed
            return 1e3

    low = high = np.log(guess)
    while surplus(low) > 0:
        low -= 1
    while surplus(high) <= 0:
        high += 1
    return noise.scaled(np.exp(brentq(surplus, low, high, xtol=1e-12)))
