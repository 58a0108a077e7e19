"""A task's state limits: where its episodes end, probed along each axis from the operating point."""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.refusal import NoLinearModel
from pinklqr.envs.simulator import Transition

DOUBLINGS, BISECTIONS, CORRECTIONS = 14, 22, 30
OFFSET = 0.01  # of the other coordinates, as a share of their scale
WILD = 100  # times as far as it started: a step that goes there may upset the simulator
MAX_MISS = 1.5  # times the distance; a search is then given up, before it upsets the simulator


def termination_limits(point: Linearisation) -> Array:
    """(low, high) as deviations, (2, n): a joint's range, or where the task terminates sooner."""
    if point.step(0 * point.scale).ended:
        raise NoLinearModel("An episode ends at the equilibrium itself.")
    limits, scale = point.ranges.copy(), point.state_scale
    inverse = np.linalg.pinv(point.G, 1e-9) * scale / scale[:, None]
    for (side, axis), limit in np.ndenumerate(limits):
        sign = (-1, 1)[side]
        nudge = sign * np.diag(point.scale)[axis]
        distance = _distance(point, inverse, axis, sign, float(abs(limit)))
        if edge := _edge(point, nudge, abs(limit) / scale[axis]):
            _require_failure(*edge)
            if distance == abs(limit):  # no step arrives there if the task cuts its last one short
                distance = min(distance, _common_arrival(point, axis, nudge, edge[0], distance))
        limits[side, axis] = sign * distance
    return limits


def _edge(
    point: Linearisation, nudge: Array, furthest: float, action: Array | float = 0.0
) -> tuple[Transition, Transition] | None:
    """The steps from just before and just past the multiple of `nudge` that ends an episode."""
    inside = 0.0
    for outside in np.minimum(2.0 ** np.arange(DOUBLINGS), furthest):
        if (step := point.step(outside * nudge + action)).ended:
            break
        inside = outside
        if outside == furthest or not np.abs(step.state / point.state_scale).max() < WILD * outside:
            return None
    else:
        return None
    steps = {False: point.step(inside * nudge + action), True: step}
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        step = point.step(middle * nudge + action)
        steps[step.ended] = step
        inside, outside = (inside, middle) if step.ended else (middle, outside)
    return steps[False], steps[True]


def _common_arrival(
    point: Linearisation, axis: int, nudge: Array, inside: Transition, furthest: float
) -> float:
    """How far along this axis the last step before an end arrives, if that is the same under
    another action. Then it is this coordinate that ends episodes."""
    action = np.append(0 * point.state, point.scale[len(point.kept) :])
    other = _edge(point, nudge, furthest / abs(nudge[axis]), action)
    is_same = other and np.isclose(other[0].state[axis], inside.state[axis], rtol=1e-4, atol=0)
    return float(abs(inside.state[axis])) if is_same else np.inf


def _require_failure(inside: Transition, outside: Transition) -> None:
    """A risk counts every end as a failure, which one that pays a bonus is not."""
    if outside.reward - inside.reward > 1e-3 * (1 + abs(inside.reward)):
        raise NoLinearModel(
            f"Episodes end in success, with a reward of {outside.reward:.3g}. That is a goal to "
            "reach, and a model about an equilibrium would count it as a failure."
        )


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
            return step.ended
        change, reached = step.state / scale - reached, step.state / scale
        if not change.any() or not np.linalg.norm(goal - reached) < MAX_MISS * np.linalg.norm(goal):
            break
        inverse = inverse + np.outer(move - inverse @ change, change) / (change @ change)
        move = inverse @ (goal - reached)
    return None
