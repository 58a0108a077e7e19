"""The best constant gain under noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pinklqr.core import additive, limits, multiplicative
from pinklqr.core.arrays import Array, Indices, spectral_radius
from pinklqr.core.basis import ACCEPTABLE, HARMLESS, rounding_error, safe_basis
from pinklqr.core.batches import BATCH_NUMBERS, Cells, batch_size, covariance_batches, single
from pinklqr.core.cost import cost_or_estimate
from pinklqr.core.covariance import Covariance
from pinklqr.core.loop import Evaluation, Loop, require_finite
from pinklqr.core.minimize import Objective, Searches, minimize
from pinklqr.core.noise import AdditiveNoise, Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stability import HasLoop
from pinklqr.core.stacks import TINY
from pinklqr.core.starts import starting_gains

SCOUTED = 1e-7  # how far a scout descends, on the scale of minimize.SETTLED

# Like minimize's Objective, but for gains that act on the state: (lanes, m, n).
StateObjective = Callable[[Array, Indices], Evaluation]


@dataclass(frozen=True, eq=False)
class OptimalGain(HasLoop):
    """The best gain found, (m, n), its expected cost, and the spectral radius of G − HK.

    The cost is not convex in K, so `converged` means a stationary point that beat every other
    start, not a proven global minimum. On a short horizon the best loop may not be stable.
    """

    gain: Array
    cost: float
    converged: bool
    spectral_radius: float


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
    if isinstance(first, AdditiveNoise):
        found = in_safe_basis(problem, starts, partial(_additive_gains, cells), problem.steps)
    else:
        # Parameter noise acts on the user's own entries of the gain, so those stay as they are.
        found = _multiplicative_gains(safe_basis(problem, starts[0]).problem, cells, starts)

    # The coordinates suit the first start. A search may have ended where they do not.
    size = max(1, BATCH_NUMBERS // (6 * problem.states**2))
    for batch in np.array_split(np.arange(len(cells)), -(-len(cells) // size)):
        error = rounding_error(problem, found.gain[batch] @ problem.outputs, problem.steps)
        for cell in batch[error > HARMLESS]:
            cost = cost_or_estimate(problem, found.gain[cell], cells.noise(cell)).total
            found.converged[cell] &= abs(found.cost[cell] - cost) <= ACCEPTABLE * cost
            found.cost[cell] = cost
    return found


def in_safe_basis(
    problem: Problem, starts: Array, solve: Callable[[Problem, Array], CellGains], steps: int
) -> CellGains:
    """`solve` in coordinates that suit the first start, with its gains brought back."""
    basis = safe_basis(problem, starts[0], steps)
    if basis.problem is problem or problem.is_structured:
        return solve(basis.problem, starts)
    found = solve(basis.problem.unchecked(outputs=problem.outputs), starts @ basis.to_states)
    return replace(found, gain=found.gain @ basis.from_states)


def _additive_gains(cells: Cells, problem: Problem, starts: Array) -> CellGains:
    first = cells.shapes[0]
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

    models = cells.noises()
    for model in models:
        check_optimisable(problem, model)
    return search(problem, objective, fresh(starts, len(cells)))


def one_at_a_time(evaluate: Callable[[Array], Evaluation | None]) -> StateObjective:
    """From a function of one gain (m, n), which gives None for a gain that is not allowed."""

    def objective(K: Array, _: Indices) -> Evaluation:
        m, n = K.shape[1:]
        barred = Evaluation(*(np.full((1, *s), np.inf) for s in [(), (), (m, n), (m, m), (n, n)]))
        parts = (evaluate(gain) or barred for gain in K)
        return Evaluation(*map(np.concatenate, zip(*parts, strict=True)))

    return objective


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
