"""The expected cost and the expected trajectory."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.exact.evaluator import CellCosts, Cost
from pinklqr.exact.families import evaluator
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.noise.cells import Cells


class EstimateWarning(UserWarning):
    """The number returned was estimated by sampling, and is not the exact expected cost."""


def is_exact(problem: Problem, noise: Noise) -> bool:
    """Whether `expected_cost` is exact for this noise, and not an estimate."""
    return evaluator(problem, noise).is_exact


def expected_cost(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """E[J] under a = −K s + ε, for K of shape (m, n).

    An estimate comes with an EstimateWarning, and one that cannot be trusted is refused.
    """
    return announced(cost_or_estimate(problem, K, noise), "cost")


def announced(cost: Cost, what: str) -> Cost:
    """A number for the user: refused if in doubt, and with a warning if it is an estimate."""
    if not cost.vouched(what).exact:
        warnings.warn(
            f"The exact {what} is out of reach for this noise. It is estimated, as "
            f"{cost.total:.6g} ± {cost.standard_error:.2g}.",
            EstimateWarning,
            stacklevel=4,
        )
    return cost


@np.errstate(over="ignore", invalid="ignore")
def cost_or_estimate(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """`expected_cost`, for callers that report `exact` and `doubt` themselves."""
    cost = evaluator(problem, noise).cost(closed_loop(problem, K), loop_radius(problem, K))
    require_finite(cost.noise_free if cost.doubt else cost.total)
    return cost


@np.errstate(over="ignore", invalid="ignore")
def cell_costs(problem: Problem, K: ArrayLike, cells: Cells) -> tuple[float, CellCosts]:
    """The noise-free cost, and what each cell of a sweep adds to it."""
    loop = closed_loop(problem, K)
    noise_free = float(loop.noise_free_cost().sum())
    found = evaluator(problem, cells.shapes[0]).excess(loop, cells)
    require_finite(noise_free, noise_free + found.excess[found.trustworthy])
    return noise_free, found


@np.errstate(over="ignore", invalid="ignore")
def expected_trajectory(problem: Problem, K: ArrayLike, noise: Noise | None = None) -> Array:
    """E[s[t]], (T+1, n). It is Cᵗ E[s0] under any additive noise: the paper's Q1."""
    loop = closed_loop(problem, K)
    mean = evaluator(problem, noise or WhiteNoise()).mean_path(loop)
    require_finite(mean)
    return loop.in_states(mean)
