"""Action delay, actuator lag and sensor noise, by state augmentation:

    a[t] = −K (y[t] + v[t]) + ε[t]        v[t] ~ N(0, sensor_cov), white
    u[t] = lag · u[t−1] + (1 − lag) · a[t − delay]        a and u are zero before the start
    s[t+1] = G s[t] + H u[t] + w[t]

The augmented state is x = (s, a[t−1], …, a[t−delay], u[t−1], v[t]). It has only the entries of u
that lag, and v only if there is sensor noise. The gain is static output feedback on it.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_number, as_semidefinite, as_vector

if TYPE_CHECKING:
    from pinklqr.model.problem import Problem

HARDWARE = ("action_delay", "actuator_lag", "sensor_cov")


def as_delay(value: object) -> int:
    steps = as_number("action_delay", value, 0)
    if not steps.is_integer():
        raise ValueError(
            f"action_delay counts whole steps, and is not {steps:g}. Divide a time by the step, "
            "and round it."
        )
    return int(steps)


def hardware_arrays(given: Mapping[str, Array], actions: int, sensors: int) -> dict[str, Array]:
    """actuator_lag (m,) and sensor_cov (sensors, sensors), checked."""
    lag = as_vector("actuator_lag", given.get("actuator_lag", 0), actions, "action")
    sensor_cov: Array = np.zeros((sensors, sensors))
    if ((lag < 0) | (lag >= 1)).any():
        raise ValueError(
            "actuator_lag is the share of the applied action that lasts to the next step, from 0 "
            "to below 1. For a time constant τ and a step dt, it is exp(−dt/τ)."
        )
    if "sensor_cov" in given:
        sensor_cov = as_semidefinite("sensor_cov", given["sensor_cov"], sensors)
    return {"actuator_lag": lag, "sensor_cov": sensor_cov}


def hardware_states(problem: Problem) -> tuple[int, int, int]:
    """How many states the delay, the lag and the sensor noise each add."""
    sensors = len(problem.sensor_cov) * bool(problem.sensor_cov.any())
    return problem.action_delay * problem.actions, int(sum(problem.actuator_lag > 0)), sensors


def require_room(problem: Problem) -> None:
    """Raise ValueError if the augmented problem would be too large."""
    states = problem.states + sum(hardware_states(problem))
    what, remedy = "with those that delay, lag and sensor noise add", "Use a longer step."
    limits.require(f"The number of states, {what},", states, limits.STATES, remedy)
    entries = problem.steps * (states + problem.actions) ** 2
    limits.require(
        f"(horizon + 1) × (states + actions)², {what},", entries, limits.MOMENT_ENTRIES, remedy
    )


def in_words(problem: Problem) -> list[str]:
    """A few words on each of the three that the problem has."""
    delay, lags, sensors = problem.action_delay, problem.actuator_lag, np.diag(problem.sensor_cov)

    def span(values: Array) -> str:
        return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values))))

    words = f"delay {delay}", f"lag {span(lags)}", f"sensor variance {span(sensors)}"
    return [text for text, count in zip(words, hardware_states(problem), strict=True) if count]


def applied_actions(problem: Problem, commanded: Array) -> Array:
    """u from a, both (episodes, T+1, m)."""
    from scipy.signal import lfilter

    late = np.pad(commanded, [(0, 0), (problem.action_delay, 0), (0, 0)])[:, : problem.steps]
    lags = enumerate(problem.actuator_lag)
    return np.dstack([lfilter([1 - lag], [1, -lag], late[..., j]) for j, lag in lags])


class Augmentation:
    """Each signal as a linear function of (x, a): a matrix with a row per entry."""

    def __init__(self, problem: Problem) -> None:
        self.problem, m, lag = problem, problem.actions, problem.actuator_lag[:, None]
        edges = np.cumsum([problem.states, *hardware_states(problem)])
        self.size, lags = edges[-1], problem.actuator_lag > 0
        self.s, pending, previous, self.v, self.a = np.split(np.eye(self.size + m), edges)
        queue = np.vstack([self.a, pending])  # a[t], a[t−1], …, a[t−delay]
        self.u = (1 - lag) * queue[-m:]
        self.u[lags] += lag[lags] * previous
        self.y, self.stored_noise = problem.outputs @ self.s, 0 * self.s
        if len(self.v):
            self._add_sensor_noise()
        following = problem.G @ self.s + problem.H @ self.u + self.stored_noise
        self.dynamics = np.vstack([following, queue[:-m], self.u[lags], 0 * self.v])

    @property
    def sensors(self) -> slice:
        """Where v lies in x."""
        return slice(self.size - len(self.v), self.size)

    def _add_sensor_noise(self) -> None:
        """PD control measures the position, and so stores that noise and differentiates it."""
        problem, (n, p) = self.problem, (self.problem.plant_states, self.problem.memory)
        onto_outputs = np.eye(len(self.v))
        if p:
            onto_outputs = np.vstack([onto_outputs, -problem.outputs[p:, n:]])
            self.stored_noise[n:] = self.v
            as_pd = onto_outputs @ problem.G[n:, :n]
            if len(as_pd) != len(self.y) or not np.allclose(as_pd, problem.outputs[:, :n], atol=0):
                raise ValueError("With added states, sensor_cov needs the outputs of PD control.")
        self.y += onto_outputs @ self.v

    @property
    def first_noise(self) -> Array:
        """How v[0] enters x[0], (size, sensors): also as the first stored position."""
        return (self.v + self.v @ self.stored_noise.T @ self.s)[:, : self.size].T

    def arrays(self) -> dict[str, Array]:
        """Those arguments of the augmented problem that differ from the problem's own."""
        problem, size = self.problem, self.size
        s, v, first = self.s[:, :size], self.v[:, :size], self.first_noise
        sensor_cov = problem.sensor_cov[: len(v), : len(v)]
        low_high = problem.state_limits
        unlimited = np.full((*low_high.shape[1:-1], size - len(s)), np.inf)
        return {
            "G": self.dynamics[:, :size],
            "H": self.dynamics[:, size:],
            "outputs": self.y[:, :size],
            "Q": s.T @ problem.Q @ s,
            "N": s.T @ problem.N,
            "Q_final": s.T @ problem.Q_final @ s,
            "process_cov": s.T @ problem.process_cov @ s + v.T @ sensor_cov @ v,
            "s0_mean": s.T @ problem.s0_mean,
            "s0_cov": s.T @ problem.s0_cov @ s + first @ sensor_cov @ first.T,
            "state_limits": np.concatenate([low_high, [-unlimited, unlimited]], axis=-1),
            "constraint_matrix": problem.constraint_matrix @ np.vstack([self.s, self.u]),
        }
