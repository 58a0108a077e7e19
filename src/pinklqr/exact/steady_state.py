"""The cost per step in the steady state. It is not discounted, and has no final cost."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.exact.families import evaluator
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import is_stable, loop_radius, settling_steps
from pinklqr.model.steady_state import undiscounted
from pinklqr.noise import Noise


@np.errstate(over="ignore", invalid="ignore")
def average_cost(problem: Problem, K: ArrayLike, noise: Noise) -> float:
    """lim J / (T+1) = tr(W S) + 2 tr(VᵀX) + tr(R D), averaged over a buffer's period.

    X = Σ_k Cᵏ⁻¹ H r(k), and S solves the Lyapunov equation

        S = C S Cᵀ + C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ + process_cov

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        A stabilising gain.
    noise : noise model
        Colored noise needs a `length`.

    Returns
    -------
    float

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.average_cost(cart, [1, 2], pl.ColoredNoise(length=32)), 4)
    1.2682
    """
    radius = loop_radius(problem.system, K)
    if not is_stable(radius):
        raise ValueError(
            f"The loop has spectral radius {radius:.6g}, so there is no steady state. "
            "Use a stabilising gain."
        )
    problem = undiscounted(problem)
    loop = closed_loop(problem.system, K, settling_steps(problem.system.states, radius))
    cost = evaluator(problem.system, noise).average_cost(loop, radius)
    require_finite(cost)
    return cost
