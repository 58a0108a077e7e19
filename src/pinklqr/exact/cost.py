"""The cost: its expectation, its standard deviation, and its steady state."""

import warnings
from math import ceil, hypot
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_number
from pinklqr._numerics.stacks import keep_freed_memory
from pinklqr.exact.additive import AdditiveEvaluator, ConstrainedEvaluator, RandomScaleEvaluator
from pinklqr.exact.evaluator import Cost, Evaluator, GridCosts
from pinklqr.exact.multiplicative import MultiplicativeEvaluator
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import require_finite
from pinklqr.model.plants import undiscounted
from pinklqr.model.problem import Problem
from pinklqr.model.stability import is_stable, loop_radius, settling_steps
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise, ParameterNoise, WhiteNoise
from pinklqr.noise.grid import NoiseGrid


def evaluator(system: LinearSystem, noise: Noise) -> Evaluator[Any]:
    """The evaluator of this noise's family, once the noise is known to fit the problem."""
    if not isinstance(noise, AdditiveNoise | ParameterNoise):
        raise ValueError(f"noise must be a model such as ColoredNoise(), not {noise!r}.")
    noise.check(system)
    if isinstance(noise, ParameterNoise):
        return MultiplicativeEvaluator(system, noise)
    if noise.is_constrained:
        return ConstrainedEvaluator(system, noise)
    family = AdditiveEvaluator if noise.random_scale is None else RandomScaleEvaluator
    return family(system, noise)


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


# The cost per step in the steady state. It is not discounted, and has no final cost.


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
