"""The noise with the best worst efficiency over several plants."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.brief import briefly
from pinklqr._numerics.progress import tracked
from pinklqr.design.budget import extra_cost
from pinklqr.design.candidates import DEFAULT_BUDGET
from pinklqr.design.colors import best_beta, beta_grid
from pinklqr.design.d_optimal import best_design
from pinklqr.design.spectrum import GAP, Scorer
from pinklqr.exact.coverage import Space
from pinklqr.exact.frequencies import Frequencies
from pinklqr.exact.model_based import ModelLearner
from pinklqr.exact.noise_response import NoiseResponse
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, warn_unless_stable
from pinklqr.noise import ColoredNoise, SinusoidNoise
from pinklqr.optimise.default_gain import default_gain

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
