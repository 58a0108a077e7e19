"""An experiment's `Result`, and the variables and attributes with which it describes itself."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.io.results import Dataset, loop_attrs, setting_attrs
from pinklqr.model.bounds import LIMITS
from pinklqr.model.fields import FIELDS, OUTPUT, STATE, WEIGHT
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise, noise_from_settings, noise_settings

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
    """The contents of an xarray Dataset. Commands print it as it is, and never import xarray.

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

    def select(self, dim: str, label: str) -> Result:
        """One entry of a leading dimension, as xarray's `sel` gives it."""
        index = self[dim].tolist().index(label)
        return self.assign(
            {
                name: (dims[1:], values[index], attrs)
                for name, (dims, values, attrs) in self.variables.items()
                if dims[:1] == (dim,)
            }
        )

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
    variables = {
        name: variable(_field_dims(name), getattr(problem, name), field.meaning)
        for name, field in FIELDS.items()
        if not field.optional or getattr(problem, name).any()
        if problem.is_structured or OUTPUT not in field.axes
    }
    for name, axis in LIMITS.items():
        if np.isfinite(pair := getattr(problem, name)).any():
            meaning = f"low and high limit of each {axis}; infinite for none"
            variables[name] = variable(f"side {'t' * (pair.ndim == 3)} {axis}", pair, meaning)
    if "constraint_limits" in variables:
        meaning = "an episode fails where this times (s, a) leaves constraint_limits"
        matrix = problem.constraint_matrix
        variables["constraint_matrix"] = variable("constraint state_and_action", matrix, meaning)
    for name, values in grid.items():
        variables[name] = variable(name, values, AXES.get(name, name))
    for axis in ["state", "action", "output"] if problem.is_structured else ["state", "action"]:
        variables[axis] = variable(axis, names[axis], f"name of the {axis}")

    attrs = {"model": MODEL, "horizon": problem.horizon, "discount": problem.discount}
    attrs |= setting_attrs(problem, None if K is None else gain_source)
    if not problem.is_ideal:
        attrs |= {"model": f"{MODEL}. {HARDWARE_MODEL}", "action_delay": problem.action_delay}
    if problem.memory:
        attrs["memory"] = problem.memory
    if problem.saturation_fails:
        attrs["saturation_fails"] = 1
    if "action_limits" in variables:
        attrs["clips_once"] = int(problem.clips_once)
    if K is not None:
        gain = np.reshape(K, problem.mask.shape) * 1.0
        variables["K"] = variable(gain_dims(problem), gain, "feedback gain")
        attrs |= loop_attrs(problem, K)
    if noise is not None:
        fixed = {key: value for key, value in noise_settings(noise).items() if key not in grid}
        attrs |= {"noise": json.dumps(fixed), "sweep": " ".join(grid)}
    return Result(variables, attrs)


def _field_dims(name: str) -> str:
    """The dimensions of one of the problem's arrays. A square matrix needs two names."""
    first, *rest = (STATE if axis == WEIGHT else axis for axis in FIELDS[name].axes)
    return " ".join([first, *(f"{axis}_column" if axis == first else axis for axis in rest)])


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
