"""The root search for the σ at which a cost, a power or a risk reaches its target.

Each caller searches in the coordinate in which its function is nearly straight: log σ, or 1/σ².
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

NARROWEST = 0.02  # of a bracket whose upper end has no value


def find_root(
    increasing: Callable[[float], float],
    guess: float,
    lower: Iterable[float],
    higher: Iterable[float],
    **tolerances: float,
) -> float:
    """The zero of an increasing function, by Brent's method with SciPy's `xtol` and `rtol`.

    The bracket is found by going from `guess` through the `lower` or the `higher` points. If they
    run out, the answer is −∞ or +∞. The function may give +∞ at points too high to have a value.
    If the root is not clear of those, the answer is one of them.
    """
    from scipy.optimize import brentq

    f = cache(increasing)
    upward = f(guess) <= 0
    for point in higher if upward else lower:
        if (f(point) > 0) == upward:
            break
        guess = point
    else:
        return np.inf if upward else -np.inf
    low, high = sorted((guess, point))
    while f(high) == np.inf:
        if high - low < NARROWEST:
            return high
        middle = (low + high) / 2
        low, high = (low, middle) if f(middle) > 0 else (middle, high)
    return float(brentq(f, low, high, **tolerances))
