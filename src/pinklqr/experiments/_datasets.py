"""What makes a dataset describe itself."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.io.results import Dataset, loop_attrs, setting_attrs
from pinklqr.model.bounds import LIMITS
from pinklqr.model.fields import FIELDS, OUTPUT, STATE, WEIGHT
from pinklqr.model.problem import Problem
from pinklqr.noise import Noise, noise_from_settings, noise_settings
from pinklqr.optimise.default_gain import why_not_stable

Variable = tuple[tuple[str, ...], Any, dict[str, str]]

MODEL = (
    "s[t+1] = G s[t] + H a[t] + w[t], a[t] = -K outputs s[t] + noise[t], "
    "cost = sum over t = 0..horizon of discount^t (s'Qs + 2 s'Na + a'Ra), "
    "plus discount^(horizon+1) s'Q_final s for s[horizon+1], "
    "s[0] ~ N(s0_mean, s0_cov), w[t] ~ N(0, process_cov); a matrix that is left out is zero"
)
AXES = {
    "beta": "noise color β",
    "sigma": "noise scale σ",
    "length": "samples per draw of the noise",
    "fmin": "frequency below which the spectrum is flat",
    "theta": "mean reversion θ",
    "dt": "step of the noise process",
    "resample_every": "steps between draws",
}


def variable(dims: str, values: ArrayLike, long_name: str) -> Variable:
    """`dims` are separated by spaces."""
    return tuple(dims.split()), np.asarray(values), {"long_name": long_name}


def on_grid(axes: Mapping[str, Array], dims: str, values: ArrayLike, long_name: str) -> Variable:
    """A variable from one value per cell; `dims` are those of each value."""
    array = np.asarray(values)
    shape = [len(axis) for axis in axes.values()] + list(array.shape[1:])
    return variable(f"{' '.join(axes)} {dims}", array.reshape(shape), long_name)


def time_axis(problem: Problem) -> Variable:
    return variable("t", np.arange(problem.steps), "time step")


def gain_dims(problem: Problem) -> str:
    return "action output" if problem.is_structured else "action state"


def _dims(name: str) -> str:
    """A square matrix needs two names."""
    first, *rest = (STATE if axis == WEIGHT else axis for axis in FIELDS[name].axes)
    return " ".join([first, *(f"{axis}_column" if axis == first else axis for axis in rest)])


def described(
    title: str,
    variables: Mapping[str, Variable],
    problem: Problem,
    K: ArrayLike | None = None,
    noise: Noise | None = None,
    axes: Mapping[str, Array] | None = None,
) -> Dataset:
    """The variables, with all that is needed to recompute them."""
    axes, dims = axes or {}, gain_dims(problem)
    shown = [k for k, field in FIELDS.items() if not field.optional or getattr(problem, k).any()]
    context = {
        name: variable(_dims(name), getattr(problem, name), FIELDS[name].meaning)
        for name in shown
        if problem.is_structured or OUTPUT not in FIELDS[name].axes
    }
    for name, axis in LIMITS.items():
        if np.isfinite(pair := getattr(problem, name)).any():
            meaning = f"low and high limit of each {axis}; infinite for none"
            context[name] = variable(f"side {'t' * (pair.ndim == 3)} {axis}", pair, meaning)
    if K is not None:
        context["K"] = variable(dims, np.reshape(K, problem.mask.shape) * 1.0, "feedback gain")
    for name, values in axes.items():
        context[name] = variable(name, values, AXES.get(name, name))
    attrs = {
        "title": title,
        "model": MODEL,
        "horizon": problem.horizon,
        "discount": problem.discount,
        **setting_attrs(problem, None if K is None else "given gain"),
    }
    if problem.memory:
        attrs["memory"] = problem.memory
    if problem.saturation_fails:
        attrs["saturation_fails"] = 1
    if K is not None:
        attrs |= loop_attrs(problem, K)
    if noise is not None:
        fixed = {k: v for k, v in noise_settings(noise).items() if k not in axes}
        attrs |= {"noise": json.dumps(fixed), "sweep": " ".join(axes)}
    labels = axis_labels(problem, default_names(problem))
    return as_dataset({**variables, **context, **labels}, attrs)


def as_dataset(variables: Mapping[str, Variable], attrs: Mapping[str, Any]) -> Dataset:
    import xarray

    return xarray.Dataset(variables, attrs=attrs)


def default_names(problem: Problem) -> dict[str, list[str]]:
    sizes = {"state": problem.states, "action": problem.actions, "output": len(problem.outputs)}
    letters = {"state": "s", "action": "a", "output": "y"}
    return {axis: [f"{letters[axis]}{i + 1}" for i in range(size)] for axis, size in sizes.items()}


def keyed_seed(seed: int, purpose: str, system: str, noise: Noise) -> list[int]:
    """A seed that no other system or noise affects, so adding one leaves the other draws alone."""
    key = json.dumps([str(seed), purpose, system, noise_settings(noise)], sort_keys=True)
    return np.frombuffer(hashlib.sha256(key.encode()).digest(), dtype="<u4").tolist()


def unstable_advice(problem: Problem, *stable: ArrayLike) -> dict[str, str]:
    """An attribute that says why, if some best gain's loop is not stable."""
    return {} if all(map(np.all, stable)) else {"why_not_stable": why_not_stable(problem)}


def storable_seed(seed: int) -> int | str:
    return seed if seed < 2**63 else str(seed)


def scheme_axis(schemes: Mapping[str, Noise]) -> dict[str, Variable]:
    settings = [json.dumps(noise_settings(noise)) for noise in schemes.values()]
    return {
        "scheme": variable("scheme", list(schemes), "exploration scheme"),
        "scheme_noise": variable("scheme", settings, "its noise settings, as JSON"),
    }


def axis_labels(problem: Problem, names: Mapping[str, list[str]]) -> dict[str, Variable]:
    axes = ["state", "action", "output"] if problem.is_structured else ["state", "action"]
    return {axis: variable(axis, names[axis], f"name of the {axis}") for axis in axes}


def stored_noise(dataset: Dataset) -> Noise:
    return noise_from_settings(json.loads(dataset.attrs["noise"]))
