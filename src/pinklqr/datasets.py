"""What makes a dataset describe itself, and how to get the problem back from one."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.model.bounds import LIMITS
from pinklqr.model.fields import FIELDS, OUTPUT, STATE, WEIGHT
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, stability
from pinklqr.noise import Noise, noise_from_settings, noise_settings
from pinklqr.optimise.default_gain import why_not_stable

if TYPE_CHECKING:
    from xarray import Dataset as Dataset
else:
    Dataset = Any  # xarray is slow to import, and reading a study must not wait for it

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
        attrs |= _loop_attrs(problem, K)
    if noise is not None:
        fixed = {k: v for k, v in noise_settings(noise).items() if k not in axes}
        attrs |= {"noise": json.dumps(fixed), "sweep": " ".join(axes)}
    labels = axis_labels(problem, default_names(problem))
    return as_dataset({**variables, **context, **labels}, attrs)


def as_dataset(variables: Mapping[str, Variable], attrs: Mapping[str, Any]) -> Dataset:
    import xarray

    return xarray.Dataset(variables, attrs=attrs)


def setting_attrs(problem: Problem, gain_source: str | None) -> dict[str, str]:
    """The gain, start and horizon in a line, as every output states them, and two of its parts."""
    start = _describe_start(problem)
    discount = f"γ = {problem.discount:g}" if problem.discount < 1 else None
    line = ", ".join(filter(None, [gain_source, start, f"T = {problem.horizon}", discount]))
    return {"setting": line, "start": start} | ({"gain_source": gain_source} if gain_source else {})


def _describe_start(problem: Problem) -> str:
    n = problem.plant_states
    mean, covariance = problem.s0_mean[:n], problem.s0_cov[:n, :n]
    if not mean.any():
        centre = "0"
    elif n <= 6:
        centre = f"({', '.join(f'{value:g}' for value in mean)})"
    else:
        centre = f"μ with |μ| = {np.linalg.norm(mean):.3g}"
    if not covariance.any():
        return f"s₀ = {centre}"
    if np.array_equal(covariance, covariance[0, 0] * np.eye(n)):
        return f"s₀ ~ N({centre}, {'' if covariance[0, 0] == 1 else f'{covariance[0, 0]:g} '}I)"
    return f"s₀ ~ N({centre}, Σ₀ with trace {np.trace(covariance):.3g})"


def upgraded(dataset: Dataset) -> Dataset:
    """A stored result with the attributes that earlier releases did not write."""
    if {"action_limits", "episode_risk"} <= dataset.keys() and "risk_episodes" not in dataset:
        return dataset.assign_attrs(outdated="Its risks ignore clipping: RECOMPUTE this result")
    if "setting" not in dataset.attrs or "start" in dataset.attrs:
        return dataset
    problem, line = stored_problem(dataset), dataset.attrs["setting"]
    attrs: dict[str, Any] = setting_attrs(problem, line.split(",")[0] if "K" in dataset else None)
    attrs |= _loop_attrs(problem, dataset["K"].values) if "K" in dataset else {}
    return dataset.assign_attrs(attrs | dataset.attrs)


def _loop_attrs(problem: Problem, K: ArrayLike) -> dict[str, Any]:
    radius = loop_radius(problem, K)
    return {"spectral_radius": radius, "stability": stability(radius)}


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


def stored_problem(dataset: Dataset) -> Problem:
    arrays: dict[str, Any] = {k: dataset[k].values for k in (*FIELDS, *LIMITS) if k in dataset}
    keys = ("horizon", "discount", "saturation_fails", "memory")
    numbers = {key: dataset.attrs[key] for key in keys if key in dataset.attrs}
    return Problem(**arrays, **numbers)


def stored_noise(dataset: Dataset) -> Noise:
    return noise_from_settings(json.loads(dataset.attrs["noise"]))


def checksum(dataset: Dataset) -> str:
    """SHA-256 over each numeric variable's name and little-endian doubles, in order of name."""
    digest = hashlib.sha256()
    for name in sorted(map(str, dataset.variables)):
        values = dataset[name].values
        if values.dtype.kind in "biuf":
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values, dtype="<f8").data)
    return digest.hexdigest()


def is_intact(dataset: Dataset) -> bool:
    """Whether its numbers are those that it was made with."""
    return bool(dataset.attrs.get("checksum") == checksum(dataset))
