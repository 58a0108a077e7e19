"""The evaluator for noise that is added to the action, whatever the state."""

from collections.abc import Iterator
from functools import partial
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked
from pinklqr._numerics.powers import DECAYED, ROUGHLY_DECAYED, decay_steps
from pinklqr._numerics.stacks import TINY, congruence, recur_backward, trace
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
from pinklqr.exact.forced_response import (
    EpisodeSums,
    ForcedResponse,
    evaluate_filtered,
    evaluate_steady_state,
)
from pinklqr.exact.risk_curve import RiskCurve
from pinklqr.exact.stationary_sums import StationarySums
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.model.risk import Risk
from pinklqr.model.stability import loop_radius, settling_steps
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise
from pinklqr.noise.covariance import Covariance, Mixture
from pinklqr.noise.grid import NoiseGrid
from pinklqr.sampling.clipped import FixedDraws
from pinklqr.sampling.estimate import Sample
from pinklqr.sampling.simulation import draws_of, replay

LAG_NUMBERS = 2 * 10**7  # lags × n × m, in the steady state


class AdditiveEvaluator(Evaluator[AdditiveNoise]):
    """Gaussian noise, of which the cost and the moments need only the covariance."""

    is_additive = scales_with_variance = True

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
        return cost_variance(loop, self.noise)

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
            takes_double_sum = covariances.decay is None and has_unseen_states(system)
            each = np.arange(len(direct) if takes_double_sum else 0)[:, None]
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
        if self.covariance.is_stationary or self.covariance.decay is not None:
            slowest = steps**0.5 * (2e-6 + 5e-8 * (n + m) ** 2 + 8e-10 * (n + m) ** 3)
            gradient = min(gradient, slowest)
        return RunTimes(cost, gradient, variance)


class RandomScaleEvaluator(AdditiveEvaluator):
    """Under a random scale the second moments stay exact, but a risk has to be sampled."""

    risks = Evaluator.risks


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
    is_long = system.steps >= 3 * stationary.shortest_tail
    if rough and is_long and not double_sums and covariances.decay is None:
        covariances = covariances.averaged_over_time()  # which is enough to tell minima apart
    covariance = covariances.take(noise).scaled(factors[:, None])
    if covariance.decay is not None:
        return _filtered_objective(system, covariance, stationary.batch_size)
    negligible = ROUGHLY_DECAYED if rough else DECAYED
    size = max(2, batch_size(system) // 2)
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
                padded = _padded(i, system)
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


def _filtered_objective(system: LinearSystem, covariance: Covariance, size: int) -> Objective:
    """For AR(1) noise, whose `covariance` has an entry for each point."""
    variances = covariance.channel_variance()[:, :2].copy()
    decay = np.broadcast_to(np.array(covariance.decay), (len(variances), 1))

    def evaluate(K: Array, points: Indices) -> Iterator[Evaluation]:
        for i in in_batches(np.arange(len(K)), size):
            padded = _padded(i, system)
            loop, noise = ClosedLoop(system, K[padded]), points[padded]
            yield evaluate_filtered(loop, decay[noise], variances[noise]).take(slice(len(i)))

    return lambda K, points: Evaluation.joined(evaluate(K, points))


def _padded(batch: Indices, system: LinearSystem) -> Indices:
    """NumPy sums a batch of one tiny matrix in another order, and so rounds differently."""
    return batch.repeat(2 if len(batch) == 1 and min(system.H.shape) <= TINY else 1)


# The evaluator for guided noise under constraints, which is not Gaussian, and so is sampled.

EPISODES = 2000


class ConstrainedEvaluator(Evaluator[AdditiveNoise]):
    """The draws are fixed, so that an estimate is smooth in σ."""

    is_additive = True
    scales_with_variance = False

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


# The variance of an episode's cost under additive noise.
#
# With z the noise's channels, J = J₀ + 2 bᵀz + zᵀAz, where J₀ and b depend on the start and the
# process noise alone. So for z ~ N(0, Σ):  Var J = Var J₀ + 4 ⟨E[b bᵀ], Σ⟩ + 2 tr(AΣAΣ).
#
# A buffer that persists across episodes is a mixture of such cases, one for each offset into it,
# which the law of total variance combines. From one case to the next a step *flips* to another
# draw. A random scale f multiplies z, and so the two terms by E[f²] and E[f⁴], and adds
# Var[f²] E[zᵀAz]².

FLIP_NUMBERS = 2**22  # in the flips that are worked on together


def cost_variance(loop: ClosedLoop, noise: AdditiveNoise) -> float:
    """Var J for a loop of one gain."""
    mixture, (f2, f4) = noise.mixture_over(loop.system), map(noise.scale_moment, (2, 4))
    form, signs = _QuadraticForm(loop, mixture.within.mixing), mixture.signs
    within = [mixture.within.matrix(c) for c in range(form.channels)]
    same_draw = np.equal.outer(signs, signs)
    # Entry 0 is for the first case, and each further one is what its flip changes.
    mean, variance = np.zeros((2, len(mixture.chances)))
    for i, coupling in enumerate(tracked(form.couplings(), "variance", form.channels)):
        Sigma_i, diagonal = within[i] * same_draw, form.block(i, i)
        for total, weight in ((mean, diagonal), (variance, 4 * f2 * coupling)):
            total[0] += np.vdot(weight, Sigma_i)
            for cases, at, before in _flips(mixture):
                v = _change(within[i], at, before)
                total[cases] += 2 * np.einsum("ft,tf->f", weight[at], v)
        for j in tracked(range(i + 1), "pairs of actions"):
            block, pairs = (diagonal, 2 * f4) if i == j else (form.block(i, j), 4 * f4)
            Sigma_j = Sigma_i if i == j else within[j] * same_draw
            variance[0] += pairs * np.vdot(Sigma_i @ block, block @ Sigma_j)
            for cases, at, before in _flips(mixture):
                variance[cases] += pairs * _square_changes(block, within[i], within[j], at, before)
    mean, variance, chances = np.cumsum(mean), np.cumsum(variance), mixture.chances
    between = f4 * (mean - chances @ mean) ** 2 + (f4 - f2**2) * (chances @ mean) ** 2
    return form.noise_free_variance() + float(chances @ (variance + between))


def _flips(mixture: Mixture) -> Iterator[tuple[slice, Indices, Array]]:
    """Batches of flips: their cases, their steps, and the signs (T+1, flips) just before each."""
    steps, count = len(mixture.signs), len(mixture.flips)
    size = max(1, FLIP_NUMBERS // steps)
    for first in range(0, count, size):
        flips = np.arange(first, min(first + size, count))
        before = np.ascontiguousarray(mixture.signs_of(flips).T)
        yield slice(first + 1, flips[-1] + 2), mixture.flips[flips], before


def _change(within: Array, at: Indices, before: Array) -> Array:
    """v, (T+1, flips), where a flip at step t adds e_t vᵀ + v e_tᵀ to Σ: a change of rank 2."""
    flips = np.arange(len(at))
    v = within[:, at] * before * -before[at, flips]
    v[at, flips] = 0
    return v


def _square_changes(A: Array, left: Array, right: Array, at: Indices, before: Array) -> Array:
    """What each flip adds to tr(Σ_left A Σ_right Aᵀ), where Σ = (within + signs within signs)/2."""
    flips, u, v = np.arange(len(at)), _change(left, at, before), _change(right, at, before)
    Av, uA, column, row = A @ v, A.T @ u, A[:, at], A[at].T

    def twice_between(x: Array, within: Array, y: Array) -> Array:
        return np.sum(x * (within @ y + before * (within @ (before * y))), axis=0)

    both = A[at, at] * np.sum(u * Av, axis=0) + Av[at, flips] * uA[at, flips]
    return twice_between(column, left, Av) + twice_between(row, right, uA) + 2 * both


class _QuadraticForm:
    """A and E[b bᵀ] of J = J₀ + 2 bᵀz + zᵀAz, by channel, so that memory is T² and not (mT)²."""

    def __init__(self, loop: ClosedLoop, mixing: Array | None) -> None:
        self.loop = loop
        self.system = system = loop.system
        m, steps = system.actions, system.steps
        self.mixing = np.broadcast_to(np.eye(m), (steps, m, m)) if mixing is None else mixing
        self.channels = self.mixing.shape[-1]
        L, U = (weights[0] for weights in EpisodeSums(loop).action_weights)
        self.L, self.U = L @ self.mixing, self.mixing.mT @ U @ self.mixing
        self.h, self.P = loop.impulse_response(steps)[0], loop.cost_to_go()[0]
        self.M = loop.free_moments(system.s0_moment, steps)[0]

    def block(self, i: int, j: int) -> Array:
        """The block of A between the channels z_i[t] and z_j[u], (T+1, T+1)."""
        A = self._earlier(i, j)
        A += A.T.copy() if i == j else self._earlier(j, i).T
        A[np.diag_indices_from(A)] = self.U[:, i, j]
        return A

    def _earlier(self, i: int, j: int) -> Array:
        """L_i[t]ᵀ h[t−u−1] mixing_j[u], for u < t."""
        steps = len(self.h)
        A = np.zeros((steps, steps))
        for action in np.flatnonzero(self.mixing[..., j].any(axis=0)):
            # With the lags reversed, reading rows one entry shorter turns lags into steps.
            by_lag = self.L[..., i] @ self.h[::-1, :, action].T
            by_step = by_lag.ravel()[steps:].reshape(steps, -1)
            A[:, :-1] += np.tril(by_step, -1) * self.mixing[:-1, action, j]
        return A

    def couplings(self) -> Iterator[Array]:
        """E[b[t] b[u]] for each channel, with b[t] = L[t]ᵀs[t] + Σ_{τ≥t} h[τ−t]ᵀ P[τ+1] w[τ]."""
        C, steps, disturbance = self.loop.C[0, 0], len(self.h), self.loop.disturbance[0, 0]
        with_cost = disturbance @ self.P[1:]  # E[w[τ] (P[τ+1] w[τ])ᵀ]
        ahead = recur_backward(congruence, self.loop.C, (self.P[1:] @ with_cost)[None])[0]
        for c in range(self.channels):
            B, L, column = np.zeros((steps, steps)), self.L[..., c], self.mixing[..., c]
            with_state = np.einsum("tij,tj->ti", self.M, L)  # E[s[u + lag] b[u]]
            with_future = np.einsum("tij,tj->ti", ahead, column @ self.system.H.T)
            for lag in range(steps):
                diagonal = B.ravel()[lag * steps :: steps + 1]
                diagonal[:] = np.einsum("ti,ti->t", L[lag:], with_state)
                with_state = with_state @ C.T
                if disturbance.any():
                    h = column[: steps - lag] @ self.h[lag].T
                    diagonal += np.einsum("ti,ti->t", with_future[lag:], h)
                    with_state += np.einsum("tij,tj->ti", with_cost[lag:], h)
                with_state = with_state[:-1]
            B += np.tril(B, -1).T
            yield B

    def noise_free_variance(self) -> float:
        """Var J₀. Adding w ~ N(0, Σ) to a state of moment M adds 2 tr(PΣPΣ) + 4 ⟨PΣP, M⟩."""
        system, C, disturbance = self.system, self.loop.C[0, 0], self.loop.disturbance[0, 0]

        def added(P: Array, covariance: Array, M: Array) -> float:
            return float(trace(P @ covariance @ P, 2 * covariance + 4 * M).sum())

        variance = added(self.P[0], system.s0_cov, np.outer(system.s0_mean, system.s0_mean))
        if disturbance.any():
            variance += added(self.P[1:], disturbance, C @ self.M @ C.T)
        return variance
