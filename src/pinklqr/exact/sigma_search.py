"""The search for the σ at which a cost, a power or a risk reaches its target."""

from collections.abc import Callable
from functools import cache

import numpy as np

STEP = float(np.log(2))  # σ is doubled or halved until the root is bracketed
NARROWEST = 0.02  # in log σ, of a bracket whose upper end has no value


def solve_for_factor(
    surplus: Callable[[float], float],
    guess: float,
    tolerance: float,
    halvings: int = 200,
    doublings: int = 200,
) -> float:
    """The factor on σ at which an increasing `surplus` is zero, by Brent's method in log σ.

    The answer is 0 if the surplus is still positive after so many `halvings` of the `guess`, and
    infinity if it is not yet positive after so many `doublings`. `tolerance` is relative.

    A surplus of infinity marks a factor that is too large to have a value. If the root is not
    clear of those, the answer is one of them.
    """
    from scipy.optimize import brentq

    @cache
    def at(log_ratio: float) -> float:
        return surplus(guess * float(np.exp(log_ratio)))

    above = 0  # the first power of two at which the surplus is positive
    while at(STEP * above) <= 0:
        if (above := above + 1) > doublings:
            return np.inf
    while at(STEP * (above - 1)) > 0:
        if (above := above - 1) <= -halvings:
            return 0.0
    low, high = STEP * (above - 1), STEP * above
    while at(high) == np.inf:
        if high - low < NARROWEST:
            return guess * float(np.exp(high))
        middle = (low + high) / 2
        low, high = (low, middle) if at(middle) > 0 else (middle, high)
    return guess * float(np.exp(brentq(at, low, high, xtol=tolerance)))
