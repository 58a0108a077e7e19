"""The color that covers most within a risk or a budget, beside its rivals."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr.design.candidates import DEFAULT_BUDGET, Constraints
from pinklqr.design.recommend import CAVEAT, SEARCH_POINTS, Recommendation, recommend
from pinklqr.envs.validation import EPISODES, validate_on_task
from pinklqr.exact.coverage import Part, Space
from pinklqr.exact.risk_curve import as_risk
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import AXES, scheme_axis, variable
from pinklqr.experiments._sizes import Size, cost_seconds, working_mb
from pinklqr.io.results import Dataset
from pinklqr.noise import ColoredNoise, WhiteNoise
from pinklqr.study.step import FromAbove
from pinklqr.study.values import BetaRange, Budget, Number, count


class Recommend(SystemExperiment):
    figures = ("recommended_noise",)

    budget: Budget | None = Field(
        default=None,
        description="A share of the noise-free cost, or an extra cost. 10% if there are no limits.",
    )
    risk: Annotated[Number, AfterValidator(as_risk)] | None = Field(
        default=None, description="Of failure, and of clipped steps. 0.05 if there are limits."
    )
    sigma: Annotated[Number, Field(gt=0)] | None = Field(
        default=None, description="Compare the colors at this sigma."
    )
    episodes: Annotated[int, count(0, 10**5)] = Field(
        default=EPISODES, description="Real episodes on which a task's noise is tried."
    )
    beta_range: BetaRange = (0.0, 2.0)
    of: Space = "states"
    part: Part = "noise"
    length: SkipJsonSchema[Annotated[int | None, FromAbove]] = None

    def with_defaults(self) -> Self:
        """Of the study's noise only the buffer's length is used."""
        assert self.noise
        return self.but(length=self.noise.given().get("length"), noise=None)

    def check(self) -> None:
        super().check()
        options = self.of, self.part, self.budget, self.risk, self.sigma
        constraints = Constraints(self.problem, self.gain, *options)
        for noise in (WhiteNoise(), ColoredNoise(self.beta_range[1], length=self.length)):
            # This refuses a singular coverage, or a start past the risk.
            constraints.candidate(noise, sample=False)

    def size(self) -> Size:
        costs = SEARCH_POINTS * (30 if self.problem.has_limits else 3)
        real = self._is_tried * self.episodes * self.problem.steps * 1e-4
        return Size(
            real + costs * cost_seconds(self.problem, WhiteNoise()), working_mb(self.problem, [])
        )

    @property
    def options(self) -> dict[str, Any]:
        keys = ("budget", "beta_range", "of", "part", "length", "risk", "sigma")
        return {key: getattr(self, key) for key in keys}

    def recommendation(self) -> Recommendation:
        found = recommend(self.problem, self.gain, **self.options)
        return (
            validate_on_task(found, self.real_environment(), self.episodes)
            if self._is_tried
            else found
        )

    @property
    def _is_tried(self) -> bool:
        return bool(self.episodes and self.has_real_environment)

    def run(self) -> Dataset:
        found = self.recommendation()
        candidates = {"best": found.best, "sufficient": found.sufficient, **found.rivals}
        chosen, curve, lengths = candidates.values(), found.curve, found.beta_by_length
        margins = [found.best.coverage - candidate.coverage for candidate in chosen]
        variables = scheme_axis({name: c.noise for name, c in candidates.items()}) | {
            "beta": variable("beta", found.betas, AXES["beta"]),
            "curve": variable("beta", [c.coverage for c in curve], "coverage of each color"),
            "curve_sigma": variable("beta", [c.sigma for c in curve], "its sigma"),
            "curve_excess": variable("beta", [c.excess for c in curve], "its extra cost"),
            "curve_allowed": variable(
                "beta", [c.is_allowed for c in curve], "whether it keeps to the constraints"
            ),
            "best_beta": variable("", found.beta, "beta with the most coverage"),
            "sufficient_beta": variable(
                "", found.sufficient_beta, "least beta with 90% of the benefit"
            ),
            "sigma": variable("scheme", [c.sigma for c in chosen], "largest sigma allowed"),
            "coverage": variable("scheme", [c.coverage for c in chosen], "coverage at that sigma"),
            "excess": variable("scheme", [c.excess for c in chosen], "extra cost at that sigma"),
            "binds": variable("scheme", [c.binds for c in chosen], "what sets that sigma"),
            "sigma_sampled": variable(
                "scheme", [c.is_sampled for c in chosen], "whether finding it took sampling"
            ),
            "margin": variable("scheme", margins, "coverage of the best color less this one"),
            "noise_free": variable("", found.noise_free, "expected cost without noise"),
            "length": variable("length", list(lengths), AXES["length"]),
            "beta_by_length": variable(
                "length", list(lengths.values()), "best beta at that length"
            ),
        }
        attrs: dict[str, Any] = {"of": self.of, "part": self.part, "outcome": found.outcome}
        if found.budget:
            variables["budget"] = variable("", found.budget, "extra expected cost allowed")
            attrs["budget"] = str(self.budget or DEFAULT_BUDGET)
        if risk := found.constraints.risk:
            attrs["risk"] = risk
        if found.trial:
            attrs |= {f"trial_{key}": value for key, value in found.trial._asdict().items()}
        attrs |= {"pink_noise_rl": found.pink_noise_rl, "caveat": CAVEAT}
        return self.dataset("Recommended noise", variables, **attrs)
