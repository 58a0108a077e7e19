"""Where a problem has limits, a result carries the risk of termination under each of its noises."""

import json
from collections.abc import Sequence

import numpy as np

from pinklqr.envs.doubts import NOT_LINEAR, nonlinear_points
from pinklqr.envs.real_environment import RealEnvironment
from pinklqr.exact.risk import grid_risks
from pinklqr.experiments._datasets import Result, Variables, stored_noise, variable
from pinklqr.model.problem import Problem
from pinklqr.model.risk import ACCEPTABLE_RISK, CONFIDENCE, Risk, is_acceptable, percent, risk_note
from pinklqr.noise import noise_from_settings
from pinklqr.noise.grid import NoiseGrid, sweep

MOST_LISTED = 8  # risks that a figure's note gives one by one
# Each stored variable, the attribute of `Risk` that it holds, and its meaning.
VARIABLES = {
    "episode_risk": ("episode", "upper bound on the chance that the clipped loop fails"),
    "risk_exact": ("exact", f"false where that bound is sampled, at {CONFIDENCE}"),
    "risk_episodes": ("episodes", "episodes of the clipped loop that were sampled"),
    "risk_failures": ("failures", "how many of those failed"),
    "clipped_share": ("clipped_share", "expected share of steps with a clipped action"),
    "clipped_cost": ("clipped_cost", "mean cost of those that did not fail; missing if too few"),
    "clipped_cost_error": ("clipped_cost_error", "its standard error"),
    "clipping_matters": ("clipping_matters", "true where clipping moves their cost by over 3%"),
}


def with_risks(result: Result, problem: Problem, env: RealEnvironment | None) -> Result:
    """Adds the risks under the result's gain `K` or, without one, under each point's own `gain`.

    Given a task's `env`, it also marks the other points at which the task is not linear.
    """
    if not (problem.has_limits or env):
        return result
    dims, noises = _noises(result)
    sizes, notes = {dim: len(result[dim]) for dim in dims}, []
    gains = result["K"] if "K" in result else result["gain"].reshape(-1, *problem.mask.shape)
    if problem.has_limits:
        by_point = dict(grid_risks(problem.system, gains, noises))
        risks = [by_point[point] for point in range(len(noises))]
        result = result.assign(risk_variables(risks, **sizes))
        notes.append(_note(result, dims, risks))
    if env:
        is_open = ~np.ravel(result.get("past_limits", np.zeros(len(noises), bool)))
        gains = np.broadcast_to(gains, (len(noises), *problem.mask.shape))
        nonlinear = nonlinear_points(env, gains, noises, is_open).reshape(list(sizes.values()))
        meaning = "true where the risk is within 5%, but real episodes do not cost what it predicts"
        result = result.assign({"nonlinear": variable(" ".join(dims), nonlinear, meaning)})
        if count := nonlinear.sum():
            notes.append(NOT_LINEAR.replace("this noise", f"{count} of {len(noises)} noises"))
    return result.assign(risk_note=" ".join(notes))


def risk_variables(risks: Sequence[Risk], **sizes: int) -> Variables:
    """The risks, laid out along dimensions of these sizes."""
    dims, shape = " ".join(sizes), list(sizes.values())
    variables = {
        name: variable(dims, np.reshape([getattr(risk, key) for risk in risks], shape), meaning)
        for name, (key, meaning) in VARIABLES.items()
    }
    past_limits = ~is_acceptable(np.reshape([risk.worst for risk in risks], shape))
    meaning = f"true where a risk or share is above {ACCEPTABLE_RISK}"
    return variables | {"past_limits": variable(dims, past_limits, meaning)}


def _noises(result: Result) -> tuple[list[str], NoiseGrid]:
    """The dimensions along which the result's noises lie, and those noises."""
    if "scheme_noise" not in result:
        dims = result["sweep"].split()
        return dims, sweep(stored_noise(result), {dim: result[dim] for dim in dims})
    schemes = [noise_from_settings(json.loads(text)) for text in result["scheme_noise"]]
    unscaled = variable("scheme", np.ones(len(schemes)), "")
    factor_dims, factors, _ = result.variables.get("sigma_factor", unscaled)
    scheme_of = np.arange(len(schemes)).repeat(factors.size // len(schemes))
    return list(factor_dims), NoiseGrid(schemes, scheme_of, factors.ravel())


def _note(result: Result, dims: list[str], risks: list[Risk]) -> str:
    """The risk, and what clipping does to the cost, in a few sentences for figures."""
    worst = np.array([risk.worst for risk in risks])
    sampled = "" if all(risk.exact for risk in risks) else f" (sampled, {CONFIDENCE})"
    if len(risks) == 1:
        sampled, numbers = "", risks[0].in_words
    elif len(dims) == 1 and len(risks) <= MOST_LISTED:
        axis = {"beta": "β", "sigma": "σ"}.get(dims[0], dims[0])
        names = [n if isinstance(n, str) else f"{axis} = {n:g}" for n in result[dims[0]]]
        numbers = "; ".join(f"{percent(w)} for {n}" for n, w in zip(names, worst, strict=True))
    else:
        numbers = f"{'up to ' * bool(worst.max() >= 1e-4)}{percent(worst.max())}"
    notes = [f"Risk of meeting a limit{sampled}: {numbers}."]
    if moved := [risk for risk in risks if risk.clipping_matters]:
        most = max(moved, key=lambda risk: abs(risk.clipped_cost / risk.linear_cost - 1))
        where = f" in {len(moved)} of {len(risks)} cases; at worst," * (len(risks) > 1)
        notes.append(f"Clipping moves the cost{where or ':'} {most.cost_in_words}.")
    return " ".join(notes if is_acceptable(worst).all() else [*notes, risk_note(worst.max())])
