"""One experiment on one system: plain settings, and the objects that they describe."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pinklqr.core.arrays import Array, as_matrix
from pinklqr.core.batches import Cells, as_axis, sweep
from pinklqr.core.default_gain import default_gain
from pinklqr.core.noise import Noise, noise_from_settings, noise_settings
from pinklqr.core.plants import pd_problem, random_plant
from pinklqr.core.problem import Problem, discretise

PROBLEM_KEYS = ("horizon", "s0_mean", "s0_cov", "action_scale", "discount", "outputs", "mask")


@dataclass(frozen=True)
class Case:
    """`settings` holds only what the user declared, never a computed float, so that it hashes
    the same on every machine."""

    settings: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    @cached_property
    def plant(self) -> Problem:
        """The problem as declared, before PD control extends its state."""
        given = self.settings
        if "continuous" in given:
            G, H = discretise(**given["continuous"])
        elif "random" in given:
            G, H = random_plant(**given["random"])
        else:
            G, H = given["G"], given["H"]
        options = {key: given[key] for key in PROBLEM_KEYS if key in given}
        return Problem(G, H, given["Q"], given["R"], **options)

    @cached_property
    def problem(self) -> Problem:
        return pd_problem(self.plant, **self["pd"]) if "pd" in self.settings else self.plant

    @property
    def gain_source(self) -> str:
        if "K" in self.settings:
            return "given gain"
        return "default gain" if self.problem.is_structured else "LQR gain"

    @cached_property
    def K(self) -> Array:
        problem = self.problem
        if "K" in self.settings:
            problem.state_gain(self["K"])
            return as_matrix("K", self["K"], (problem.actions, len(problem.outputs)), "")
        return default_gain(problem)

    @cached_property
    def noise(self) -> Noise:
        return noise_from_settings(self["noise"])

    @cached_property
    def schemes(self) -> dict[str, Noise]:
        return {name: noise_from_settings(noise) for name, noise in self["schemes"]}

    @cached_property
    def axes(self) -> dict[str, Array]:
        return {name: _expand(name, axis) for name, axis in self["sweep"]}

    @cached_property
    def cells(self) -> Cells:
        return sweep(self.noise, self.axes)

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The labels of states, actions and the policy's inputs."""
        names = default_names(self.problem)
        for axis, size in (("state", self.plant.states), ("action", self.plant.actions)):
            given = self.settings.get(f"{axis}_names", names[axis][:size])
            if len(given) != size or len(set(given)) != size:
                raise ValueError(f"{axis}_names must be {size} different names; found {given}.")
            names[axis] = list(given)
        if "pd" in self.settings:
            count = self.problem.states - self.plant.states
            suffixes = [""] if count == 1 else [f" {i + 1}" for i in range(count)]
            names["state"] += [f"previous PD position{suffix}" for suffix in suffixes]
            names["output"] = [f"{term}{suffix}" for term in ("Kp", "Kd") for suffix in suffixes]
        return names

    @property
    def recommend_options(self) -> dict[str, Any]:
        return {key: self[key] for key in ("budget", "beta_range", "of", "part", "length")}

    def seed_for(self, noise: Noise, purpose: str) -> list[int]:
        return keyed_seed(self["seed"], purpose, self.settings.get("system", ""), noise)


def keyed_seed(seed: int, purpose: str, system: str, noise: Noise) -> list[int]:
    """A seed that no other system or noise affects, so adding one leaves the other draws alone."""
    key = json.dumps([str(seed), purpose, system, noise_settings(noise)], sort_keys=True)
    return np.frombuffer(hashlib.sha256(key.encode()).digest(), dtype="<u4").tolist()


def default_names(problem: Problem) -> dict[str, list[str]]:
    sizes = {"state": problem.states, "action": problem.actions, "output": len(problem.outputs)}
    letters = {"state": "s", "action": "a", "output": "y"}
    return {axis: [f"{letters[axis]}{i + 1}" for i in range(size)] for axis, size in sizes.items()}


def _expand(name: str, axis: list[float] | dict[str, Any]) -> Array:
    if isinstance(axis, list):
        return np.sort(as_axis(name, axis))
    values = np.linspace(axis["start"], axis["stop"], axis["num"])
    values[np.abs(values) < 1e-14 * np.abs(values).max()] = 0.0
    return np.sort(as_axis(name, values))


def describe_setting(problem: Problem, gain_source: str | None) -> str:
    """The gain, start and horizon in a line, as every output states them."""
    n = problem.plant_states
    mean, covariance = problem.s0_mean[:n], problem.s0_cov[:n, :n]
    if not mean.any():
        centre = "0"
    elif len(mean) <= 6:
        centre = f"({', '.join(f'{value:g}' for value in mean)})"
    else:
        centre = f"μ with |μ| = {np.linalg.norm(mean):.3g}"
    if not covariance.any():
        start = f"s₀ = {centre}"
    elif np.array_equal(covariance, covariance[0, 0] * np.eye(len(mean))):
        start = f"s₀ ~ N({centre}, {'' if covariance[0, 0] == 1 else f'{covariance[0, 0]:g} '}I)"
    else:
        start = f"s₀ ~ N({centre}, Σ₀ with trace {np.trace(covariance):.3g})"
    discount = f"γ = {problem.discount:g}" if problem.discount < 1 else None
    return ", ".join(filter(None, [gain_source, start, f"T = {problem.horizon}", discount]))
