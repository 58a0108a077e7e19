"""Searching over the color, β."""

from collections.abc import Callable, Sequence

import numpy as np

from pinklqr._numerics.arrays import Array, as_number


def check_beta_range(beta_range: Sequence[float]) -> tuple[float, float]:
    low, high = (as_number("beta_range", end) for end in beta_range)
    if not low < high:
        raise ValueError(f"beta_range must run from low to high, not from {low:g} to {high:g}.")
    return low, high


def beta_grid(beta_range: Sequence[float], points: int) -> Array:
    return np.linspace(*check_beta_range(beta_range), points).round(12)


def best_beta(score: Callable[[float], float], betas: Array, scores: Array) -> float:
    """The β with the highest score: the grid's best, refined to three decimals."""
    from scipy.optimize import minimize_scalar

    top = int(np.argmax(scores))
    low, high = betas[max(top - 1, 0)], betas[min(top + 1, len(betas) - 1)]
    just_inside = betas[top] + 1e-3 * (low + high - 2 * betas[top])
    if top in (0, len(betas) - 1) and score(just_inside) < scores[top]:
        return float(betas[top])
    refined = minimize_scalar(lambda b: -score(b), bounds=(low, high), options={"xatol": 2e-4})
    beta = min(max(round(float(refined.x), 3), low), high)
    return float(beta if score(beta) > scores[top] else betas[top])
