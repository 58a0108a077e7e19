"""Limited-memory BFGS on many small problems at once, each from several starts.

SciPy's minimisers take one problem per call, and Python's overhead would then dominate a grid.
Every test below is made in the problem's own metric, so the result does not depend on units.
A *search* is one problem from one start.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices, regularised_inverse, unit_diagonal
from pinklqr._numerics.display import progress
from pinklqr.exact.evaluator import Objective
from pinklqr.model.loop import Evaluation

# As shares of the cost's size:
SETTLED = 1e-14  # a search stops when it predicts less decrease than this
CONVERGED = 1e-11  # and one that can go no further counts as converged below this
ROUNDING = 1e-13  # a rise that rounding may cause
SAME_POINT = 1e-4  # a search this close to the best one of its problem is dropped
SAME_BASIN = 1e-2  # so is one this close, if the cost between them is a parabola
LONGEST_STEP = 1.0  # its squared length; a longer one tends to make the loop unstable
HOPELESS = 1e8  # and a start that costs this much more than the best one
FAR_BEHIND = 4.0  # or this much more, and is too slow to catch up. See `Searches.drop_stragglers`
TIE = 1e-10  # the earlier start wins unless a later one is better by this

ASYMMETRY = 0.03  # of the first step
PARABOLA = 0.05  # how far the cost may depart from one, relative to its curvature
ITERATIONS = 500  # and as many again for each 100 entries of the gain
LAP = 25  # the iterations over which a search's pace is measured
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
    """Where each search stands, with first axes (problems, starts). A dropped one is not alive."""

    gain: Array
    alive: NDArray[np.bool_]
    curvature: Curvature

    @classmethod
    def fresh(cls, gains: Array, problems: int) -> Starts:
        alive = np.ones((problems, len(gains)), bool)
        curvature = Curvature.empty(alive.size, gains.shape[1:])
        return cls(np.broadcast_to(gains, (problems, *gains.shape)), alive, curvature)

    def continued(self, problems: Indices) -> Starts:
        """New problems, each with the surviving searches of one of these `problems`, in order."""
        order = np.argsort(~self.alive, axis=1, kind="stable")[:, : self.alive.sum(axis=1).max()]
        chosen = problems[:, None], order[problems]
        searches = np.ravel_multi_index(chosen, self.alive.shape).ravel()
        return Starts(self.gain[chosen], self.alive[chosen], self.curvature.take(searches))


class Outcome(NamedTuple):
    """The searches as they ended, and per problem the best one's gain, cost and `Stop`."""

    ended: Starts
    gain: Array
    cost: Array
    stop: Indices


def minimize(
    objective: Objective, starts: Starts, mask: Array, settled: float = SETTLED
) -> Outcome:
    """The least cost of each problem over its starts. `mask` (m, p) is 1 where a gain may move."""
    searches = Searches(objective, starts, mask)
    with progress("searches for a gain", count := len(searches.active)) as report:
        for done in range(most := ITERATIONS * (1 + min(mask.size, 500) // 100)):
            if done % LAP == 0 and done:
                searches.drop_stragglers(most / LAP)
            direction = searches.directions(settled)
            if not len(searches.active):
                break
            report(count - len(searches.active))
            searches.step(direction)
    return searches.outcome()


class Searches:
    """The state of all searches.

    Arrays have one entry per search, problem by problem. `active` lists those still under way.
    """

    def __init__(self, objective: Objective, starts: Starts, mask: Array) -> None:
        self.objective, self.mask, self.shape = objective, mask, starts.alive.shape
        self.starts_each, count = self.shape[1], starts.alive.size
        self.gain = starts.gain.reshape(count, *mask.shape).copy()

        given = np.flatnonzero(starts.alive)
        first = self._evaluate(self.gain[given], given)
        self.now = Evaluation(*(np.full((count, *part.shape[1:]), np.inf) for part in first))
        self._accept(given, first)
        size = np.where(np.isfinite(self.now.cost), self.now.size, np.inf)
        least = self._by_problem(size).min(axis=1).repeat(self.starts_each)
        self.alive = np.isfinite(size) & (size <= HOPELESS * least)
        self.active = np.flatnonzero(self.alive)

        self.movable = self._movable_share()
        self.curvature, self.is_first_step = starts.curvature, True
        self.step_length, self.restarts = np.ones(count), np.zeros(count, dtype=int)
        self.predicted = np.full(count, np.inf)  # the decrease that a full step predicts
        self.cost_a_lap_ago = self.now.cost.copy()

    def directions(self, settled: float) -> Array:
        """The next direction of each search that goes on. The others end here."""
        active, now = self.active, self.now
        actions = regularised_inverse(2 * now.action_metric[active])
        states, gradient = regularised_inverse(now.state_metric[active]), now.gradient[active]
        direction = -self.curvature.take(active).solve(
            gradient, lambda g: actions @ g @ states * self.mask
        )
        if self.is_first_step and len(self.mask) > 1:
            direction += self._symmetry_breaking(direction)
        self.is_first_step = False
        self.predicted[active] = -dot(gradient, direction)
        if self.starts_each > 1:
            self.alive[active] = ~self._is_redundant()
        continues = np.abs(self.predicted[active]) > settled * (self.movable * now.size)[active]
        continues &= self.alive[active] & (self.restarts[active] < MOST_RESTARTS)
        self.active = active[continues]
        return direction[continues]

    def step(self, direction: Array) -> None:
        """Try one step each. Keep it if it meets Armijo's condition, and else shorten the next."""
        active, now = self.active, self.now
        longest = np.sqrt(LONGEST_STEP * now.size[active] / self._squared_norm(direction, active))
        length = np.fmin(self.step_length[active], longest)
        step, slope = length[:, None, None] * direction, -length * self.predicted[active]
        trial = self._evaluate(self.gain[active] + step, active)
        change = trial.cost - now.cost[active]
        gradient_change = trial.gradient - now.gradient[active]
        curvature = dot(step, gradient_change)
        # Where rounding hides the change in cost, the slopes at both ends still tell it.
        is_hidden = np.abs(change) <= ROUNDING * now.size[active]
        change = np.where(is_hidden, slope + curvature / 2, change)
        accepted = (change <= 1e-4 * slope) & (slope < 0)
        convex = accepted & (curvature > -1e-3 * slope)

        self.gain[active[accepted]] += step[accepted]
        self._accept(active[accepted], trial.take(accepted))
        self.curvature.update(active[convex], step[convex], gradient_change[convex])
        # A step that met no curvature is followed by a longer one.
        parabola = np.clip(np.nan_to_num(slope / (2 * (slope - change))), 0.1, 0.5)
        self.step_length[active] = np.where(convex, 1.0, length * np.where(accepted, 3.0, parabola))

        # Curvature learnt far away, or that leads nowhere, is forgotten.
        stuck = (self.step_length[active] < 1e-10 * np.fmin(longest, 1)) | (slope >= 0)
        self.restarts[active[stuck]] += 1
        self.step_length[active[stuck]] = 1.0
        self.curvature.reset(active[stuck | (accepted & (change < -trial.size))])

    def drop_stragglers(self, laps: float) -> None:
        """Drop those far behind the best, which so many laps like the last would not bring level.

        A cost that an unstable mode swamps falls by a factor each lap, so the pace is a logarithm.
        """
        active, now, best = self.active, self.now, self._best_rivals()
        behind = np.log1p((now.cost[active] - now.cost[best]) / now.size[best])
        pace = np.log1p((self.cost_a_lap_ago[active] - now.cost[active]) / now.size[active])
        self.alive[active] = ~(behind > np.maximum(np.log(FAR_BEHIND), laps * pace))
        self.active, self.cost_a_lap_ago = active[self.alive[active]], now.cost.copy()

    def outcome(self) -> Outcome:
        """Among tied searches, the first that converged is the best."""
        size = self.now.size
        stop = np.full(len(size), Stop.STALLED)
        stop[self.active] = Stop.ITERATION_LIMIT
        stop[np.abs(self.predicted) <= CONVERGED * self.movable * size] = Stop.CONVERGED
        cost = self._by_problem(np.where(self.alive, self.now.cost, np.inf))
        least = cost.min(axis=1, keepdims=True)
        tied = np.isfinite(cost) & (cost <= least + TIE * self._by_problem(size))
        rank = tied * (1 + (self._by_problem(stop) == Stop.CONVERGED))
        best = np.arange(len(cost)) * self.starts_each + rank.argmax(axis=1)
        ended = Starts(self._by_problem(self.gain), self._by_problem(self.alive), self.curvature)
        return Outcome(ended, self.gain[best], cost.ravel()[best], stop[best])

    def _evaluate(self, gains: Array, searches: Indices) -> Evaluation:
        """The objective, with an infinite cost wherever any part of it is not finite."""
        parts = self.objective(gains, searches // self.starts_each)
        evaluation = Evaluation(*map(np.ascontiguousarray, parts))
        total = sum(np.einsum("li->l", part.reshape(len(gains), -1)) for part in evaluation)
        cost = np.where(np.isfinite(total), evaluation.cost, np.inf)
        return evaluation._replace(cost=cost, gradient=evaluation.gradient * self.mask)

    def _accept(self, searches: Indices, evaluation: Evaluation) -> None:
        for whole, part in zip(self.now, evaluation, strict=True):
            whole[searches] = part

    def _by_problem(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(*self.shape, *values.shape[1:])

    def _squared_norm(self, change: Array, at: Indices) -> Array:
        """Roughly what such a change of gain adds to the cost at a minimum."""
        weighted = self.now.action_metric[at] @ change @ self.now.state_metric[at]
        return dot(weighted, change)

    def _symmetry_breaking(self, direction: Array) -> Array:
        """A small perturbation that breaks symmetry, and leaves alone what the cost does not see.

        On a symmetric plant every step would keep the symmetry, and could end on a saddle point.
        """
        active = self.active
        (actions, per_action), (states, per_state) = (
            unit_diagonal(metric[active])
            for metric in (self.now.action_metric, self.now.state_metric)
        )
        pattern = np.sin(np.arange(1, self.mask.size + 1) ** 2).reshape(self.mask.shape)
        perturbation = (
            actions @ pattern @ states * self.mask / per_action[..., None] / per_state[:, None]
        )
        ratio = self._squared_norm(direction, active) / self._squared_norm(perturbation, active)
        return ASYMMETRY * np.nan_to_num(np.sqrt(ratio), posinf=0)[:, None, None] * perturbation

    def _movable_share(self) -> Array:
        """A part of the cost that no gain can change must not loosen the tolerances."""
        share, active = np.zeros(len(self.gain)), self.active
        share[active] = self._squared_norm(self.gain[active], active) / self.now.size[active]
        share = self._by_problem(np.nan_to_num(share)).max(axis=1).repeat(self.starts_each)
        return np.where(share > 0, np.minimum(10 * share, 1), 1)

    def _best_rivals(self) -> Indices:
        """For each active search, the cheapest one of its problem."""
        problem = self.active // self.starts_each
        return problem * self.starts_each + self._by_problem(self.now.cost)[problem].argmin(axis=1)

    def _is_redundant(self) -> NDArray[np.bool_]:
        """Which searches are bound for the same minimum as the best one of their problem."""
        active, now, best = self.active, self.now, self._best_rivals()
        apart = self.gain[active] - self.gain[best]
        distance = self._squared_norm(apart, best) / (self.movable[active] * now.size[best])
        slope, best_slope = (dot(now.gradient[at], apart) for at in (active, best))
        departure = np.abs(now.cost[active] - now.cost[best] - (slope + best_slope) / 2)
        in_basin = (distance <= SAME_BASIN) & (departure <= PARABOLA * (slope - best_slope) / 2)
        return (active != best) & (in_basin | (distance <= SAME_POINT))


# The inverse Hessians of many searches at once, as limited-memory BFGS (L-BFGS) keeps them.

MOST_PAIRS = 16


def dot(a: Array, b: Array) -> Array:
    """The inner product for each search, of two arrays (searches, m, p)."""
    return np.einsum("lij,lij->l", a, b)


class Curvature(NamedTuple):
    """Each search's last curvature pairs, newest first. One that is not yet filled has ρ = 0."""

    s: Array  # steps, (pairs, searches, m, p)
    y: Array  # the changes of gradient along them
    rho: Array  # 1 / ⟨s, y⟩, (pairs, searches)

    @classmethod
    def empty(cls, searches: int, shape: tuple[int, ...]) -> Curvature:
        pairs = min(MOST_PAIRS, shape[0] * shape[1] + 1)
        s, y = np.zeros((2, pairs, searches, *shape))
        return cls(s, y, np.zeros((pairs, searches)))

    def take(self, searches: Indices | NDArray[np.bool_]) -> Curvature:
        return Curvature(*(part[:, searches] for part in self))

    def solve(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        """The inverse Hessian times the gradient, by the two-loop recursion.

        `precondition` applies a rough inverse, which is scaled to fit the newest pair.
        """
        filled = [(s, y, rho) for s, y, rho in zip(*self, strict=True) if rho.any()]
        alphas, q = [], gradient.copy()
        for s, y, rho in filled:
            alphas.append(rho * dot(s, q))
            q -= alphas[-1][:, None, None] * y
        fit = self.rho[0] * dot(self.y[0], precondition(self.y[0]))
        q = precondition(q) / np.where(fit > 0, fit, 1.0)[:, None, None]
        for s, y, rho in reversed(filled):
            q += (alphas.pop() - rho * dot(y, q))[:, None, None] * s
        return q

    def update(self, searches: Indices, s: Array, y: Array) -> None:
        for part, newest in zip(self, (s, y, 1 / dot(s, y)), strict=True):
            part[1:, searches] = part[:-1, searches]
            part[0, searches] = newest

    def reset(self, searches: Indices) -> None:
        self.rho[:, searches] = 0
