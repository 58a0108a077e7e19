"""The linear-quadratic problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_array, as_count, as_flag, as_number, as_positive
from pinklqr._numerics.display import counted
from pinklqr.model.arguments import (
    as_names,
    as_pair,
    as_plant,
    discrete_matrices,
    full_arrays,
)
from pinklqr.model.fields import ARRAYS, LIMITS
from pinklqr.model.hardware import HARDWARE, Plant, as_delay, compiled, in_words, require_room
from pinklqr.model.system import LinearSystem

AS_BEFORE: Any = ...  # the default, or under dataclasses.replace what was given before
START = ("s0_mean", "s0_cov")
OPTIONAL = set(ARRAYS) - {"G", "H"}


class _Default(int):
    """A number that the user did not give. It stays one through `dataclasses.replace`."""


DEFAULT_HORIZON = _Default(30)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem(Plant):
    """s[t+1] = G s[t] + H a[t] + w[t] with a[t] = −K y[t] + ε[t], at the cost

        J = Σ_{t=0..T} γᵗ (sᵀQs + 2 sᵀNa + aᵀRa) + γᵀ⁺¹ s[T+1]ᵀ Q_final s[T+1]

    A square cost or covariance may be a number or a diagonal, and a matrix may be sparse. It is
    immutable, and has its arguments as attributes.

    Parameters
    ----------
    G, H : (n, n) and (n, m) arrays
    Q, R, N : (n, n), (m, m) and (n, m) arrays
        [[Q, N], [Nᵀ, R]] is positive semidefinite. N is zero by default.
    horizon : int
        T. A σ for a risk or a budget needs it, and the start, to be given.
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
    action_delay : int
        Steps by which actions arrive late. The cost and `action_limits` are on the commanded a.
    actuator_lag : float, or one per action
        The plant gets u[t] = lag · u[t−1] + (1 − lag) · a[t − delay], from u = a = 0.
    sensor_cov : (p, p) array
        The policy sees y + v for white v ~ N(0, sensor_cov). Under PD control, v is on positions.
    state_limits, action_limits : (low, high)
        Each side is a number, a vector, or a row per step, with ±inf for none. They change no cost:
        see `limit_risk`.
    constraint_matrix, constraint_limits : (k, n+m) array and (low, high)
        An episode fails unless low ≤ constraint_matrix · (s, a) ≤ high at every step, with a as
        the plant gets it: clipped, late and lagged. Each side is a number or k of them.
    clips_once : bool
        Whether a = clip(−K s + ε), as in PPO. By default a risk also holds for a bounded policy,
        a = clip(clip(−K s) + ε), as in TD3, and limited episodes follow that loop.
    saturation_fails : bool
        Whether a risk counts any saturated action as a failure: for a model that holds only so far.
    state_names : list of str
        By which `of` picks states, and results label them: s1, s2, … by default.
    memory : int
        So many last states were added to the plant's, as under `pd_problem`. They do not count
        towards coverage, and a start given for the plant alone is extended to them.

    Attributes
    ----------
    states, actions, steps : int
        n, m and T+1.

    Methods
    -------
    but
    from_state_space

    Examples
    --------
    >>> pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=[10, 1], R=1, horizon=100)
    Problem(2 states, 1 action, horizon=100)
    """

    # These are the fields that dataclasses.replace passes on. The other arguments travel as they
    # were given, so that a default is worked out afresh and never taken for the user's choice.
    G: Array
    H: Array
    horizon: int
    discount: float
    action_delay: int
    clips_once: bool
    saturation_fails: bool
    state_names: tuple[str, ...] | None
    memory: int
    _given: Mapping[str, Array]

    # Of a task's own problem, what makes its real episodes. No copy or variant has it.
    real_environment: ClassVar[Any] = None

    def __init__(
        self,
        G: ArrayLike,
        H: ArrayLike,
        Q: ArrayLike = AS_BEFORE,
        R: ArrayLike = AS_BEFORE,
        horizon: int = DEFAULT_HORIZON,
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
        action_delay: int = 0,
        actuator_lag: ArrayLike | None = AS_BEFORE,
        sensor_cov: ArrayLike | None = AS_BEFORE,
        state_limits: Any = AS_BEFORE,
        action_limits: Any = AS_BEFORE,
        constraint_matrix: ArrayLike | None = AS_BEFORE,
        constraint_limits: Any = AS_BEFORE,
        clips_once: bool = False,
        saturation_fails: bool = False,
        state_names: Sequence[str] | None = None,
        memory: int = 0,
        _given: Mapping[str, Array] | None = None,
    ) -> None:
        G, H = as_plant(G, H)
        n, m = H.shape
        if not isinstance(horizon, _Default):
            horizon = as_count("horizon", horizon, 1, limits.HORIZON)
        limits.require(
            "(horizon + 1) × (states + actions)²",
            (horizon + 1) * (n + m) ** 2,
            limits.MOMENT_ENTRIES,
            "Shorten the horizon.",
        )
        passed = {k: v for k, v in locals().items() if k in OPTIONAL and v is not AS_BEFORE}
        given = {
            name: as_pair(name, value)
            if name in LIMITS
            else as_array(name, value, booleans=name == "mask")
            for name, value in {**(_given or {}), **passed}.items()
            if value is not None
        }
        memory = as_count("memory", memory, 0, n - 1)
        arrays = {"G": G, "H": H, **full_arrays(G, H, given, horizon + 1, memory)}
        if state_names is not None:
            state_names = as_names("state_names", state_names, n - memory)
        for array in arrays.values():
            array.flags.writeable = False
        vars(self).update(
            arrays,
            horizon=horizon,
            discount=as_number("discount", as_positive("discount", discount), 0, 1),
            action_delay=as_delay(0 if action_delay is None else action_delay),
            clips_once=as_flag("clips_once", clips_once),
            saturation_fails=bool(saturation_fails),
            state_names=state_names,
            memory=memory,
            _given=given,
        )
        if not self.is_ideal:
            require_room(self)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "real_environment"}

    def __repr__(self) -> str:
        settings = ", ".join([f"horizon={self.horizon}", *in_words(self)])
        sizes = f"{counted(self.states, 'state')}, {counted(self.actions, 'action')}"
        return f"Problem({sizes}, {settings})"

    @classmethod
    def from_state_space(
        cls, system: Any, Q: ArrayLike, R: ArrayLike, dt: float | None = None, **settings: Any
    ) -> Self:
        """From a python-control or SciPy state-space object; a continuous one needs the step `dt`.

        Only its A and B are used. `settings` are the further arguments of `Problem`.
        python-control's `dt=None` means unspecified, and is refused.
        """
        return cls(*discrete_matrices(system, dt), Q, R, **settings)

    def but(self, **changes: Any) -> Self:
        """The problem as if built with these arguments changed."""
        return replace(self, **changes)

    def without_limits(self) -> Self:
        """A copy without limits. Those that vary by step would not fit another horizon."""
        return self.but(**dict.fromkeys(LIMITS), constraint_matrix=None)

    @property
    def given(self) -> Mapping[str, Array]:
        """The arrays beside G and H that it was built with, without any default."""
        return self._given

    def ideal(self) -> Self:
        """The problem without delay, lag and sensor noise."""
        return self if self.is_ideal else self.but(**dict.fromkeys(HARDWARE))

    @cached_property
    def system(self) -> LinearSystem:
        """What it is compiled to, with those three as further states."""
        return compiled(self)

    @property
    def plant_state_names(self) -> list[str]:
        return list(self.state_names or (f"s{i + 1}" for i in range(self.plant_states)))

    @property
    def missing(self) -> list[str]:
        """Of the horizon and the start, the keys that were left to their defaults."""
        start = ["s0_cov"] * self._given.keys().isdisjoint(START)
        return ["horizon"] * isinstance(self.horizon, _Default) + start
