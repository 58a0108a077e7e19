"""The linear-quadratic problem."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import (
    Array,
    as_array,
    as_count,
    as_matrix,
    as_number,
    as_positive,
    as_semidefinite,
    as_vector,
)
from pinklqr.model.arguments import as_outputs, as_plant
from pinklqr.model.bounds import LIMITS, as_limits, as_pair
from pinklqr.model.fields import FIELDS, STATE, WEIGHT
from pinklqr.model.state_space import discretise

AS_BEFORE: Any = ...  # the default, or under dataclasses.replace what was given before
OPTIONAL = (FIELDS.keys() | LIMITS.keys()) - {"G", "H"}


class _Checked:
    """The full form of the arguments that may be abbreviated or left out."""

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


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem(_Checked):
    """s[t+1] = G s[t] + H a[t] + w[t] with a[t] = −K y[t] + ε[t], at the cost

        J = Σ_{t=0..T} γᵗ (sᵀQs + 2 sᵀNa + aᵀRa) + γᵀ⁺¹ s[T+1]ᵀ Q_final s[T+1]

    A square cost or covariance may be a number or a diagonal. `but` gives a changed copy.

    Parameters
    ----------
    G, H : (n, n) and (n, m) arrays
    Q, R, N : (n, n), (m, m) and (n, m) arrays
        [[Q, N], [Nᵀ, R]] is positive semidefinite. N is zero by default.
    horizon : int
        T.
    s0_mean, s0_cov : (n,) and (n, n) arrays
        With neither, s[0] ~ N(0, I); with one, the other is zero.
    action_scale : float, or one per action
        It multiplies every noise's σ.
    discount : float
        γ.
    outputs : (p, n) array
        The policy sees y = outputs · s, by default s. Gains are (m, p).
    mask : (m, p) array
        1 for the entries of a gain that are free, and 0 for those fixed at zero.
    Q_final, process_cov : (n, n) arrays
        w ~ N(0, process_cov). Both are zero by default.
    state_limits, action_limits : (low, high)
        Each side is a number, a vector, or a row per step, with ±inf for none. They change no cost:
        see `limit_risk`.
    saturation_fails : bool
        Whether a risk counts any saturated action as a failure: for a model that holds only so far.
    memory : int
        So many last states belong to the controller, as under `pd_problem`. They do not count
        towards coverage, and a start given for the plant alone is extended to them.

    Examples
    --------
    >>> pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=[10, 1], R=1, horizon=100)
    Problem(2 states, 1 actions, horizon=100)
    """

    # These are the fields that dataclasses.replace passes on. The other arguments travel as they
    # were given, so that a default is worked out afresh and never taken for the user's choice.
    G: Array
    H: Array
    horizon: int
    discount: float
    saturation_fails: bool
    memory: int
    _given: Mapping[str, Array]

    def __init__(
        self,
        G: ArrayLike,
        H: ArrayLike,
        Q: ArrayLike = AS_BEFORE,
        R: ArrayLike = AS_BEFORE,
        horizon: int = 30,
        s0_mean: ArrayLike | None = AS_BEFORE,
        s0_cov: ArrayLike | None = AS_BEFORE,
        action_scale: ArrayLike = AS_BEFORE,
        discount: float = 1.0,
        outputs: ArrayLike | None = AS_BEFORE,
        mask: ArrayLike | None = AS_BEFORE,
        *,
        N: ArrayLike | None = AS_BEFORE,
        Q_final: ArrayLike | None = AS_BEFORE,
        process_cov: ArrayLike | None = AS_BEFORE,
        state_limits: Any = AS_BEFORE,
        action_limits: Any = AS_BEFORE,
        saturation_fails: bool = False,
        memory: int = 0,
        _given: Mapping[str, Array] | None = None,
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
        new = {name: value for name, value in locals().items() if name in OPTIONAL}
        merged = {**(_given or {}), **{k: v for k, v in new.items() if v is not AS_BEFORE}}
        given = {
            k: as_pair(k, v) if k in LIMITS else as_array(k, v, booleans=k == "mask")
            for k, v in merged.items()
            if v is not None
        }
        if "Q" not in given or "R" not in given:
            raise ValueError("A problem needs both cost matrices, Q and R.")

        memory = as_count("memory", memory, 0, n - 1)
        sized = given | _without_memory(given, n - memory, memory)
        mean, covariance = _start(given, G[n - memory :, : n - memory])
        outputs = as_outputs("outputs", given.get("outputs", np.eye(n)), n)
        shape = (m, len(outputs))
        values = {
            "G": G,
            "H": H,
            **_weights(sized, n, m),
            "Q_final": as_semidefinite("Q_final", sized.get("Q_final", 0), n),
            "process_cov": as_semidefinite("process_cov", sized.get("process_cov", 0), n),
            "horizon": horizon,
            "s0_mean": mean,
            "s0_cov": covariance,
            "action_scale": as_vector("action_scale", given.get("action_scale", 1), m, "action"),
            "discount": as_number("discount", as_positive("discount", discount), 0, 1),
            "outputs": outputs,
            "mask": as_matrix(
                "mask", given.get("mask", np.ones(shape)), shape, "actions × outputs"
            ),
            **{
                name: as_limits(name, given.get(name), size, horizon + 1, free)
                for name, size, free in zip(LIMITS, (n, m), (memory, 0), strict=True)
            },
            "saturation_fails": bool(saturation_fails),
            "memory": memory,
            "_given": given,
        }
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)
        if (self.action_scale <= 0).any():
            raise ValueError("action_scale must be above zero. To silence an action, use sigma 0.")
        if not self.mask.any() or (self.mask * (1 - self.mask)).any():
            raise ValueError("mask must hold 1 for each free entry of the gain and 0 elsewhere.")

    def __repr__(self) -> str:
        return f"Problem({self.states} states, {self.actions} actions, horizon={self.horizon})"

    @classmethod
    def from_state_space(
        cls, system: Any, Q: ArrayLike, R: ArrayLike, dt: float | None = None, **settings: Any
    ) -> Self:
        """From a python-control or SciPy state-space object; a continuous one needs the step `dt`.

        Only its A and B are used. `settings` are the further arguments of `Problem`.
        """
        from scipy.signal import lti

        if not all(hasattr(system, name) for name in ("A", "B", "dt")):
            raise ValueError("system must be a state-space object. Convert it with its to_ss().")
        # SciPy says None for a continuous system, where python-control says 0.
        if system.dt is None and not isinstance(system, lti):
            raise ValueError(
                "system has dt=None, which leaves open whether it is continuous or discrete. "
                "Make it with dt=0 if continuous, or with its step if discrete."
            )
        if system.dt:
            if dt is not None and system.dt is not True and dt != system.dt:
                raise ValueError(f"system is already discrete with step {system.dt}. Drop dt.")
            return cls(system.A, system.B, Q, R, **settings)
        if dt is None:
            raise ValueError("system is not discrete. Give dt, the time that an action is held.")
        return cls(*discretise(system.A, system.B, dt), Q, R, **settings)

    def but(self, **changes: Any) -> Self:
        """The problem as if built with these arguments changed."""
        return replace(self, **changes)

    def without_limits(self) -> Self:
        """Limits that vary by step would not fit another horizon."""
        return self.but(state_limits=None, action_limits=None)

    @property
    def given(self) -> Mapping[str, Array]:
        """The arrays beside G and H that it was built with, without any default."""
        return self._given

    def unchecked(self, **arrays: Any) -> Self:
        """A copy with these values replaced, by ones derived from values that were checked."""
        derived = copy(self)
        vars(derived).pop("step_weights", None)
        vars(derived).update(arrays)
        return derived

    def padded(self, before: int, after: int) -> dict[str, Array]:
        """The arrays, with zeros for states that are added before and after the present ones."""
        return {
            name: np.pad(
                getattr(self, name),
                [(before, after) if axis in (STATE, WEIGHT) else (0, 0) for axis in field.axes],
            )
            for name, field in FIELDS.items()
        }

    @property
    def plant_states(self) -> int:
        return self.states - self.memory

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
        return not (self.mask.all() and np.array_equal(self.outputs, np.eye(self.states)))

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.state_limits).any() or np.isfinite(self.action_limits).any())

    @property
    def box(self) -> Array:
        """The low and high limit of (s, a) at each step, (2, T+1, n+m)."""
        sides = (
            pair.reshape(2, -1, pair.shape[-1]) for pair in (self.state_limits, self.action_limits)
        )
        return np.dstack([np.broadcast_to(p, (2, self.steps, p.shape[-1])) for p in sides])

    def state_gain(self, K: ArrayLike) -> Array:
        """K · outputs, (m, n): a user's gain, checked, as it acts on the state."""
        axes = "actions × outputs" if self.is_structured else "actions × states"
        K = as_matrix("K", K, (self.actions, len(self.outputs)), axes)
        if K[self.mask == 0].any():
            raise ValueError("K must be zero where mask is zero.")
        return K @ self.outputs


def _without_memory(given: Mapping[str, Array], own: int, memory: int) -> dict[str, Array]:
    """A cost or process noise that is given for the plant alone does not reach the memory."""
    found = {}
    for name in given.keys() & {"Q", "Q_final", "process_cov"} if memory else ():
        if given[name].ndim == 0 or len(given[name]) == own:
            found[name] = np.pad(as_semidefinite(name, given[name], own), (0, memory))
    if memory and (N := given.get("N")) is not None and N.ndim and len(N) == own:
        found["N"] = np.pad(N.reshape(own, -1), ((0, memory), (0, 0)))
    return found


def _weights(given: Mapping[str, Array], n: int, m: int) -> dict[str, Array]:
    Q, R = as_semidefinite("Q", given["Q"], n), as_semidefinite("R", given["R"], m)
    N = given.get("N", np.zeros(()))
    if N.ndim == 0 and not N:
        return {"Q": Q, "R": R, "N": np.zeros((n, m))}
    N = as_matrix("N", N, (n, m), "states × actions")
    joint = as_semidefinite("[[Q, N], [Nᵀ, R]]", np.block([[Q, N], [N.T, R]]), n + m)
    return {"Q": joint[:n, :n].copy(), "R": joint[n:, n:].copy(), "N": joint[:n, n:].copy()}


def _start(given: Mapping[str, Array], remembered: Array) -> tuple[Array, Array]:
    """The start's mean and covariance. The controller's memory starts as `remembered` · s[0]."""
    memory, own = remembered.shape
    mean = given.get("s0_mean", np.zeros(()))
    covariance = given.get("s0_cov", np.array(0.0 if "s0_mean" in given else 1.0))

    def extension(size: int) -> Array:
        return np.eye(size) if size == own + memory else np.vstack([np.eye(own), remembered])

    left, right = extension(mean.size), extension(len(covariance) if covariance.ndim else own)
    return (
        left @ as_vector("s0_mean", mean, left.shape[1], "state"),
        right @ as_semidefinite("s0_cov", covariance, right.shape[1]) @ right.T,
    )
