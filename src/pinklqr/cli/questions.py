"""What each quick command asks: one experiment of a study, on one system and under one noise."""

import warnings
from collections.abc import Mapping
from typing import Any

from pinklqr._numerics.arrays import Array
from pinklqr.answers import Answer, Record, attributes, context, risk_record
from pinklqr.answers.gains import CostAnswer, GainAnswer, LearnedAnswer
from pinklqr.answers.line import CAVEAT
from pinklqr.answers.noises import RobustAnswer
from pinklqr.design.spectrum import robust_noise
from pinklqr.envs.imports import registered_name
from pinklqr.exact.coverage import NoiseResponse
from pinklqr.exact.risk import risk_of, scale_to_risk
from pinklqr.experiments._base import SystemExperiment, error_prefix
from pinklqr.experiments._study import Study
from pinklqr.experiments.choosing import Recommend, Spectrum
from pinklqr.experiments.costs import CostSplit
from pinklqr.experiments.gains import GainGrid, instability_attrs
from pinklqr.experiments.learning import LearnedGrid
from pinklqr.experiments.problem import Build
from pinklqr.io.results import space_attr
from pinklqr.learning.fixed_point import Status
from pinklqr.linearisation.simulator import NoLinearModel
from pinklqr.linearisation.validation import real_check
from pinklqr.model.risk import is_acceptable
from pinklqr.model.stability import StabilityWarning
from pinklqr.noise import WhiteNoise, noise_settings
from pinklqr.recommendation import recommend

# A learned gain and its rivals: the variables of each, and of its cost with the noise on and off.
LEARNED = "gain", "cost", "cost_without_noise"
RIVALS = {
    "optimal": ("optimal_gain", "optimal_cost", "optimal_cost_without_noise"),
    "noise_free": ("noise_free_gain", "noise_free_gain_cost", "noise_free"),
}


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


def cost(study: Study, name: str) -> Answer:
    """`cost_split`, with its terms summed over time. An estimate in doubt is refused."""
    experiment = on_system(CostSplit(), study, name)
    cost = experiment.cost.require_trustworthy()
    error = " standard_error trustworthy" * (not cost.exact)
    record = attributes(cost, f"total {' '.join(cost.terms)} exact {error}")
    return CostAnswer(record | _under(experiment, experiment.gain, experiment.gain_source))


def gain(study: Study, name: str) -> Answer:
    """`gain_grid` at one point, without its comparison with the noise-free gain."""
    experiment = on_system(GainGrid(sweep={}), study, name)
    best = experiment.optima.point(0)
    record = attributes(best, "gain cost converged status")
    record |= instability_attrs(experiment.problem, best.stable)
    return GainAnswer(record | _under(experiment, best.gain))


def learned_gain(study: Study, name: str, **learner: Any) -> Answer:
    """`learned_grid` at one point, from the system's own gain."""
    section = LearnedGrid(sweep={}).but(start=study.systems[name].K, **learner)
    (experiment := on_system(section, study, name)).check()
    result = experiment.compute()

    def with_costs(names: tuple[str, ...]) -> Record:
        return dict(zip(("gain", "cost", "noise_free_cost"), map(result.get, names), strict=True))

    record: Record = with_costs(LEARNED) | {key: with_costs(names) for key, names in RIVALS.items()}
    record |= {key: result.get(key) for key in ("converged", "attracts")}
    record |= vars(experiment.learner_with(experiment.baseline))
    record["status"] = Status(result.get("status")).reason
    return LearnedAnswer(record | _under(experiment, record["gain"]))


def recommendation(study: Study, name: str, details: bool) -> Answer:
    """By the study's `recommendation` section.

    The risks are those by which the search chose σ. A stored result samples them at more length.
    """
    experiment: Recommend = on_system(dict(study)["recommendation"], study, name)
    return experiment.recommendation.answer(details)


def measured_recommendation(study: Study, name: str, flags: Mapping[str, Any]) -> Answer:
    """On a task, by the study's `recommendation` section, which already holds these `flags`.

    The section also serves other systems, so an untrained agent passes over its budget and risk.
    """
    system, section = study.systems[name], dict(study)["recommendation"]
    if not system.task:
        raise ValueError("--policy is for a task. For a linear plant, give the gain K.")
    registered_name(system.gymnasium or "")  # `recommend` would import its module
    policy = flags.get("policy") or (system.policy and system.policy.file)
    keys = {"beta_range", "sigma", "episodes", *(("budget", "risk") if policy else ())}
    options = {key: getattr(section, key) for key in keys & section.model_fields_set}
    merged = section.merged(study, name)
    options |= {"horizon": merged["horizon"], "length": merged["noise"].given().get("length")}
    own = type(section).model_fields.keys() - {"of"}  # the section's `of` names a model's states
    options |= {key: value for key, value in flags.items() if key not in own}
    return recommend(system.task, **{"seed": study.seed} | options | {"policy": policy}).answer()


def robust(spectra: Mapping[str, Spectrum], length: int | None) -> Answer:
    """`robust_noise` on the systems of these experiments."""
    for name, spectrum in spectra.items():
        with error_prefix(f"systems.{name}"):  # this refuses a singular coverage
            response = NoiseResponse(spectrum.problem, spectrum.gain, spectrum.of)
            response.coverage_per_cost(WhiteNoise())
    problems, gains = zip(*((one.problem, one.gain) for one in spectra.values()), strict=True)
    of, beta_range = spectrum.of, spectrum.beta_range
    with warnings.catch_warnings(action="ignore", category=StabilityWarning):  # the text says it
        best = robust_noise(problems, gains, of, beta_range, length)
    shown = [i for i, b in enumerate(best.betas) if b in (1, *beta_range) and b != best.beta]
    systems = {
        name: {
            "own_beta": best.own_betas[i].item(),
            "efficiency": best.efficiencies[i].item(),
            "spectrum_efficiency": best.spectrum_efficiencies[i].item(),
            "at_the_edges": best.curves[i, [0, -1]],
            "_curve": dict(zip(best.betas[shown], best.curves[i, shown], strict=True)),
            **context(one.problem, one.gain, one.gain_source, one.built_system.task_record),
        }
        for i, (name, one) in enumerate(spectra.items())
    }
    return RobustAnswer(
        attributes(best, "beta gap efficiency spectrum_efficiency"),
        of=space_attr(of),
        buffer=best.noise.length,
        beta_range=beta_range,
        spectrum=noise_settings(best.spectrum),
        systems=systems,
        caveat=CAVEAT,
        _noise=best.noise,
    )


def _under(experiment: SystemExperiment, K: Array, gain_source: str | None = None) -> Record:
    """The setting and the risk under K and, where that is high, the σ that is safe and what the
    real task does. A gain without a source is the answer, and has its rows and columns named."""
    problem, noise, system = experiment.problem, experiment.noise_model, experiment.built_system
    risk = risk_of(problem.system, K, noise) if problem.has_limits else None
    advice = risk_record(risk) if risk else {}
    if risk and not is_acceptable(risk.worst) and noise.is_gaussian:
        try:
            advice["bearable_sigma"] = scale_to_risk(problem, K, noise).scale
        except ValueError as error:
            advice["cause"] = str(error)
    real = experiment.has_real_environment and real_check(
        experiment.real_environment(), K, noise, risk
    )
    if real:
        advice["real"] = real.outcome._asdict()
        advice |= {} if real.is_linear else {"describes_the_task": False}
    record: Record = {"_risk": risk, "_nonlinear": bool(real and not real.is_linear)}
    if not gain_source:
        columns = system.names["output" if problem.is_structured else "state"]
        record |= {"rows": system.names["action"], "columns": columns}
        record["_is_structured"] = problem.is_structured
    record |= {"risk": advice} if advice else {}
    return record | context(problem, K, gain_source, system.task_record, noise)
