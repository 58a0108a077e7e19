"""All that bounds a task about its operating point: ranges, clamps, forces, tendons and ends."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.refusal import NoLinearModel
from pinklqr.envs.termination import cut_corners, termination_limits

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
