"""The linear system that a `Problem` is compiled to, on which every answer is computed:

    x[t+1] = G x[t] + H a[t] + w[t]        a[t] = −K outputs x[t] + ε[t]

Its state x holds the problem's own state s, and whatever else has a memory, such as the actions
that are on their way. Each signal is a linear map of x, so nothing that takes a system needs to
know what x holds, or in which coordinates.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, Indices, as_matrix, square_root

SIGNALS = ("to_states", "to_sensor_noise", "to_sensed", "to_applied", "constraint_matrix")


class Matrices:
    """What a problem and its system both have. `Problem` says what each means."""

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
    mask: Array
    state_limits: Array
    action_limits: Array
    constraint_matrix: Array
    constraint_limits: Array
    horizon: int
    discount: float
    clips_once: bool
    saturation_fails: bool

    @property
    def states(self) -> int:
        return self.H.shape[0]

    @property
    def actions(self) -> int:
        return self.H.shape[1]

    @property
    def steps(self) -> int:
        """T+1: the number of cost terms and of noise samples."""
        return self.horizon + 1

    @property
    def s0_moment(self) -> Array:
        """E[s0 s0ᵀ], (n, n)."""
        return self.s0_cov + np.outer(self.s0_mean, self.s0_mean)

    @property
    def joint_weight(self) -> Array:
        """[[Q, N], [Nᵀ, R]]."""
        return np.block([[self.Q, self.N], [self.N.T, self.R]])

    @property
    def final_weight(self) -> Array:
        """γᵀ⁺¹ Q_final."""
        return self.discount**self.steps * self.Q_final

    @cached_property
    def step_weights(self) -> Array:
        """γᵗ, (T+1,)."""
        if self.discount == 1:
            return np.ones(self.steps)
        return self.discount ** np.arange(self.steps, dtype=float)

    @property
    def is_structured(self) -> bool:
        """Whether `outputs` or `mask` restrict the gain: static output feedback."""
        return not (self.mask.all() and np.array_equal(self.outputs, np.eye(self.states)))

    @property
    def sees_state(self) -> bool:
        """Whether a gain is free, with a column for each of the problem's own states."""
        return bool(self.mask.all()) and len(self.outputs) == self.state_limits.shape[-1]

    @property
    def noisy_states(self) -> Indices:
        """Those that have process noise."""
        return np.flatnonzero(np.diag(self.process_cov))

    @property
    def process_root(self) -> Array:
        """F with F Fᵀ = process_cov, (n, noisy states), so that no more is drawn than needed."""
        return square_root(self.process_cov)[:, self.noisy_states]

    @property
    def has_limits(self) -> bool:
        return self.can_terminate or bool(np.isfinite(self.action_limits).any())

    @property
    def bounds_policy(self) -> bool:
        """Whether −K s may be clipped before the noise is added."""
        return not self.clips_once and bool(np.isfinite(self.action_limits).any())

    @property
    def can_terminate(self) -> bool:
        """Whether it has a state limit or a constraint, either of which ends an episode."""
        return any(np.isfinite(pair).any() for pair in (self.state_limits, self.constraint_limits))

    @property
    def box(self) -> Array:
        """The low and high limit of the problem's own (s, a) at each step, (2, T+1, ·)."""
        sides = (
            pair.reshape(2, -1, pair.shape[-1]) for pair in (self.state_limits, self.action_limits)
        )
        return np.dstack([np.broadcast_to(p, (2, self.steps, p.shape[-1])) for p in sides])

    def broken_constraints(self, z: Array) -> NDArray[np.bool_]:
        """Whether each column of z = (s, a), (…, n+m, episodes), breaks a constraint."""
        values, (low, high) = self.constraint_matrix @ z, self.constraint_limits[..., None]
        return np.any((values < low) | (values > high), axis=-2)

    def checked_gain(self, K: ArrayLike) -> Array:
        """A user's gain as a matrix, (m, p)."""
        axes = "actions × states" if self.sees_state else "actions × outputs"
        K = as_matrix("K", K, (self.actions, len(self.outputs)), axes)
        if K[self.mask == 0].any():
            raise ValueError("K must be zero where mask is zero.")
        return K


@dataclass(frozen=True, eq=False, repr=False, init=False)
class LinearSystem(Matrices):
    """The costs, the start and `constraint_matrix` are on x, and `state_limits` on s.

    As it is compiled, x begins with s and ends with the sensor noise v.
    """

    to_states: Array  # s from x
    to_sensor_noise: Array  # v from x
    to_sensed: Array  # what a critic sees, from x
    to_applied: Array  # the action u that reaches the plant, from (x, a)

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    def but(self, **changes: Any) -> Self:
        """A copy with these values. Unlike `Problem`, it takes no number for a matrix."""
        for name, value in changes.items():
            if np.ndim(value) != np.ndim(getattr(self, name)) and "limits" not in name:
                raise TypeError(f"A system takes {name} in full, and not abbreviated.")
        values = {key: value for key, value in vars(self).items() if key != "step_weights"}
        return type(self)(**values | changes)

    def signals_in(self, T: Array) -> dict[str, Array]:
        """The maps to the signals, from coordinates z with x = T z."""
        maps = {name: getattr(self, name) for name in SIGNALS}
        return {name: np.hstack([M[:, : len(T)] @ T, M[:, len(T) :]]) for name, M in maps.items()}

    def without_limits(self) -> Self:
        names = "state_limits", "action_limits", "constraint_limits"
        none = np.array([[-np.inf], [np.inf]])
        return self.but(**{k: none.repeat(getattr(self, k).shape[-1], axis=1) for k in names})

    @property
    def stays_at_origin(self) -> bool:
        """Whether the state is zero throughout, under any gain, unless noise is added to a."""
        return not (self.s0_moment.any() or self.process_cov.any())

    def state_gain(self, K: ArrayLike) -> Array:
        """K · outputs: a user's gain, checked, as it acts on x."""
        return self.checked_gain(K) @ self.outputs
