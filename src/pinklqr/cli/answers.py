"""Quick answers about one system, as plain data for --json and as lines for reading."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.validation import real_outcome
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.families import evaluator
from pinklqr.exact.risk import risk_of, scale_to_risk
from pinklqr.experiments._base import SystemExperiment
from pinklqr.io.results import setting_attrs
from pinklqr.learning.gain import learned_gain
from pinklqr.learning.learner import Baseline
from pinklqr.model.risk import BEARABLE, SMALL, Risk, is_bearable, percent, risk_note
from pinklqr.model.stability import loop_radius, stability, stability_note
from pinklqr.noise import noise_settings
from pinklqr.optimise.default_gain import why_not_stable
from pinklqr.optimise.gain import optimal_gain

Answer = dict[str, Any]


def context_of(case: SystemExperiment, uses_gain: bool = True) -> Answer:
    problem = case.problem
    context = {
        "setting": setting_attrs(problem, case.gain_source if uses_gain else None)["setting"],
        "horizon": problem.horizon,
        "s0_mean": problem.s0_mean.tolist(),
        "s0_cov": problem.s0_cov.tolist(),
        "discount": problem.discount,
    }
    if operating_point := case.built_system.operating_point:
        context["task"] = vars(operating_point) | {
            "left_out": operating_point.left_out,
            "summary": operating_point.summary,
        }
    if case.noise:
        context["noise"] = noise_settings(case.noise_model)
    if uses_gain:
        context |= {"K": case.gain.tolist()} | _loop(loop_radius(problem, case.gain))
    return context


def _loop(radius: float) -> Answer:
    verdict = stability(radius)
    return {"spectral_radius": radius, "stable": verdict == "stable", "stability": verdict}


def loop_lines(answer: Answer) -> Iterator[str]:
    if not answer["stable"]:
        yield stability_note(answer["spectral_radius"])
        if "why_not_stable" in answer:
            yield answer["why_not_stable"]


def risk_answer(risk: Risk) -> Answer:
    cost = {key: getattr(risk, key) for key in ("clipped_cost", "clipped_cost_error")}
    lines = [f"risk: {risk.in_words}", risk_note(risk.worst)]
    if risk.clipping_matters:
        lines.insert(0, f"WITH CLIPPING: {risk.cost_in_words}")
    return {
        **{key: getattr(risk, key) for key in ("episode", "clipped_share", "exact")},
        **({"failures": risk.failures, "episodes": risk.episodes} if risk.episodes else {}),
        **(cost if np.isfinite(risk.clipped_cost) else {}),
        "describes_the_task": bool(is_bearable(risk.worst)),
        "summary": list(filter(None, lines)),
    }


def _risk(case: SystemExperiment, K: Array) -> Answer:
    problem, noise = case.problem, case.noise_model
    if not problem.has_limits:
        return {}
    risk = risk_of(problem, K, noise)
    answer = risk_answer(risk)
    if not is_bearable(risk.worst) and evaluator(problem, noise).is_gaussian:
        try:
            answer["bearable_sigma"] = scale_to_risk(problem, K, noise).scale.tolist()
        except ValueError as error:
            answer["cause"] = str(error)
    # The model cannot say what a fall costs, but the task can.
    if (
        case.has_real_environment
        and (risk.failures or problem.saturation_fails)
        and risk.worst >= SMALL
    ):
        answer["real"] = real_outcome(case.real_environment(), K, noise)._asdict()
    return {"risk": answer}


def _risk_lines(answer: Answer) -> Iterator[str]:
    if risk := answer.get("risk"):
        yield from risk["summary"]
        if real := risk.get("real"):
            yield (
                "On the real task, {failed} of {episodes} episodes failed, and the mean cost of "
                "all was {cost:.3g} ± {standard_error:.2g}.".format(**real)
            )
        if "bearable_sigma" in risk:
            sigma = ", ".join(f"{value:.3g}" for value in np.ravel(risk["bearable_sigma"]))
            yield f"Under this gain, failures or clipped steps reach {BEARABLE:.0%} at σ = {sigma}."
        if "cause" in risk:
            yield risk["cause"]


def task_lines(answer: Answer) -> Iterator[str]:
    if task := answer.get("task"):
        point = [(task["names"][i], task["state"][i]) for i in task["kept"]]
        point += [(f"action {j + 1}", value) for j, value in enumerate(task["action"])]
        offsets = ", ".join(f"{name} = {value:.4g}" for name, value in point if value)
        yield task["summary"]
        yield (
            f"about the equilibrium at {offsets or 'zero'}, where one linear step misses by "
            f"{percent(task['model_error'])}"
        )


def noise_line(answer: Answer) -> str:
    settings = dict(answer["noise"])
    kind = settings.pop("kind")
    shown = {k: str(v).lower() if len(str(v)) < 60 else "as given" for k, v in settings.items()}
    return f"{kind} noise: {', '.join(f'{key} {value}' for key, value in shown.items())}"


def table(rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    cells = [[f"{v:.8g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for label, *values in cells:
        yield "  ".join([label.ljust(first), *map(str.rjust, values, widths)])


def cost(case: SystemExperiment) -> Answer:
    found = cost_or_estimate(case.problem, case.gain, case.noise_model).vouched()
    answer: Answer = {"total": found.total} | {term: getattr(found, term) for term in found.terms}
    answer["exact"] = found.exact
    if not found.exact:
        answer |= {"standard_error": found.standard_error, "trustworthy": found.trustworthy}
    return answer | _risk(case, case.gain) | context_of(case)


def cost_lines(answer: Answer) -> Iterator[str]:
    yield noise_line(answer)
    labels = {
        "total": "expected cost" if answer["exact"] else "ESTIMATE of the cost",
        "noise_free": "  noise-free",
        "excess": "  excess",
        "direct": "    direct",
        "propagated": "    propagated",
        "cross": "    cross",
        "standard_error": "standard error",
    }
    yield from table([(label, answer[key]) for key, label in labels.items() if key in answer])
    yield from _risk_lines(answer)
    yield from loop_lines(answer)


def gain(case: SystemExperiment) -> Answer:
    best = optimal_gain(case.problem, case.noise_model)
    return {
        "gain": best.gain.tolist(),
        "cost": best.cost,
        "converged": best.converged,
        "status": best.status,
        **_loop(best.spectral_radius),
        **({} if best.stable else {"why_not_stable": why_not_stable(case.problem)}),
        **_risk(case, best.gain),
        **_names(case),
    } | context_of(case, uses_gain=False)


def gain_lines(answer: Answer) -> Iterator[str]:
    yield noise_line(answer)
    # Transposed, since there are more states than actions and a terminal has few columns.
    entries = zip(answer["columns"], *answer["gain"], strict=True)
    yield from table([("best gain K*", *answer["rows"]), *entries])
    yield f"expected cost {answer['cost']:.8g}, spectral radius {answer['spectral_radius']:.6g}"
    yield (
        "converged"
        if answer["converged"]
        else f"NOT CONVERGED ({answer['status']}): this is only the best gain found."
    )
    yield from _risk_lines(answer)
    yield from loop_lines(answer)


def learned(
    case: SystemExperiment, baseline: Baseline = "critic", gae_lambda: float = 1.0
) -> Answer:
    found = learned_gain(case.problem, case.noise_model, baseline, gae_lambda, case.K)
    others = {"optimal": found.optimal, "noise_free": found.noise_free}
    return {
        "gain": found.gain.tolist(),
        "cost": found.cost,
        "noise_free_cost": found.noise_free_cost,
        **{name: one._asdict() | {"gain": one.gain.tolist()} for name, one in others.items()},
        "baseline": baseline,
        "gae_lambda": gae_lambda,
        "converged": found.converged,
        "status": found.status,
        "attracts": found.attracts,
        **_loop(found.spectral_radius),
        **_risk(case, found.gain),
        **_names(case),
    } | context_of(case, uses_gain=False)


def learned_lines(answer: Answer) -> Iterator[str]:
    yield noise_line(answer)
    yield "policy gradient with baseline {baseline} and λ = {gae_lambda:g}".format(**answer)
    if not answer["converged"]:
        yield f"LEARNING {answer['status'].upper()}: the gain below is only where it was given up."
    three, several = (answer, answer["optimal"], answer["noise_free"]), len(answer["rows"]) > 1
    rows: list[list[Any]] = [["", "learned", "K*", "best without noise"]]
    for (i, action), (j, name) in product(*map(enumerate, (answer["rows"], answer["columns"]))):
        rows.append([f"{action}, {name}" if several else name, *(k["gain"][i][j] for k in three)])
    for label, key in (("cost with noise", "cost"), ("cost without", "noise_free_cost")):
        rows.append([label, *(one[key] for one in three)])
    yield from table(rows)
    if answer["converged"]:
        attracts = "which attracts" if answer["attracts"] else "BUT THAT POINT DOES NOT ATTRACT"
        yield f"Learning rests there, {attracts}."
    yield from _risk_lines(answer)
    yield from loop_lines(answer)


def _names(case: SystemExperiment) -> Answer:
    columns = "output" if case.problem.is_structured else "state"
    return {"rows": case.built_system.names["action"], "columns": case.built_system.names[columns]}
