"""The gain with the least cost per step in the steady state."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.exact.additive import LAG_NUMBERS
from pinklqr.exact.families import evaluator
from pinklqr.exact.steady_state import average_cost
from pinklqr.model.basis import ACCEPTABLE
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.lqr import require_stabilisable, riccati_limit
from pinklqr.model.problem import Problem
from pinklqr.model.stability import is_stable, settling_steps
from pinklqr.model.steady_state import undiscounted, unending
from pinklqr.noise import Noise
from pinklqr.optimise.default_gain import default_gain, is_lqr
from pinklqr.optimise.gain import check_optimisable
from pinklqr.optimise.minimize import Stop
from pinklqr.optimise.search import OptimalGain, in_safe_basis
from pinklqr.optimise.stable_search import search_stable
from pinklqr.optimise.starts import starting_gains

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
