"""The spectrum that covers most for its cost, and other noises' efficiency against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_number
from pinklqr._numerics.display import briefly, tracked
from pinklqr.design.candidates import DEFAULT_BUDGET, best_beta, beta_grid, extra_cost
from pinklqr.design.d_optimal import best_design
from pinklqr.exact.cost import evaluator
from pinklqr.exact.coverage import Frequencies, NoiseResponse, SingularCovariance, Space
from pinklqr.exact.model_based import ModelLearner
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop, loop_radius, warn_unless_stable
from pinklqr.noise import AdditiveNoise, ColoredNoise, Noise, SinusoidNoise
from pinklqr.optimise.default_gain import default_gain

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


# The noise with the best worst efficiency over several plants.

POINTS = 41


@dataclass(frozen=True, eq=False, repr=False)
class RobustColor:
    """The `beta` with the best worst `efficiency`, and the `curves` (plants, betas) behind it."""

    beta: float
    efficiency: float
    curves: Array

    def __repr__(self) -> str:
        return briefly(self, "beta", "efficiency")


@dataclass(frozen=True, eq=False, repr=False)
class RobustNoise:
    """The result of `robust_noise`.

    Attributes
    ----------
    beta, noise, spectrum
        The best color, its noise, and the best free spectrum, at variance 1.
    efficiency, spectrum_efficiency : float
        Of that color and that spectrum, in the worst case.
    efficiencies, spectrum_efficiencies : (plants,) arrays
        The same on each plant.
    gap, weights
        No spectrum's worst passes 1 + `gap` times this one's, by the plants' `weights`.
    betas, curves, own_betas
        The β searched, the efficiency at each, (plants, betas), and each plant's best β.

    Methods
    -------
    model_based
    """

    beta: float
    noise: ColoredNoise
    efficiencies: Array
    spectrum: SinusoidNoise
    spectrum_efficiencies: Array
    gap: float
    weights: Array
    betas: Array
    curves: Array
    own_betas: Array
    responses: list[NoiseResponse]

    @property
    def efficiency(self) -> float:
        """Of the best color, in the worst case."""
        return float(self.efficiencies.min())

    @property
    def spectrum_efficiency(self) -> float:
        return float(self.spectrum_efficiencies.min())

    def model_based(self, budget: float | str = DEFAULT_BUDGET) -> RobustColor:
        """The same question for `model_based_loss`, with each color scaled to cost `budget`.

        A color's efficiency is here the share of its episodes that the plant's own best color
        needs, in the limit of many. It depends on the budget, since process noise explores too.
        """
        plants = [(r, ModelLearner(r.problem), extra_cost(r, budget)) for r in self.responses]

        def losses(beta: float) -> Array:
            noise, values = self.noise.with_fields(beta=beta), []
            for response, learner, cost in plants:
                scaled = noise.scaled(np.sqrt(cost / response(noise)[0]))
                values.append(learner.loss(response.K, scaled))
            return np.array(values)

        curves = np.transpose([losses(beta) for beta in tracked(self.betas, "colors")])
        least = curves.min(axis=1)

        def worst(beta: float) -> float:
            return min(float(np.min(least / losses(beta))), 1.0)

        curves = least[:, None] / curves
        beta = best_beta(worst, self.betas, curves.min(axis=0))
        return RobustColor(beta, worst(beta), curves)

    def __repr__(self) -> str:
        return briefly(self, "beta", "efficiency", "spectrum_efficiency")


def robust_noise(
    problems: Sequence[Problem],
    gains: Sequence[ArrayLike] | None = None,
    of: Space = "states",
    beta_range: Sequence[float] = (0.0, 2.0),
    length: int | None = None,
) -> RobustNoise:
    """argmax over noises of min over plants of `efficiency`.

    One noise serves all plants and actions, and each plant sets its own σ.

    Parameters
    ----------
    problems : list of Problem
    gains : list of arrays
        By default each problem's `default_gain`.
    of : "states", "states_and_actions", or a list of state names
        What is covered.
    beta_range : (low, high)
        Where β is searched.
    length : int
        Of the color's buffer, which persists across episodes. By default the longest episode.

    Returns
    -------
    RobustNoise
        The best `beta` with its worst `efficiency`, and the best free `spectrum`. Its
        `model_based(budget)` gives the best β for `model_based_loss` in place of coverage.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.robust_noise([cart, cart.but(R=0.01)], of="states_and_actions").beta, 1)
    2.0
    """
    count = 0 if isinstance(problems, Problem) else len(problems)
    if not count or (gains is not None and len(gains) != count):
        raise ValueError("Give a list of problems and, if any, a gain for each.")
    gains = list(map(default_gain, problems)) if gains is None else gains
    betas, longest = beta_grid(beta_range, POINTS), max(problem.steps for problem in problems)
    scorers = [
        Scorer(NoiseResponse(p, K, of))
        for p, K in tracked([*zip(problems, gains, strict=True)], "best spectra")
    ]
    warn_unless_stable(max(loop_radius(p.system, K) for p, K in zip(problems, gains, strict=True)))
    colored = partial(ColoredNoise, length=length or longest, run_on=True)

    def worst(among: Sequence[Scorer], beta: float) -> float:
        return min(scorer(colored(beta)) for scorer in among)

    curves = np.array(
        [[scorer(colored(beta)) for beta in betas] for scorer in tracked(scorers, "plants")]
    )
    peaks = [best_beta(partial(worst, [s]), betas, c) for s, c in zip(scorers, curves, strict=True)]
    beta = best_beta(partial(worst, scorers), betas, curves.min(axis=0))

    plants = [Frequencies(scorer.response, longest, shared=True) for scorer in scorers]
    design = best_design(plants, np.array([scorer.best for scorer in scorers]), GAP)
    spectrum = SinusoidNoise(design.power / design.power.sum(), length=longest)
    by_color, by_spectrum = (np.array([s(n) for s in scorers]) for n in (colored(beta), spectrum))
    return RobustNoise(
        beta=beta,
        noise=colored(beta),
        efficiencies=by_color,
        spectrum=spectrum,
        spectrum_efficiencies=by_spectrum,
        gap=design.gap,
        weights=design.weights,
        betas=betas,
        curves=curves,
        own_betas=np.array(peaks),
        responses=[scorer.response for scorer in scorers],
    )
