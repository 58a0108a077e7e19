"""The fixed point of the policy gradient, u(K) = 0, beside the gain that it is meant to find."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import briefly, tracked
from pinklqr._numerics.stacks import keep_freed_memory, matmul
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.exact.evaluator import in_batches
from pinklqr.learning.fixed_point import FlowValues, Point, Status, follow, stable_fixed_point
from pinklqr.learning.learner import Baseline, Learner, require_gaussian, step_precisions
from pinklqr.learning.pairs import FORGOTTEN, memories
from pinklqr.learning.update import Update, critic_inputs, mean_steps
from pinklqr.model.basis import gramian, safe_basis
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop, is_stable, loop_radius, stability
from pinklqr.model.system import LinearSystem
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.noise.covariance import stack
from pinklqr.noise.grid import NoiseGrid, single
from pinklqr.optimise.default_gain import default_gain
from pinklqr.optimise.gain import check_optimisable, optimal_gain

TOLERANCE = 1e-10  # the change in cost that u predicts for a natural change in K, over the cost
DIVERGED = 1e3  # the growth in cost at which learning with an unstable loop is said to diverge
ROUGH_CUT = 1e-4  # in place of FORGOTTEN, which leaves a long episode far fewer pairs of steps
BATCH_NUMBERS = 2**20
MANY_ENTRIES, FEW_AT_ONCE = 16, 8  # a Jacobian is then expensive, and batches gain little


class EvaluatedGain(NamedTuple):
    """A gain, and its expected cost with the noise on and off."""

    gain: Array
    cost: float
    noise_free_cost: float

    def __repr__(self) -> str:
        return briefly(self, *self._fields)


@dataclass(frozen=True, eq=False, repr=False)
class LearnedGain(HasLoop):
    """The result of `learned_gain`.

    Attributes
    ----------
    gain : (m, p) array
        Where learning ends.
    cost, noise_free_cost : float
        Its expected cost with the noise on and off.
    status, converged
        "converged", "diverged" or "did not settle". Only the first is a fixed point, of both the
        gain and the critic.
    attracts : bool
        Whether it is locally stable under learning.
    optimal, noise_free
        K*, and the best gain without noise. Each has `gain`, `cost` and `noise_free_cost`.
    spectral_radius, stability, stable
        Of the loop: see `StabilityWarning`.
    """

    gain: Array
    cost: float
    noise_free_cost: float
    status: str
    attracts: bool
    spectral_radius: float
    optimal: EvaluatedGain
    noise_free: EvaluatedGain

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED.reason

    def __repr__(self) -> str:
        return briefly(self, "gain", "cost", "status", "attracts", "stability", "optimal")


class GridFixedPoints(NamedTuple):
    """For each grid point: the last gain, its `Status`, and whether it is locally stable."""

    gain: Array
    end: Indices
    attracts: NDArray[np.bool_]


def learned_gain(
    problem: Problem,
    noise: Noise,
    baseline: Baseline = "state_critic",
    gae_lambda: float | None = None,
    start: ArrayLike | None = None,
    *,
    gamma: float | None = None,
    bootstrap: bool = True,
) -> LearnedGain:
    """Follows dK/dτ = −u(K), with u the `expected_update`, to a fixed point, u(K) = 0.

    Parameters
    ----------
    problem : Problem
    noise : additive noise model
    baseline, gae_lambda, gamma, bootstrap
        The learner, as in `expected_update`. By default it is PPO's.
    start : (m, n) array
        A stabilising gain, by default `default_gain`.

    Returns
    -------
    LearnedGain
        `gain`, `status`, `attracts`, its costs, and K* as `optimal`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.learned_gain(cart, pl.ColoredNoise(beta=1)).gain.round(3)
    array([[1.042, 2.102]])
    """
    check_optimisable(problem, require_gaussian(problem.system, noise))
    learner = Learner.of(problem.system, baseline, gae_lambda, gamma, bootstrap)
    gains, statuses, attracts = grid_fixed_points(problem, single(noise), learner, start)
    best = (optimal_gain(problem, model).gain for model in (noise, WhiteNoise(0.0)))
    learned, optimal, noise_free = (evaluate_gain(problem, K, noise) for K in (gains[0], *best))
    status, radius = Status(statuses[0]).reason, loop_radius(problem.system, learned.gain)
    return LearnedGain(*learned, status, bool(attracts[0]), radius, optimal, noise_free)


def evaluate_gain(problem: Problem, K: Array, noise: Noise) -> EvaluatedGain:
    cost = cost_or_estimate(problem, K, noise)
    return EvaluatedGain(K, cost.total, cost.noise_free)


def as_start(problem: Problem, start: ArrayLike | None) -> Array:
    """The gain (m, p) from which learning starts, by default `default_gain`, checked."""
    K = default_gain(problem) if start is None else start
    if stability(radius := loop_radius(problem.system, K)) == "unstable":
        raise ValueError(
            f"Learning starts from a stabilising gain, and this one's spectral radius is "
            f"{radius:.6g}. Give a start that is."
        )
    return problem.checked_gain(K)


def grid_fixed_points(
    problem: Problem, grid: NoiseGrid, learner: Learner, start: ArrayLike | None
) -> GridFixedPoints:
    """`learned_gain` at every grid point, whose result does not depend on the other points."""
    keep_freed_memory()
    start, points = as_start(problem, start), np.arange(len(grid))
    updates = _grid_updates(problem.system, grid, learner, start)
    gains = np.array([start] * len(grid))
    status, locally_stable = np.full(len(grid), Status.CONVERGED), np.zeros(len(grid), bool)
    with np.errstate(all="ignore"):
        if problem.mask.sum() >= MANY_ENTRIES and _batch_size(problem.system) < FEW_AT_ONCE:
            for i in tracked(points, "grid points"):
                update = partial(updates, points=points[[i]])
                if (K := _accelerated(problem.system, learner, update, start)) is not None:
                    gains[i], locally_stable[i] = K, True
        if len(rest := points[~locally_stable]):
            ends = _followed(problem.system, updates, start, rest)
            gains[rest], status[rest], locally_stable[rest] = ends
    if learner.bootstrap:  # only then can the critic's own fixed point repel
        critic_diverges = np.isnan(updates(gains, points, True).step).any(axis=(1, 2))
        status[critic_diverges], locally_stable[critic_diverges] = Status.DIVERGED, False
    return GridFixedPoints(gains, status, locally_stable)


def _followed(
    system: LinearSystem, updates: Callable[..., Update], start: Array, points: Indices
) -> GridFixedPoints:
    """The flow runs over x, the free entries of K in units of their natural size at the start."""
    free, first = system.mask == 1, updates(np.array([start] * len(points)), points)
    require_finite(*first)
    unit, most_cost = first.size[:, free], DIVERGED * first.cost

    def values(x: Array, flows: Indices) -> FlowValues:
        gains = _as_gains(x * unit[flows], free)
        step, cost, *_ = updates(gains, points[flows])
        if (diverged := ~(cost <= most_cost[flows])).any():
            radii = ClosedLoop.on_outputs(system, gains[diverged]).radii
            diverged[diverged] = ~is_stable(radii)
        u = step[:, free]
        is_zero = np.abs(u * unit[flows]).max(axis=1) <= TOLERANCE * cost
        return FlowValues(u / unit[flows], is_zero, diverged)

    x, status, locally_stable = map(np.array, zip(*follow(start[free] / unit, values), strict=True))
    return GridFixedPoints(_as_gains(x * unit, free), status, locally_stable)


def _accelerated(
    system: LinearSystem, learner: Learner, update: Callable[..., Update], start: Array
) -> Array | None:
    """By Anderson's method, in the metric 2 U ⊗ Σ_t E[y yᵀ], with U = R + HᵀPH halfway through."""
    free, H = system.mask == 1, system.H

    def at(cut: float, x: Array) -> Point:
        gains = _as_gains(x[None], free)
        step, cost, size, moment = (part[0] for part in update(gains, cut=cut))
        loop = ClosedLoop.on_outputs(system, gains)
        P = gramian(matmul, learner.gamma**0.5 * loop.C.mT, loop.W, 1 + system.steps // 2)[0, 0]
        metric = np.kron(2 * (system.R + H.T @ P @ H), moment)[free.ravel()][:, free.ravel()]
        return Point(step[free], TOLERANCE * cost / size[free], cost, metric)

    x = stable_fixed_point(partial(at, FORGOTTEN), partial(at, ROUGH_CUT), start[free], free)
    return None if x is None else _as_gains(x[None], free)[0]


def _as_gains(entries: Array, free: NDArray[np.bool_]) -> Array:
    gains = np.zeros((len(entries), *free.shape))
    gains[:, free] = entries
    return gains


def _batch_size(system: LinearSystem) -> int:
    return max(1, BATCH_NUMBERS // (system.steps * sum(system.H.shape)) ** 2)


def _grid_updates(
    system: LinearSystem, grid: NoiseGrid, learner: Learner, start: Array
) -> Callable[..., Update]:
    """A function that gives the expected update of each gain, under the noise of its grid point."""
    basis = safe_basis(system, start)
    in_basis, seen = basis.system, critic_inputs(basis.system)
    noises = [require_gaussian(system, noise) for noise in grid.base_noises]
    require_gaussian(system, noises[0].scaled(grid.sigma_factor.min()))
    covariances = [noise.covariance_over(system) for noise in noises]
    structures = [covariance.structure() for covariance in covariances]
    structure_of = np.array(list(map(structures.index, structures)))
    precisions = np.array([step_precisions(system, noise) for noise in noises])
    size = _batch_size(system)

    def batch_update(gains: Array, points: Indices, memory: int, *how: Any) -> list[Array]:
        # NumPy rounds a stack of one tiny matrix differently, so that one is computed twice.
        rows = np.arange(len(points)).repeat(2 if len(points) == 1 < size else 1)
        base, factor = grid.base_index[points[rows]], grid.sigma_factor[points[rows]]
        covariance = stack([covariances[i] for i in base]).scaled(factor[:, None])
        precision = precisions[base] / factor[:, None, None, None] ** 2
        loop = ClosedLoop.on_outputs(in_basis, gains[rows])
        update = mean_steps(loop, covariance, precision, learner, seen, memory, *how)
        return [value[: len(points)] for value in update]

    def updates(
        gains: Array, points: Indices, strict: bool = False, cut: float = FORGOTTEN
    ) -> Update:
        """Gains go together if their loops forget equally soon, and their noises can be stacked."""
        memory = memories(ClosedLoop.on_outputs(in_basis, gains), cut)
        kinds = memory * len(noises) + structure_of[grid.base_index[points]]
        groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        batches = [batch for group in groups for batch in in_batches(group, size)]
        parts = [
            batch_update(gains[batch], points[batch], int(memory[batch[0]]), strict, cut)
            for batch in tracked(batches, "updates")
        ]
        order = np.argsort(np.concatenate(batches))
        return Update(*(np.concatenate(part)[order] for part in zip(*parts, strict=True)))

    return updates
