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
from pinklqr.exact.batches import BATCH_NUMBERS, in_batches
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.evaluator import Objective, Objectives
from pinklqr.exact.families import evaluator
from pinklqr.model.basis import ACCEPTABLE, HARMLESS, rounding_error, safe_basis
from pinklqr.model.loop import ClosedLoop, Evaluation, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop
from pinklqr.noise import Noise
from pinklqr.noise.grid import NoiseGrid, single
from pinklqr.optimise.minimize import Starts, Stop, minimize
from pinklqr.optimise.starts import starting_gains

COARSE_RATIO = 4.0  # between the values of σ at which all starts are run
COARSE_SETTLED = 1e-5  # how far they descend there, in place of minimize.SETTLED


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
    """The fields of `OptimalGain`, with a first axis of grid points. `stop` holds each `Stop`."""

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
    """Raise ValueError if `optimal_gain` would refuse, without searching."""
    limits.require("The number of entries of K", problem.mask.size, limits.GAIN_ENTRIES)
    evaluator(problem, noise).require_exact("An optimal gain")


@np.errstate(all="ignore")
def grid_gains(problem: Problem, grid: NoiseGrid) -> GridGains:
    """`optimal_gain` at each grid point. None depends on the others, to the last bit."""
    check_optimisable(problem, grid.base_noises[0])
    keep_freed_memory()
    starts, solve = starting_gains(problem), partial(_search_grid, grid)
    if evaluator(problem, grid.base_noises[0]).is_additive:
        best = in_safe_basis(problem, starts, solve, problem.steps)
    else:  # the noise acts on the user's own entries of the gain, so those stay as they are
        best = solve(safe_basis(problem, starts[0]).problem, starts)
    _correct_rounding(problem, grid, best)
    return best


def _correct_rounding(problem: Problem, grid: NoiseGrid, best: GridGains) -> None:
    """Recompute, in place, each cost at whose gain the first start's coordinates lose digits."""
    size = max(1, BATCH_NUMBERS // (6 * problem.augmented.states**2))
    for batch in in_batches(np.arange(len(grid)), size):
        error = rounding_error(ClosedLoop.on_outputs(problem, best.gain[batch]), problem.steps)
        for i in batch[error > HARMLESS]:
            cost = cost_or_estimate(problem, best.gain[i], grid.noise(i)).total
            if best.stop[i] == Stop.CONVERGED and abs(best.cost[i] - cost) > ACCEPTABLE * cost:
                best.stop[i] = Stop.ROUNDING
            best.cost[i] = cost


def in_safe_basis(
    problem: Problem, starts: Array, solve: Callable[[Problem, Array], GridGains], steps: int
) -> GridGains:
    """`solve` in coordinates that suit the first start, with its gains brought back."""
    basis, problem = safe_basis(problem, starts[0], steps), problem.augmented
    if basis.problem is problem or problem.is_structured:
        return solve(basis.problem, starts)
    best = solve(basis.problem.unchecked(outputs=problem.outputs), starts @ basis.to_states)
    return replace(best, gain=best.gain @ basis.from_states)


def _search_grid(grid: NoiseGrid, problem: Problem, starts: Array) -> GridGains:
    """The search at every grid point, in the batches that the noise's evaluator makes."""
    family, count = evaluator(problem, grid.base_noises[0]), len(grid)
    gains = np.empty((count, *problem.mask.shape))
    everywhere = GridGains(gains, np.empty(count), np.empty(count, np.intp), np.empty(count))
    for batch in family.objectives(grid):
        size, factors = len(batch.points), grid.sigma_factor[batch.points]
        if family.scales_with_variance:
            first = _coarse_multi_start(problem, starts, batch, grid)
        else:
            first = Starts.fresh(starts, size)
        best = search(problem, batch.at(np.arange(size), factors, False), first)
        best.cost[:] += batch.fixed_cost
        for name, values in vars(best).items():
            getattr(everywhere, name)[batch.points] = values
    return everywhere


def _coarse_multi_start(
    problem: Problem, starts: Array, batch: Objectives, grid: NoiseGrid
) -> Starts:
    """The minima at the power of COARSE_RATIO nearest to each point's σ, for continuation in σ.

    Points that differ only a little in σ then share most of the work, whatever grid they are in.
    """
    unit = grid.base_noises[0].scale.max()
    sigma = grid.sigma_factor[batch.points] * unit
    exponent = np.round(np.log(sigma) / np.log(COARSE_RATIO))
    coarse = np.where(sigma > 0, COARSE_RATIO**exponent / unit, 0.0)
    # A complex number serves as the pair (base noise, factor). At σ = 0 all noises are the same.
    keys = np.where(coarse > 0, grid.base_index[batch.points], 0) + 1j * coarse
    _, distinct, shared_with = np.unique(keys, return_index=True, return_inverse=True)
    objective = _on_outputs(problem, batch.at(distinct, coarse[distinct], True))
    outcome = minimize(objective, Starts.fresh(starts, len(distinct)), problem.mask, COARSE_SETTLED)
    require_finite(outcome.cost)
    return outcome.ended.continued(shared_with)


def search(problem: Problem, objective: Objective, starts: Starts) -> GridGains:
    """Minimise an objective of the gain on the state, among gains of the problem's structure."""
    _, gain, cost, stop = minimize(_on_outputs(problem, objective), starts, problem.mask)
    require_finite(cost)
    return GridGains(gain, cost, stop, ClosedLoop.on_outputs(problem, gain).radii)


def _on_outputs(problem: Problem, objective: Objective) -> Objective:
    """The objective as a function of the static output feedback F, where K = F · outputs."""
    E = problem.outputs

    def of_F(F: Array, points: Indices) -> Evaluation:
        in_K = objective(F @ E, points)
        return in_K._replace(gradient=in_K.gradient @ E.T, state_metric=E @ in_K.state_metric @ E.T)

    return of_F if problem.is_structured else objective
