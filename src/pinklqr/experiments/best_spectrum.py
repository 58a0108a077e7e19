"""The spectrum that covers most for its cost, and the efficiency of each color against it."""

import numpy as np
from pydantic import Field

from pinklqr.design.budget import extra_cost
from pinklqr.design.colors import beta_grid
from pinklqr.design.robust import POINTS
from pinklqr.design.spectrum import Scorer
from pinklqr.exact.frequencies import Frequencies
from pinklqr.exact.noise_response import NoiseResponse
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import AXES, Result, scheme_axis, variable
from pinklqr.experiments._sizes import Workload
from pinklqr.io.results import space_attr
from pinklqr.noise import ColoredNoise, OUNoise, WhiteNoise
from pinklqr.study.values import BetaRange, Budget, Covered

RIVALS = {"white": WhiteNoise(), "ou": OUNoise()}


class Spectrum(SystemExperiment):
    ignores = ("noise",)
    figures = ("best_power",)

    budget: Budget = Field(
        default="10%", description="The extra cost: an amount, or a share of the noise-free cost."
    )
    of: Covered = "states"
    beta_range: BetaRange = (0.0, 2.0)

    def check(self) -> None:
        super().check()
        response = NoiseResponse(self.problem, self.gain, self.of)
        # These refuse a budget that makes no sense, and a problem that is too large.
        extra_cost(response, self.budget)
        Frequencies(response, self.problem.steps)

    def workload(self) -> Workload:
        width = sum(self.problem.H.shape)
        costs = (width + width**3 / self.problem.steps) / 2
        return Workload(costs=costs, working_numbers=5 * width**3)

    def compute(self) -> Result:
        response = NoiseResponse(self.problem, self.gain, self.of)
        scorer = Scorer(response, extra_cost(response, self.budget))
        best, betas = scorer.spectrum, beta_grid(self.beta_range, POINTS)
        schemes = {"best": best.noise} | {
            name: noise.scaled(np.sqrt(best.budget / response(noise)[0]))
            for name, noise in RIVALS.items()
        }
        frequency, curve = np.fft.rfftfreq(self.problem.steps), map(ColoredNoise, betas)
        variables = scheme_axis(schemes) | {
            "frequency": variable("frequency", frequency, "cycles per step"),
            "power": variable("frequency action", best.noise.power, "variance of each sinusoid"),
            "coverage": variable("", best.coverage, "coverage of the best spectrum"),
            "gap": variable("", best.gap, "the most by which any spectrum covers more"),
            "budget": variable("", best.budget, "extra expected cost allowed"),
            "noise_free": variable("", response.noise_free, "expected cost without noise"),
            "efficiency": variable("scheme", list(map(scorer, schemes.values())), "efficiency"),
            "beta": variable("beta", betas, AXES["beta"]),
            "curve": variable("beta", list(map(scorer, curve)), "efficiency of each color"),
        }
        return self.result("The best spectrum", variables, of=space_attr(self.of))
