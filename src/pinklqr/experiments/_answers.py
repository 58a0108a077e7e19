"""What the quick commands print: an experiment's result on one system, under one noise.

These results are never stored, so their attributes may hold lists, dicts and other results.
"""

import warnings
from collections.abc import Mapping
from typing import Any

from pinklqr.design.candidates import DEFAULT_BUDGET
from pinklqr.exact.cost import evaluator
from pinklqr.exact.coverage import NoiseResponse
from pinklqr.exact.risk import risk_of, scale_to_risk
from pinklqr.experiments._base import SystemExperiment, error_prefix
from pinklqr.experiments._datasets import Result, risk_variables, variable
from pinklqr.experiments._study import Study
from pinklqr.experiments.choosing import Recommend, Robust, Spectrum
from pinklqr.experiments.costs import TERMS, CostSplit
from pinklqr.experiments.gains import GainGrid
from pinklqr.experiments.learning import LearnedGrid
from pinklqr.experiments.problem import Build
from pinklqr.learning.fixed_point import Status
from pinklqr.linearisation.simulator import NoLinearModel
from pinklqr.linearisation.validation import real_check
from pinklqr.measuring.recommend import MeasuredRecommendation, recommend
from pinklqr.model.risk import Risk, risk_note
from pinklqr.model.stability import StabilityWarning, stability
from pinklqr.noise import WhiteNoise
from pinklqr.optimise.minimize import Stop


def on_system[Resolved: SystemExperiment](section: Resolved, study: Study, name: str) -> Resolved:
    """The experiment with its settings resolved for this system, ready to compute."""
    build = Build.of(study, name)
    if cause := build.why_no_model(study.systems[name]):
        raise NoLinearModel(f"It has no linear model. {cause}")
    system = build.build()
    step = section.resolve(study, name, lambda _: system)
    if not any(level.horizon for level in (study, study.systems[name], section)):
        step = step.but(horizon=None)  # so that no σ comes to rest on the default
    return step.with_system(system)


def cost(study: Study, name: str) -> Result:
    """`cost_split`, with its terms summed over time. An estimate in doubt is refused."""
    experiment = on_system(CostSplit(), study, name)
    experiment.cost.require_trustworthy()
    result = experiment.compute()
    totals = {term: variable("", result[term].sum(), term) for term in TERMS if term in result}
    return _with_risk_advice(result.assign(totals), experiment, "K")


def gain(study: Study, name: str) -> Result:
    """`gain_grid` at one point, without its comparison with the noise-free gain."""
    experiment = on_system(GainGrid(sweep={}), study, name)
    return _of_gain(experiment.optimal_gains(), experiment, Stop)


def learned_gain(study: Study, name: str, **learner: Any) -> Result:
    """`learned_grid` at one point, from the system's own gain."""
    section = LearnedGrid(sweep={}).but(start=study.systems[name].K, **learner)
    experiment = on_system(section, study, name)
    experiment.check()
    return _of_gain(experiment.compute(), experiment, Status)


def _of_gain(result: Result, experiment: SystemExperiment, codes: type[Stop | Status]) -> Result:
    """Adds, for the result's `gain`, its status and stability in words, and its risk."""
    reason, verdict = codes(result["status"]).reason, stability(result["spectral_radius"])
    return _with_risk_advice(result.assign(reason=reason, stability=verdict), experiment, "gain")


def recommendation(study: Study, name: str) -> Result:
    """`recommendation` for the best color, with that of each of its `rivals`.

    The risks are those by which the search chose σ. A stored result samples them at more length.
    """
    experiment: Recommend = on_system(dict(study)["recommendation"], study, name)
    result, advice = experiment.compute(), experiment.recommendation
    schemes = {
        scheme: _with_risk(result.select("scheme", scheme), candidate.risk)
        for scheme, candidate in {"best": advice.best, **advice.rivals}.items()
    }
    budget = advice.budget and (experiment.budget or DEFAULT_BUDGET)
    options = experiment.options | {"budget": budget, "risk": result.get("risk")}
    best = schemes.pop("best").assign(sufficient_sigma=advice.sufficient.sigma)
    return best.assign(
        rivals=schemes, options=options, line=None if advice.missing else advice.line
    )


def measured_recommendation(
    study: Study, name: str, flags: Mapping[str, Any]
) -> MeasuredRecommendation:
    """On a task, by the study's `recommendation` section, which already holds these `flags`.

    The section also serves other systems, so an untrained agent passes over its budget and risk.
    """
    system, section = study.systems[name], dict(study)["recommendation"]
    if not system.task:
        raise ValueError("--policy is for a task. For a linear plant, give the gain K.")
    policy = flags.get("policy") or (system.policy and system.policy.file)
    keys = {"beta_range", "sigma", "episodes", *(("budget", "risk") if policy else ())}
    options = {key: getattr(section, key) for key in keys & section.model_fields_set}
    merged = section.merged(study, name)
    options |= {"horizon": merged["horizon"], "length": merged["noise"].given().get("length")}
    options |= {key: value for key, value in flags.items() if key not in type(section).model_fields}
    return recommend(system.task, **{"seed": study.seed} | options | {"policy": policy})


def robust_noise(section: Robust, spectra: Mapping[str, Spectrum]) -> Result:
    """`robust_noise`, with the part of it for each of its `systems`."""
    for name, spectrum in spectra.items():
        with error_prefix(f"systems.{name}"):  # this refuses a singular coverage
            response = NoiseResponse(spectrum.problem, spectrum.gain, spectrum.of)
            response.coverage_per_cost(WhiteNoise())
    systems = {name: spectrum.result("", {}) for name, spectrum in spectra.items()}
    first, problems = next(iter(spectra.values())), [s.problem for s in spectra.values()]
    with warnings.catch_warnings(action="ignore", category=StabilityWarning):  # the text says it
        result = section.across(problems, list(systems.values()), first.of, first.beta_range)
    parts = {
        name: systems[name].assign(result.select("system", name).variables) for name in systems
    }
    return result.assign(systems=parts)


def _with_risk(result: Result, risk: Risk | None) -> Result:
    if risk is None:
        return result
    sentences = [
        f"With clipping: {risk.cost_in_words}" if risk.clipping_matters else "",
        f"risk: {risk.in_words}",
        risk_note(risk.worst),
    ]
    return result.assign(risk_variables([risk]), risk_summary=list(filter(None, sentences)))


def _with_risk_advice(result: Result, experiment: SystemExperiment, gain_name: str) -> Result:
    """Adds the risk and, where it is high, the σ that is safe and what the real task does."""
    problem, K, noise = experiment.problem, result[gain_name], experiment.noise_model
    risk = risk_of(problem.system, K, noise) if problem.has_limits else None
    result = _with_risk(result, risk)
    if risk and result["past_limits"] and evaluator(problem.system, noise).is_gaussian:
        try:
            result = result.assign(bearable_sigma=scale_to_risk(problem, K, noise).scale)
        except ValueError as error:
            result = result.assign(cause=str(error))
    if experiment.has_real_environment and (
        real := real_check(experiment.real_environment(), K, noise, risk)
    ):
        result = result.assign(real=real.outcome._asdict())
        return result if real.is_linear else result.assign(nonlinear=True)
    return result
