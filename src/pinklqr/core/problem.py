"""The linear-quadratic problem."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.core import limits
from pinklqr.core.arrays import (
    Array,
    as_array,
    as_count,
    as_matrix,
    as_number,
    as_positive,
    as_semidefinite,
    as_vector,
)


@dataclass(frozen=True, init=False, eq=False)
class Problem:
    """s[t+1] = G s[t] + H a[t],  a[t] = −K y[t] + ε[t],  J = Σ_{t=0..T} γᵗ (sᵀQs + aᵀRa).

    With n states and m actions, G and Q are (n, n), H is (n, m) and R is (m, m). Q, R and `s0_cov`
    may be a number or a diagonal. With neither `s0_mean` nor `s0_cov`, s[0] ~ N(0, I); with one,
    the other is zero. `action_scale` multiplies every noise's σ, and `discount` is γ.

    The policy sees y = s, unless `outputs` (p, n) says y = outputs · s. Gains are then (m, p).
    `mask` (m, p) is 1 for the entries of a gain that are free, and 0 for those fixed at zero.
    """

    G: Array
    H: Array
    Q: Array
    R: Array
    horizon: int
    s0_mean: Array
    s0_cov: Array
    action_scale: Array
    discount: float
    outputs: Array
    mask: Array

    def __init__(
        self,
        G: ArrayLike,
        H: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        horizon: int = 30,
        s0_mean: ArrayLike | None = None,
        s0_cov: ArrayLike | None = None,
        action_scale: ArrayLike = 1.0,
        discount: float = 1.0,
        outputs: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        G, H = as_plant(G, H)
        n, m = H.shape
        horizon = as_count("horizon", horizon, 1, limits.HORIZON)
        limits.require(
            "(horizon + 1) × (states + actions)²",
            (horizon + 1) * (n + m) ** 2,
            limits.MOMENT_ENTRIES,
            "Shorten the horizon.",
        )
        if s0_cov is None:
            s0_cov = 1.0 if s0_mean is None else 0.0
        outputs = np.eye(n) if outputs is None else as_outputs("outputs", outputs, n)
        shape = (m, len(outputs))
        mask = np.ones(shape) if mask is None else np.where(np.asarray(mask), mask, 0.0)
        values = {
            "G": G,
            "H": H,
            "Q": as_semidefinite("Q", Q, n),
            "R": as_semidefinite("R", R, m, definite=True),
            "horizon": horizon,
            "s0_mean": as_vector("s0_mean", 0.0 if s0_mean is None else s0_mean, n, "state"),
            "s0_cov": as_semidefinite("s0_cov", s0_cov, n),
            "action_scale": as_vector("action_scale", action_scale, m, "action"),
            "discount": as_number("discount", as_positive("discount", discount), 0, 1),
            "outputs": outputs,
            "mask": as_matrix("mask", mask, shape, "actions × outputs"),
        }
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)
        if (self.action_scale <= 0).any():
            raise ValueError("action_scale must be above zero. To silence an action, use sigma 0.")
        if not self.mask.any() or (self.mask * (1 - self.mask)).any():
            raise ValueError("mask must hold 1 for each free entry of the gain and 0 elsewhere.")

    @classmethod
    def from_state_space(
        cls, system: Any, Q: ArrayLike, R: ArrayLike, dt: float | None = None, **settings: Any
    ) -> Self:
        """From a python-control or SciPy state-space object; a continuous one needs the step `dt`.

        Only its A and B are used. `settings` are the further arguments of `Problem`.
        """
        if not all(hasattr(system, name) for name in ("A", "B", "dt")):
            raise ValueError("system must be a state-space object. Convert it with its to_ss().")
        if system.dt:
            if dt is not None and system.dt is not True and dt != system.dt:
                raise ValueError(f"system is already discrete with step {system.dt}. Drop dt.")
            return cls(system.A, system.B, Q, R, **settings)
        if dt is None:
            raise ValueError("system is not discrete. Give dt, the time that an action is held.")
        return cls(*discretise(system.A, system.B, dt), Q, R, **settings)

    def unchecked(self, **arrays: Array) -> Self:
        """A copy with these fields replaced, for arrays derived from ones that were checked."""
        derived = copy(self)
        vars(derived).update(arrays)
        return derived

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
    def step_weights(self) -> Array:
        """γᵗ, (T+1,)."""
        if self.discount == 1:
            return np.ones(self.steps)
        return self.discount ** np.arange(self.steps, dtype=float)

    @property
    def is_structured(self) -> bool:
        return not (self.mask.all() and np.array_equal(self.outputs, np.eye(self.states)))

    def state_gain(self, K: ArrayLike) -> Array:
        """K · outputs, (m, n): a user's gain, checked, as it acts on the state."""
        axes = "actions × outputs" if self.is_structured else "actions × states"
        K = as_matrix("K", K, (self.actions, len(self.outputs)), axes)
        if K[self.mask == 0].any():
            raise ValueError("K must be zero where mask is zero.")
        return K @ self.outputs


def as_plant(G: ArrayLike, H: ArrayLike, names: str = "GH") -> tuple[Array, Array]:
    """G (n, n) and H (n, m), checked. A flat H is one column, or one row if there is one state."""
    G, H = np.atleast_2d(as_array(names[0], G)), as_array(names[1], H)
    n = len(G)
    limits.require("The number of states", n, limits.STATES)
    G = as_matrix(names[0], G, (n, n), "states × states")
    if H.ndim < 2 and n in (1, H.size):
        H = H.reshape(n, -1)
    if H.ndim != 2 or len(H) != n:
        raise ValueError(
            f"{names[1]} must have shape ({n}, actions), a row per state; found {H.shape}."
        )
    limits.require("The number of actions", H.shape[1], limits.ACTIONS)
    return G, H


def as_outputs(name: str, value: ArrayLike, states: int) -> Array:
    rows = np.atleast_2d(as_array(name, value))
    return as_matrix(name, rows, (len(rows), states), "a column per state")


def discretise(A: ArrayLike, B: ArrayLike, dt: float) -> tuple[Array, Array]:
    """G and H of ds/dt = A s + B a, with a held for dt: [G H; 0 I] = exp([A B; 0 0] dt)."""
    from scipy.linalg import expm

    A, B = as_plant(A, B, "AB")
    n, m = B.shape
    with np.errstate(all="ignore"):
        held = expm(np.block([[A, B], [np.zeros((m, n + m))]]) * as_positive("dt", dt))
    if not np.isfinite(held).all():
        raise ValueError("exp(A dt) overflows. Check the units of A and dt.")
    return held[:n, :n], held[:n, n:]
