"""The spectrum that covers most for its cost, and other noises' efficiency against it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_number
from pinklqr._numerics.brief import briefly
from pinklqr.design.budget import extra_cost
from pinklqr.design.d_optimal import best_design
from pinklqr.exact.coverage import SingularCovariance, Space
from pinklqr.exact.families import evaluator
from pinklqr.exact.frequencies import Frequencies
from pinklqr.exact.noise_response import NoiseResponse
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop, loop_radius
from pinklqr.noise import AdditiveNoise, Noise, SinusoidNoise

GAP = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class BestSpectrum(HasLoop):
    """The result of `best_spectrum`.

    Attributes
    ----------
    noise : SinusoidNoise
        The best spectrum.
    coverage, gap : float
        No spectrum's coverage passes `coverage` + `gap`.
    budget : float
        What the noise adds to the cost.
    spectral_radius, stability, stable
        Of the loop: see `StabilityWarning`.
    """

    noise: SinusoidNoise
    coverage: float
    gap: float
    budget: float
    spectral_radius: float

    def __repr__(self) -> str:
        lines = np.count_nonzero(self.noise.power)
        return briefly(self, "coverage", "gap", "budget", "stability", sinusoids=int(lines))


def best_spectrum(
    problem: Problem,
    K: ArrayLike,
    budget: float | str = 1.0,
    of: Space = "states",
    gap: float = GAP,
) -> BestSpectrum:
    """The power at each frequency k / (T+1) and on each action with the most `coverage`, log det Z.

    With A_i the covariance that a unit of cost buys from sinusoid i, and D covered dimensions, the
    certificate is max_i tr(Z⁻¹A_i) − D ≤ `gap`.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    budget : float, or a share of the noise-free cost such as "10%"
        What the noise adds to the cost.
    of : "states", "states_and_actions", or a list of state names
        What is covered.
    gap : float
        How much coverage may be left to gain.

    Returns
    -------
    BestSpectrum
        `noise`, `coverage` and `gap`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.best_spectrum(cart, [1, 2], budget=1.0).coverage, 2)
    -9.87
    """
    response = NoiseResponse(problem, K, of)
    return spectrum_for(response, extra_cost(response, budget), as_number("gap", gap, 1e-8, 1))


def spectrum_for(response: NoiseResponse, excess: float = 1.0, gap: float = GAP) -> BestSpectrum:
    """`best_spectrum`, for a noise that adds `excess` to the cost."""
    problem, size = response.problem, len(response.entries)
    plant = Frequencies(response, problem.steps)
    design = best_design([plant], np.zeros(1), gap / size)
    power = design.power * (excess / (plant.costs @ design.power.ravel()))
    noise = SinusoidNoise(power, length=problem.steps)
    coverage = response.coverage(response(noise)[1])
    radius = loop_radius(problem.system, response.K)
    return BestSpectrum(noise, coverage, size * design.gap, excess, radius)


def efficiency(problem: Problem, K: ArrayLike, noise: Noise, of: Space = "states") -> float:
    """exp((its coverage − the best) / D) at equal cost: the share of this noise's cost that
    `best_spectrum` needs for the same coverage. It does not depend on the size of σ.

    Noise that is not stationary, or that has frequencies between k / (T+1), can pass 1.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : additive noise model
    of : "states", "states_and_actions", or a list of state names
        What is covered.

    Returns
    -------
    float

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.efficiency(cart, [1, 2], pl.ColoredNoise(beta=1)), 2)
    0.25
    """
    (family := evaluator(problem.system, noise)).require_effect()
    if not family.scales_with_variance:
        raise ValueError("Efficiency is for additive noise without constraints.")
    return Scorer(NoiseResponse(problem, K, of))(family.noise)


class Scorer:
    """`efficiency` for many noises. `best` is the coverage of `spectrum` at unit cost."""

    def __init__(self, response: NoiseResponse, excess: float = 1.0) -> None:
        self.response, self.spectrum = response, spectrum_for(response, excess)
        self.best = self.spectrum.coverage - len(response.entries) * np.log(excess)

    def __call__(self, noise: AdditiveNoise) -> float:
        try:
            shortfall = self.best - self.response.coverage_per_cost(noise)
        except SingularCovariance:
            return 0.0
        return float(np.exp(-shortfall / len(self.response.entries)))
