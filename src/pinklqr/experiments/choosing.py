"""Which noise covers most."""

import json
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics import limits
from pinklqr.answers.line import CAVEAT
from pinklqr.design.candidates import DEFAULT_BUDGET, Constraints, beta_grid, extra_cost
from pinklqr.design.recommend import SEARCH_POINTS, Recommendation, recommend
from pinklqr.design.spectrum import POINTS, Scorer, robust_noise
from pinklqr.exact.cost import cost_or_estimate, evaluator
from pinklqr.exact.coverage import (
    SPACES,
    Frequencies,
    NoiseResponse,
    Part,
    SingularCovariance,
    log_determinant,
    mean_covariance,
)
from pinklqr.exact.model_based import TARGET
from pinklqr.exact.risk_curve import as_risk
from pinklqr.exact.scaling import scale_to_cost
from pinklqr.experiments._base import Experiment, SystemExperiment
from pinklqr.experiments._datasets import AXES, Result, scheme_axis, variable
from pinklqr.experiments._sizes import Size, Workload
from pinklqr.experiments._sweeps import MatchedComparison
from pinklqr.experiments._system import SystemBuilder
from pinklqr.io.results import space_attr, stored_problem, stored_space
from pinklqr.linearisation.validation import EPISODES, validate_on_task
from pinklqr.model.basis import closed_loop
from pinklqr.model.risk import no_sigma
from pinklqr.noise import ColoredNoise, Noise, OUNoise, WhiteNoise, noise_settings
from pinklqr.study.schema import TopLevel
from pinklqr.study.values import BetaRange, Budget, Covered, FromAbove, Number, count

SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0])  # of the noise-free cost
PARTS: tuple[Part, ...] = ("noise", "whole")


class Coverage(MatchedComparison):
    """Coverage, the log-determinant of the covariance, against its extra cost, for each scheme.

    Each scheme stands alone, and takes nothing from `noise`.
    """

    name = "coverage"
    figures = ("coverage_per_cost",)

    def check_scheme(self, noise: Noise) -> None:
        super().check_scheme(noise)
        evaluator(self.problem.system, noise).require_exact("Coverage")

    def compute(self) -> Result:
        problem, K = self.problem, self.gain
        noise_free = cost_or_estimate(problem, K, WhiteNoise(0.0)).noise_free
        excess = SHARES * (noise_free or 1.0)
        coverage = np.full((len(self.named_noises), len(excess), 2, 2), np.nan)
        factors = np.empty(coverage.shape[:2])
        loop, messages = closed_loop(problem.system, K), set()
        for i, noise in enumerate(self.named_noises.values()):
            for j, extra in enumerate(excess):
                scaled = scale_to_cost(problem, K, noise, extra)
                factors[i, j] = scaled.scale.max() / noise.scale.max()
                for k, part in enumerate(PARTS):
                    joint = mean_covariance(problem.system, loop, scaled, part)
                    for space, of in enumerate(SPACES):
                        try:
                            coverage[i, j, k, space] = log_determinant(problem, K, joint, of)
                        except SingularCovariance as error:
                            messages.add(str(error))

        dims = "scheme excess part space"
        variables = scheme_axis(self.named_noises) | {
            "excess": variable("excess", excess, "extra expected cost"),
            "part": variable("part", PARTS, "the part that the noise drives, or the whole"),
            "space": variable("space", SPACES, "what is covered"),
            "noise_free": variable("", noise_free, "expected cost without noise"),
            "sigma_factor": variable(
                "scheme excess", factors, "factor on sigma that costs this much"
            ),
            "coverage": variable(dims, coverage, "log det of the time-averaged covariance"),
            "singular": variable(dims, np.isnan(coverage), "true where coverage has no value"),
        }
        return self.result(
            "Coverage against extra cost", variables, message=" ".join(sorted(messages))
        )


class Recommend(SystemExperiment):
    """The color that covers most within a risk or a budget, beside its rivals.

    Of `noise` it uses only `length`.
    """

    name = "recommendation"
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

    @cached_property
    def recommendation(self) -> Recommendation:
        options = self.budget, self.beta_range, self.of, self.part, self.length, self.risk
        about: dict[str, Any] = {"source": self.gain_source, "task": self.built_system.task_record}
        advice = recommend(self.problem, self.gain, *options, self.sigma, **about)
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
        attrs: dict[str, Any] = {
            "of": space_attr(advice.constraints.response.of),
            "part": self.part,
        }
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


RIVALS = {"white": WhiteNoise(), "ou": OUNoise()}


class Spectrum(SystemExperiment):
    """The spectrum that covers most for its cost, and the efficiency of each color against it."""

    name = "best_spectrum"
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


class Robust(Experiment):
    """One noise for all systems: the color, and the free spectrum, with the best worst efficiency.

    It runs `best_spectrum`, and takes that section's systems and keys.
    """

    name = "robust_noise"
    figures = ("efficiency_over_beta",)

    length: Annotated[int, count(2, limits.NOISE_LENGTH)] | None = Field(
        default=None, description="Samples in the color's buffer. Default: the longest episode."
    )

    def steps(self, study: TopLevel, build: SystemBuilder) -> Iterator[Experiment]:
        if not (spectra := dict(study)["best_spectrum"]).enabled:
            yield from spectra.steps(study, build)
        if spectra.with_models(study, spectra.systems or study.systems):
            yield self

    def size(self) -> Size:
        return Size(30.0, 2000.0)

    def compute(self) -> Result:
        spectra = self.inputs_from("best_spectrum")
        of = stored_space(spectra[0].attrs["of"])
        beta_range = spectra[0]["beta"].values[[0, -1]].tolist()
        problems, gains = list(map(stored_problem, spectra)), [one["K"].values for one in spectra]
        robust = robust_noise(problems, gains, of, beta_range, self.length)
        frequency = np.fft.rfftfreq(max(problem.steps for problem in problems))
        per_system = partial(variable, "system")
        variables = {
            "system": per_system([s.attrs["system"] for s in spectra], "name of the system"),
            "setting": per_system([s.attrs["setting"] for s in spectra], "its gain and start"),
            "loop": per_system([s.attrs["stability"] for s in spectra], "its stability"),
            "beta": variable("beta", robust.betas, AXES["beta"]),
            "curves": variable("system beta", robust.curves, "efficiency of each color"),
            "worst": variable("beta", robust.curves.min(axis=0), "the least of those"),
            "own_beta": per_system(robust.own_betas, "each system's own best beta"),
            "best_beta": variable("", robust.beta, "beta with the best worst case"),
            "buffer": variable("", robust.noise.length or 0, "samples in that color's buffer"),
            "efficiency": per_system(robust.efficiencies, "efficiency of that color"),
            "frequency": variable("frequency", frequency, "cycles per step"),
            "power": variable("frequency", np.ravel(robust.spectrum.power), "best free spectrum"),
            "spectrum_efficiency": per_system(robust.spectrum_efficiencies, "its efficiency"),
            "gap": variable("", robust.gap, "no spectrum's worst case is better by this share"),
            "weights": per_system(robust.weights, "multipliers in that certificate"),
        }
        noises = {"noise": robust.noise, "spectrum": robust.spectrum}
        attrs = {name: json.dumps(noise_settings(noise)) for name, noise in noises.items()}
        attrs |= {"title": "One noise for all systems", "of": space_attr(of)}
        return Result(variables, attrs)
