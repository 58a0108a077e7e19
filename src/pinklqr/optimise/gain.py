"""The best constant gain under noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.brief import briefly
from pinklqr._numerics.stacks import keep_freed_memory
from pinklqr.exact.batches import BATCH_NUMBERS
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.evaluator import Objective, Objectives
from pinklqr.exact.families import evaluator
from pinklqr.exact.forced_response import settled
from pinklqr.model.basis import ACCEPTABLE, HARMLESS, rounding_error, safe_basis
from pinklqr.model.loop import ClosedLoop, Evaluation, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop, is_stable, settling_steps
from pinklqr.noise import Noise
from pinklqr.noise.grid import NoiseGrid, single
from pinklqr.optimise.minimize import Starts, Stop, minimize
from pinklqr.optimise.starts import starting_gains

RUNG = 4.0  # the ratio between the values of σ at which all starts are run
SCOUTED = 1e-5  # how far a scout descends, on the scale of minimize.SETTLED


@dataclass(frozen=True, eq=False, repr=False)
class OptimalGain(HasLoop):
    """The best gain found, (m, n), its expected cost, and the spectral radius of G − HK.

    `status` says why the search stopped: "converged", "stalled", "iteration limit" or "rounding".
    The cost is not convex in K, so `converged` means a stationary point that beat every other
    start, not a proven global minimum. On a short horizon the best loop may not be stable.
    """

    gain: Array
    cost: float
    status: str
    spectral_radius: float

    @property
    def converged(self) -> bool:
        return self.status == Stop.CONVERGED.reason

    def __repr__(self) -> str:
        return briefly(self, "gain", "cost", "status", "stability")


@dataclass(frozen=True, eq=False)
class GridGains:
    """The fields of `OptimalGain`, with a leading axis of cells and each status as a `Stop`."""

    gain: Array
    cost: Array
    stop: Indices
    spectral_radius: Array

    def point(self, i: int) -> OptimalGain:
        status = Stop(self.stop[i]).reason
        return OptimalGain(
            self.gain[i], float(self.cost[i]), status, float(self.spectral_radius[i])
        )


def optimal_gain(problem: Problem, noise: Noise) -> OptimalGain:
    """K* = argmin_K E[J], by BFGS on exact gradients from several starts.

    The cost is not convex in K, so this is the best gain found. Check `converged` and `stable`.

    Parameters
    ----------
    problem : Problem
    noise : noise model

    Returns
    -------
    OptimalGain
        `gain` (m, n), `cost`, `status` and `spectral_radius`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.optimal_gain(cart, pl.ColoredNoise(beta=1)).gain.round(3)
    array([[0.966, 2.273]])
    """
    return grid_gains(problem, single(noise)).point(0)


def check_optimisable(problem: Problem, noise: Noise) -> None:
    limits.require("The number of entries of K", problem.mask.size, limits.GAIN_ENTRIES)
    evaluator(problem, noise).require_exact("An optimal gain")


@np.errstate(all="ignore")
def grid_gains(problem: Problem, cells: NoiseGrid) -> GridGains:
    """`optimal_gain` for each cell. No cell's result depends on the others, to the last bit."""
    check_optimisable(problem, cells.shapes[0])
    keep_freed_memory()
    starts, solve = starting_gains(problem), partial(_search_cells, cells)
    if evaluator(problem, cells.shapes[0]).is_additive:
        found = in_safe_basis(problem, starts, solve, problem.steps)
    else:  # the noise acts on the user's own entries of the gain, so those stay as they are
        found = solve(safe_basis(problem, starts[0]).problem, starts)

    # The coordinates suit the first start. A search may have ended where they do not.
    size = max(1, BATCH_NUMBERS // (6 * problem.states**2))
    for batch in np.array_split(np.arange(len(cells)), -(-len(cells) // size)):
        error = rounding_error(
            ClosedLoop(problem, found.gain[batch] @ problem.outputs), problem.steps
        )
        for cell in batch[error > HARMLESS]:
            cost = cost_or_estimate(problem, found.gain[cell], cells.noise(cell)).total
            if (
                found.stop[cell] == Stop.CONVERGED
                and abs(found.cost[cell] - cost) > ACCEPTABLE * cost
            ):
                found.stop[cell] = Stop.ROUNDING
            found.cost[cell] = cost
    return found


def in_safe_basis(
    problem: Problem, starts: Array, solve: Callable[[Problem, Array], GridGains], steps: int
) -> GridGains:
    """`solve` in coordinates that suit the first start, with its gains brought back."""
    basis = safe_basis(problem, starts[0], steps)
    if basis.problem is problem or problem.is_structured:
        return solve(basis.problem, starts)
    found = solve(basis.problem.unchecked(outputs=problem.outputs), starts @ basis.to_states)
    return replace(found, gain=found.gain @ basis.from_states)


def _search_cells(cells: NoiseGrid, problem: Problem, starts: Array) -> GridGains:
    model, count = evaluator(problem, cells.shapes[0]), len(cells)
    gains = np.empty((count, *problem.mask.shape))
    found = GridGains(gains, np.empty(count), np.empty(count, np.intp), np.empty(count))
    for batch in model.objectives(cells):
        own = np.arange(len(batch.cells))
        begin = (
            _scout(problem, starts, batch, cells)
            if model.scales_with_variance
            else Starts.fresh(starts, len(own))
        )
        best = _search(problem, batch.at(own, cells.factor[batch.cells], False), begin)
        best.cost[:] += batch.fixed_cost
        for name, values in vars(best).items():
            getattr(found, name)[batch.cells] = values
    return found


def _scout(problem: Problem, starts: Array, batch: Objectives, cells: NoiseGrid) -> Starts:
    """Run every start at the power of RUNG nearest to each cell's σ, and pass on each minimum.

    Cells that differ only a little in σ then share most of the work, whatever grid they are in.
    """
    unit = cells.shapes[0].scale.max()
    sigma = cells.factor[batch.cells] * unit
    rung = np.where(sigma > 0, RUNG ** np.round(np.log(sigma) / np.log(RUNG)) / unit, 0.0)
    # Without noise, all shapes are the same.
    keys = np.where(rung > 0, cells.shape_of[batch.cells], 0) + 1j * rung
    _, scouts, scout_of = np.unique(keys, return_index=True, return_inverse=True)
    objective = _structured(problem, batch.at(scouts, rung[scouts], True))
    outcome = minimize(objective, Starts.fresh(starts, len(scouts)), problem.mask, SCOUTED)
    require_finite(outcome.cost)
    return outcome.ended.handed_to(scout_of)


def search_stable(
    problem: Problem, starts: Array, lags: Array | None = None, most_lags: int = 1
) -> GridGains:
    """The stable gain with the least cost per step, under process noise and noise with these
    `lags`. A gain that would feel more than `most_lags` of them is barred."""
    (n, m), silence = problem.H.shape, np.zeros((1, problem.actions))
    barred = Evaluation(*(np.full((1, *s), np.inf) for s in [(), (), (m, n), (m, m), (n, n)]))

    def evaluate(K: Array) -> Evaluation:
        loop = ClosedLoop(problem, K[None])
        if not is_stable(radius := float(loop.radii[0])):
            return barred
        felt = silence if lags is None else lags[: settling_steps(n, radius)]
        return settled(loop, problem.process_cov, felt) if len(felt) <= most_lags else barred

    def objective(gains: Array, _: Indices) -> Evaluation:
        return Evaluation(*map(np.concatenate, zip(*map(evaluate, gains), strict=True)))

    return _search(problem, objective, Starts.fresh(starts, 1))


def _search(problem: Problem, objective: Objective, starts: Starts) -> GridGains:
    _, gain, cost, stop = minimize(_structured(problem, objective), starts, problem.mask)
    require_finite(cost)
    return GridGains(gain, cost, stop, ClosedLoop(problem, gain @ problem.outputs).radii)


def _structured(problem: Problem, objective: Objective) -> Objective:
    """The objective as a function of F, where K = F · outputs."""
    E = problem.outputs

    def structured(F: Array, cells: Indices) -> Evaluation:
        found = objective(F @ E, cells)
        metric = E @ found.state_metric @ E.T
        return found._replace(gradient=found.gradient @ E.T, state_metric=metric)

    return structured if problem.is_structured else objective
