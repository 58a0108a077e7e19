"""The spectrum that covers most for its cost, and other noises' efficiency against it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_number
from pinklqr.exact.effects import Effects
from pinklqr.exact.exploration import SingularCovariance, Space
from pinklqr.exact.families import evaluator
from pinklqr.exact.frequencies import Frequencies
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop, loop_radius
from pinklqr.noise import AdditiveNoise, Noise, SinusoidNoise
from pinklqr.optimise.budget import extra_cost
from pinklqr.optimise.design import best_design

GAP = 1e-4


@dataclass(frozen=True, eq=False)
class BestSpectrum(HasLoop):
    """`noise` adds `budget` to the cost, and no spectrum's coverage passes `coverage` + `gap`."""

    noise: SinusoidNoise
    coverage: float
    gap: float
    budget: float
    spectral_radius: float


def best_spectrum(
    problem: Problem,
    K: ArrayLike,
    budget: float | str = 1.0,
    of: Space = "states",
    gap: float = GAP,
) -> BestSpectrum:
    """The power at each frequency k / (T+1) and on each action with the most `coverage`, log det Z,
    for an excess of `budget`: an extra cost, or a share of the noise-free cost such as "10%".

    With A_i the covariance that a unit of cost buys from sinusoid i, and D covered dimensions, the
    certificate is max_i tr(Z⁻¹A_i) − D ≤ `gap`.
    """
    effects = Effects(problem, K, of)
    return spectrum_for(effects, extra_cost(effects, budget), as_number("gap", gap, 1e-8, 1))


def spectrum_for(effects: Effects, excess: float = 1.0, gap: float = GAP) -> BestSpectrum:
    problem, size = effects.problem, len(effects.entries)
    plant = Frequencies(effects, problem.steps)
    design = best_design([plant], np.zeros(1), gap / size)
    power = design.power * (excess / (plant.costs @ design.power.ravel()))
    noise = SinusoidNoise(power, length=problem.steps)
    coverage, radius = effects.coverage(effects(noise)[1]), loop_radius(problem, effects.K)
    return BestSpectrum(noise, coverage, size * design.gap, excess, radius)


def efficiency(problem: Problem, K: ArrayLike, noise: Noise, of: Space = "states") -> float:
    """exp((its coverage − the best) / D) at equal cost: the share of this noise's cost that
    `best_spectrum` needs for the same coverage. It does not depend on the size of σ.

    Noise that is not stationary, or that has frequencies between k / (T+1), can pass 1.
    """
    evaluator(problem, noise).require_effect()
    if not isinstance(noise, AdditiveNoise) or noise.is_constrained:
        raise ValueError("Efficiency is for additive noise without constraints.")
    return Scorer(Effects(problem, K, of))(noise)


class Scorer:
    """`efficiency` for many noises. `best` is the coverage of `spectrum` at unit cost."""

    def __init__(self, effects: Effects, excess: float = 1.0) -> None:
        self.effects, self.spectrum = effects, spectrum_for(effects, excess)
        self.best = self.spectrum.coverage - len(effects.entries) * np.log(excess)

    def __call__(self, noise: AdditiveNoise) -> float:
        try:
            shortfall = self.best - self.effects.coverage_per_cost(noise)
        except SingularCovariance:
            return 0.0
        return float(np.exp(-shortfall / len(self.effects.entries)))
