"""The expected cost and the expected trajectory."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.stacks import keep_freed_memory
from pinklqr.exact.evaluator import Cost, GridCosts
from pinklqr.exact.families import evaluator
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.noise.grid import NoiseGrid


class EstimateWarning(UserWarning):
    """The number returned was estimated by sampling, and is not the exact expected cost."""


def is_exact(problem: Problem, noise: Noise) -> bool:
    """Whether `expected_cost` is exact for this noise, and not an estimate.

    It is unless a guide has constraints, or Δ is held for k > 1 steps on d entries with k > 500 or
    (k+1)ᵈ (T+1) n² > 6·10⁸. Here n counts the states of any delay, lag and sensor noise too.

    Parameters
    ----------
    problem : Problem
    noise : noise model

    Returns
    -------
    bool

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.is_exact(cart, pl.ParameterNoise())
    True
    """
    return evaluator(problem.system, noise).is_exact


def expected_cost(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """E[J] = E[Σ_{t=0..T} γᵗ (sᵀQs + 2 sᵀNa + aᵀRa)] under a = −K s + ε, with any final cost.

    Under additive noise this is the paper's Eq. 12 + Eq. 13 + Eq. 14: see docs/mathematics.md.
    Unless `is_exact`, it is an estimate with an EstimateWarning, or is refused as untrustworthy.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model

    Returns
    -------
    Cost
        `total` = `noise_free` + `excess`, with `per_step` (T+1,) and the `terms`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.expected_cost(cart, [1, 2], pl.ColoredNoise(beta=1)).total, 3)
    71.17
    """
    return announced(cost_or_estimate(problem, K, noise), "cost")


def announced(cost: Cost, what: str) -> Cost:
    """The cost, for the user: refused if in doubt, and with a warning if it is an estimate."""
    if not cost.require_trustworthy(what).exact:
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
    keep_freed_memory()
    cost = evaluator(problem.system, noise).cost(
        closed_loop(problem.system, K), loop_radius(problem.system, K)
    )
    require_finite(cost.noise_free if cost.doubt else cost.total)
    return cost


@np.errstate(over="ignore", invalid="ignore")
def grid_costs(problem: Problem, K: ArrayLike, grid: NoiseGrid) -> tuple[float, GridCosts]:
    """The noise-free cost, and what the noise at each grid point adds to it."""
    loop = closed_loop(problem.system, K)
    noise_free = float(loop.noise_free_cost().sum())
    costs = evaluator(problem.system, grid.base_noises[0]).grid_costs(loop, grid)
    require_finite(noise_free, noise_free + costs.excess[costs.trustworthy])
    return noise_free, costs


@np.errstate(over="ignore", invalid="ignore")
def expected_trajectory(problem: Problem, K: ArrayLike, noise: Noise | None = None) -> Array:
    """E[s[t]]. It is (G − HK)ᵗ E[s0] under any additive noise: the paper's Q1.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model
        Only parameter noise changes the answer.

    Returns
    -------
    (T+1, n) array

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.expected_trajectory(cart.but(s0_mean=[1, 0]), [1, 2])[1]
    array([ 0.995, -0.1  ])
    """
    loop = closed_loop(problem.system, K)
    mean = evaluator(problem.system, noise or WhiteNoise()).mean_path(loop)
    require_finite(mean)
    return mean @ loop.system.to_states.T
