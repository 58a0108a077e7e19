"""The best constant gain under noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pinklqr.core import additive, limits, multiplicative
from pinklqr.core.arrays import Array, Indices, spectral_radius
from pinklqr.core.batches import Cells, batch_size, covariance_batches, single
from pinklqr.core.covariance import Covariance
from pinklqr.core.loop import Evaluation, Loop, require_finite
from pinklqr.core.lqr import STABILITY_MARGIN, riccati_gain, stabilising_gain
from pinklqr.core.minimize import Objective, Searches, minimize, regularised_inverse
from pinklqr.core.noise import AdditiveNoise, Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stacks import TINY

SCOUTED = 1e-7  # how far a scout descends, on the scale of minimize.SETTLED

# Like minimize's Objective, but for gains that act on the state: (lanes, m, n).
StateObjective = Callable[[Array, Indices], Evaluation]


@dataclass(frozen=True, eq=False)
class OptimalGain:
    """The best gain found, (m, n), its expected cost, and the spectral radius of G − HK.

    The cost is not convex in K, so `converged` means a stationary point that beat every other
    start, not a proven global minimum. On a short horizon the best loop may not be stable.
    """

    gain: Array
    cost: float
    converged: bool
    spectral_radius: float

    @property
    def stable(self) -> bool:
        return bool(is_stable(self.spectral_radius))


@dataclass(frozen=True, eq=False)
class CellGains:
    """The fields of `OptimalGain`, with a leading axis of cells."""

    gain: Array
    cost: Array
    converged: NDArray[np.bool_]
    spectral_radius: Array

    def cell(self, i: int) -> OptimalGain:
        return OptimalGain(
            self.gain[i],
            float(self.cost[i]),
            bool(self.converged[i]),
            float(self.spectral_radius[i]),
        )


def is_stable(radius: Array | float) -> NDArray[np.bool_]:
    return np.asarray(radius) < 1 - STABILITY_MARGIN


def optimal_gain(problem: Problem, noise: Noise) -> OptimalGain:
    """argmin_K E[J], by BFGS on exact gradients from each of `starting_gains`."""
    return cell_gains(problem, single(noise)).cell(0)


def check_optimisable(problem: Problem, noise: Noise) -> None:
    limits.require("The number of entries of K", problem.mask.size, limits.GAIN_ENTRIES)
    noise.check(problem)
    if isinstance(noise, ParameterNoise):
        multiplicative.require_affordable(problem, noise, "An optimal gain")


@np.errstate(all="ignore")
def cell_gains(problem: Problem, cells: Cells) -> CellGains:
    """`optimal_gain` for each cell. No cell's result depends on the others, to the last bit."""
    first = cells.shapes[0]
    check_optimisable(problem, first)
    starts = starting_gains(problem)
    if not isinstance(first, AdditiveNoise):
        return _multiplicative_gains(problem, cells, starts)

    count = len(cells)
    found = CellGains(
        np.empty((count, *problem.mask.shape)),
        np.empty(count),
        np.empty(count, bool),
        np.empty(count),
    )
    for batch, unit in covariance_batches(problem, cells):
        factor = cells.factor[batch]
        scouted = _scout(problem, starts, unit, cells.shape_of[batch], factor, first.scale.max())
        covariance = unit.scaled(factor[:, None])
        best = search(problem, additive_objective(problem, covariance), scouted)
        best.cost[:] += additive.direct_cost(problem, covariance)
        for name, values in vars(best).items():
            getattr(found, name)[batch] = values
    return found


def _scout(
    problem: Problem,
    starts: Array,
    unit: Covariance,
    shape_of: Indices,
    factor: Array,
    sigma: float,
) -> Searches:
    """Run every start at the power of two nearest to each cell's σ, and pass on each minimum found.

    Cells that differ only a little in σ then share most of the work, whatever grid they are in.
    """
    rung = np.where(factor * sigma > 0, 2 ** np.round(np.log2(factor * sigma)) / sigma, 0.0)
    keys = np.where(rung > 0, shape_of, 0) + 1j * rung  # without noise, all shapes are the same
    _, scouts, scout_of = np.unique(keys, return_index=True, return_inverse=True)
    objective = additive_objective(problem, unit.take(scouts).scaled(rung[scouts, None]))
    outcome = minimize(
        _structured(problem, objective), fresh(starts, len(scouts)), problem.mask, SCOUTED
    )
    require_finite(outcome.cost)
    return outcome.searches.handed_to(scout_of)


def additive_objective(problem: Problem, covariance: Covariance) -> StateObjective:
    size = max(2, batch_size(problem, covariance) // 2)
    tiny = min(problem.H.shape) <= TINY

    def objective(K: Array, cells: Indices) -> Evaluation:
        parts = []
        for lanes in np.array_split(np.arange(len(K)), -(-len(K) // size)):
            # NumPy sums a lone lane of tiny matrices in another order, and so rounds differently.
            padded = lanes.repeat(2) if len(lanes) == 1 and tiny else lanes
            part = additive.evaluate(Loop(problem, K[padded]), covariance.take(cells[padded]))
            parts.append([values[: len(lanes)] for values in part])
        return Evaluation(*map(np.concatenate, zip(*parts, strict=True)))

    return objective


def _multiplicative_gains(problem: Problem, cells: Cells, starts: Array) -> CellGains:
    def objective(K: Array, which: Indices) -> Evaluation:
        parts = []
        for gain, cell in zip(K, which, strict=True):
            noise = models[cell]
            assert isinstance(noise, ParameterNoise)
            parts.append(multiplicative.evaluate(problem, gain, noise))
        return Evaluation(*map(np.concatenate, zip(*parts, strict=True)))

    models = [cells.noise(i) for i in range(len(cells))]
    for model in models:
        check_optimisable(problem, model)
    return search(problem, objective, fresh(starts, len(cells)))


def fresh(starts: Array, cells: int) -> Searches:
    return Searches(
        np.broadcast_to(starts, (cells, *starts.shape)), np.ones((cells, len(starts)), bool)
    )


def search(problem: Problem, objective: StateObjective, starts: Searches) -> CellGains:
    _, gain, cost, converged = minimize(_structured(problem, objective), starts, problem.mask)
    require_finite(cost)
    closed_loop = problem.G - problem.H @ gain @ problem.outputs
    return CellGains(gain, cost, converged, spectral_radius(closed_loop))


def _structured(problem: Problem, objective: StateObjective) -> Objective:
    """The objective as a function of F, where K = F · outputs."""
    E = problem.outputs

    def structured(F: Array, cells: Indices) -> Evaluation:
        found = objective(F @ E, cells)
        metric = E @ found.state_metric @ E.T
        return found._replace(gradient=found.gradient @ E.T, state_metric=metric)

    return structured if problem.is_structured else objective


def starting_gains(problem: Problem) -> Array:
    """The guard against local minima, (starts, m, p). Each start is the same in any units.

    They are the LQR gain, no feedback, and the LQR gain for 100 Q. Several actions can share the
    work in several ways, which is where most local minima come from, so they get four more.
    """
    lqr = _riccati_start(problem, 1.0)
    starts = [lqr, 0 * lqr, _riccati_start(problem, 1e2)]
    if problem.actions > 1 or problem.is_structured:
        starts += [lqr / 2, lqr / 4, _riccati_start(problem, 1e-2), _riccati_start(problem, 1e4)]
    if problem.is_structured:
        starts = [_closest_structured(problem, K, lqr) for K in starts]
    return np.array(starts)


def _riccati_start(problem: Problem, state_weight: float) -> Array:
    """The LQR gain for a scaled Q or, where none exists, the first gain of a finite horizon."""
    root = np.sqrt(problem.discount)
    G, H, Q, R = root * problem.G, root * problem.H, state_weight * problem.Q, problem.R
    K = stabilising_gain(G, H, Q, R)
    if K is not None:
        return K
    P = Q
    for _ in range(min(problem.horizon, 100)):
        K = riccati_gain(G, H, R, P)
        P = Q + K.T @ R @ K + (G - H @ K).T @ P @ (G - H @ K)
    return np.nan_to_num(np.asarray(K))


def _closest_structured(problem: Problem, K: Array, lqr: Array) -> Array:
    """The structured gain whose actions best match K's on the states that the LQR loop visits."""
    loop = Loop(problem, lqr[None])
    pushed = problem.H @ np.linalg.solve(problem.R, problem.H.T)
    steps = min(problem.steps, 1000)
    M = loop.free_moments(problem.s0_moment if problem.s0_moment.any() else pushed, steps)[0].sum(0)
    closest = np.zeros(problem.mask.shape)
    if np.isfinite(M).all():
        for row, free in enumerate(problem.mask.astype(bool)):
            E = problem.outputs[free]
            if len(E):
                closest[row, free] = K[row] @ M @ E.T @ regularised_inverse(E @ M @ E.T)
    return closest
