"""All that bounds a task about its operating point: ranges, clamps, forces, tendons and ends."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array, bisect
from pinklqr.linearisation.operating_point import Linearisation
from pinklqr.linearisation.probing import RESETS
from pinklqr.linearisation.simulator import NoLinearModel

STEP_SIZE = 1e-3  # of the differences, as a share of the scale


def task_limits(point: Linearisation) -> dict[str, Any]:
    """The arguments of `Problem` that bound the deviations z = (s, a).

    A force that depends on one action alone makes that action saturate. Any other force, a tendon,
    or an end across a corner of the state's limits is a linear constraint.
    """
    n, states = len(point.kept), termination_limits(point)
    actions, constraints = point.simulator.action_range - point.action, []
    for row, sides in _forces_and_lengths(point):
        if np.count_nonzero(row) == 1 and (j := int(np.flatnonzero(row)[0])) >= n:
            actions[:, j - n] = np.clip(actions[:, j - n], *sorted(sides / row[j]))
        elif row.any():
            constraints.append(np.append(row, sides))
    for row, bound in zip(*cut_corners(point, states), strict=True):
        constraints.append(np.hstack([row, 0 * point.action, -np.inf, bound]))
    limits = {"state_limits": states, "action_limits": actions}
    if not constraints:
        return limits
    table = np.array(constraints)
    return limits | {"constraint_matrix": table[:, :-2], "constraint_limits": table[:, -2:].T}


def _forces_and_lengths(point: Linearisation) -> Iterable[tuple[Array, Array]]:
    """For each y ≈ y₀ + c · z that has a range: c, and the (low, high) of y − y₀."""
    if not (ranges := point.simulator.coordinates.constraint_ranges()).size:
        return ()
    ranges = ranges - _constrained(point, 0 * point.scale)
    if (ranges[0] >= 0).any() or (ranges[1] <= 0).any():
        raise NoLinearModel("At the equilibrium, a force or a tendon is already at its limit.")
    nudges = np.diag(STEP_SIZE * point.scale)
    changes = np.transpose([_constrained(point, dz) - _constrained(point, -dz) for dz in nudges])
    changes *= np.abs(changes) > 1e-9 * np.abs(changes).max(axis=1, keepdims=True)
    return zip(changes / (2 * STEP_SIZE * point.scale), ranges.T, strict=True)


def _constrained(point: Linearisation, dz: Array) -> Array:
    """The forces and lengths at the start of the step from z + dz."""
    simulator, start = point.simulator, point.moved(dz)
    simulator.step(start.full_state, start.action)
    controls = simulator.coordinates.controls(simulator.unwrapped)
    simulator.set_state(start.full_state)
    return simulator.coordinates.constrained(simulator.unwrapped, controls)


# A task's state limits: where episodes end, probed along each axis from the operating point.

DOUBLINGS, BISECTIONS, CORRECTIONS = 14, 22, 30
CORNERS = 32  # drawn at random, which finds them all in a few dimensions
OFFSET = 0.01  # of the other coordinates, as a share of their scale
MAX_MISS = 1.5  # times the distance; a search is then given up, before it upsets the simulator


def termination_limits(point: Linearisation) -> Array:
    """(low, high) as deviations, (2, n): a joint's range, or where the task terminates sooner."""
    if point.step(0 * point.scale).ended:
        raise NoLinearModel("An episode ends at the equilibrium itself.")
    limits, scale = point.ranges.copy(), point.state_scale
    inverse = np.linalg.pinv(point.G, 1e-9) * scale / scale[:, None]
    unexplained: list[tuple[int, int, Array]] = []
    for side, axis in np.ndindex(limits.shape):
        sign = (-1, 1)[side]
        ends: list[Array] = []
        point.simulator.reset(0)
        limit = _first_contact(point, axis, sign, float(abs(limits[side, axis])))
        distance = _distance(point, inverse, axis, sign, limit, ends)
        if ends and (edge := _edge(point, ends[-1])):
            _require_fixed_failure(point, *edge)
        if ends and distance == limit:  # no step arrives at an end that cuts the step short
            along = min(2 * np.abs(ends).max(axis=0)[axis], distance)
            arrivals = _arrivals(point, sign * along * np.eye(len(point.scale))[axis])
            if len(arrivals) > 1 and np.ptp(arrivals[:, axis]) < 1e-4 * abs(arrivals[0, axis]):
                distance = min(distance, abs(arrivals[0, axis]))  # so it is this coordinate's end
            unexplained += [(side, axis, arrival) for arrival in arrivals]
        limits[side, axis] = sign * distance
    # An end that no limit explains gets one where its last step arrived, which is on the safe side.
    for side, axis, arrival in unexplained:
        if np.max(arrival / limits) < 0.99 and arrival[axis]:
            limits[side, axis] = np.copysign(arrival[axis], limits[side, axis])
    return limits


def _first_contact(point: Linearisation, axis: int, sign: int, furthest: float) -> float:
    """How far along this axis something touches, or `furthest`. That takes no step."""

    def touches(distance: float) -> bool:
        moved = point.moved(sign * distance * np.eye(len(point.scale))[axis])
        return point.simulator.touches(moved.full_state)

    inside = 0.0
    for outside in np.minimum(point.scale[axis] * 2.0 ** np.arange(DOUBLINGS), furthest):
        if touches(outside):
            return bisect(touches, inside, outside, BISECTIONS)[0]
        inside = outside
    return furthest


def cut_corners(point: Linearisation, limits: Array) -> tuple[Array, Array]:
    """Rows c (k, n) and bounds b (k,) with c · s ≤ b, for the corners of the box that end episodes.

    Two bent joints may end one sooner than either alone. Each plane is Σ s_i / corner_i = b.
    """
    by_ends, rows, bounds = limits != point.ranges, [], []
    sides = np.random.default_rng(0).random((CORNERS, len(point.kept))) < 0.5
    for corner in np.unique(np.where(sides, *np.where(by_ends, limits, 0.0)), axis=0):
        with suppress(NoLinearModel):
            edge = np.count_nonzero(corner) > 1 and _edge(
                point, np.append(corner, 0 * point.action)
            )
            row = np.divide(1, corner, out=0 * corner, where=corner != 0)
            if edge and np.max(shares := row * point.step(edge[1]).state) < 0.99:
                rows.append(row)
                bounds.append(shares.sum())
    return np.reshape(rows, (-1, len(point.kept))), np.array(bounds)


def _edge(
    point: Linearisation, dz: Array, offset: Array | float = 0.0
) -> tuple[Array, Array] | None:
    """The deviations just before and past the share of dz from which a step ends an episode."""
    if point.step(0 * dz + offset).ended or not point.step(dz + offset).ended:
        return None
    inside, outside = bisect(
        lambda share: point.step(share * dz + offset).ended, 0.0, 1.0, BISECTIONS
    )
    return inside * dz + offset, outside * dz + offset


def _arrivals(point: Linearisation, dz: Array) -> Array:
    """Where the last step before an end arrives, from a share of dz, under three actions."""
    gentle = np.append(0 * point.state, point.scale[len(point.kept) :])
    edges = filter(None, (_edge(point, dz, share * gentle) for share in (0, 1, -1)))
    return np.array([point.step(inside).state for inside, _ in edges])


def _require_fixed_failure(point: Linearisation, inside: Array, outside: Array) -> None:
    """A risk counts every end as a failure, and takes it to lie where it did here."""
    usual, last = (
        max(point.step(dz).reward for dz in (inside, 0 * inside)),
        point.step(outside).reward,
    )
    if last - usual > 1e-3 * (1 + abs(usual)):
        raise NoLinearModel(
            f"Episodes end in success, with a reward of {last:.3g}. That is a goal to reach, and a "
            "model about an equilibrium would count it as a failure."
        )
    for seed, (dz, ends) in product(
        range(1, RESETS), [(0.99 * inside, False), (1.01 * outside, True)]
    ):
        point.simulator.reset(seed)
        if point.step(dz).ended != ends:
            raise NoLinearModel("Where an episode ends is random, or is drawn at reset.")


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
        try:
            step = point.step(dz := np.hstack([before * scale, action]))
        except NoLinearModel:  # so wild a state that the simulator gave up
            break
        ends += [dz] * step.ended
        if (np.abs(step.state - target) <= tolerance).all():
            return step.ended
        change, reached = step.state / scale - reached, step.state / scale
        if not change.any() or not np.linalg.norm(goal - reached) < MAX_MISS * np.linalg.norm(goal):
            break
        inverse = inverse + np.outer(move - inverse @ change, change) / (change @ change)
        move = inverse @ (goal - reached)
    return None
