"""Projection of the origin onto a polyhedron: a quadratic program, alone or for many bounds."""

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices

TOLERANCE = 1e-9  # by which a constraint may be violated, where its normal has length 1


class Infeasible(ValueError):
    """No point meets all the constraints."""


def nearest(normals: Array, slack: Array, guess: Indices | None = None) -> tuple[Array, Indices]:
    """argmin ‖v‖ with normals · v ≤ slack, and the constraints that are active there.

    This is Lawson and Hanson's reduction to non-negative least squares. A `guess` of the active
    constraints saves time.
    """
    from scipy.optimize import nnls

    size = -slack.min(initial=0.0)
    if size <= TOLERANCE:
        return np.zeros(normals.shape[1]), np.arange(0)
    # Only a constraint that is violated on the way can be active, so most are never looked at.
    working, target = _most_violated(-slack, 0.0), np.eye(normals.shape[1] + 1)[-1]
    working[[] if guess is None else guess] = True
    while True:
        system = -np.vstack([normals[working].T, slack[working] / size])
        weights, _ = nnls(system, target, maxiter=100 * sum(system.shape))
        residual = system @ weights - target
        if -residual[-1] < 1e-13:
            raise Infeasible
        v = -residual[:-1] * (size / residual[-1])
        violation, allowed = normals @ v - slack, TOLERANCE * (1 + float(np.linalg.norm(v)))
        if violation.max() <= allowed:
            return v, np.flatnonzero(working)[weights > 0]
        violation[working] = -np.inf
        if violation.max() <= allowed:
            raise Infeasible
        working |= _most_violated(violation, allowed)


def _most_violated(violation: Array, allowed: float) -> NDArray[np.bool_]:
    """The local maxima of the violation. Neighbouring constraints are nearly the same."""
    peaks = violation > allowed
    peaks[1:] &= violation[1:] >= violation[:-1]
    peaks[:-1] &= violation[:-1] >= violation[1:]
    return peaks


def each_nearest(normals: Array, slack: Array, shift: Array, x: Array) -> Array:
    """`nearest` for slack − shift · x, for each row of x, (rows, size of v).

    Where the same constraints are active, v is affine in x. So each solution is tried on the other
    rows, and kept for those whose KKT conditions it meets.
    """
    v = np.zeros((len(x), normals.shape[1]))
    x, affine = np.column_stack([np.ones(len(x)), x]), np.column_stack([slack, -shift])
    waiting = np.flatnonzero((x @ affine.T).min(axis=1, initial=0) < -TOLERANCE)
    row, active = 0, None
    while len(waiting):
        # The row nearest to the last one has nearly its active constraints.
        place = np.square(x[waiting] - x[row]).sum(axis=1).argmin()
        row, waiting = waiting[place], np.delete(waiting, place)
        v[row], active = nearest(normals, affine @ x[row], active)
        if len(waiting):
            Q, R = np.linalg.qr(normals[active].T)
            along = np.linalg.solve(R.T, affine[active])
            to_v, to_multipliers = Q @ along, -np.linalg.solve(R, along)
            dual_feasible = np.flatnonzero((x[waiting] @ to_multipliers.T >= 0).all(axis=1))
            margins = x[waiting[dual_feasible]] @ (affine - normals @ to_v).T
            solved = dual_feasible[margins.min(axis=1) >= -TOLERANCE]
            v[waiting[solved]] = x[waiting[solved]] @ to_v.T
            waiting = np.delete(waiting, solved)
    return v
