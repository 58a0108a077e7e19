"""BFGS on many small problems at once, each from several starts.

SciPy's minimisers take one problem per call, and Python's overhead would then dominate a grid.
Every test below is made in the problem's own metric, so the result does not depend on units.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr.core.arrays import Array, Indices, unit_diagonal
from pinklqr.core.loop import Evaluation

# Gains (lanes, m, p) and the cell that each belongs to.
Objective = Callable[[Array, Indices], Evaluation]

# As shares of the cost's size:
SETTLED = 1e-15  # a search stops when it predicts less decrease than this
CONVERGED = 1e-11  # and one that can go no further counts as converged below this
ROUNDING = 1e-13  # a rise that rounding may cause
SAME_BASIN = 1e-4  # a search this close to a better one of its cell is dropped
HOPELESS = 1e8  # so is a start that costs this much more than the best one
TIE = 1e-10  # the earlier start wins unless a later one is better by this

ITERATIONS = 500  # and as many again for each 100 entries of the gain
RENEWALS = (4, 9, 19, 39, 79)  # iterations at which a new search takes its metric afresh


class Searches(NamedTuple):
    """Where each search stands, with leading axes (cells, starts). `alive` is false for one that
    was dropped, and `inverse` is the inverse Hessian that it has learnt, if any."""

    gain: Array
    alive: NDArray[np.bool_]
    inverse: Array | None = None

    def handed_to(self, cells: Indices) -> "Searches":
        """For each of `cells`, that cell's surviving searches in their order."""
        order = np.argsort(~self.alive, axis=1, kind="stable")[:, : self.alive.sum(axis=1).max()]
        chosen = cells[:, None], order[cells]
        assert self.inverse is not None
        return Searches(self.gain[chosen], self.alive[chosen], self.inverse[chosen])


class Outcome(NamedTuple):
    """The searches as they ended, and per cell the best one's gain, cost and convergence."""

    searches: Searches
    gain: Array
    cost: Array
    converged: NDArray[np.bool_]


def minimize(
    objective: Objective, starts: Searches, mask: Array, settled: float = SETTLED
) -> Outcome:
    """One lane per cell and start. `mask` (m, p) is 1 for the entries that may move."""
    cells, tries = starts.alive.shape
    gain = starts.gain.reshape(-1, *mask.shape).copy()

    def evaluate(gains: Array, lanes: Indices) -> Evaluation:
        found = Evaluation(*map(np.ascontiguousarray, objective(gains, lanes // tries)))
        finite = np.isfinite(
            sum(np.einsum("li->l", part.reshape(len(lanes), -1)) for part in found)
        )
        return found._replace(
            cost=np.where(finite, found.cost, np.inf), gradient=found.gradient * mask
        )

    lanes = np.flatnonzero(starts.alive)
    first = evaluate(gain[lanes], lanes)
    now = Evaluation(*(np.full((len(gain), *part.shape[1:]), np.inf) for part in first))
    for whole, part in zip(now, first, strict=True):
        whole[lanes] = part
    smallest = np.where(np.isfinite(now.cost), now.size, np.inf).reshape(cells, tries).min(axis=1)
    alive = np.isfinite(now.cost) & (now.size <= HOPELESS * smallest.repeat(tries))
    lanes = np.flatnonzero(alive)
    # A part of the cost that no gain can change must not loosen the tolerances.
    movable = np.zeros(len(gain))
    movable[lanes] = _squared_norm(gain[lanes], now, lanes) / now.size[lanes]
    movable = np.nan_to_num(movable).reshape(cells, tries).max(axis=1).repeat(tries)
    movable = np.where(movable > 0, np.minimum(10 * movable, 1), 1)
    inverse = np.zeros((len(gain), mask.size, mask.size))
    if starts.inverse is None:
        inverse[lanes] = _inverse_metric(now, lanes, mask)
    else:
        inverse[lanes] = starts.inverse.reshape(inverse.shape)[lanes]
    step_length = np.ones(len(gain))
    restarts = np.zeros(len(gain), dtype=int)
    decrease = np.full(len(gain), np.inf)

    for iteration in range(ITERATIONS * (1 + min(mask.size, 500) // 100)):
        gradient = now.gradient[lanes].reshape(-1, mask.size)
        direction = -_apply(inverse[lanes], gradient)
        decrease[lanes] = -_dot(gradient, direction)
        if tries > 1:
            alive[lanes] = ~_in_better_basin(gain, now, lanes, tries, SAME_BASIN * movable[lanes])
        going = (np.abs(decrease[lanes]) > settled * (movable * now.size)[lanes]) & (
            restarts[lanes] < 4
        )
        going &= alive[lanes]
        lanes, gradient, direction = lanes[going], gradient[going], direction[going]
        if not len(lanes):
            break

        step = step_length[lanes, None] * direction
        slope = -step_length[lanes] * decrease[lanes]
        trial = evaluate(gain[lanes] + step.reshape(-1, *mask.shape), lanes)
        change = trial.cost - now.cost[lanes]
        gradient_change = trial.gradient.reshape(len(lanes), -1) - gradient
        curvature = _dot(step, gradient_change)
        # Where rounding hides the change in cost, the slopes at both ends still tell it.
        hidden = np.abs(change) <= ROUNDING * now.size[lanes]
        change = np.where(hidden, slope + curvature / 2, change)
        good = (change <= 1e-4 * slope) & (slope < 0)
        far = good & (change < -trial.size)
        if starts.inverse is None and iteration in RENEWALS:
            far = good

        moved, failed = lanes[good], lanes[~good]
        gain[moved] += step[good].reshape(-1, *mask.shape)
        for old, new in zip(now, trial, strict=True):
            old[moved] = new[good]
        inverse[moved] = _bfgs(inverse[moved], step[good], gradient_change[good], slope[good])
        step_length[moved] = 1.0
        parabola = slope / (2 * (slope - change))
        step_length[failed] *= np.clip(np.nan_to_num(parabola[~good]), 0.1, 0.5)

        # Curvature learnt far away, or that leads nowhere, is forgotten.
        stuck = (step_length[lanes] < 1e-10) | (slope >= 0)
        restarts[lanes[stuck]] += 1
        again = lanes[far | stuck]
        if len(again):
            inverse[again] = _inverse_metric(now, again, mask)
            step_length[again] = 1.0

    cost = np.where(alive, now.cost, np.inf).reshape(cells, tries)
    margin = TIE * now.size.reshape(cells, tries)
    close = np.isfinite(cost) & (cost <= cost.min(axis=1, keepdims=True) + margin)
    converged = (np.abs(decrease) <= CONVERGED * movable * now.size).reshape(cells, tries)
    best = np.arange(cells) * tries + np.argmax(close * (1 + converged), axis=1)
    ended = Searches(
        gain.reshape(starts.gain.shape),
        alive.reshape(cells, tries),
        inverse.reshape(cells, tries, mask.size, mask.size),
    )
    return Outcome(ended, gain[best], cost.ravel()[best], converged.ravel()[best])


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("li,li->l", a, b)


def _apply(matrix: Array, vector: Array) -> Array:
    return np.einsum("lij,lj->li", matrix, vector)


def regularised_inverse(matrix: Array) -> Array:
    """The inverse of semidefinite matrices (..., n, n), with a ridge that ignores units."""
    scaled, root = unit_diagonal(matrix)
    values, vectors = np.linalg.eigh(scaled)
    vectors = vectors / root[..., :, None]
    return (vectors / (np.abs(values[..., None, :]) + 1e-11)) @ vectors.mT


def _inverse_metric(now: Evaluation, lanes: Indices, mask: Array) -> Array:
    """(2 action_metric ⊗ state_metric)⁻¹ on the free entries, (lanes, mp, mp)."""
    actions = regularised_inverse(2 * now.action_metric[lanes])
    states = regularised_inverse(now.state_metric[lanes])
    product = actions[:, :, None, :, None] * states[:, None, :, None, :]
    return product.reshape(len(lanes), mask.size, mask.size) * np.outer(mask, mask)


def _bfgs(inverse: Array, step: Array, change: Array, slope: Array) -> Array:
    """The BFGS update of the inverse Hessian. Without curvature, the next step is made longer."""
    curvature = _dot(step, change)
    convex = curvature > -1e-3 * slope
    rho = np.where(convex, 1 / curvature, 0.0)
    mapped = _apply(inverse, change)
    # An inverse that is too small takes BFGS many steps to correct, so it is scaled up at once.
    growth = np.clip(np.nan_to_num(curvature / _dot(change, mapped)), 1, 4)
    inverse *= growth[:, None, None]
    mapped *= growth[:, None]
    other = rho[:, None] * ((1 + rho * _dot(change, mapped))[:, None] / 2 * step - mapped)
    other = np.where(convex[:, None], other, -step / slope[:, None])
    update = step[:, :, None] * other[:, None, :]
    inverse += update
    inverse += update.mT
    return inverse


def _squared_norm(change: Array, now: Evaluation, lanes: Indices) -> Array:
    """Roughly what such a change of gain adds to the cost at a minimum."""
    weighted = now.action_metric[lanes] @ change @ now.state_metric[lanes]
    return np.einsum("lij,lij->l", weighted, change)


def _in_better_basin(
    gain: Array, now: Evaluation, lanes: Indices, tries: int, near: Array
) -> NDArray[np.bool_]:
    first = lanes // tries * tries
    leader = first + now.cost[first[:, None] + np.arange(tries)].argmin(axis=1)
    distance = _squared_norm(gain[lanes] - gain[leader], now, leader)
    return (lanes != leader) & (distance <= near * now.size[leader])
