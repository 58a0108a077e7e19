"""The best constant gain under noise, over an episode and in the steady state."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.stacks import keep_freed_memory
from pinklqr.exact.additive import LAG_NUMBERS
from pinklqr.exact.cost import average_cost, cost_or_estimate, evaluator
from pinklqr.exact.evaluator import BATCH_NUMBERS, Objectives, in_batches
from pinklqr.model.basis import ACCEPTABLE, HARMLESS, rounding_error, safe_basis
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.lqr import require_stabilisable, riccati_limit
from pinklqr.model.plants import undiscounted, unending
from pinklqr.model.problem import Problem
from pinklqr.model.stability import is_stable, settling_steps
from pinklqr.model.system import LinearSystem
from pinklqr.noise import Noise
from pinklqr.noise.grid import NoiseGrid, single
from pinklqr.optimise.default_gain import default_gain, is_lqr
from pinklqr.optimise.minimize import Starts, Stop, minimize
from pinklqr.optimise.search import (
    GridGains,
    OptimalGain,
    in_safe_basis,
    on_outputs,
    search,
    search_stable,
    starting_gains,
)

COARSE_RATIO = 4.0  # between the values of σ at which all starts are run
COARSE_SETTLED = 1e-5  # how far they descend there, in place of minimize.SETTLED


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
    evaluator(problem.system, noise).require_exact("An optimal gain")


@np.errstate(all="ignore")
def grid_gains(problem: Problem, grid: NoiseGrid) -> GridGains:
    """`optimal_gain` at each grid point. None depends on the others, to the last bit."""
    check_optimisable(problem, grid.base_noises[0])
    keep_freed_memory()
    starts, solve = _starts(problem), partial(_search_grid, grid)
    if evaluator(problem.system, grid.base_noises[0]).is_additive:
        best = in_safe_basis(problem.system, starts, solve, problem.steps)
    else:  # the noise acts on the user's own entries of the gain, so those stay as they are
        best = solve(safe_basis(problem.system, starts[0]).system, starts)
    _correct_rounding(problem, grid, best)
    return best


def _starts(problem: Problem) -> Array:
    """If a delay leaves no start stable, the way down from them is long, and may never end."""
    starts = starting_gains(problem)
    if (
        problem.has_late_actions
        and not is_stable(ClosedLoop.on_outputs(problem.system, starts).radii).any()
    ):
        with suppress(ValueError):
            return np.array([default_gain(problem), *starts])
    return starts


def _correct_rounding(problem: Problem, grid: NoiseGrid, best: GridGains) -> None:
    """Recompute, in place, each cost at whose gain the first start's coordinates lose digits."""
    size = max(1, BATCH_NUMBERS // (6 * problem.system.states**2))
    for batch in in_batches(np.arange(len(grid)), size):
        error = rounding_error(
            ClosedLoop.on_outputs(problem.system, best.gain[batch]), problem.steps
        )
        for i in batch[error > HARMLESS]:
            cost = cost_or_estimate(problem, best.gain[i], grid.noise(i)).total
            if best.stop[i] == Stop.CONVERGED and abs(best.cost[i] - cost) > ACCEPTABLE * cost:
                best.stop[i] = Stop.ROUNDING
            best.cost[i] = cost


def _search_grid(grid: NoiseGrid, system: LinearSystem, starts: Array) -> GridGains:
    """The search at every grid point, in the batches that the noise's evaluator makes."""
    family, count = evaluator(system, grid.base_noises[0]), len(grid)
    gains = np.empty((count, *system.mask.shape))
    everywhere = GridGains(gains, np.empty(count), np.empty(count, np.intp), np.empty(count))
    for batch in family.objectives(grid):
        size, factors = len(batch.points), grid.sigma_factor[batch.points]
        if family.scales_with_variance:
            first = _coarse_multi_start(system, starts, batch, grid)
        else:
            first = Starts.fresh(starts, size)
        best = search(system, batch.at(np.arange(size), factors, False), first)
        best.cost[:] += batch.fixed_cost
        for name, values in vars(best).items():
            getattr(everywhere, name)[batch.points] = values
    return everywhere


def _coarse_multi_start(
    system: LinearSystem, starts: Array, batch: Objectives, grid: NoiseGrid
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
    objective = on_outputs(system, batch.at(distinct, coarse[distinct], True))
    outcome = minimize(objective, Starts.fresh(starts, len(distinct)), system.mask, COARSE_SETTLED)
    require_finite(outcome.cost)
    return outcome.ended.continued(shared_with)


SEARCH_LAGS = 20_000  # of the autocovariance, that a search may always use


@np.errstate(all="ignore")
def optimal_average_gain(
    problem: Problem, noise: Noise, start: ArrayLike | None = None
) -> OptimalGain:
    """argmin_K lim E[J] / (T+1), over stable gains.

    For white noise, and without delay, lag or sensor noise, it is the LQR gain.

    Parameters
    ----------
    problem : Problem
    noise : additive noise model
        Colored noise needs a `length`.
    start : (m, n) array
        One more gain to search from, where stable ones are hard to find.

    Returns
    -------
    OptimalGain
        Its `cost` is per step.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.optimal_average_gain(cart, pl.ColoredNoise(length=32)).gain.round(3)
    array([[1.708, 6.385]])
    """
    lags_of = evaluator(problem.system, noise).steady_state_lags
    direct = float(lags_of(1)[0] @ np.diag(problem.R))
    check_optimisable(problem, noise)
    problem = undiscounted(unending(problem))
    require_stabilisable(problem.ideal().system)
    starts, radius = _stable_starts(problem, start)
    # Noise with no power at some frequency draws a pole towards the unit circle, without end.
    n, m = problem.system.H.shape
    settling, affordable = settling_steps(n, radius), LAG_NUMBERS // (n * m)
    most = min(max(SEARCH_LAGS, 2 * len(lags_of(min(settling, affordable)))), affordable)
    solve = partial(search_stable, lags=lags_of(most + 1), most_lags=most)
    best = in_safe_basis(problem.system, starts, solve, settling).point(0)
    cost = average_cost(problem, best.gain, noise)
    if best.converged and abs(best.cost + direct - cost) > ACCEPTABLE * cost:
        best = replace(best, status=Stop.ROUNDING.reason)
    return replace(best, cost=cost)


def _stable_starts(problem: Problem, given: ArrayLike | None) -> tuple[Array, float]:
    """The stabilising starts, and the spectral radius under the first."""

    def radii() -> Array:
        return ClosedLoop.on_outputs(problem.system, np.array(starts)).radii

    starts = list(starting_gains(problem))
    if given is not None:
        starts.append(problem.checked_gain(given))
    if is_lqr(problem):
        # Where Q ignores a marginal mode no LQR start is stable, though stable gains exist.
        fallback = riccati_limit(problem.ideal().but(Q=np.eye(problem.states), N=None).system)
        starts += [] if fallback is None else [fallback]
    elif not is_stable(radii()).any():
        starts.append(default_gain(problem))
    stable = is_stable(radii())
    if not stable.any():
        raise ValueError("No stable gain was found to start from. Give one.")
    return np.array(starts)[stable], float(radii()[stable][0])
