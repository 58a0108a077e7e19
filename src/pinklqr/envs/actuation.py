"""What a task's actions really do: where its servos are at rest, and where they saturate."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.bisection import bisect
from pinklqr.envs.environments import half_range
from pinklqr.envs.simulator import Simulator

GENTLE = 0.1  # of half the action range
GENTLE_FORCE = 0.2  # of an actuator's limit
SHARP = 0.01  # of the slope at the neutral action, just before a knee
DOUBLINGS, BISECTIONS = 11, 40


class Neutral(NamedTuple):
    """An `action` that does little, and the size of a `gentle` change to it, each (m,)."""

    action: Array
    gentle: Array


def neutral_action(simulator: Simulator, state: Array) -> Neutral:
    """The middle of the range, but for a servo the action that keeps it where it is.

    Far from there its force is at the limit, and no small change of the action does anything.
    """
    (low, high), half = simulator.action_range, half_range(simulator.action_range)
    middle, gentle, coordinates = (
        np.clip(0.0, low + half, high - half),
        GENTLE * half,
        simulator.coordinates,
    )
    controls = []
    for action in middle, middle + gentle:  # wrappers may stand between actions and controls
        simulator.step(state, action)
        controls.append(coordinates.controls(simulator.unwrapped))
    if (
        len(controls[0]) != len(middle)
        or not (slope := np.diff(controls, axis=0)[0] / gentle).all()
    ):
        return Neutral(middle, gentle)
    simulator.set_state(state)
    rest, room = coordinates.servos(simulator.unwrapped)
    action = np.where(np.isnan(rest), middle, middle + (rest - controls[0]) / slope)
    gentle = np.fmin(gentle, GENTLE_FORCE * np.where(room > 0, room, np.inf) / np.abs(slope))
    return Neutral(action.clip(low + gentle, high - gentle), gentle)


def effective_range(simulator: Simulator, state: Array, action: Array) -> Array:
    """(low, high), (2, m): the declared range, or less where a larger action does nothing more."""

    def response(j: int, value: float) -> Array:
        following = simulator.step(state, np.where(np.arange(len(action)) == j, value, action))
        return np.append(following.state, simulator.coordinates.controls(simulator.unwrapped))

    def same(j: int, first: float, second: float) -> bool:
        return np.array_equal(response(j, first), response(j, second))

    def knee(j: int, bound: float, opposite: float) -> float:
        inside = opposite if np.isfinite(opposite) else action[j] - np.sign(bound)
        unbounded = action[j] + np.sign(bound) * 2.0 ** np.arange(DOUBLINGS)
        for far in [bound] if np.isfinite(bound) else unbounded:
            if same(j, far, far + 0.01 * (inside - far)):
                if same(j, far, inside):  # this action has no effect
                    break
                _, flat = bisect(partial(same, j, second=far), inside, far, BISECTIONS)
                span = 0.1 * (flat - action[j])
                last, first = (
                    np.abs(response(j, a) - response(j, a - span)).max() for a in (flat, action[j])
                )
                # A smooth squashing, such as tanh, has no knee: it is flat only to rounding.
                return float(f"{round(flat, 9):.7g}") if last >= SHARP * first else bound
        return bound

    sides = simulator.action_range.T
    return np.transpose(
        [(knee(j, low, high), knee(j, high, low)) for j, (low, high) in enumerate(sides)]
    )
