"""The linear loop's probability of constraint violation, from the Gaussian law of each entry.

A path gets outside its limits only by starting there or by crossing one, so

    P(ever outside) ≤ Σ_entries (P(outside at 0) + Σ_t P(inside at t, outside at t+1))

Each term needs only the mean and variance of an entry, and its covariance with its next value. The
entries are those of (s, c, a, f), with c = constraint_matrix · (s, a) and, where the policy may be
bounded, f = −K s. For s and c this bounds the risk of termination, and for a and f of saturation.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.display import tracked
from pinklqr._numerics.stacks import matmul
from pinklqr.exact.evaluator import batch_size, in_batches
from pinklqr.exact.forced_response import ForcedResponse
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import Moments, require_finite
from pinklqr.model.risk import clipped_share
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise
from pinklqr.noise.covariance import Covariance

FAR = 40.0  # standard deviations that stand in for infinity


class EntryVariances(NamedTuple):
    """Of each limited entry v of (s, c, a, f): Var v[t] and Cov(v[t], v[t+1]).

    Both are (cases, T+1, ·). The noise is a mixture of these Gaussian cases, with `chances`.
    """

    variance: Array
    with_next: Array
    chances: Array


class ConstraintViolation:
    """The limited entries of (s, c, a, f) under one gain: all that does not depend on the noise.

    The first `states` of the `entries` are states, and the first `terminal` end an episode. `room`
    is the distance from their `mean` to the high and to the low limit, and `free` has their
    variances without exploration.
    """

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, system: LinearSystem, K: ArrayLike) -> None:
        loop = closed_loop(system, K)
        self.system, self.loop, self.response = system, loop, ForcedResponse(loop)
        n, k, size = len(system.to_states), len(system.constraint_matrix), system.states
        box = np.insert(system.box, [n] * k, system.constraint_limits[:, None], axis=2)
        ends = n, n + k, box.shape[2]
        box = np.dstack([box, box[..., n + k :]]) if system.bounds_policy else box
        self.entries = np.flatnonzero(np.isfinite(box).any(axis=(0, 1)))
        self.states, self.terminal, feedback = np.searchsorted(self.entries, ends).tolist()
        self.with_noise = slice(self.states, feedback)  # those that hold the same step's ε
        # Each entry is a row of the map from (z, ε). Its next value, less any next ε, is another.
        states, actions = np.split(loop.to_joint, [n])
        constraints = loop.system.constraint_matrix @ np.vstack(
            [np.eye(size, len(actions.T)), actions]
        )
        policy = np.pad(actions[:, :size], [(0, 0), (0, system.actions)])
        rows = np.vstack([states, constraints, actions, policy])[self.entries]
        self.now, self.noise_rows = rows[:, :size], rows[:, size:]
        self.next = self.now @ loop.transition[0]
        self.mean = loop.mean_path() @ self.now.T
        low, high = box[..., self.entries]
        self.room = high - self.mean, self.mean - low
        self.is_symmetric = np.array_equal(*self.room)
        self.free = EntryVariances(*self._of_entries(loop.free_covariances()), np.ones(1))
        require_finite(self.mean, *self.free)

    @cached_property
    def noise_free(self) -> ViolationProbability:
        """The probabilities without exploration."""
        return ViolationProbability(self, self.free, 0.0)

    def driven_by(self, noise: AdditiveNoise) -> EntryVariances:
        """What the noise adds. A buffer that persists across episodes has a case per offset."""
        mixture = noise.mixture_over(self.system)
        cases = np.flatnonzero(mixture.chances)
        if len(cases) == 1:
            return self.driven(noise.covariance_over(self.system))
        limits.require(
            "(offsets into the buffer) × (horizon + 1) × limits",
            len(cases) * self.mean.size,
            limits.RISK_NUMBERS,
            "Choose a length that has a large factor in common with horizon + 1.",
        )
        # The signs cancel the covariance between different draws, and double that within one.
        whole, signed = self.driven(mixture.within), []
        batches = in_batches(cases, batch_size(self.system))
        for batch in tracked(batches, "offsets into the buffer"):
            signs = mixture.signs_of(batch)
            signed.append(self.driven(mixture.within.take(0 * batch).mixed(signs)))
        variance, with_next, _ = map(np.concatenate, zip(*signed, strict=True))
        return EntryVariances(
            (variance + whole.variance) / 2,
            (with_next + whole.with_next) / 2,
            mixture.chances[cases],
        )

    @np.errstate(over="ignore", invalid="ignore")
    def driven(self, covariance: Covariance) -> EntryVariances:
        """What Gaussian noise of this covariance adds."""
        S, X, D = self.response.moments(covariance)
        variance, with_next = self._of_entries(Moments(S[:, :-1], X, D))
        if len(self.entries) > self.states:
            # The next a or c also holds the next ε, which is correlated with all before it.
            ahead = covariance.cross_moment(self._action_response)[:, 1:]
            rows = self.noise_rows[self.with_noise]
            with_next[:, :-1, self.with_noise] += np.einsum("btki,ki->btk", ahead, rows)
        require_finite(variance, with_next)
        return EntryVariances(variance, with_next, np.ones(1))

    @cached_property
    def _action_response(self) -> Array:
        """Of the limited c and a to an impulse in ε, k = 0, 1, … steps later, (1, count, ·, m)."""
        later = matmul(self.now[self.with_noise], self.response.sums.h)
        at_once = self.noise_rows[None, None, self.with_noise]
        return np.concatenate([at_once, later], axis=1)[:, : self.system.horizon]

    def _of_entries(self, moments: Moments) -> tuple[Array, Array]:
        """Each entry's variance, and its covariance with its next value less any next ε."""
        S, X, D = moments
        with_state = matmul(self.now, S) + matmul(self.noise_rows, X.mT)
        with_noise = matmul(self.now, X) + matmul(self.noise_rows, D)

        def with_rows(state_rows: Array, noise_rows: Array) -> Array:
            pairs = (with_state, state_rows), (with_noise, noise_rows)
            first, second = (np.einsum("btki,ki->btk", a, b) for a, b in pairs)
            return first + second

        following = np.split(self.next, [self.system.states], axis=1)
        return with_rows(self.now, self.noise_rows), with_rows(*following)


class ViolationProbability:
    """The linear loop's probabilities of constraint violation, at one factor on σ.

    `outside` (T+1, n), `broken` (T+1, k) and `clipped` (T+1, m) are those of each state, constraint
    and action at each step, and `policy_clipped` that of the feedback, if it may be bounded.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, violation: ConstraintViolation, driven: EntryVariances, factor: float
    ) -> None:
        from scipy.special import ndtr

        self.violation, self.driven, self.factor = violation, driven, factor
        self.std = np.sqrt(np.maximum(violation.free.variance + factor**2 * driven.variance, 0))
        # How many standard deviations lie between the mean and each limit. On one is inside.
        above, below = (np.fmin(room / self.std, FAR).clip(-FAR) for room in violation.room)
        # Each limit with the opposite one. If they mirror each other, one stands for both.
        self.sides = [(above, below)] + [(below, above)] * (not violation.is_symmetric)
        self.tails: Array = 2 * np.mean([ndtr(-limit) for limit, _ in self.sides], axis=0)

        system = violation.system
        n, k, m = len(system.to_states), len(system.constraint_matrix), system.actions
        per_step = np.zeros((system.steps, n + k + 2 * m))
        per_step[:, violation.entries] = np.tensordot(driven.chances, self.tails, 1)
        self.outside, self.broken = per_step[:, :n], per_step[:, n : n + k]
        self.clipped = per_step[:, n + k : -m]
        self.policy_clipped = per_step[:, -m:] if system.bounds_policy else None
        self.clipped_share = clipped_share(self.clipped, self.policy_clipped)

    @cached_property
    def termination(self) -> float:
        """An upper bound on the probability that a state or a constraint ever leaves its limits."""
        return self._ever_outside(slice(self.violation.terminal))

    @cached_property
    def saturation(self) -> float:
        """An upper bound on the probability that an action or the feedback ever saturates."""
        return self._ever_outside(slice(self.violation.terminal, None))

    @np.errstate(all="ignore")
    def _ever_outside(self, entries: slice) -> float:
        """P(outside at 0) + Σ_t P(inside at t, outside at t+1), summed over these entries."""
        now, then = np.s_[:, :-1, entries], np.s_[:, 1:, entries]
        with_next = self.violation.free.with_next[now] + self.factor**2 * self.driven.with_next[now]
        correlation = np.fmin(with_next / self.std[now] / self.std[then], 1).clip(-1)
        bound = self.tails[:, 0, entries].sum(axis=1)
        for limit, opposite in self.sides:
            # P(short of the limit, then past it), less the paths that were past the opposite one.
            crossings = crossing_probability(limit[now], limit[then], correlation)
            crossings -= crossing_probability(-opposite[now], limit[then], correlation)
            bound += crossings.sum(axis=(1, 2)) * (2 / len(self.sides))
        return min(1.0, float(self.driven.chances @ bound.clip(0, 1)))


def action_reach(system: LinearSystem, K: ArrayLike, noise: AdditiveNoise) -> Array:
    """The largest |mean| + 4 standard deviations of each action, or of its feedback alone, (m,)."""
    any_limits = np.outer([-1, 1], np.ones(system.actions))
    watched = system.without_limits().but(action_limits=any_limits, clips_once=False)
    violation = ConstraintViolation(watched, K)
    variance = violation.free.variance + violation.driven(noise.covariance_over(system)).variance
    reach = np.abs(violation.mean) + 4 * np.sqrt(np.maximum(variance[0], 0))
    return reach.reshape(-1, system.actions).max(axis=0)


NEVER = 8.3  # standard deviations; the tail beyond is below 10⁻¹⁶


def crossing_probability(h: Array, k: Array, correlation: Array) -> Array:
    """P(x ≤ h, y > k) for correlated standard normal x and y, by Owen's T function.

    SciPy's multivariate_normal takes one correlation at a time, and so is far slower.
    """
    from scipy.special import ndtr, owens_t

    probability = np.zeros(h.shape)
    possible = (h > -NEVER) & (k < NEVER) & (k - h <= NEVER * np.sqrt(2 - 2 * correlation))
    # Owen's formula has a removable singularity at zero.
    h, k = (np.where(abs(z[possible]) < 1e-100, 1e-100, z[possible]) for z in (h, k))
    r = correlation[possible]
    root = np.sqrt(np.maximum(1 - r * r, 1e-100))
    owen = owens_t(h, (k - r * h) / (h * root)) + owens_t(k, (h - r * k) / (k * root))
    probability[possible] = np.maximum(owen + (ndtr(-k) - ndtr(-h) + (h * k < 0)) / 2, 0)
    return probability
