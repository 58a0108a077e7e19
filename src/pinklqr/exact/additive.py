"""The evaluator for noise that is added to the action, whatever the state."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.powers import DECAYED, ROUGHLY_DECAYED, decay_steps
from pinklqr._numerics.stacks import TINY
from pinklqr.exact.additive_variance import cost_variance
from pinklqr.exact.batches import BATCH_NUMBERS, batch_size, stacked_shapes
from pinklqr.exact.evaluator import Cost, Evaluator, GridCosts, Objective, Objectives, RunTimes
from pinklqr.exact.forced_response import ForcedResponse, settled
from pinklqr.exact.risk_curve import RiskCurve
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.model.problem import Problem
from pinklqr.model.risk import Risk
from pinklqr.model.stability import loop_radius, settling_steps
from pinklqr.noise import AdditiveNoise
from pinklqr.noise.covariance import Covariance
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.fixed_draws import FixedDraws

LAG_NUMBERS = 2 * 10**7  # lags × n × m, in the long run


class Additive(Evaluator[AdditiveNoise]):
    is_additive = is_gaussian = scales_with_variance = True

    @property
    def covariance(self) -> Covariance:
        return self.noise.covariance_over(self.problem)

    def cost(self, loop: ClosedLoop, radius: float) -> Cost:
        S, X, D = ForcedResponse(loop).per_step(self.covariance)
        terms = {
            name: loop.over_steps(costs[0], S[0, -1] if name == "propagated" else None)
            for name, costs in loop.cost_terms(Moments(S[:, :-1], X, D)).items()
        }
        excess = terms["direct"] + terms["propagated"] + terms["cross"]
        return Cost({"noise_free": loop.noise_free_cost(), "excess": excess, **terms}, radius)

    def excess(self, loop: ClosedLoop, cells: NoiseGrid) -> GridCosts:
        response, per_shape = ForcedResponse(loop), np.empty(len(cells.shapes))
        for positions, covariance in stacked_shapes(self.problem, cells.shapes):
            per_shape[positions] = response.excess(covariance)
        everywhere = np.ones(len(cells), dtype=bool)
        excess = per_shape[cells.shape_of] * cells.factor**2
        return GridCosts(excess, everywhere, np.zeros(len(cells)), everywhere)

    def power(self, K: ArrayLike) -> Cost:
        problem = self.problem
        per_step = (
            np.einsum("tii->t", self.covariance.variance()[0]) / problem.steps / problem.actions
        )
        return Cost({"noise_free": 0 * per_step, "excess": per_step}, loop_radius(problem, K))

    def mean_path(self, loop: ClosedLoop) -> Array:
        return loop.mean_path()

    def covariances(self, loop: ClosedLoop, whole: bool) -> Moments:
        S, X, D = (part[0] for part in ForcedResponse(loop).per_step(self.covariance))
        if whole:
            S += loop.free_moments(loop.problem.s0_cov, len(S))[0]
        return Moments(S[:-1], X, D)

    def mean_covariances(self, loop: ClosedLoop, whole: bool) -> Moments:
        centred = loop.problem.unchecked(s0_mean=0 * loop.problem.s0_mean, discount=1.0)
        sums = ForcedResponse(ClosedLoop(centred, loop.K[0])).summed(self.covariance, whole)
        return Moments(*(part[0, 0] / centred.steps for part in sums))

    def require_variance(self) -> None:
        problem, remedy = self.problem, "Shorten the horizon."
        variables = problem.states + problem.actions * problem.steps
        what = "states + actions × (horizon + 1) for the spread"
        limits.require(what, variables, limits.SPREAD_VARIABLES, remedy)
        limits.require("horizon + 1 for the spread", problem.steps, limits.SPREAD_STEPS, remedy)

    def variance(self, loop: ClosedLoop) -> float:
        return cost_variance(ForcedResponse(loop), self.noise.mixture_over(self.problem))

    def risks(
        self, K: ArrayLike, factors: Array, draws: FixedDraws, most_episodes: int
    ) -> Iterator[Risk]:
        curve = RiskCurve.of(self.problem, K, self.noise, draws)
        return (curve.at(factor, most_episodes) for factor in factors)

    def average_cost(self, loop: ClosedLoop, radius: float) -> float:
        """Averaged over a buffer's period."""
        problem = loop.problem
        forgotten = settling_steps(problem.states, radius)
        lags = self.steady_state_lags(min(forgotten, LAG_NUMBERS // problem.H.size + 1))
        limits.require(
            "(lags that matter) × states × actions",
            len(lags) * problem.H.size,
            LAG_NUMBERS,
            "Both the loop and the noise forget too slowly; shorten the noise's memory.",
        )
        return float(
            settled(loop, problem.process_cov, lags).cost[0] + lags[0] @ np.diag(problem.R)
        )

    def steady_state_lags(self, count: int) -> Array:
        return self.noise.steady_state(self.problem, count)

    def objectives(self, cells: NoiseGrid) -> Iterator[Objectives]:
        problem = self.problem
        n, m = problem.H.shape
        # A search keeps its noise's lags, its last steps and a few metrics.
        size = max(1, 4 * BATCH_NUMBERS // (m * problem.steps + 32 * m * n + 4 * n * n))
        for positions, shapes in stacked_shapes(problem, cells.shapes):
            members = np.flatnonzero(np.isin(cells.shape_of, positions))
            # Each row is summed by itself, so that no cell depends on the others.
            per_step = np.ascontiguousarray(problem.R * shapes.variance()).sum(axis=(2, 3))
            direct = (per_step * problem.step_weights).sum(axis=1)
            for batch in np.array_split(members, -(-len(members) // size)):
                shape = np.searchsorted(positions, cells.shape_of[batch])
                at = partial(_objective, problem, shapes.take(shape))
                yield Objectives(batch, at, direct[shape] * cells.factor[batch] ** 2)

    def trusts(self, K: ArrayLike, sample: Sample) -> bool:
        """The cost has light tails."""
        return True

    def run_times(self) -> RunTimes:
        (n, m), steps = self.problem.H.shape, self.problem.steps
        cost = steps * (2e-8 * (n + m) ** 2 + 2e-10 * (n + m) ** 3)
        products = 4 if len(self.noise.unit_mixture(steps).flips) else 1
        spread = m**2 * steps**2 * products * (3e-8 + 1e-10 * steps)
        return RunTimes(cost, cost / 2, spread)


def _objective(
    problem: Problem, unit: Covariance, which: Indices, factors: Array, rough: bool
) -> Objective:
    covariance = unit.take(which).scaled(factors[:, None])
    share = ROUGHLY_DECAYED if rough else DECAYED
    size, tiny = max(2, batch_size(problem) // 2), min(problem.H.shape) <= TINY

    def evaluate(K: Array, cells: Indices, remembered: int) -> list[Array]:
        # NumPy sums a lone lane of tiny matrices in another order, and so rounds differently.
        lanes = np.arange(len(K)).repeat(2 if len(K) == 1 and tiny else 1)
        response = ForcedResponse(ClosedLoop(problem, K[lanes]), remembered)
        return [part[: len(K)] for part in response.evaluate(covariance.take(cells[lanes]))]

    def objective(K: Array, cells: Indices) -> Evaluation:
        """Gains that forget equally soon go together, so that none depends on the others."""
        remembered = decay_steps(ClosedLoop(problem, K).C, problem.steps, share)
        groups = [np.flatnonzero(remembered == count) for count in np.unique(remembered)]
        batches = [
            part for group in groups for part in np.array_split(group, -(-len(group) // size))
        ]
        found = [evaluate(K[lanes], cells[lanes], int(remembered[lanes[0]])) for lanes in batches]
        order = np.argsort(np.concatenate(batches))
        return Evaluation(*(np.concatenate(parts)[order] for parts in zip(*found, strict=True)))

    return objective
