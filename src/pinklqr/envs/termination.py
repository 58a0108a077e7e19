"""A task's state limits: where episodes end, probed along each axis from the operating point."""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.refusal import NoLinearModel
from pinklqr.envs.simulator import Transition

DOUBLINGS, BISECTIONS, CORRECTIONS = 14, 22, 30
OFFSET = 0.01  # of the other coordinates, as a share of their scale
MAX_MISS = 1.5  # times the distance; a search is then given up, before it upsets the simulator


def termination_limits(point: Linearisation) -> Array:
    """(low, high) as deviations, (2, n): a joint's range, or where the task terminates sooner."""
    if point.step(0 * point.scale).ended:
        raise NoLinearModel("An episode ends at the equilibrium itself.")
    limits, scale = point.ranges.copy(), point.state_scale
    inverse = np.linalg.pinv(point.G, 1e-9) * scale / scale[:, None]
    for (side, axis), limit in np.ndenumerate(limits):
        sign = (-1, 1)[side]
        ends: list[Array] = []
        distance = _distance(point, inverse, axis, sign, float(abs(limit)), ends)
        if ends and (edge := _edge(point, ends[-1])):
            _require_failure(*edge)
        if ends and distance == abs(limit):  # no step arrives at an end that cuts the step short
            along = (
                min(2 * np.abs(ends).max(axis=0)[axis], distance) * np.eye(len(point.scale))[axis]
            )
            distance = min(distance, _common_arrival(point, axis, sign * along))
        limits[side, axis] = sign * distance
    return limits


def _edge(
    point: Linearisation, dz: Array, offset: Array | float = 0.0
) -> tuple[Transition, Transition] | None:
    """The steps from just before and just past the share of dz at which an episode ends."""
    inside, outside, steps = (
        0.0,
        1.0,
        {False: point.step(0 * dz + offset), True: point.step(dz + offset)},
    )
    if steps[False].ended or not steps[True].ended:
        return None
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        step = point.step(middle * dz + offset)
        steps[step.ended] = step
        inside, outside = (inside, middle) if step.ended else (middle, outside)
    return steps[False], steps[True]


def _common_arrival(point: Linearisation, axis: int, dz: Array) -> float:
    """How far along this axis the last step before an end arrives, if that is the same under two
    actions. Then it is this coordinate that ends episodes."""
    gentle = np.append(0 * point.state, point.scale[len(point.kept) :])
    arrivals = [edge[0].state[axis] for a in (0 * gentle, gentle) if (edge := _edge(point, dz, a))]
    is_common = len(arrivals) == 2 and np.isclose(arrivals[0], arrivals[1], rtol=1e-4, atol=0)
    return float(abs(arrivals[0])) if is_common else np.inf


def _require_failure(inside: Transition, outside: Transition) -> None:
    """A risk counts every end as a failure, which one that pays a bonus is not."""
    if outside.reward - inside.reward > 1e-3 * (1 + abs(inside.reward)):
        raise NoLinearModel(
            f"Episodes end in success, with a reward of {outside.reward:.3g}. That is a goal to "
            "reach, and a model about an equilibrium would count it as a failure."
        )


def _distance(
    point: Linearisation, inverse: Array, axis: int, sign: int, furthest: float, ends: list[Array]
) -> float:
    """How far along this axis the task first terminates, or `furthest` if it does not.

    It doubles the distance until the task terminates or cannot get there, and then bisects.
    Every dz from which a step ended an episode is added to `ends`.
    """
    scale = point.state_scale

    def terminates(distance: float) -> bool | None:
        # The other coordinates go a little to each side, since their sign may also matter.
        targets = OFFSET * np.array([-scale, scale])
        targets[:, axis] = sign * distance
        verdicts = [_terminates_at(point, inverse, target, axis, ends) for target in targets]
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


def _terminates_at(
    point: Linearisation, inverse: Array, target: Array, axis: int, ends: list[Array]
) -> bool | None:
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
        step = point.step(dz := np.hstack([before * scale, action]))
        ends += [dz] * step.ended
        if (np.abs(step.state - target) <= tolerance).all():
            return step.ended
        change, reached = step.state / scale - reached, step.state / scale
        if not change.any() or not np.linalg.norm(goal - reached) < MAX_MISS * np.linalg.norm(goal):
            break
        inverse = inverse + np.outer(move - inverse @ change, change) / (change @ change)
        move = inverse @ (goal - reached)
    return None
