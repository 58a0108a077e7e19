"""The problem as a result file states it, with n states, m actions and p outputs:

    a[t] = −K (outputs s[t] + v[t]) + ε[t]
    u[t] = actuator_lag ∘ u[t−1] + (1 − actuator_lag) ∘ a[t − action_delay]
    s[t+1] = G s[t] + H u[t] + w[t]
    J = Σ_{t=0..T} γᵗ (sᵀQs + 2 sᵀNa + aᵀRa) + γᵀ⁺¹ s[T+1]ᵀ Q_final s[T+1]

where s[0] ~ N(s0_mean, s0_cov), w ~ N(0, process_cov), v ~ N(0, sensor_cov), T is `horizon` and γ
is `discount`. Before the start, a and u are zero. Constraints are on (s, u).

Under PD control v is on the measured position, which enters both outputs and is what the controller
stores. The first stored position is the first measured one.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from decimal import Context, Decimal, localcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from xarray import Dataset

Array = NDArray[Any]  # of floats, or of Decimals where floats lose too many digits


@dataclass(frozen=True)
class StoredProblem:
    G: Array
    H: Array
    Q: Array
    R: Array
    N: Array
    Q_final: Array
    process_cov: Array
    s0_mean: Array
    s0_cov: Array
    action_scale: Array
    outputs: Array
    mask: Array  # 1 at the free entries of K
    actuator_lag: Array  # (m,)
    sensor_cov: Array  # (0, 0) without sensor noise
    horizon: int
    discount: float = 1.0
    action_delay: int = 0
    is_structured: bool = False  # by outputs, a mask or PD control
    state_names: tuple[str, ...] = ()
    memory: int = 0  # how many of the last states belong to the controller
    clips_once: bool = False
    saturation_fails: bool = False
    state_limits: Array | None = None
    action_limits: Array | None = None
    constraint_matrix: Array | None = None
    constraint_limits: Array | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        n, m = dataset["H"].shape
        values: dict[str, Any] = {"outputs": np.eye(n), "mask": np.ones((m, n))}
        values |= {"N": np.zeros((n, m)), "actuator_lag": np.zeros(m), "sensor_cov": np.eye(0)}
        values |= dict.fromkeys(["Q_final", "process_cov"], np.zeros((n, n)))
        for name in (field.name for field in fields(cls)):
            if name in dataset:
                values[name] = dataset[name].values
            elif name in dataset.attrs:
                values[name] = np.asarray(dataset.attrs[name]).item()
        values["is_structured"] = "outputs" in dataset
        values["state_names"] = tuple(dataset["state"].values.tolist())
        return cls(**values)

    @property
    def steps(self) -> int:
        return self.horizon + 1

    @property
    def sensors(self) -> int:
        """The size of v, which is 0 without sensor noise."""
        return len(self.sensor_cov)

    @cached_property
    def has_late_actions(self) -> bool:
        return bool(self.action_delay or self.actuator_lag.any())

    @property
    def bounds_policy(self) -> bool:
        """Whether the feedback is clipped before additive noise is added, and then again."""
        return self.action_limits is not None and not self.clips_once

    @cached_property
    def stage_weight(self) -> Array:
        """The matrix of one step's cost, as a quadratic form in (s, a)."""
        return np.block([[self.Q, self.N], [self.N.T, self.R]])

    def limits(self) -> Array:
        """The low and the high limit of (s, a) at each step, (2, T+1, n+m)."""
        n, m = self.H.shape
        box = np.full((2, self.steps, n + m), np.inf) * [[[-1]], [[1]]]
        for pair, part in ((self.state_limits, box[..., :n]), (self.action_limits, box[..., n:])):
            if pair is not None:
                part[:] = pair if pair.ndim == 3 else pair[:, None]
        return box

    def limited_rows(self) -> tuple[Array, Array]:
        """The map from (s, a) to itself and then the k constraints, (n+m+k, n+m), and the low and
        the high limit of each at each step, (2, T+1, n+m+k)."""
        identity, box = np.eye(sum(self.H.shape)), self.limits()
        if self.constraint_matrix is None or self.constraint_limits is None:
            return identity, box
        limits = self.constraint_limits[:, None].repeat(self.steps, axis=1)
        return np.vstack([identity, self.constraint_matrix]), np.dstack([box, limits])

    def with_constraints(self, paths: Array) -> Array:
        """Paths of (s, a), (…, T+1, n+m), with the value of each constraint appended."""
        if self.constraint_matrix is None:
            return paths
        s, a = np.split(paths, [len(self.G)], axis=-1)
        z = np.concatenate([s, self.applied(a)], axis=-1) if self.has_late_actions else paths
        return np.concatenate([paths, z @ self.constraint_matrix.T], axis=-1)

    @property
    def is_action(self) -> Array:
        """Which of the `limited_rows` saturate. The others end the episode."""
        (n, m), rows = self.H.shape, np.arange(len(self.limited_rows()[0]))
        return (n <= rows) & (rows < n + m)

    def closed_loop(self, gains: Array) -> tuple[Array, Array, Array]:
        """K on the state, C = G − HK and W = Q − NK − KᵀNᵀ + KᵀRK, for gains (…, m, p).

        It knows no delay or lag: the real loop is that of the problem's `system`.
        """
        K = gains @ self.outputs
        return K, self.G - self.H @ K, self.Q - self.N @ K - K.mT @ self.N.T + K.mT @ self.R @ K

    def spectral_radius(self, gains: Array) -> Array:
        _, C, _ = self.system.closed_loop(gains)
        return np.abs(np.linalg.eigvals(C)).max(axis=-1)

    # Sensors and actuators

    def measured(self, states: Array, v: Array) -> Array:
        """The policy's input (…, p), in the states (…, n) under the sensor noise (…, sensors)."""
        y = states @ self.outputs.T
        if not self.sensors:
            return y
        if not self.memory:
            return y + v
        # The derivative takes 1/dt of the new position, as it takes −1/dt of the stored one.
        return y + np.concatenate([v, -v @ self.outputs[self.memory :, -self.memory :].T], axis=-1)

    def feedback(self, gain: Array, states: Array, v: Array) -> Array:
        """The actions without exploration noise, (…, m)."""
        return -self.measured(states, v) @ gain.T

    def with_stored_noise(self, states: Array, v: Array) -> Array:
        """The states (…, n), with v (…, sensors) added to the position that PD control stores."""
        if not (self.memory and self.sensors):
            return states
        return states + v @ np.eye(len(self.G))[-self.memory :]

    def applied(self, actions: Array) -> Array:
        """The paths of u, for those of a, (…, T+1, m)."""
        if not self.has_late_actions:
            return actions
        return np.stack([*map(Actuator(self), np.moveaxis(actions, -2, 0))], axis=-2)

    @cached_property
    def system(self) -> StoredProblem:
        """The same problem without delay, lag or sensor noise, in the state

        x[t] = (s[t], v[t], u[t−1] if there is a lag, a[t−delay], …, a[t−1])
        """
        (n, m), lag = self.H.shape, self.actuator_lag
        sizes = [n, self.sensors, m * lag.any(), *[m] * self.action_delay]
        size = sum(sizes)
        # Each signal is a matrix (size + m, ·), which gives its value when (x, a) multiplies it.
        s, v, last_u, *queue = np.split(np.eye(size + m), np.cumsum(sizes), axis=1)
        u = lag * last_u + (1 - lag) * queue[0] if lag.any() else queue[0]
        next_s = self.with_stored_noise(s @ self.G.T + u @ self.H.T, v)
        G, H = np.hsplit(np.hstack([next_s, 0 * v, u[:, : sizes[2]], *queue[1:]]).T, [size])
        constraints = self.constraint_matrix
        if constraints is not None:
            constraints = constraints @ np.hstack([s, u]).T
        s, v = s[:size], v[:size]
        stored = self.with_stored_noise(np.zeros((self.sensors, n)), np.eye(self.sensors))
        first_v = v + s @ stored.T  # where v[0] is in x[0]
        no_limits = np.full((2, self.steps, size - n), np.inf) * [[[-1]], [[1]]]
        return replace(
            self,
            G=G,
            H=H,
            Q=s @ self.Q @ s.T,
            N=s @ self.N,
            Q_final=s @ self.Q_final @ s.T,
            process_cov=s @ self.process_cov @ s.T + v @ self.sensor_cov @ v.T,
            s0_mean=s @ self.s0_mean,
            s0_cov=s @ self.s0_cov @ s.T + first_v @ self.sensor_cov @ first_v.T,
            outputs=self.measured(s, v).T,
            state_limits=np.dstack([self.limits()[..., :n], no_limits]),
            constraint_matrix=constraints,
            action_delay=0,
            actuator_lag=np.zeros(m),
            sensor_cov=np.eye(0),
            memory=0,
        )


class Actuator:
    """A queue and a filter. Called with a[0], a[1], … in turn, (…, m), it gives u[0], u[1], …."""

    def __init__(self, problem: StoredProblem) -> None:
        self.problem, self.u = problem, np.zeros(len(problem.R))
        self.pending: deque[Array] = deque()

    def __call__(self, a: Array) -> Array:
        if not self.problem.has_late_actions:
            return a
        self.pending.append(a)
        is_due = len(self.pending) > self.problem.action_delay
        arriving = self.pending.popleft() if is_due else np.zeros_like(a)
        self.u = self.problem.actuator_lag * self.u + (1 - self.problem.actuator_lag) * arriving
        return self.u


# Second moments can lose every digit, and that must not pass for a wrong result.

Values = dict[str, Array]  # with an entry "cost"

MOST_DECIMAL_PRODUCTS = 3e7  # multiplications in decimal arithmetic that take some seconds


def like(example: Array, values: Any) -> Array:
    """The values in the example's arithmetic, since Decimals and floats do not mix."""
    values = np.asarray(values, dtype=float)
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(values)) if example.dtype == object else values


def with_enough_digits(
    compute: Callable[[StoredProblem], Values], problem: StoredProblem, products: float
) -> Values:
    """`compute` in floats if its cost survives a change of units, and with 120 digits if not.

    `products` is about how many multiplications it takes.
    """
    values = compute(problem)
    rescaled = _in_units(problem, np.linspace(1.1, 1.9, len(problem.G)) ** np.e)
    rescaled_cost = compute(replace(problem, **rescaled))["cost"]
    if np.isclose(rescaled_cost, values["cost"], rtol=1e-10, atol=0).all():
        return values
    if products > MOST_DECIMAL_PRODUCTS:
        return {name: np.full_like(value, np.nan) for name, value in values.items()}
    decimal = np.empty(0, object)
    matrices: dict[str, Any] = {name: like(decimal, getattr(problem, name)) for name in rescaled}
    with localcontext(Context(prec=120, traps=[])):
        values = compute(replace(problem, **matrices))
    return {name: value.astype(float) for name, value in values.items()}


def _in_units(problem: StoredProblem, u: Array) -> dict[str, Any]:
    """The problem's matrices for the state diag(u) s."""
    return {
        "G": problem.G * u[:, None] / u,
        "H": problem.H * u[:, None],
        "Q": problem.Q / u[:, None] / u,
        "R": problem.R,
        "N": problem.N / u[:, None],
        "Q_final": problem.Q_final / u[:, None] / u,
        "process_cov": problem.process_cov * u[:, None] * u,
        "s0_mean": problem.s0_mean * u,
        "s0_cov": problem.s0_cov * u[:, None] * u,
        "outputs": problem.outputs / u,
    }
