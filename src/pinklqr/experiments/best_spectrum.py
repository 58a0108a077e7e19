"""The spectrum that covers most for its cost, and the efficiency of each color against it."""

import numpy as np
from pydantic import Field

from pinklqr.design.budget import extra_cost
from pinklqr.design.colors import beta_grid
from pinklqr.design.robust import POINTS
from pinklqr.design.spectrum import Scorer
from pinklqr.exact.coverage import Space
from pinklqr.exact.frequencies import Frequencies
from pinklqr.exact.noise_response import NoiseResponse
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import AXES, scheme_axis, variable
from pinklqr.experiments._sizes import DOUBLE_MB, Size, working_mb
from pinklqr.io.results import Dataset
from pinklqr.noise import ColoredNoise, OUNoise, WhiteNoise
from pinklqr.study.values import BetaRange, Budget

RIVALS = {"white": WhiteNoise(), "ou": OUNoise()}


class Spectrum(SystemExperiment):
    ignores = ("noise",)
    figures = ("best_power",)

    budget: Budget = Field(
        default="10%", description="A share of the noise-free cost, or an absolute extra cost."
    )
    of: Space = "states"
    beta_range: BetaRange = (0.0, 2.0)

    def check(self) -> None:
        super().check()
        effects = NoiseResponse(self.problem, self.gain, self.of)
        extra_cost(effects, self.budget)
        Frequencies(effects, self.problem.steps)

    def size(self) -> Size:
        size, steps = sum(self.problem.H.shape), self.problem.steps
        working = working_mb(self.problem, []) + 30 * DOUBLE_MB * size**3
        return Size(1e-8 * size**5 + 2e-8 * steps * size**3, working)

    def run(self) -> Dataset:
        effects = NoiseResponse(self.problem, self.gain, self.of)
        scorer = Scorer(effects, extra_cost(effects, self.budget))
        best, betas = scorer.spectrum, beta_grid(self.beta_range, POINTS)
        schemes = {"best": best.noise} | {
            name: noise.scaled(np.sqrt(best.budget / effects(noise)[0]))
            for name, noise in RIVALS.items()
        }
        frequency, curve = np.fft.rfftfreq(self.problem.steps), map(ColoredNoise, betas)
        variables = scheme_axis(schemes) | {
            "frequency": variable("frequency", frequency, "cycles per step"),
            "power": variable("frequency action", best.noise.power, "variance of each sinusoid"),
            "coverage": variable("", best.coverage, "coverage of the best spectrum"),
            "gap": variable("", best.gap, "the most by which any spectrum covers more"),
            "budget": variable("", best.budget, "extra expected cost allowed"),
            "noise_free": variable("", effects.noise_free, "expected cost without noise"),
            "efficiency": variable("scheme", list(map(scorer, schemes.values())), "efficiency"),
            "beta": variable("beta", betas, AXES["beta"]),
            "curve": variable("beta", list(map(scorer, curve)), "efficiency of each color"),
        }
        return self.dataset("The best spectrum", variables, of=self.of)
