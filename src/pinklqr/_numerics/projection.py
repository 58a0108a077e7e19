"""Projection onto a polyhedron: a quadratic program, for one point or for many."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked

# Goldfarb and Idnani's dual active-set method, for many projections in step with each other.
#
# A point y is projected to y − Nᵀλ. The rows of N are the normals of its active constraints, and
# their multipliers λ ≥ 0 solve N Nᵀ λ = N y − slack. Rounding or degenerate constraints can spoil
# an answer, and the slowest points are left unfinished, so the caller must check each one.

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


TOLERANCE = 1e-9  # by which a constraint may be violated, where its normal has length 1
CREDIT = 60.0  # the most that a step inherits: see `_by_regions`
BATCH_NUMBERS = 2**23  # in the points that are projected together, and in their active normals
GROWTH = 4  # of the number of solved points, from one round to the next
MARGIN = 4  # neighbours on each side of an active constraint that may take its place
KNOT_SPACING = 16  # in constraints


class Infeasible(ValueError):
    """No point meets all the constraints."""


def nearest(normals: Array, slack: Array, guess: Indices | None = None) -> tuple[Array, Indices]:
    """argmin ‖v‖ with normals · v ≤ slack, and the constraints that are active there.

    A `guess` of the active constraints saves time.
    """
    try:
        return _least_distance(normals, slack, guess)
    except Infeasible:  # rounding can make the two sides of an equality miss each other
        return _least_distance(normals, slack + TOLERANCE / 10, guess)


def _least_distance(normals: Array, slack: Array, guess: Indices | None) -> tuple[Array, Indices]:
    """Lawson and Hanson's reduction of that problem to non-negative least squares."""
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
        violation, allowed = normals @ v - slack, float(_allowed(v))
        if violation.max() <= allowed:
            return v, np.flatnonzero(working)[weights > 0]
        violation[working] = -np.inf
        if violation.max() <= allowed:
            raise Infeasible
        working |= _most_violated(violation, allowed)


def _allowed(v: Array) -> Array:
    """The violation that may be left after a move by v, or by each of its rows."""
    return np.asarray(TOLERANCE * (1 + np.sqrt(np.vecdot(v, v))))


def _most_violated(violation: Array, allowed: float) -> NDArray[np.bool_]:
    """The local maxima of the violation. Neighbouring constraints are nearly the same."""
    peaks = violation > allowed
    peaks[1:] &= violation[1:] >= violation[:-1]
    peaks[:-1] &= violation[:-1] >= violation[1:]
    return peaks


def each_nearest(normals: Array, slack: Array, bases: Array, x: Array) -> Array:
    """bases[t] · v, where v moves the point x[row, t] · bases[t] onto normals · y ≤ slack.

    `bases` is (steps, d, size of v), and both x and the result are (rows, steps, d).
    """
    moves, credit = np.zeros(x.shape), CREDIT
    pending: dict[int, Indices] = {}
    count = 0
    for t, basis in enumerate(tracked(bases, "constrained steps")):
        moves[:, t], waiting, credit = _by_regions(normals, slack, basis, x[:, t], credit)
        if len(waiting):
            pending[t], count = waiting, count + len(waiting)
        if pending and (count * normals.shape[1] >= BATCH_NUMBERS or t == len(bases) - 1):
            points = np.vstack([x[rows, u] @ bases[u] for u, rows in pending.items()])
            v = _Projections(normals, slack, points).solve()
            for u, rows in pending.items():
                moves[rows, u], v = v[: len(rows)] @ bases[u].T, v[len(rows) :]
            pending, count = {}, 0
    return moves


def _by_regions(
    normals: Array, slack: Array, basis: Array, x: Array, credit: float
) -> tuple[Array, Indices, float]:
    """One step's moves where they come cheap, the rows that still wait, and the credit left.

    Where the same constraints are active, v is affine in x. So a solution is tried on the other
    rows, and kept for those whose KKT conditions it meets. That has a price, and earns the rows
    that it solves. Over a long horizon it seldom pays, since such regions are tiny.
    """
    moves, shift = np.zeros(x.shape), normals @ basis.T
    reached = np.abs(shift) @ np.abs(x).max(axis=0, initial=0) > slack
    x, affine = np.column_stack([np.ones(len(x)), x]), np.column_stack([slack, -shift])
    waiting = np.flatnonzero((affine[reached] @ x.T).min(axis=0, initial=0) < -TOLERANCE)
    # Measured in points projected in step, which gain most where neighbouring steps are alike.
    price = min(max(len(slack) / 60, 3), 30)
    # A small allowance finds out when it begins to pay again.
    row, active, credit = 0, None, min(credit, CREDIT) + len(waiting) / 32
    while credit >= price and len(waiting) >= price / 2:
        # The row nearest to the last one has nearly its active constraints.
        place = np.square(x[waiting] - x[row]).sum(axis=1).argmin()
        row, waiting = waiting[place], np.delete(waiting, place)
        v, active = nearest(normals, affine @ x[row], active)
        moves[row] = basis @ v
        Q, R = np.linalg.qr(normals[active].T)
        along = np.linalg.solve(R.T, affine[active])
        to_v, to_multipliers = Q @ along, -np.linalg.solve(R, along)
        dual_feasible = np.flatnonzero((to_multipliers @ x[waiting].T >= 0).all(axis=0))
        margins = (affine - normals @ to_v) @ x[waiting[dual_feasible]].T
        solved = dual_feasible[margins.min(axis=0) >= -TOLERANCE]
        moves[waiting[solved]] = x[waiting[solved]] @ (basis @ to_v).T
        waiting = np.delete(waiting, solved)
        credit += 1 + len(solved) - price
    return moves, waiting, credit


class _Projections:
    """Many points, of which those that are near in order are near in time."""

    def __init__(self, normals: Array, slack: Array, points: Array) -> None:
        # The last constraint, 0 ≤ 0, is the one that `EMPTY` picks.
        self.normals, self.slack = np.pad(normals, [(0, 1), (0, 0)]), np.append(slack, 0)
        self.points, self.moves = points, np.zeros(points.shape)
        self.active = np.full((len(points), 1), EMPTY)

    def solve(self) -> Array:
        """The v that moves each point onto the polyhedron.

        A few points are solved first, and then ever more between them. Each starts from the active
        constraints of the nearest solved one, which leaves it a few pivots.
        """
        # The golden ratio spreads every first part of this order over the steps and the rows.
        order = np.argsort(np.arange(len(self.points)) * (np.sqrt(5) - 1) / 2 % 1)
        counts = [len(order)]
        while counts[0] > 8 * FEW:
            counts.insert(0, counts[0] // GROWTH)
        self._one_by_one(order[: counts[0]])
        for before, after in pairwise(counts):
            known, fresh = np.sort(order[:before]), np.sort(order[before:after])
            parts = min(self._parts(fresh), len(known))
            pairs = zip(np.array_split(fresh, parts), np.array_split(known, parts), strict=True)
            left = np.hstack([self._in_step(a, self._closest(a, b)) for a, b in pairs])
            for _ in range(3):
                if len(left) > FEW:
                    groups = np.array_split(left, self._parts(left))
                    left = np.hstack([self._in_step(rows) for rows in groups])
            self._one_by_one(left)
        return self.moves

    def _parts(self, rows: Indices) -> int:
        """Large groups share the cost of NumPy's calls, and small ones have fewer constraints."""
        most = BATCH_NUMBERS / max(self.active.shape[1] * self.points.shape[1], len(self.slack))
        return int(np.ceil(len(rows) / np.clip(most, 1, max(500, 4 * np.sqrt(len(rows))))))

    def _closest(self, rows: Indices, known: Indices) -> Indices:
        closeness = self.points[rows] @ self.points[known].T
        closeness -= np.square(self.points[known]).sum(axis=1) / 2
        return known[closeness.argmax(axis=1)]

    def _one_by_one(self, rows: Indices) -> None:
        for row in rows:
            guess = self.active[row][self.active[row] != EMPTY]
            slack = self.slack - self.normals @ self.points[row]
            v, active = nearest(self.normals, slack, guess)
            self._keep(np.array([row]), v[None], active[None])

    @np.errstate(all="ignore")  # whatever goes wrong fails the KKT conditions
    def _in_step(self, rows: Indices, sources: Indices | None = None) -> Indices:
        """Pivots from the active constraints of `sources`, or goes on from an earlier attempt.
        Gives the rows that are still unsolved."""
        if len(rows) <= FEW:
            return rows
        distinct, which = np.unique(rows if sources is None else sources, return_inverse=True)
        guesses, points = -np.sort(-self.active[distinct], axis=1), self.points[rows]
        guesses = guesses[:, : (guesses != EMPTY).sum(axis=1).max() + 1]
        likely = self._likely(guesses, points + self.moves[rows] if sources is None else None)
        normals, slack = self.normals[likely], self.slack[likely]
        guesses = np.where(guesses == EMPTY, EMPTY, np.searchsorted(likely, guesses))
        try:
            sets = ActiveSets.guessed(normals, slack, points, guesses, which)
        except np.linalg.LinAlgError:
            return rows
        # A stricter tolerance costs few pivots, and nearly parallel normals magnify what is left.
        active, multipliers = pivot(normals, slack, points, sets, TOLERANCE / 100)
        active = np.where(active == EMPTY, EMPTY, likely[active])
        N = self.normals.take(active, axis=0)
        v = -(multipliers[:, None] @ N)[:, 0]
        self._keep(rows, v, active)

        y, allowed = points + v, _allowed(v)
        gaps = np.abs((N @ y[..., None])[..., 0] - self.slack[active]).max(axis=1)
        # The KKT conditions, of which the active constraints must hold almost to rounding.
        solved = (multipliers >= 0).all(axis=1) & np.isfinite(allowed) & (gaps <= allowed / 1000)
        return rows[~(solved & (self._excess(y)[1].max(axis=1, initial=0) <= allowed))]

    def _likely(self, guesses: Indices, attempts: Array | None) -> Indices:
        """The constraints that pivots look at: those near a guess, or that an attempt violates."""
        likely = np.append(np.unique(guesses)[:, None] + np.arange(-MARGIN, MARGIN + 1), EMPTY)
        if attempts is not None:
            reached, excess = self._excess(attempts)
            likely = np.append(likely, reached[(excess > TOLERANCE).any(axis=0)])
        return np.unique(likely % len(self.slack))

    def _keep(self, rows: Indices, v: Array, active: Indices) -> None:
        self.active = widened(self.active, active.shape[1], EMPTY)
        self.moves[rows], self.active[rows] = v, EMPTY
        self.active[rows, : active.shape[1]] = active

    def _excess(self, y: Array) -> tuple[Indices, Array]:
        """The constraints that some row of y may violate, and normals · y − slack for those.

        A normal is within its bend of the line between two knots. So their products with y bound
        its own, and most constraints are ruled out unseen.
        """
        centre, (position, bend) = y.mean(axis=0), self._bends
        spread = y - centre
        at_knots = (spread @ self.normals[::KNOT_SPACING].T).max(axis=0)
        bound = self.normals @ centre + np.interp(position, np.arange(len(at_knots)), at_knots)
        bound += bend * np.sqrt(np.vecdot(spread, spread).max())
        reached = np.flatnonzero(~(bound < self.slack))  # which keeps all if y has a NaN
        excess = y @ self.normals[reached].T
        excess -= self.slack[reached]
        return reached, excess

    @cached_property
    def _bends(self) -> tuple[Array, Array]:
        """Each normal's position among the knots, and its distance from their interpolation."""
        knots, position = self.normals[::KNOT_SPACING], np.arange(len(self.slack)) / KNOT_SPACING
        line = [np.interp(position, np.arange(len(knots)), column) for column in knots.T]
        return position, np.linalg.norm(self.normals.T - line, axis=0)
