"""The color that covers most within a budget, beside its rivals."""

from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from pinklqr.datasets import AXES, Dataset, scheme_axis, variable
from pinklqr.evidence.findings import Finding, agrees, is_lowest
from pinklqr.evidence.result import Evidence, spread_evenly
from pinklqr.evidence.volumes import exact_coverage, simulated_coverage
from pinklqr.exact.exploration import Part, Space, coverage
from pinklqr.exact.scaling import scale_to_cost
from pinklqr.experiments._base import OnSystem
from pinklqr.experiments._step import FromAbove
from pinklqr.noise import ColoredNoise, WhiteNoise
from pinklqr.optimise.recommend import (
    CAVEAT,
    SEARCH_POINTS,
    Recommendation,
    check_beta_range,
    extra_cost,
    parse_budget,
    recommend,
)
from pinklqr.settings.values import Number
from pinklqr.sizes import Size, cost_seconds, working_mb


class Recommend(OnSystem):
    figures = ("recommended_noise",)

    budget: str | Number = Field(
        default="10%",
        description="A share of the noise-free cost, such as 10%, or an absolute extra cost.",
    )
    beta_range: tuple[Number, Number] = (0.0, 2.0)
    of: Space = "states"
    part: Part = "noise"
    length: SkipJsonSchema[Annotated[int | None, FromAbove]] = None

    @field_validator("budget")
    @classmethod
    def _is_budget(cls, budget: str | float) -> str | float:
        parse_budget(budget)
        return budget

    def with_defaults(self) -> Self:
        """Of the study's noise only the buffer's length is used."""
        assert self.noise
        return self.but(length=self.noise.given().get("length"), noise=None)

    def check(self) -> None:
        super().check()
        check_beta_range(self.beta_range)
        excess = extra_cost(self.problem, self.gain, self.budget)
        for noise in (WhiteNoise(), ColoredNoise(self.beta_range[1], length=self.length)):
            priced = scale_to_cost(self.problem, self.gain, noise, excess)
            coverage(self.problem, self.gain, priced, self.of, self.part)  # refuses a singular one

    def size(self) -> Size:
        seconds = 2 * SEARCH_POINTS * cost_seconds(self.problem, WhiteNoise())
        return Size(seconds, working_mb(self.problem, []))

    def recommendation(self) -> Recommendation:
        options = self.budget, self.beta_range, self.of, self.part, self.length
        return recommend(self.problem, self.gain, *options)

    def run(self) -> Dataset:
        found = self.recommendation()
        candidates = {"best": found.best, "sufficient": found.sufficient, **found.rivals}
        chosen = candidates.values()
        margins = [found.best.coverage - candidate.coverage for candidate in chosen]
        variables = scheme_axis({name: c.noise for name, c in candidates.items()}) | {
            "beta": variable("beta", found.betas, AXES["beta"]),
            "curve": variable(
                "beta", [c.coverage for c in found.curve], "coverage within the budget"
            ),
            "curve_sigma": variable("beta", [c.sigma for c in found.curve], "sigma that spends it"),
            "best_beta": variable("", found.beta, "beta with the most coverage"),
            "sufficient_beta": variable(
                "", found.sufficient_beta, "least beta with 90% of the benefit"
            ),
            "sigma": variable("scheme", [c.sigma for c in chosen], "sigma that spends the budget"),
            "coverage": variable("scheme", [c.coverage for c in chosen], "coverage at that sigma"),
            "margin": variable("scheme", margins, "coverage of the best color less this one"),
            "budget": variable("", found.budget, "extra expected cost allowed"),
            "noise_free": variable("", found.noise_free, "expected cost without noise"),
        }
        return self.dataset(
            "Recommended noise",
            variables,
            outcome=found.outcome,
            budget=str(self.budget),
            of=self.of,
            part=self.part,
            pink_noise_rl=found.pink_noise_rl,
            caveat=CAVEAT,
        )

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        measure, budget = (found.attrs["part"], found.attrs["of"]), found["budget"]
        beta, curve, schemes = found["beta"], found["curve"], {n: s for _, n, s in found.schemes()}
        quiet = found.exact(found["K"], found.quiet)["cost"]
        yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
        asked = str(found.attrs.get("budget", budget))
        amount = float(asked.removesuffix("%")) * (quiet / 100 if asked.endswith("%") else 1)
        yield agrees("budget against what was asked", budget, amount)
        for i, name, scheme in found.schemes():
            stored = found["coverage"][i]
            yield agrees(f"{name}: sigma against its settings", found["sigma"][i], scheme["sigma"])
            yield from exact_coverage(found, name, scheme, np.ones(1), budget, {measure: stored})
            yield from simulated_coverage(found, name, scheme, float(budget), {measure: stored})
        for j in spread_evenly(len(beta), 5):
            scheme = schemes["best"].but(beta=beta[j], sigma=found["curve_sigma"][j])
            label = f"curve at β = {beta[j]:g}"
            yield from exact_coverage(found, label, scheme, np.ones(1), budget, {measure: curve[j]})

        best = found["coverage"][0]
        yield agrees("margin against the coverages", found["margin"], best - found["coverage"], 1)
        yield is_lowest("best coverage against every beta searched", 1 - 1e-6, np.exp(best - curve))
        yield agrees(
            "best_beta against its settings", found["best_beta"], schemes["best"]["beta"], 1
        )
        enough = (curve - curve.min() >= 0.9 * np.ptp(curve)) | (found.attrs["outcome"] == "tie")
        sufficient = [found["sufficient_beta"], schemes["sufficient"]["beta"]]
        yield agrees("sufficient_beta against the curve", sufficient, beta[enough][0], 1)
