"""A task's state limits: where it terminates, probed along each axis from the operating point."""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.linearisation import Linearisation

DOUBLINGS, BISECTIONS, CORRECTIONS = 14, 22, 30
OFFSET = 0.01  # of the other coordinates, as a share of their scale
MAX_MISS = 1.5  # times the distance; a search is then given up, before it upsets the simulator


def termination_limits(point: Linearisation) -> Array:
    """(low, high) as deviations, (2, n): a joint's range, or where the task terminates sooner."""
    if point.step(0 * point.scale).terminated:
        raise ValueError("An episode terminates at the equilibrium itself. Give another state.")
    limits, scale = point.ranges.copy(), point.state_scale
    inverse = np.linalg.pinv(point.G, 1e-9) * scale / scale[:, None]
    for (side, axis), limit in np.ndenumerate(limits):
        sign = (-1, 1)[side]
        limits[side, axis] = sign * _distance(point, inverse, axis, sign, float(abs(limit)))
    return limits


def _distance(point: Linearisation, inverse: Array, axis: int, sign: int, furthest: float) -> float:
    """How far along this axis the task first terminates, or `furthest` if it does not.

    It doubles the distance until the task terminates or cannot get there, and then bisects.
    """
    scale = point.state_scale

    def terminates(distance: float) -> bool | None:
        # The other coordinates go a little to each side, since their sign may also matter.
        targets = OFFSET * np.array([-scale, scale])
        targets[:, axis] = sign * distance
        verdicts = [_terminates_at(point, inverse, target, axis) for target in targets]
        return True if any(verdicts) else None if None in verdicts else False

    inside, verdict = 0.0, None
    for outside in np.minimum(scale[axis] * 2.0 ** np.arange(DOUBLINGS), furthest):
        if (verdict := terminates(outside)) is not False or outside == furthest:
            break
        inside = outside
    terminated = bool(verdict)
    for _ in range(BISECTIONS if verdict is not False else 0):
        middle = (inside + outside) / 2
        if (verdict := terminates(middle)) is False:
            inside = middle
        else:
            outside, terminated = middle, bool(verdict)
    return float(inside) if terminated else furthest


def _terminates_at(point: Linearisation, inverse: Array, target: Array, axis: int) -> bool | None:
    """Whether a step that arrives at the `target` terminates, or None if no step arrives there.

    A task judges the state after a step, so Broyden's method solves step(s) = target, starting
    from `inverse`, which is G⁻¹ in units of the scale. Merely stepping from the target would not
    do: a fast pole also tilts, and that must not pass for a limit on its speed.
    """
    scale, action = point.state_scale, 0 * point.action
    tolerance = OFFSET / 2 * scale
    tolerance[axis] = 1e-6 * abs(target[axis])
    goal, (low, high) = target / scale, point.ranges / scale
    before, reached, move = 0 * goal, 0 * goal, inverse @ goal
    furthest = 3 * np.linalg.norm(move)
    for _ in range(CORRECTIONS):
        before = before + move
        if not np.linalg.norm(before) <= furthest or (before < low).any() or (before > high).any():
            break
        step = point.step(np.hstack([before * scale, action]))
        if (np.abs(step.state - target) <= tolerance).all():
            return step.terminated
        change, reached = step.state / scale - reached, step.state / scale
        if not change.any() or not np.linalg.norm(goal - reached) < MAX_MISS * np.linalg.norm(goal):
            break
        inverse = inverse + np.outer(move - inverse @ change, change) / (change @ change)
        move = inverse @ (goal - reached)
    return None
