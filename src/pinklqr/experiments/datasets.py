"""What makes a dataset describe itself, and how to get the problem back from one."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pinklqr.core.arrays import Array
from pinklqr.core.default_gain import why_not_stable
from pinklqr.core.noise import Noise, noise_from_settings, noise_settings
from pinklqr.core.problem import Problem
from pinklqr.core.stability import loop_radius, stability
from pinklqr.experiments.case import Case, default_names, describe_setting

Variable = tuple[tuple[str, ...], Any, dict[str, str]]

MODEL = (
    "s[t+1] = G s[t] + H a[t], a[t] = -K outputs s[t] + noise[t], "
    "cost = sum over t = 0..horizon of discount^t (s'Qs + a'Ra), s[0] ~ N(s0_mean, s0_cov)"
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


def described(
    title: str,
    variables: Mapping[str, Variable],
    problem: Problem,
    K: ArrayLike | None = None,
    noise: Noise | None = None,
    axes: Mapping[str, Array] | None = None,
) -> xr.Dataset:
    """The variables, with all that is needed to recompute them."""
    axes, dims = axes or {}, gain_dims(problem)
    context = {
        "G": variable("state state_column", problem.G, "state transition matrix"),
        "H": variable("state action", problem.H, "input matrix"),
        "Q": variable("state state_column", problem.Q, "state cost matrix"),
        "R": variable("action action_column", problem.R, "action cost matrix"),
        "s0_mean": variable("state", problem.s0_mean, "mean of the first state"),
        "s0_cov": variable("state state_column", problem.s0_cov, "covariance of the first state"),
        "action_scale": variable("action", problem.action_scale, "factor on sigma"),
    }
    if problem.is_structured:
        context["outputs"] = variable("output state", problem.outputs, "what the policy measures")
        context["mask"] = variable(dims, problem.mask, "1 where an entry of the gain is free")
    if K is not None:
        context["K"] = variable(dims, np.reshape(K, problem.mask.shape) * 1.0, "feedback gain")
    for name, values in axes.items():
        context[name] = variable(name, values, AXES.get(name, name))
    attrs = {
        "title": title,
        "model": MODEL,
        "horizon": problem.horizon,
        "discount": problem.discount,
        "setting": describe_setting(problem, None if K is None else "given gain"),
    }
    if problem.memory:
        attrs["memory"] = problem.memory
    if K is not None:
        radius = loop_radius(problem, K)
        attrs |= {"spectral_radius": radius, "stability": stability(radius)}
    if noise is not None:
        fixed = {k: v for k, v in noise_settings(noise).items() if k not in axes}
        attrs |= {"noise": json.dumps(fixed), "sweep": " ".join(axes)}
    labels = _labels(problem, default_names(problem))
    return xr.Dataset({**variables, **context, **labels}, attrs=attrs)


def for_case(dataset: xr.Dataset, case: Case) -> xr.Dataset:
    """The dataset with the study's names for the system, its states and its actions."""
    source = case.gain_source if "K" in dataset else None
    dataset = dataset.assign_coords(_labels(case.problem, case.names))
    dataset.attrs |= {"system": case["system"], "setting": describe_setting(case.problem, source)}
    if source:
        dataset.attrs["gain_source"] = source
    if "random" in case.settings:
        dataset.attrs["random_plant"] = json.dumps(case["random"])
    # A result that the seed cannot change is not redone when it changes, so it must not name it.
    dataset.attrs["seed"] = storable_seed(case["seed"]) if "seed" in case.settings else "not used"
    return dataset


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


def _labels(problem: Problem, names: Mapping[str, list[str]]) -> dict[str, Variable]:
    axes = ["state", "action", "output"] if problem.is_structured else ["state", "action"]
    return {axis: variable(axis, names[axis], f"name of the {axis}") for axis in axes}


def stored_problem(dataset: xr.Dataset) -> Problem:
    names = ("G", "H", "Q", "R", "s0_mean", "s0_cov", "action_scale", "outputs", "mask")
    arrays: dict[str, Any] = {name: dataset[name].values for name in names if name in dataset}
    numbers = {k: dataset.attrs[k] for k in ("horizon", "discount", "memory") if k in dataset.attrs}
    return Problem(**arrays, **numbers)


def stored_noise(dataset: xr.Dataset) -> Noise:
    return noise_from_settings(json.loads(dataset.attrs["noise"]))


def checksum(dataset: xr.Dataset) -> str:
    """SHA-256 over each numeric variable's name and little-endian doubles, in order of name."""
    digest = hashlib.sha256()
    for name in sorted(map(str, dataset.variables)):
        values = dataset[name].values
        if values.dtype.kind in "biuf":
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(values, dtype="<f8").data)
    return digest.hexdigest()
