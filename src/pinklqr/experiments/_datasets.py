"""An experiment's `Result`, and the variables and attributes with which it describes itself."""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.exact.cost import EstimateWarning
from pinklqr.exact.risk import grid_risks
from pinklqr.io.results import Dataset, loop_attrs, setting_attrs
from pinklqr.linearisation.real_environment import RealEnvironment
from pinklqr.linearisation.validation import nonlinear_points
from pinklqr.model.fields import ARRAYS, FIELDS, SIDE, STATE, WEIGHT, stated
from pinklqr.model.problem import Problem
from pinklqr.model.risk import (
    ACCEPTABLE_RISK,
    CONFIDENCE,
    NOT_LINEAR,
    Risk,
    is_acceptable,
    percent,
    risk_note,
)
from pinklqr.model.stability import StabilityWarning
from pinklqr.noise import Noise, noise_from_settings, noise_settings
from pinklqr.noise.grid import NoiseGrid, sweep

Variable = tuple[tuple[str, ...], Any, dict[str, str]]  # dimensions, values and attributes
Variables = dict[str, Variable]

MODEL = (
    "s[t+1] = G s[t] + H a[t] + w[t], a[t] = -K outputs s[t] + noise[t], "
    "cost = sum over t = 0..horizon of discount^t (s'Qs + 2 s'Na + a'Ra), "
    "plus discount^(horizon+1) s'Q_final s for s[horizon+1], "
    "s[0] ~ N(s0_mean, s0_cov), w[t] ~ N(0, process_cov); a matrix that is left out is zero"
)
HARDWARE_MODEL = (
    "The plant gets u[t] = actuator_lag u[t-1] + (1 - actuator_lag) a[t - action_delay] in place "
    "of a[t], from u = a = 0, and the policy measures with white noise v[t] ~ N(0, sensor_cov)"
)
SENSOR_NOISE = "sensor noise v in the episodes whose paths are stored"
AXES = {
    "beta": "noise color β",
    "sigma": "noise scale σ",
    "length": "samples per draw of the noise",
    "fmin": "frequency below which the spectrum is flat",
    "theta": "mean reversion θ",
    "dt": "step of the noise process",
    "resample_every": "steps between draws",
}


@dataclass(frozen=True)
class Result:
    """The contents of an xarray Dataset. Commands read it as it is, and never import xarray.

    `result[name]` gives a variable's values or else an attribute, with a scalar as a Python one.
    """

    variables: Mapping[str, Variable]
    attrs: Mapping[str, Any]

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.attrs

    def __getitem__(self, name: str) -> Any:
        if name not in self.variables:
            return self.attrs[name]
        dims, values, _ = self.variables[name]
        return values if dims else values.item()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default

    def assign(self, variables: Mapping[str, Variable] | None = None, **attrs: Any) -> Result:
        return Result({**self.variables, **(variables or {})}, {**self.attrs, **attrs})

    def to_dataset(self) -> Dataset:
        import xarray

        return xarray.Dataset(self.variables, attrs=self.attrs)


def variable(dims: str, values: ArrayLike, long_name: str) -> Variable:
    """`dims` are separated by spaces."""
    return tuple(dims.split()), np.asarray(values), {"long_name": long_name}


def on_grid(grid: Mapping[str, Array], dims: str, values: ArrayLike, long_name: str) -> Variable:
    """A variable from one value per grid point, where `dims` are those of each value."""
    array = np.asarray(values)
    shape = [len(axis) for axis in grid.values()] + list(array.shape[1:])
    return variable(f"{' '.join(grid)} {dims}", array.reshape(shape), long_name)


def time_axis(problem: Problem) -> Variable:
    return variable("t", np.arange(problem.steps), "time step")


def scheme_axis(schemes: Mapping[str, Noise]) -> Variables:
    settings = [json.dumps(noise_settings(noise)) for noise in schemes.values()]
    return {
        "scheme": variable("scheme", list(schemes), "exploration scheme"),
        "scheme_noise": variable("scheme", settings, "its noise settings, as JSON"),
    }


def gain_dims(problem: Problem) -> str:
    return "action output" if problem.is_structured else "action state"


def describe(
    problem: Problem,
    K: ArrayLike | None = None,
    noise: Noise | None = None,
    grid: Mapping[str, Array] | None = None,
    names: Mapping[str, list[str]] | None = None,
    gain_source: str = "given gain",
) -> Result:
    """All that is needed to recompute a result: the problem, the gain, the noise and its grid."""
    grid, names = grid or {}, names or default_names(problem)
    fields = stated(problem)
    variables = {name: _field(name, value) for name, value in fields.items() if name in ARRAYS}
    for name, values in grid.items():
        variables[name] = variable(name, values, AXES.get(name, name))
    for axis in ["state", "action", "output"] if problem.is_structured else ["state", "action"]:
        variables[axis] = variable(axis, names[axis], f"name of the {axis}")

    attrs = {"model": MODEL if problem.is_ideal else f"{MODEL}. {HARDWARE_MODEL}"}
    # NetCDF's attributes hold no booleans.
    attrs |= {name: 1 * value for name, value in fields.items() if name not in ARRAYS}
    attrs |= setting_attrs(problem, None if K is None else gain_source)
    if K is not None:
        gain = np.reshape(K, problem.mask.shape) * 1.0
        variables["K"] = variable(gain_dims(problem), gain, "feedback gain")
        attrs |= loop_attrs(problem, K)
    if noise is not None:
        fixed = {key: value for key, value in noise_settings(noise).items() if key not in grid}
        attrs |= {"noise": json.dumps(fixed), "sweep": " ".join(grid)}
    return Result(variables, attrs)


def _field(name: str, array: Array) -> Variable:
    """One of the problem's arrays. A square matrix needs two names, and limits may vary by step."""
    first, *rest = (STATE if axis == WEIGHT else axis for axis in FIELDS[name].axes)
    rest = [f"{axis}_column" if axis == first else axis for axis in rest]
    by_step = ["t"] * (first == SIDE and array.ndim == 3)
    return variable(" ".join([first, *by_step, *rest]), array, FIELDS[name].meaning)


def default_names(problem: Problem) -> dict[str, list[str]]:
    sizes = {"state": problem.states, "action": problem.actions, "output": len(problem.outputs)}
    letters = {"state": "s", "action": "a", "output": "y"}
    names = {axis: [f"{letters[axis]}{i + 1}" for i in range(size)] for axis, size in sizes.items()}
    names["state"][: problem.plant_states] = problem.plant_state_names
    return names


def stored_noise(dataset: Dataset | Result) -> Noise:
    return noise_from_settings(json.loads(dataset.attrs["noise"]))


def keyed_seed(seed: int, purpose: str, system: str, noise: Noise) -> list[int]:
    """A seed that no other system or noise affects, so adding one leaves the other draws alone."""
    # The last digits of a computed σ or guide differ between machines, and must not redraw it all.
    settings = json.dumps(noise_settings(noise))
    rounded = json.loads(settings, parse_float=lambda text: float(f"{float(text):.8g}"))
    key = json.dumps([str(seed), purpose, system, rounded], sort_keys=True)
    return np.frombuffer(hashlib.sha256(key.encode()).digest(), dtype="<u4").tolist()


def storable_seed(seed: int) -> int | str:
    """NetCDF's integers have 64 bits."""
    return seed if seed < 2**63 else str(seed)


# Where a problem has limits, a result carries the risk of termination under each of its noises.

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


def flagging_estimates(run: Callable[[], Dataset]) -> Dataset:
    """Calls `run`. If that warns of an estimate, the dataset says so, unless `exact` does."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EstimateWarning)
        warnings.simplefilter("ignore", StabilityWarning)  # every dataset says that itself
        dataset = run()
    for warning in caught:
        warnings.warn(warning.message, stacklevel=4)
    if "exact" not in dataset and any(warning.category is EstimateWarning for warning in caught):
        dataset.attrs["estimated"] = "Some of these numbers are estimates from sampling."
    return dataset
