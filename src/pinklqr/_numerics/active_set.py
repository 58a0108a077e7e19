"""Goldfarb and Idnani's dual active-set method, for many projections in step with each other.

A point y is projected to y − Nᵀλ. The rows of N are the normals of its active constraints, and
their multipliers λ ≥ 0 solve N Nᵀ λ = N y − slack. Rounding or degenerate constraints can spoil an
answer, and the slowest points are left unfinished, so the caller must check each one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices

EMPTY = -1  # pads a row of active constraints. It picks the last normal, which must be zero.
FEW = 6  # points that are quicker to project one by one than in step
TAIL = 0.05  # the share of points that is left unfinished, since the slowest take very long
MAX_PIVOTS = 300  # since rounding may make a point cycle
RIDGE = 1e-14  # keeps N Nᵀ invertible where normals are dependent


@dataclass
class ActiveSets:
    """For each point its active constraints, their λ, and J with JᵀJ = (N Nᵀ)⁻¹.

    Neighbouring normals are nearly parallel, and updates of the inverse itself lose every digit.
    λ and J are zero in the places that are `EMPTY`.
    """

    active: Indices
    multipliers: Array
    J: Array

    @classmethod
    def guessed(
        cls, normals: Array, slack: Array, points: Array, guesses: Indices, which: Indices
    ) -> Self:
        """`guesses[which]`, less the constraints that must go for λ ≥ 0."""
        N, used, active = normals[guesses], (guesses != EMPTY)[:, None], guesses[which]
        lower = np.linalg.cholesky(N @ N.mT + np.eye(N.shape[1]) * np.where(used, RIDGE, 1))
        J = (np.linalg.inv(lower) * used)[which]
        excess = np.take_along_axis(points @ normals.T, active, axis=1) - slack[active]
        sets = cls(active, np.zeros(active.shape), J)
        sets.meet(excess)
        sets._drop_negative()
        return sets

    def __getitem__(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(self.active[rows], self.multipliers[rows], self.J[rows])

    def __setitem__(self, rows: NDArray[np.bool_], part: Self) -> None:
        self.active[rows], self.multipliers[rows] = part.active, part.multipliers
        self.J[rows] = part.J

    def meet(self, excess: Array) -> None:
        """Changes λ to remove this excess of the active constraints."""
        self.multipliers += _times(self.J.mT, _times(self.J, excess))

    def add(self, new: Indices, overlap: Array, violation: Array) -> None:
        """Makes one more constraint active for each point. `overlap` is N times its normal."""
        if (self.active.min(axis=1) != EMPTY).any():
            width = self.active.shape[1] + 1
            self.active, overlap = widened(self.active, width, EMPTY), widened(overlap, width, 0)
            self.multipliers = widened(self.multipliers, width, 0)
            self.J = np.pad(self.J, [(0, 0), (0, 1), (0, 1)])
        place = self.active.argmin(axis=1)
        self.active[np.arange(len(new)), place] = new
        self._raise(place, overlap, violation)

    def _raise(self, place: Indices, overlap: Array, violation: Array) -> None:
        """Raises λ in `place` until the violation is gone, and drops each λ that falls to zero."""
        each, spanned = np.arange(len(place)), _times(self.J, overlap)
        fall = _times(self.J.mT, spanned)  # of the other multipliers, as this one rises by 1
        schur = np.maximum(1 - np.vecdot(spanned, spanned), RIDGE)
        room = np.where(fall > 0, self.multipliers / fall, np.inf)
        blocking = room.argmin(axis=1)
        rise = np.minimum(violation / schur, room[each, blocking])
        blocked = rise < violation / schur
        fall[each, place] = -1
        self.multipliers -= rise[:, None] * fall
        self.J[each, place] = fall * (~blocked / np.sqrt(schur))[:, None]
        if blocked.any():
            part = self[blocked]
            part._drop(blocking[blocked])
            part._raise(place[blocked], overlap[blocked], (violation - rise * schur)[blocked])
            self[blocked] = part

    def _drop_negative(self) -> None:
        if (negative := self.multipliers.min(axis=1) < 0).any():
            part = self[negative]
            part._drop(part.multipliers.argmin(axis=1))
            part._drop_negative()
            self[negative] = part

    def _drop(self, place: Indices) -> None:
        """Frees one constraint of each point, and keeps the others met."""
        J, each = self.J, np.arange(len(place))
        # A Householder reflection gathers the constraint's column into its own row.
        h = J[each, :, place]
        h /= np.sqrt(np.vecdot(h, h))[:, None]
        h[each, place] += np.copysign(1, h[each, place])
        J -= np.einsum("pi,pj->pij", h / np.abs(h[each, place, None]), _times(J.mT, h))
        row = J[each, place] / J[each, place, place, None]
        self.multipliers -= self.multipliers[each, place, None] * row
        J[each, place] = J[each, :, place] = 0
        self.active[each, place] = EMPTY


def pivot(
    normals: Array, slack: Array, points: Array, sets: ActiveSets, tolerance: float
) -> tuple[Indices, Array]:
    """Each point's active constraints and λ, after adding its most violated one until none is."""
    active, multipliers = sets.active.copy(), sets.multipliers.copy()
    rows, affine = np.arange(len(points)), np.vstack([normals.T, -slack])
    v = np.ones((len(points), len(affine)))
    for pivots in range(MAX_PIVOTS + 1):
        N, each = normals.take(sets.active, axis=0), np.arange(len(rows))
        v[: len(rows), :-1] = points[rows] - _times(N.mT, sets.multipliers)
        excess = v[: len(rows)] @ affine
        residual, excess[each[:, None], sets.active] = excess[each[:, None], sets.active], 0
        worst = excess.argmax(axis=1)
        violation = excess[each, worst]
        going = violation > tolerance
        going &= pivots < MAX_PIVOTS and going.sum() > max(FEW, TAIL * len(points))

        done, width = sets[~going], sets.active.shape[1]
        done.meet(residual[~going])  # which is the rounding that the updates gathered
        active, multipliers = widened(active, width, EMPTY), widened(multipliers, width, 0)
        active[rows[~going]], multipliers[rows[~going]] = done.active, done.multipliers
        if not going.any():
            break
        sets, rows = sets[going], rows[going]
        sets.add(worst[going], _times(N, normals[worst])[going], violation[going])
    return active, multipliers


def widened[Entry: np.generic](rows: NDArray[Entry], width: int, fill: int) -> NDArray[Entry]:
    """With at least so many columns."""
    missing = width - rows.shape[1]
    return np.pad(rows, [(0, 0), (0, missing)], constant_values=fill) if missing > 0 else rows


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
