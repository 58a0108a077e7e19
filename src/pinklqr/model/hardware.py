"""Action delay, actuator lag and sensor noise, by state augmentation:

    a[t] = −K (y[t] + v[t]) + ε[t]        v[t] ~ N(0, sensor_cov), white
    u[t] = lag · u[t−1] + (1 − lag) · a[t − delay]        a and u are zero before the start
    s[t+1] = G s[t] + H u[t] + w[t]

The system's state is x = (s, a[t−1], …, a[t−delay], u[t−1], v[t]). It has only the entries of u
that lag, and v only if there is sensor noise. The gain is static output feedback on it.
"""

from collections.abc import Mapping

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_number, as_semidefinite, as_vector
from pinklqr.model.system import LinearSystem, Matrices

HARDWARE = ("action_delay", "actuator_lag", "sensor_cov")


class Plant(Matrices):
    """A problem with its hardware, before that is compiled. `Problem` says what each means."""

    action_delay: int
    actuator_lag: Array
    sensor_cov: Array
    memory: int

    @property
    def has_late_actions(self) -> bool:
        """Whether it has a delay or a lag."""
        return bool(self.action_delay or self.actuator_lag.any())

    @property
    def is_ideal(self) -> bool:
        """Whether it has no delay, no lag and no sensor noise."""
        return not (self.has_late_actions or self.sensor_cov.any())

    @property
    def plant_states(self) -> int:
        """How many first states are the plant's. The others come from `add_states`."""
        return self.states - self.memory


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


def hardware_states(problem: Plant) -> tuple[int, int, int]:
    """How many states the delay, the lag and the sensor noise each add."""
    sensors = len(problem.sensor_cov) * bool(problem.sensor_cov.any())
    return problem.action_delay * problem.actions, int(sum(problem.actuator_lag > 0)), sensors


def require_room(problem: Plant) -> None:
    """Raise ValueError if its system would be too large."""
    states = problem.states + sum(hardware_states(problem))
    what, remedy = "with those that delay, lag and sensor noise add", "Use a longer step."
    limits.require(f"The number of states, {what},", states, limits.STATES, remedy)
    entries = problem.steps * (states + problem.actions) ** 2
    limits.require(
        f"(horizon + 1) × (states + actions)², {what},", entries, limits.MOMENT_ENTRIES, remedy
    )


def in_words(problem: Plant) -> list[str]:
    """A few words on each of the three that the problem has."""
    delay, lags, sensors = problem.action_delay, problem.actuator_lag, np.diag(problem.sensor_cov)

    def span(values: Array) -> str:
        return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values))))

    words = f"delay {delay}", f"lag {span(lags)}", f"sensor variance {span(sensors)}"
    return [text for text, count in zip(words, hardware_states(problem), strict=True) if count]


def applied_actions(problem: Plant, commanded: Array) -> Array:
    """u from a, both (episodes, T+1, m)."""
    from scipy.signal import lfilter

    late = np.pad(commanded, [(0, 0), (problem.action_delay, 0), (0, 0)])[:, : problem.steps]
    lags = enumerate(problem.actuator_lag)
    return np.dstack([lfilter([1 - lag], [1, -lag], late[..., j]) for j, lag in lags])


def compiled(problem: Plant) -> LinearSystem:
    """Each signal is first a linear function of (x, a): a matrix with a row per entry."""
    m, lag, lags = problem.actions, problem.actuator_lag[:, None], problem.actuator_lag > 0
    edges = np.cumsum([problem.states, *hardware_states(problem)])
    size, values = edges[-1], {name: getattr(problem, name) for name in Matrices.__annotations__}
    s, pending, previous, v, a = np.split(np.eye(size + m), edges)
    queue = np.vstack([a, pending])  # a[t], a[t−1], …, a[t−delay]
    u = (1 - lag) * queue[-m:]
    u[lags] += lag[lags] * previous
    values |= {"to_states": s[:, :size], "to_sensor_noise": v[:, :size], "to_applied": u}
    if size == problem.states:
        return LinearSystem(**values, to_sensed=s[:, :size])

    y, stored_noise = problem.outputs @ s, 0 * s
    if len(v):
        y += _noise_onto_outputs(problem) @ v
        stored_noise[problem.plant_states :] = v[: problem.memory]
    following = problem.G @ s + problem.H @ u + stored_noise
    G, H = np.hsplit(np.vstack([following, queue[:-m], u[lags], 0 * v]), [size])
    constraint_matrix = problem.constraint_matrix @ np.vstack([s, u])
    s, v, y = s[:, :size], v[:, :size], y[:, :size]
    sensor_cov = problem.sensor_cov[: len(v), : len(v)]
    first = v.T + G @ v.T  # v[0] is also in the first position that PD control stores
    arrays = {
        "G": G,
        "H": H,
        "outputs": y,
        "Q": s.T @ problem.Q @ s,
        "N": s.T @ problem.N,
        "Q_final": s.T @ problem.Q_final @ s,
        "process_cov": s.T @ problem.process_cov @ s + v.T @ sensor_cov @ v,
        "s0_mean": s.T @ problem.s0_mean,
        "s0_cov": s.T @ problem.s0_cov @ s + first @ sensor_cov @ first.T,
        "constraint_matrix": constraint_matrix,
        # A critic never sees pending actions. Under a structured gain it sees s and v apart.
        "to_sensed": np.vstack([s, v]) if problem.is_structured else y,
    }
    return LinearSystem(**values | {name: np.ascontiguousarray(M) for name, M in arrays.items()})


def _noise_onto_outputs(problem: Plant) -> Array:
    """PD control measures the position, and so stores that noise and differentiates it."""
    n, p, identity = problem.plant_states, problem.memory, np.eye(len(problem.sensor_cov))
    if not p:
        return identity
    onto_outputs = np.vstack([identity, -problem.outputs[p:, n:]])
    as_pd = onto_outputs @ problem.G[n:, :n]
    if len(as_pd) != len(problem.outputs) or not np.allclose(as_pd, problem.outputs[:, :n], atol=0):
        raise ValueError("With added states, sensor_cov needs the outputs of PD control.")
    return onto_outputs
