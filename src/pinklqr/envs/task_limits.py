"""All that bounds a task about its operating point: ranges, clamps, forces, tendons and ends."""

from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.linearisation import Linearisation
from pinklqr.envs.refusal import NoLinearModel
from pinklqr.envs.termination import termination_limits

STEP_SIZE = 1e-3  # of the differences, as a share of the scale


def task_limits(point: Linearisation) -> dict[str, Any]:
    """The arguments of `Problem` that bound the deviations z = (s, a).

    A force or a tendon's length y ≈ y₀ + c · z has a range. If it depends on one action alone, that
    action saturates there. Any other is a linear constraint, and breaking it counts as failing.
    """
    n, ranges = len(point.kept), point.simulator.coordinates.constraint_ranges()
    limits = {
        "state_limits": termination_limits(point),
        "action_limits": point.simulator.action_range - point.action,
    }
    if not ranges.size:
        return limits
    ranges = ranges - _constrained(point, 0 * point.scale)
    if (ranges[0] >= 0).any() or (ranges[1] <= 0).any():
        raise NoLinearModel("At the equilibrium, a force or a tendon is already at its limit.")
    nudges = np.diag(STEP_SIZE * point.scale)
    changes = np.transpose([_constrained(point, dz) - _constrained(point, -dz) for dz in nudges])
    changes *= np.abs(changes) > 1e-9 * np.abs(changes).max(axis=1, keepdims=True)
    rows, is_general = changes / (2 * STEP_SIZE * point.scale), np.array(changes.any(axis=1))
    for i, row in enumerate(rows):
        if np.count_nonzero(row) == 1 and (j := int(np.flatnonzero(row)[0])) >= n:
            sides = limits["action_limits"][:, j - n]
            sides[:], is_general[i] = np.clip(sides, *sorted(ranges[:, i] / row[j])), False
    if is_general.any():
        limits |= {
            "constraint_matrix": rows[is_general],
            "constraint_limits": ranges[:, is_general],
        }
    return limits


def _constrained(point: Linearisation, dz: Array) -> Array:
    """The forces and lengths at the start of the step from z + dz."""
    simulator, start = point.simulator, point.moved(dz)
    simulator.step(start.full_state, start.action)
    controls = simulator.coordinates.controls(simulator.unwrapped)
    simulator.set_state(start.full_state)
    return simulator.coordinates.constrained(simulator.unwrapped, controls)
