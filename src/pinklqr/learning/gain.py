"""Where learning rests, beside the gain that it is meant to find."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.brief import briefly
from pinklqr._numerics.progress import tracked
from pinklqr._numerics.stacks import keep_freed_memory
from pinklqr.exact.cost import cost_or_estimate
from pinklqr.learning.flow import Status, Values, follow
from pinklqr.learning.learner import Baseline, Learner, require_gaussian, step_precisions
from pinklqr.learning.update import Update, mean_steps
from pinklqr.model.basis import safe_basis
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import HasLoop, is_stable, loop_radius, stability
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.noise.grid import NoiseGrid, single
from pinklqr.optimise.default_gain import default_gain
from pinklqr.optimise.gain import check_optimisable, optimal_gain

AT_REST = 1e-10  # the change in cost that u predicts for a natural change in K, over the cost
LOST = 1e3  # the growth in cost at which learning that has lost stability is said to diverge
BATCH_NUMBERS = 2**20


class EvaluatedGain(NamedTuple):
    """A gain, and its expected cost with the noise on and off."""

    gain: Array
    cost: float
    noise_free_cost: float

    def __repr__(self) -> str:
        return briefly(self, *self._fields)


@dataclass(frozen=True, eq=False, repr=False)
class LearnedGain(HasLoop):
    """Where learning ends, and what that gain costs with the noise on and off.

    `status` is "converged", "diverged" or "did not settle"; only the first is a resting point.
    It `attracts` if learning returns to it from every side. `stable` is about its loop. Beside it
    stand K* as `optimal`, and the best gain without noise as `noise_free`.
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
    gain: Array
    end: Indices
    attracts: NDArray[np.bool_]


def learned_gain(
    problem: Problem,
    noise: Noise,
    baseline: Baseline = "critic",
    gae_lambda: float = 1.0,
    start: ArrayLike | None = None,
) -> LearnedGain:
    """Follows dK/dτ = −u(K), with u the `expected_update`, to where u(K) = 0.

    Parameters
    ----------
    problem : Problem
    noise : additive noise model
    baseline : "critic", "mean" or "none"
        b[t] is E[Y[t] given s[t]], E[Y[t]], or zero.
    gae_lambda : float
        λ, from 0 to 1.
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
    array([[0.905, 1.986]])
    """
    check_optimisable(problem, require_gaussian(problem, noise))
    gains, ends, attracts = grid_fixed_points(
        problem, single(noise), Learner(baseline, gae_lambda), start
    )
    best = (optimal_gain(problem, model).gain for model in (noise, WhiteNoise(0.0)))
    own, optimal, quiet = (evaluate_gain(problem, K, noise) for K in (gains[0], *best))
    status, radius = Status(ends[0]).reason, loop_radius(problem, own.gain)
    return LearnedGain(*own, status, bool(attracts[0]), radius, optimal, quiet)


def evaluate_gain(problem: Problem, K: Array, noise: Noise) -> EvaluatedGain:
    cost = cost_or_estimate(problem, K, noise)
    return EvaluatedGain(K, cost.total, cost.noise_free)


def as_start(problem: Problem, start: ArrayLike | None) -> Array:
    K = default_gain(problem) if start is None else start
    if stability(radius := loop_radius(problem, K)) == "unstable":
        raise ValueError(
            f"Learning starts from a stabilising gain, and this one's spectral radius is "
            f"{radius:.6g}. Give a start that is."
        )
    return np.reshape(np.asarray(K, dtype=float), problem.mask.shape)


def grid_fixed_points(
    problem: Problem, cells: NoiseGrid, learner: Learner, start: ArrayLike | None
) -> GridFixedPoints:
    """No cell's result depends on the others."""
    keep_freed_memory()
    start, free = as_start(problem, start), problem.mask == 1
    moved, shapes = (
        safe_basis(problem, start).problem,
        [require_gaussian(problem, s) for s in cells.shapes],
    )
    require_gaussian(problem, shapes[0].scaled(cells.factor.min()))
    dense = np.array([shape.covariance_over(problem).dense() for shape in shapes])
    precisions = np.array([step_precisions(problem, shape) for shape in shapes])
    size = max(1, BATCH_NUMBERS // (problem.steps * sum(problem.H.shape)) ** 2)

    def updates(gains: Array, which: Indices) -> Update:
        # NumPy rounds a lone lane of tiny matrices differently.
        parts = np.array_split(np.arange(len(which)), -(-len(which) // size))
        found = []
        for part in tracked(parts, "updates"):
            lanes = part.repeat(2 if len(part) == 1 < size else 1)
            shape, power = cells.shape_of[which[lanes]], cells.factor[which[lanes]] ** 2
            noise, precision = dense[shape], precisions[shape] / power[:, None, None, None]
            noise *= power[:, None, None, None, None]
            loop = ClosedLoop(moved, gains[lanes] @ moved.outputs)
            steps = mean_steps(loop, noise, precision, learner)
            found.append([value[: len(part)] for value in steps])
        return Update(*map(np.concatenate, zip(*found, strict=True)))

    first = updates(np.array([start] * len(cells)), np.arange(len(cells)))
    require_finite(*first)
    unit = first.size[:, free]

    def as_gains(x: Array, which: Indices) -> Array:
        gains = np.zeros((len(x), *free.shape))
        gains[:, free] = x * unit[which]
        return gains

    def values(x: Array, which: Indices) -> Values:
        gains = as_gains(x, which)
        step, cost, _ = updates(gains, which)
        if (lost := ~(cost <= LOST * first.cost[which])).any():
            lost[lost] = ~is_stable(ClosedLoop(problem, gains[lost] @ problem.outputs).radii)
        u = step[:, free]
        at_rest = np.abs(u * unit[which]).max(axis=1) <= AT_REST * cost
        return Values(u / unit[which], at_rest, lost)

    with np.errstate(all="ignore"):
        x, ends, attracts = map(
            np.array, zip(*follow(list(start[free] / unit), values), strict=True)
        )
    return GridFixedPoints(as_gains(x, np.arange(len(cells))), ends, attracts)
