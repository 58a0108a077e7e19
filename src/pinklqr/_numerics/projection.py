"""The point of a polyhedron nearest to the origin, as the polyhedron's faces shift."""

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices

SLACK = 1e-9  # by which a constraint may be broken, where its normal has length 1


class Infeasible(ValueError):
    pass


def nearest(normals: Array, room: Array, guess: Indices | None = None) -> tuple[Array, Indices]:
    """argmin ‖v‖ with normals · v ≤ room, and the constraints that are active there.

    This is Lawson and Hanson's reduction to non-negative least squares. A `guess` of the active
    constraints saves time.
    """
    from scipy.optimize import nnls

    size = -room.min(initial=0.0)
    if size <= SLACK:
        return np.zeros(normals.shape[1]), np.arange(0)
    # Only a constraint that is broken on the way can be active, so most are never looked at.
    used, target = _deepest(-room, 0.0), np.eye(normals.shape[1] + 1)[-1]
    used[[] if guess is None else guess] = True
    while True:
        system = -np.vstack([normals[used].T, room[used] / size])
        weights, _ = nnls(system, target, maxiter=100 * sum(system.shape))
        residual = system @ weights - target
        if -residual[-1] < 1e-13:
            raise Infeasible
        v = -residual[:-1] * (size / residual[-1])
        depth, allowed = normals @ v - room, SLACK * (1 + float(np.linalg.norm(v)))
        if depth.max() <= allowed:
            return v, np.flatnonzero(used)[weights > 0]
        depth[used] = -np.inf
        if depth.max() <= allowed:
            raise Infeasible
        used |= _deepest(depth, allowed)


def _deepest(depth: Array, allowed: float) -> NDArray[np.bool_]:
    """The broken constraints that are more so than their neighbours, which are much like them."""
    found = depth > allowed
    found[1:] &= depth[1:] >= depth[:-1]
    found[:-1] &= depth[:-1] >= depth[1:]
    return found


def each_nearest(normals: Array, room: Array, shift: Array, x: Array) -> Array:
    """`nearest` for room − shift · x, for each row of x, (rows, size of v).

    Where the same constraints are active, v is affine in x. So each solution is tried on the other
    rows, and kept for those whose optimality conditions it meets.
    """
    found = np.zeros((len(x), normals.shape[1]))
    x, affine = np.column_stack([np.ones(len(x)), x]), np.column_stack([room, -shift])
    waiting = np.flatnonzero((x @ affine.T).min(axis=1, initial=0) < -SLACK)
    first, active = 0, None
    while len(waiting):
        # The row nearest to the last one has nearly its active constraints.
        place = np.square(x[waiting] - x[first]).sum(axis=1).argmin()
        first, waiting = waiting[place], np.delete(waiting, place)
        found[first], active = nearest(normals, affine @ x[first], active)
        if len(waiting):
            Q, R = np.linalg.qr(normals[active].T)
            along = np.linalg.solve(R.T, affine[active])
            pressing = np.flatnonzero((x[waiting] @ np.linalg.solve(R, along).T <= 0).all(axis=1))
            left = x[waiting[pressing]] @ (affine - normals @ (Q @ along)).T
            solved = pressing[left.min(axis=1) >= -SLACK]
            found[waiting[solved]] = x[waiting[solved]] @ (Q @ along).T
            waiting = np.delete(waiting, solved)
    return found
