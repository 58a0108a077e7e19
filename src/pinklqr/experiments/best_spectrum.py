"""The spectrum that covers most for its cost, and the efficiency of each color against it."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from pinklqr.datasets import AXES, Dataset, scheme_axis, variable
from pinklqr.evidence.findings import Finding, agrees, is_lowest
from pinklqr.evidence.result import Evidence, spread_evenly
from pinklqr.evidence.volumes import efficiency, exact_coverage, promise, simulated_coverage
from pinklqr.exact.effects import Effects
from pinklqr.exact.exploration import Space
from pinklqr.exact.frequencies import Frequencies
from pinklqr.experiments._base import OnSystem
from pinklqr.noise import ColoredNoise, OUNoise, WhiteNoise
from pinklqr.optimise.budget import extra_cost
from pinklqr.optimise.colors import beta_grid
from pinklqr.optimise.robust import POINTS
from pinklqr.optimise.spectrum import Scorer
from pinklqr.settings.values import BetaRange, Budget
from pinklqr.sizes import DOUBLE_MB, Size, working_mb

RIVALS = {"white": WhiteNoise(), "ou": OUNoise()}


class Spectrum(OnSystem):
    ignores = ("noise",)
    figures = ("best_power",)

    budget: Budget = Field(
        default="10%", description="A share of the noise-free cost, or an absolute extra cost."
    )
    of: Space = "states"
    beta_range: BetaRange = (0.0, 2.0)

    def check(self) -> None:
        super().check()
        effects = Effects(self.problem, self.gain, self.of)
        extra_cost(effects, self.budget)
        Frequencies(effects, self.problem.steps)

    def size(self) -> Size:
        size, steps = sum(self.problem.H.shape), self.problem.steps
        working = working_mb(self.problem, []) + 30 * DOUBLE_MB * size**3
        return Size(1e-8 * size**5 + 2e-8 * steps * size**3, working)

    def run(self) -> Dataset:
        effects = Effects(self.problem, self.gain, self.of)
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

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        schemes, budget = [scheme for *_, scheme in found.schemes()], found["budget"]
        best, measure = schemes[0], ("noise", found.attrs["of"])
        coverage = found["coverage"]
        yield agrees("power against the stored noise", found["power"], best["power"])
        yield from exact_coverage(found, "best", best, np.ones(1), budget, {measure: coverage})
        yield from simulated_coverage(
            found, "best", best, float(budget), {measure: float(coverage)}
        )

        gains, costs = promise(found, best)
        size = (
            len(found.plant.G)
            - found.plant.memory
            + len(found.plant.R) * (found.attrs["of"] != "states")
        )
        # The certificate, as the factor on the efficiency that is still to be had.
        certificate = np.max(gains / costs), 1 + found["gap"] / size
        yield agrees("gap against every sinusoid, stepped", *certificate[::-1], 100)
        yield is_lowest("gap against what was asked", 1 + found["gap"], 1 + 1e-4)

        again = [efficiency(found, scheme) for scheme in schemes]
        yield agrees("efficiency against the plain recursion", found["efficiency"], again, 1)
        some = spread_evenly(len(found["beta"]), 4)
        again = [efficiency(found, found.colored(beta)) for beta in found["beta"][some]]
        yield agrees("curve against the plain recursion", found["curve"][some], again, 1)
