"""The evaluator for noise that is added to the action, whatever the state."""

from collections.abc import Iterator
from functools import partial
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.powers import DECAYED, ROUGHLY_DECAYED, decay_steps
from pinklqr._numerics.stacks import TINY
from pinklqr.exact.additive_variance import cost_variance
from pinklqr.exact.double_sum import DoubleSum, has_unseen_states
from pinklqr.exact.evaluator import (
    BATCH_NUMBERS,
    Cost,
    Evaluator,
    GridCosts,
    Objective,
    Objectives,
    RunTimes,
    batch_size,
    in_batches,
    stacked_covariances,
)
from pinklqr.exact.forced_response import EpisodeSums, ForcedResponse, evaluate_steady_state
from pinklqr.exact.risk_curve import RiskCurve
from pinklqr.exact.stationary_sums import StationarySums
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.model.risk import Risk
from pinklqr.model.stability import loop_radius, settling_steps
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise
from pinklqr.noise.covariance import Covariance
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.clipped import FixedDraws
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import draws_of, replay

LAG_NUMBERS = 2 * 10**7  # lags × n × m, in the steady state


class AdditiveEvaluator(Evaluator[AdditiveNoise]):
    """Gaussian noise, of which the cost and the moments need only the covariance."""

    is_additive = is_gaussian = scales_with_variance = True

    @property
    def covariance(self) -> Covariance:
        return self.noise.covariance_over(self.system)

    def cost(self, loop: ClosedLoop, radius: float) -> Cost:
        terms = ForcedResponse(loop).noise_cost(self.covariance)
        excess = terms["direct"] + terms["propagated"] + terms["cross"]
        return Cost({"noise_free": loop.noise_free_cost(), "excess": excess, **terms}, radius)

    def grid_costs(self, loop: ClosedLoop, grid: NoiseGrid) -> GridCosts:
        """The excess is ∝ σ², so grid points that differ only in σ share their work."""
        response, unit_excess = ForcedResponse(loop), np.empty(len(grid.base_noises))
        for positions, covariance in stacked_covariances(self.system, grid.base_noises):
            unit_excess[positions] = response.excess(covariance)
        everywhere = np.ones(len(grid), dtype=bool)
        excess = unit_excess[grid.base_index] * grid.sigma_factor**2
        return GridCosts(excess, everywhere, np.zeros(len(grid)), everywhere)

    def power(self, K: ArrayLike) -> Cost:
        system, variances = self.system, np.einsum("tii->t", self.covariance.variance()[0])
        per_step = variances / system.steps / system.actions
        return Cost({"noise_free": 0 * per_step, "excess": per_step}, loop_radius(system, K))

    def mean_path(self, loop: ClosedLoop) -> Array:
        return loop.mean_path()

    def covariances(self, loop: ClosedLoop, whole: bool) -> Moments:
        S, X, D = ForcedResponse(loop).moments(self.covariance)
        moments = Moments(S[:, :-1], X, D)
        if whole:
            moments = Moments(*map(np.add, moments, loop.free_covariances(), strict=False))
        return Moments(*(part[0] for part in moments))

    def mean_covariances(self, loop: ClosedLoop, whole: bool) -> Moments:
        centred = loop.but(s0_mean=0 * loop.system.s0_mean, discount=1.0)
        sums = EpisodeSums(centred).moments(self.covariance, whole)
        return Moments(*(part[0, 0] / self.system.steps for part in sums))

    def summed_moments(self, loop: ClosedLoop) -> Moments:
        sums = EpisodeSums(loop.but(discount=1.0)).moments(self.covariance, whole=True)
        return Moments(*(part[0, 0] for part in sums))

    def require_variance(self) -> None:
        system, purpose, remedy = self.system, "for the cost's variance", "Shorten the horizon."
        variables = system.states + system.actions * system.steps
        what = f"states + actions × (horizon + 1) {purpose}"
        limits.require(what, variables, limits.SPREAD_VARIABLES, remedy)
        limits.require(f"horizon + 1 {purpose}", system.steps, limits.SPREAD_STEPS, remedy)

    def variance(self, loop: ClosedLoop) -> float:
        return cost_variance(loop, self.noise.mixture_over(self.system))

    def risks(
        self, K: ArrayLike, factors: Array, draws: FixedDraws, most_episodes: int
    ) -> Iterator[Risk]:
        curve = RiskCurve.of(self.system, K, self.noise, draws)
        return (curve.at(factor, most_episodes) for factor in factors)

    def average_cost(self, loop: ClosedLoop, radius: float) -> float:
        """Colored noise is periodic with its buffer, so this is the average over a period."""
        system = loop.system
        settling = settling_steps(system.states, radius)
        lags = self.steady_state_lags(min(settling, LAG_NUMBERS // system.H.size + 1))
        limits.require(
            "(lags that matter) × states × actions",
            len(lags) * system.H.size,
            LAG_NUMBERS,
            "Both the loop and the noise forget too slowly; shorten the noise's memory.",
        )
        return float(evaluate_steady_state(loop, lags).cost[0] + lags[0] @ np.diag(system.R))

    def steady_state_lags(self, count: int) -> Array:
        return self.noise.steady_state(self.system, count)

    def objectives(self, grid: NoiseGrid) -> Iterator[Objectives]:
        system = self.system
        (n, m), stationary = system.H.shape, StationarySums(system)
        # A search keeps its noise's lags, its last steps and a few metrics.
        size = max(1, 4 * BATCH_NUMBERS // (m * system.steps + 32 * m * n + 4 * n * n))
        for positions, covariances in stacked_covariances(system, grid.base_noises):
            members = np.flatnonzero(np.isin(grid.base_index, positions))
            # Each row is summed by itself, so that no grid point depends on the others.
            per_step = np.ascontiguousarray(system.R * covariances.variance()).sum(axis=(2, 3))
            direct = (per_step * system.step_weights).sum(axis=1)
            each = np.arange(len(direct) if has_unseen_states(system) else 0)[:, None]
            double_sums = [DoubleSum(system, covariances.take(i)) for i in each]
            for batch in in_batches(members, size):
                base = np.searchsorted(positions, grid.base_index[batch])
                at = partial(_objective, system, covariances, stationary, double_sums, base)
                yield Objectives(batch, at, direct[base] * grid.sigma_factor[batch] ** 2)

    def trusts(self, K: ArrayLike, sample: Sample) -> bool:
        """Always, since the cost has light tails."""
        return True

    def run_times(self) -> RunTimes:
        (n, m), steps = self.system.H.shape, self.system.steps
        cost = steps * (2e-8 * (n + m) ** 2 + 2e-10 * (n + m) ** 3)
        products = 4 if len(self.noise.unit_mixture(steps).flips) else 1
        variance = m**2 * steps**2 * products * (3e-8 + 1e-10 * steps)
        gradient = cost / 2
        if self.covariance.is_stationary:
            slowest = steps**0.5 * (2e-6 + 5e-8 * (n + m) ** 2 + 8e-10 * (n + m) ** 3)
            gradient = min(gradient, slowest)
        return RunTimes(cost, gradient, variance)


def _objective(
    system: LinearSystem,
    covariances: Covariance,
    stationary: StationarySums,
    double_sums: list[DoubleSum],
    base: Indices,
    which: Indices,
    factors: Array,
    rough: bool,
) -> Objective:
    """See `Objectives.at`. No gain's result depends on the others, to the last bit.

    Each grid point has the `base` entry of the covariances, and of any double sums.
    """
    noise = base[which]
    if rough and not double_sums and system.steps >= 3 * stationary.shortest_tail:
        covariances = covariances.averaged_over_time()  # which is enough to tell minima apart
    covariance = covariances.take(noise).scaled(factors[:, None])
    negligible = ROUGHLY_DECAYED if rough else DECAYED
    size, is_tiny = max(2, batch_size(system) // 2), min(system.H.shape) <= TINY
    if double_sums:
        size = max(2, BATCH_NUMBERS // (system.H.size * max(system.steps, 4 * system.states)))
    slow = stationary.shortest_tail if covariances.is_stationary else system.steps + 1
    r = np.ascontiguousarray(covariance.autocovariance()) if slow <= system.steps else None

    def evaluate(K: Array, points: Indices, tail: int) -> Iterator[Evaluation]:
        if double_sums and (double_sum := double_sums[noise[points[0]]]).applies(tail):
            for i in in_batches(np.arange(len(K)), size):
                yield double_sum.evaluate(ClosedLoop(system, K[i]), factors[points[i]], tail)
        elif r is not None and tail >= slow:
            for i in in_batches(np.arange(len(K)), stationary.batch_size):
                yield stationary.evaluate(ClosedLoop(system, K[i]), r[points[i]])
        else:
            for i in in_batches(np.arange(len(K)), size):
                # NumPy sums a batch of one tiny matrix in another order, and so rounds differently.
                padded = i.repeat(2 if len(i) == 1 and is_tiny else 1)
                sums = EpisodeSums(ClosedLoop(system, K[padded]), tail)
                yield sums.evaluate(covariance.take(points[padded])).take(slice(len(i)))

    def objective(K: Array, points: Indices) -> Evaluation:
        """Gains whose loops decay equally soon go together, and for a double sum share a noise."""
        longest = system.steps if double_sums else min(system.steps, slow)
        tails = decay_steps(ClosedLoop(system, K).C, longest, negligible)
        kinds = tails * len(double_sums) + noise[points] if double_sums else tails
        groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        evaluations = (e for i in groups for e in evaluate(K[i], points[i], int(tails[i[0]])))
        return Evaluation.joined(evaluations).take(np.argsort(np.concatenate(groups)))

    return objective


# The evaluator for guided noise under constraints, which is not Gaussian, and so is sampled.

EPISODES = 2000


class ConstrainedEvaluator(Evaluator[AdditiveNoise]):
    """The draws are fixed, so that an estimate is smooth in σ."""

    is_additive = True
    is_gaussian = scales_with_variance = False

    @property
    def is_exact(self) -> bool:
        return False

    def require_exact(self, what: str) -> NoReturn:
        raise ValueError(
            f"{what} needs exact moments, and guided noise with constraints has none. Drop the "
            "constraints, or use simulate."
        )

    def cost(self, loop: ClosedLoop, radius: float) -> Cost:
        """Only the mean of the start meets the noise in the cost, so the rest is left exact."""
        deterministic = loop.deterministic_system()
        samples = draws_of(self.system, self.noise, EPISODES)
        runs, quiet = (
            replay(deterministic, loop.K[0, 0], self.noise, s, keep=0)
            for s in (samples, 0 * samples[:1])
        )
        terms = {"noise_free": loop.noise_free_cost(), "excess": runs.step_costs - quiet.step_costs}
        return Cost(terms, radius, False, _standard_error(runs.costs))

    def power(self, K: ArrayLike) -> Cost:
        squares = np.mean(draws_of(self.system, self.noise, EPISODES) ** 2, axis=2)
        per_step = squares.mean(axis=0) / self.system.steps
        terms = {"noise_free": 0 * per_step, "excess": per_step}
        error = _standard_error(squares.mean(axis=1))
        return Cost(terms, loop_radius(self.system, K), False, error)

    def risks(
        self, K: ArrayLike, factors: Array, draws: FixedDraws, most_episodes: int
    ) -> Iterator[Risk]:
        """The noise is not proportional to σ, so each factor needs draws of its own."""
        for factor in factors:
            scaled_draws = FixedDraws(self.system, self.noise.scaled(factor))
            yield from super().risks(K, np.ones(1), scaled_draws, most_episodes)

    def trusts(self, K: ArrayLike, sample: Sample) -> bool:
        """Always, since constraints only thin the tails."""
        return True

    def run_times(self) -> RunTimes:
        return RunTimes(0.03 * self.system.steps, 0.0, 0.0)


def _standard_error(samples: Array) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))
