"""The fields of a problem. Study keys, files, JSON and changes of basis all follow this table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pinklqr.model.system import Matrices

# An axis is one of these. A state's components and the weights on them change in opposite ways.
STATE, WEIGHT, ACTION, OUTPUT, SENSOR = "state", "weight", "action", "output", "sensor"
SIDE, CONSTRAINT = "side", "constraint"  # a limit's first axis runs over low and high


def _if_set(problem: Any, value: Any) -> Any:
    return np.any(value)


def _if_finite(problem: Any, value: Any) -> Any:
    return np.isfinite(value).any()


class Field(NamedTuple):
    """What each of its `axes` runs over, of which a number has none, and its `meaning` in files.

    `help` describes its key in a study, and without that it has none. Files and answers state it
    only `when` that is true of the problem and its value.
    """

    axes: tuple[str, ...]
    meaning: str = ""
    help: str = ""
    when: Callable[[Any, Any], Any] = lambda problem, value: True
    of_plant: bool = False  # if not, any level of a study may set it
    in_answers: bool = False


FIELDS = {
    "G": Field(
        (STATE, WEIGHT),
        "state transition matrix",
        "A discrete plant, s[t+1] = G s[t] + H a[t]. G is (n, n).",
        of_plant=True,
    ),
    "H": Field(
        (STATE, ACTION), "input matrix", "(n, m), for n states and m actions.", of_plant=True
    ),
    "Q": Field(
        (WEIGHT, WEIGHT),
        "state cost matrix",
        "Each step costs sᵀQs. Q is positive semidefinite. Default: 1, or from a task's reward.",
        of_plant=True,
    ),
    "R": Field(
        (ACTION, ACTION),
        "action cost matrix",
        "Each step costs aᵀRa. R is positive semidefinite. Default: 1, or from a task's reward.",
        of_plant=True,
    ),
    "N": Field(
        (WEIGHT, ACTION),
        "cross cost matrix: each step adds 2 s'Na",
        "Each step also costs 2 sᵀNa. N is (n, m), and [[Q, N], [Nᵀ, R]] is positive "
        "semidefinite. Default: 0.",
        _if_set,
        of_plant=True,
    ),
    "Q_final": Field(
        (WEIGHT, WEIGHT),
        "cost matrix of s[horizon + 1]",
        "The state after the last action, s[T+1], costs sᵀ Q_final s. Default: 0.",
        _if_set,
        of_plant=True,
    ),
    "process_cov": Field(
        (STATE, STATE),
        "covariance of the process noise w",
        "The covariance of Gaussian noise added to the state at each step, also for a "
        "`continuous` plant. Default: 0.",
        _if_set,
        of_plant=True,
    ),
    "action_delay": Field(
        (),
        help="Steps by which actions reach the plant late. See docs/hardware.md. Default: 0.",
        when=lambda problem, _: not problem.is_ideal,
        of_plant=True,
        in_answers=True,
    ),
    "actuator_lag": Field(
        (ACTION,),
        "share of the applied action that lasts",
        "The share of the applied action that lasts a step, exp(−dt/τ): one number, or one per "
        "action. Default: 0.",
        _if_set,
        of_plant=True,
        in_answers=True,
    ),
    "sensor_cov": Field(
        (SENSOR, SENSOR),
        "covariance of the sensor noise v",
        "The covariance of white noise on what the policy measures. Default: 0.",
        _if_set,
        of_plant=True,
        in_answers=True,
    ),
    "outputs": Field(
        (OUTPUT, WEIGHT),
        "what the policy measures",
        "Static output feedback: the policy sees `outputs` · s. Default: I.",
        lambda problem, _: problem.is_structured,
        of_plant=True,
    ),
    "mask": Field(
        (ACTION, OUTPUT),
        "1 where an entry of the gain is free",
        "1 or true where an entry of the gain is free, and 0 or false where it is zero. Default: "
        "all free.",
        lambda problem, _: problem.is_structured,
        of_plant=True,
    ),
    "memory": Field((), when=_if_set, of_plant=True),
    "horizon": Field((), help="T. An episode has T + 1 cost terms. Default: 30.", in_answers=True),
    "s0_mean": Field(
        (STATE,),
        "mean of the first state",
        "The mean of the Gaussian start. Default: 0.",
        in_answers=True,
    ),
    "s0_cov": Field(
        (STATE, STATE),
        "covariance of the first state",
        "The covariance of the start. Default: I, or 0 if `s0_mean` is given.",
        in_answers=True,
    ),
    "action_scale": Field(
        (ACTION,),
        "factor on sigma",
        "A factor on σ: one number, or one per action. For TD3's `action_noise` it is half the "
        "action range. Default: 1.",
    ),
    "discount": Field(
        (),
        help="γ. Step t costs γᵗ times as much, also for the LQR gain. Default: 1.",
        in_answers=True,
    ),
    "state_limits": Field(
        (SIDE, STATE),
        "low and high limit of each state; infinite for none",
        "`[low, high]` or `{low, high}`, outside which episodes terminate. Each side is a number, "
        "one per state or a row per step, with null for no limit.",
        _if_finite,
    ),
    "action_limits": Field(
        (SIDE, ACTION),
        "low and high limit of each action; infinite for none",
        "`[low, high]` or `{low, high}`, at which actions saturate.",
        _if_finite,
    ),
    "clips_once": Field(
        (),
        help="True if your controller clips only −K s + ε, as PPO does. Default: a risk also "
        "holds where the policy is clipped before the noise is added, as in TD3.",
        when=lambda problem, _: _if_finite(problem, problem.action_limits),
    ),
    "saturation_fails": Field((), when=_if_set),
    "constraint_matrix": Field(
        (CONSTRAINT, "state_and_action"),
        "an episode fails where this times (s, a) leaves constraint_limits",
        "Linear constraints, such as a servo's force: a row for each, and a column per state and "
        "then per action.",
        lambda problem, _: _if_finite(problem, problem.constraint_limits),
    ),
    "constraint_limits": Field(
        (SIDE, CONSTRAINT),
        "low and high limit of each constraint; infinite for none",
        "`[low, high]`, each one number or one per row. An episode fails unless low ≤ "
        "`constraint_matrix` · (s, a) ≤ high at every step, with a as clipped.",
        _if_finite,
    ),
}
ARRAYS = [name for name, field in FIELDS.items() if field.axes]
LIMITS = {name: field.axes[1] for name, field in FIELDS.items() if SIDE in field.axes}
# Those of a compiled system that change with its coordinates, or could.
SYSTEM_ARRAYS = [
    name
    for name in ARRAYS
    if name in Matrices.__annotations__ and not {SIDE, CONSTRAINT} & {*FIELDS[name].axes}
]


def stated(problem: Any) -> dict[str, Any]:
    """The fields that files and answers state of this problem, by name."""
    values = {name: getattr(problem, name) for name in FIELDS}
    return {name: value for name, value in values.items() if FIELDS[name].when(problem, value)}
