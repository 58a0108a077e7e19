"""The color that covers most within a risk or a budget, beside its rivals."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics.arrays import Array
from pinklqr.datasets import AXES, Dataset, scheme_axis, variable
from pinklqr.evidence.findings import Finding, agrees, is_lowest
from pinklqr.evidence.plain.scheme import Scheme
from pinklqr.evidence.result import Evidence, spread_evenly
from pinklqr.evidence.volumes import coverage_per_cost, exact_coverage, simulated_coverage
from pinklqr.exact.exploration import Part, Space
from pinklqr.exact.risk_curve import as_risk
from pinklqr.experiments._base import OnSystem
from pinklqr.experiments._step import FromAbove
from pinklqr.noise import ColoredNoise, WhiteNoise
from pinklqr.optimise.candidates import DEFAULT_BUDGET, Constraints
from pinklqr.optimise.recommend import CAVEAT, SEARCH_POINTS, Recommendation, recommend
from pinklqr.settings.values import BetaRange, Budget, Number, count
from pinklqr.sizes import Size, cost_seconds, working_mb
from pinklqr.tasks.trial import EPISODES, tried


class Recommend(OnSystem):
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
        return tried(found, self.real_world(), self.episodes) if self._is_tried else found

    @property
    def _is_tried(self) -> bool:
        return bool(self.episodes and self.has_real_world)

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

    @staticmethod
    def audit(found: Evidence) -> Iterator[Finding]:
        measure, data = (found.attrs["part"], found.attrs["of"]), found.dataset
        beta, curve, schemes = found["beta"], found["curve"], {n: s for _, n, s in found.schemes()}
        quiet = found.exact(found["K"], found.quiet)["cost"]
        yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
        if "budget" in data:
            asked = str(found.attrs.get("budget", found["budget"]))
            amount = float(asked.removesuffix("%")) * (quiet / 100 if asked.endswith("%") else 1)
            yield agrees("budget against what was asked", found["budget"], amount)
        # Results of release 0.1.0 spend the budget everywhere.
        excess, curve_excess = (
            np.broadcast_to(found[name if name in data else "budget"], found[like].shape)
            for name, like in (("excess", "coverage"), ("curve_excess", "curve"))
        )
        for i, name, scheme in found.schemes():
            stored = {measure: found["coverage"][i]}
            yield agrees(f"{name}: sigma against its settings", found["sigma"][i], scheme["sigma"])
            yield from exact_coverage(found, name, scheme, np.ones(1), excess[i], stored)
            yield from simulated_coverage(found, name, scheme, float(excess[i]), stored)
        for j in spread_evenly(len(beta), 5):
            scheme = schemes["best"].but(beta=beta[j], sigma=found["curve_sigma"][j])
            label, stored = f"curve at β = {beta[j]:g}", {measure: curve[j]}
            yield from exact_coverage(found, label, scheme, np.ones(1), curve_excess[j], stored)
        if "binds" in data and found["binds"][0] not in ("sigma", "real episodes"):
            used, sampled = (
                _used(found),
                found["sigma_sampled"] | ~np.asarray(data.get("risk_exact", True)),
            )
            # A sampled search stops a little short, and the stored bound may rest on more episodes.
            used = np.where(sampled, np.maximum(used, 1), used)
            yield agrees("the tightest constraint against its allowance", used, 1.0, 100)

        best = found["coverage"][0]
        yield agrees("margin against the coverages", found["margin"], best - found["coverage"], 1)
        yield agrees(
            "best_beta against its settings", found["best_beta"], schemes["best"]["beta"], 1
        )
        allowed = np.broadcast_to(data.get("curve_allowed", True), curve.shape)
        if allowed.any():
            beta, curve = beta[allowed], curve[allowed]
            yield is_lowest("best coverage against every beta", 1 - 1e-6, np.exp(best - curve))
            enough = curve - curve.min() >= 0.9 * np.ptp(curve)
            first = beta[enough | (found.attrs["outcome"] == "tie")][0]
            sufficient = [found["sufficient_beta"], schemes["sufficient"]["beta"]]
            yield agrees("sufficient_beta against the curve", sufficient, first, 1)
        if "length" in data:
            yield from _by_length(found, schemes["best"], measure)


def _used(found: Evidence) -> Array:
    """Each scheme's largest share of a budget or risk."""
    shares = [found["excess"] / found["budget"]] if "budget" in found.dataset else []
    if "risk" in found.attrs:
        shares += [found[name] / found.attrs["risk"] for name in ("episode_risk", "clipped_share")]
    return np.max(shares, axis=0)


def _by_length(found: Evidence, best: Scheme, measure: tuple[str, str]) -> Iterator[Finding]:
    """Under a budget alone, coverage per cost says which β is best."""
    own = found["beta_by_length"][found["length"] == best.length]
    yield agrees("beta_by_length against best_beta", own, found["best_beta"], 1)
    if set(found["binds"]) == {"budget"} and "risk" not in found.attrs and measure[0] == "noise":
        for length, beta in zip(found["length"].tolist(), found["beta_by_length"], strict=True):
            tries = np.clip(beta + np.array([0, -0.1, 0.1]), *found["beta"][[0, -1]])
            per_cost = [coverage_per_cost(found, best.but(beta=b, length=length)) for b in tries]
            yield is_lowest(
                f"β for {length} against its neighbours",
                1 - 1e-5,
                np.exp(per_cost[0] - np.array(per_cost)),
            )
