"""Limited-memory BFGS on many small problems at once, each from several starts.

SciPy's minimisers take one problem per call, and Python's overhead would then dominate a grid.
Every test below is made in the problem's own metric, so the result does not depend on units.
A *cell* is one problem, and a *search* is one cell from one start.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices, regularised_inverse, unit_diagonal
from pinklqr._numerics.progress import progress
from pinklqr.exact.evaluator import Objective
from pinklqr.model.loop import Evaluation
from pinklqr.optimise.curvature import Curvature, dot

# As shares of the cost's size:
SETTLED = 1e-14  # a search stops when it predicts less decrease than this
CONVERGED = 1e-11  # and one that can go no further counts as converged below this
ROUNDING = 1e-13  # a rise that rounding may cause
SAME_POINT = 1e-4  # a search this close to the best one of its cell is dropped
SAME_BOWL = 1e-2  # so is one this close, if the cost between them is a parabola
LONGEST_STEP = 1.0  # its squared length; a longer one tends to make the loop unstable
HOPELESS = 1e8  # and a start that costs this much more than the best one
TIE = 1e-10  # the earlier start wins unless a later one is better by this

SIDEWAYS = 0.03  # of the first step
PARABOLA = 0.05  # how far the cost may depart from one, relative to its curvature
ITERATIONS = 500  # and as many again for each 100 entries of the gain
MOST_RESTARTS = 4


class Stop(IntEnum):
    """Why a search ended."""

    CONVERGED = 0
    STALLED = 1  # no step downhill was found, though the gradient is not yet zero
    ITERATION_LIMIT = 2
    ROUNDING = 3  # rounding misled it: the cost is right, but the gain may not be the best

    @property
    def reason(self) -> str:
        return self.name.lower().replace("_", " ")


class Starts(NamedTuple):
    """Where each search stands, with leading axes (cells, starts). `alive` is false for one that
    was dropped."""

    gain: Array
    alive: NDArray[np.bool_]
    curvature: Curvature

    @classmethod
    def fresh(cls, gains: Array, cells: int) -> "Starts":
        alive = np.ones((cells, len(gains)), bool)
        curvature = Curvature.empty(alive.size, gains.shape[1:])
        return cls(np.broadcast_to(gains, (cells, *gains.shape)), alive, curvature)

    def handed_to(self, cells: Indices) -> "Starts":
        """For each of `cells`, that cell's surviving searches in their order."""
        order = np.argsort(~self.alive, axis=1, kind="stable")[:, : self.alive.sum(axis=1).max()]
        chosen = cells[:, None], order[cells]
        searches = np.ravel_multi_index(chosen, self.alive.shape).ravel()
        return Starts(self.gain[chosen], self.alive[chosen], self.curvature.take(searches))


class Outcome(NamedTuple):
    """The searches as they ended, and per cell the best one's gain, cost and `Stop`."""

    ended: Starts
    gain: Array
    cost: Array
    stop: Indices


def minimize(
    objective: Objective, starts: Starts, mask: Array, settled: float = SETTLED
) -> Outcome:
    """`mask` (m, p) is 1 for the entries that may move."""
    searches = Searches(objective, starts, mask)
    with progress("searches for a gain", count := len(searches.going)) as report:
        for _ in range(ITERATIONS * (1 + min(mask.size, 500) // 100)):
            direction = searches.aim(settled)
            if not len(searches.going):
                break
            report(count - len(searches.going))
            searches.step(direction)
    return searches.outcome()


class Searches:
    """Arrays have one entry per search, cell by cell. `going` lists those still under way."""

    def __init__(self, objective: Objective, starts: Starts, mask: Array) -> None:
        self.objective, self.mask, self.shape = objective, mask, starts.alive.shape
        self.tries, count = self.shape[1], starts.alive.size
        self.gain = starts.gain.reshape(count, *mask.shape).copy()

        given = np.flatnonzero(starts.alive)
        first = self._evaluate(self.gain[given], given)
        self.now = Evaluation(*(np.full((count, *part.shape[1:]), np.inf) for part in first))
        self._accept(given, first)
        size = np.where(np.isfinite(self.now.cost), self.now.size, np.inf)
        self.alive = np.isfinite(size) & (
            size <= HOPELESS * self._by_cell(size).min(axis=1).repeat(self.tries)
        )
        self.going = np.flatnonzero(self.alive)

        self.movable = self._movable_share()
        self.curvature, self.is_first_step = starts.curvature, True
        self.step_length, self.restarts = np.ones(count), np.zeros(count, dtype=int)
        self.promised = np.full(count, np.inf)  # the decrease that a full step predicts

    def aim(self, settled: float) -> Array:
        """The next direction of each search that goes on. The others end here."""
        going, now = self.going, self.now
        actions = regularised_inverse(2 * now.action_metric[going])
        states, gradient = regularised_inverse(now.state_metric[going]), now.gradient[going]
        direction = -self.curvature.take(going).solve(
            gradient, lambda g: actions @ g @ states * self.mask
        )
        if self.is_first_step and len(self.mask) > 1:
            direction += self._sideways(direction)
        self.is_first_step = False
        self.promised[going] = -dot(gradient, direction)
        if self.tries > 1:
            self.alive[going] = ~self._follows_the_best()
        goes_on = np.abs(self.promised[going]) > settled * (self.movable * now.size)[going]
        goes_on &= self.alive[going] & (self.restarts[going] < MOST_RESTARTS)
        self.going = going[goes_on]
        return direction[goes_on]

    def step(self, direction: Array) -> None:
        """Try one step each. Keep it if it lowers the cost, and otherwise shorten the next."""
        going, now = self.going, self.now
        longest = np.sqrt(LONGEST_STEP * now.size[going] / self._squared_norm(direction, going))
        length = np.fmin(self.step_length[going], longest)
        step, slope = length[:, None, None] * direction, -length * self.promised[going]
        trial = self._evaluate(self.gain[going] + step, going)
        turn, change = trial.gradient - now.gradient[going], trial.cost - now.cost[going]
        bend = dot(step, turn)
        # Where rounding hides the change in cost, the slopes at both ends still tell it.
        change = np.where(np.abs(change) <= ROUNDING * now.size[going], slope + bend / 2, change)
        good = (change <= 1e-4 * slope) & (slope < 0)
        convex = good & (bend > -1e-3 * slope)

        self.gain[going[good]] += step[good]
        self._accept(going[good], Evaluation(*(part[good] for part in trial)))
        self.curvature.learn(going[convex], step[convex], turn[convex])
        # A step that met no curvature is followed by a longer one.
        parabola = np.clip(np.nan_to_num(slope / (2 * (slope - change))), 0.1, 0.5)
        self.step_length[going] = np.where(convex, 1.0, length * np.where(good, 3.0, parabola))

        # Curvature learnt far away, or that leads nowhere, is forgotten.
        stuck = (self.step_length[going] < 1e-10 * np.fmin(longest, 1)) | (slope >= 0)
        self.restarts[going[stuck]] += 1
        self.step_length[going[stuck]] = 1.0
        self.curvature.forget(going[stuck | (good & (change < -trial.size))])

    def outcome(self) -> Outcome:
        size = self.now.size
        stop = np.full(len(size), Stop.STALLED)
        stop[self.going] = Stop.ITERATION_LIMIT
        stop[np.abs(self.promised) <= CONVERGED * self.movable * size] = Stop.CONVERGED
        cost = self._by_cell(np.where(self.alive, self.now.cost, np.inf))
        tied = np.isfinite(cost) & (
            cost <= cost.min(axis=1, keepdims=True) + TIE * self._by_cell(size)
        )
        rank = tied * (1 + (self._by_cell(stop) == Stop.CONVERGED))
        best = np.arange(len(cost)) * self.tries + rank.argmax(axis=1)
        ended = Starts(self._by_cell(self.gain), self._by_cell(self.alive), self.curvature)
        return Outcome(ended, self.gain[best], cost.ravel()[best], stop[best])

    def _evaluate(self, gains: Array, searches: Indices) -> Evaluation:
        found = Evaluation(
            *map(np.ascontiguousarray, self.objective(gains, searches // self.tries))
        )
        total = sum(np.einsum("li->l", part.reshape(len(gains), -1)) for part in found)
        cost = np.where(np.isfinite(total), found.cost, np.inf)
        return found._replace(cost=cost, gradient=found.gradient * self.mask)

    def _accept(self, searches: Indices, found: Evaluation) -> None:
        for whole, part in zip(self.now, found, strict=True):
            whole[searches] = part

    def _by_cell(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(*self.shape, *values.shape[1:])

    def _squared_norm(self, change: Array, at: Indices) -> Array:
        """Roughly what such a change of gain adds to the cost at a minimum."""
        weighted = self.now.action_metric[at] @ change @ self.now.state_metric[at]
        return dot(weighted, change)

    def _sideways(self, direction: Array) -> Array:
        """A small addition without symmetry, which leaves alone what the cost does not see.

        On a symmetric plant every step would keep the symmetry, and could end on a saddle point.
        """
        going = self.going
        (actions, per_action), (states, per_state) = (
            unit_diagonal(metric[going])
            for metric in (self.now.action_metric, self.now.state_metric)
        )
        pattern = np.sin(np.arange(1, self.mask.size + 1) ** 2).reshape(self.mask.shape)
        aside = actions @ pattern @ states * self.mask / per_action[..., None] / per_state[:, None]
        ratio = self._squared_norm(direction, going) / self._squared_norm(aside, going)
        return SIDEWAYS * np.nan_to_num(np.sqrt(ratio), posinf=0)[:, None, None] * aside

    def _movable_share(self) -> Array:
        """A part of the cost that no gain can change must not loosen the tolerances."""
        share, going = np.zeros(len(self.gain)), self.going
        share[going] = self._squared_norm(self.gain[going], going) / self.now.size[going]
        share = self._by_cell(np.nan_to_num(share)).max(axis=1).repeat(self.tries)
        return np.where(share > 0, np.minimum(10 * share, 1), 1)

    def _follows_the_best(self) -> NDArray[np.bool_]:
        """Which searches are bound for the same minimum as the best one of their cell."""
        going, now = self.going, self.now
        cell = going // self.tries
        best = cell * self.tries + self._by_cell(now.cost)[cell].argmin(axis=1)
        apart = self.gain[going] - self.gain[best]
        distance = self._squared_norm(apart, best) / (self.movable[going] * now.size[best])
        own, its = (dot(now.gradient[at], apart) for at in (going, best))
        departure = np.abs(now.cost[going] - now.cost[best] - (own + its) / 2)
        in_bowl = (distance <= SAME_BOWL) & (departure <= PARABOLA * (own - its) / 2)
        return (going != best) & (in_bowl | (distance <= SAME_POINT))
