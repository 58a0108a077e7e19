"""The color that covers most within a risk or a budget, beside its rivals."""

from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr.design.candidates import DEFAULT_BUDGET, Constraints
from pinklqr.design.recommend import CAVEAT, SEARCH_POINTS, Recommendation, recommend
from pinklqr.envs.validation import EPISODES, on_task, validate_on_task
from pinklqr.exact.coverage import Part
from pinklqr.exact.model_based import TARGET
from pinklqr.exact.risk_curve import as_risk
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import AXES, Result, scheme_axis, variable
from pinklqr.experiments._sizes import Workload
from pinklqr.io.results import space_attr
from pinklqr.model.risk import no_sigma
from pinklqr.noise import ColoredNoise, WhiteNoise
from pinklqr.study.step import FromAbove
from pinklqr.study.values import BetaRange, Budget, Covered, Number, count


class Recommend(SystemExperiment):
    """Of `noise` it uses only `length`."""

    figures = ("recommended_noise",)
    runs_the_task = True
    default_horizon = None  # so that the problem knows if none was given

    budget: Budget | None = Field(
        default=None,
        description="The extra cost: an amount, or a share of the noise-free cost. Default: "
        "10%, unless there are limits.",
    )
    risk: Annotated[Number, AfterValidator(as_risk)] | None = Field(
        default=None,
        description="The share of episodes that may fail, and of steps that may be clipped. "
        "Default: 0.05, if there are limits.",
    )
    sigma: Annotated[Number, Field(gt=0)] | None = Field(
        default=None, description="Compare the colors at this σ."
    )
    episodes: Annotated[int, count(0, 10**5)] = Field(
        default=EPISODES, description="Validation rollouts of a task's noise."
    )
    beta_range: BetaRange = (0.0, 2.0)
    of: Covered = "states"
    part: Part = Field(
        default="noise",
        description="Which spread counts: `noise`, the departure from the noise-free path, or "
        "`whole`, all that varies.",
    )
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

    def workload(self) -> Workload:
        costs = SEARCH_POINTS * (30 if self.problem.has_limits else 3)
        return Workload(costs=costs, slow_episodes=2 * self.episodes * self.has_real_environment)

    @property
    def options(self) -> dict[str, Any]:
        keys = ("budget", "beta_range", "of", "part", "length", "risk", "sigma")
        return {key: getattr(self, key) for key in keys}

    @cached_property
    def recommendation(self) -> Recommendation:
        advice = recommend(self.problem, self.gain, **self.options)
        if point := self.built_system.operating_point:
            advice = on_task(advice, point, self.K is None)
        if self.episodes and self.has_real_environment:
            return validate_on_task(advice, self.real_environment(), self.episodes)
        return advice

    def compute(self) -> Result:
        advice = self.recommendation
        schemes = {"best": advice.best, "sufficient": advice.sufficient, **advice.rivals}
        chosen, curve, lengths = schemes.values(), advice.curve, advice.beta_by_length
        margins = [advice.best.coverage - candidate.coverage for candidate in chosen]
        std_ratios = list(map(advice.spread_ratio, margins))
        sigmas, unknown = [c.sigma or np.nan for c in chosen], np.full(self.problem.actions, np.nan)
        plant_sigma = unknown if advice.missing else advice.plant_sigma
        range_share = unknown if advice.missing else advice.range_share
        scalar, per_beta = partial(variable, ""), partial(variable, "beta")
        per_scheme, per_action = partial(variable, "scheme"), partial(variable, "action")
        variables = scheme_axis({name: c.compared for name, c in schemes.items()}) | {
            "beta": per_beta(advice.betas, AXES["beta"]),
            "curve": per_beta([c.coverage for c in curve], "coverage of each color"),
            "curve_sigma": per_beta([c.compared.scale for c in curve], "sigma in that comparison"),
            "curve_excess": per_beta([c.excess for c in curve], "its extra cost"),
            "curve_allowed": per_beta([c.is_allowed for c in curve], "whether it is feasible"),
            "best_beta": scalar(advice.beta, "beta with the most coverage"),
            "sufficient_beta": scalar(advice.sufficient_beta, "least beta with 90% of the benefit"),
            "sigma": per_scheme(sigmas, "largest sigma allowed; missing if it rests on a default"),
            "coverage": per_scheme([c.coverage for c in chosen], "coverage at that sigma"),
            "excess": per_scheme([c.excess for c in chosen], "extra cost at that sigma"),
            "binds": per_scheme([c.binds for c in chosen], "what sets that sigma"),
            "allowed": per_scheme([c.is_allowed for c in chosen], "whether it is feasible"),
            "sigma_sampled": per_scheme([c.is_sampled for c in chosen], "whether it took sampling"),
            "margin": per_scheme(margins, "coverage of the best color less this one"),
            "std_ratio": per_scheme(std_ratios, "that as a factor on the standard deviation"),
            "plant_sigma": per_action(
                plant_sigma, "the best sigma in the plant's units, or missing"
            ),
            "range_share": per_action(range_share, "of half the action range, or missing"),
            "noise_free": scalar(advice.noise_free, "expected cost without noise"),
            "buffer": scalar(advice.length, "samples in the buffer of the best color"),
            "length": variable("length", list(lengths), AXES["length"]),
            "beta_by_length": variable("length", [*lengths.values()], "best beta at that length"),
        }
        attrs: dict[str, Any] = {"of": space_attr(self.of), "part": self.part}
        attrs["outcome"] = advice.outcome
        if by_cost := advice.beta_by_cost:
            variables["other_cost"] = variable("other_cost", list(by_cost), "weight that differs")
            variables["beta_by_cost"] = variable(
                "other_cost", [*by_cost.values()], "best beta under its gain, roughly"
            )
        if any(c.enough_episodes for c in chosen):
            counts = np.array([(c.episodes_to_fit, c.enough_episodes) for c in chosen], float).T
            variables["episodes_to_fit"] = per_scheme(
                counts[0], "episodes until a fitted model's gain loses fit_target of the best cost"
            )
            variables["enough_episodes"] = per_scheme(
                counts[1], "that count or, where it is too small to be trusted, an upper bound"
            )
            attrs["fit_target"] = TARGET
        if advice.budget:
            variables["budget"] = scalar(advice.budget, "extra expected cost allowed")
            attrs["budget"] = str(self.budget or DEFAULT_BUDGET)
        if risk := advice.constraints.risk:
            attrs["risk"] = risk
        if advice.trial:
            attrs |= {f"trial_{key}": value for key, value in advice.trial._asdict().items()}
        if advice.missing:
            attrs |= {"missing": " ".join(advice.missing), "no_sigma": no_sigma(advice.missing)}
        else:
            attrs["explore_with"] = str(advice.line)
            attrs |= {"pink_noise_rl": advice.pink_noise_rl} if advice.pink_noise_rl else {}
        return self.result("Recommended noise", variables, **attrs, caveat=CAVEAT)
