"""The linear loop's chance of meeting its limits, from the Gaussian law of each limited entry."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.normal import crossing_probability
from pinklqr._numerics.progress import tracked
from pinklqr._numerics.stacks import matmul
from pinklqr.exact.batches import batch_size
from pinklqr.exact.forced_response import ForcedResponse
from pinklqr.model.loop import ClosedLoop, Moments, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.risk import clipped_share
from pinklqr.noise import AdditiveNoise
from pinklqr.noise.covariance import Covariance

FAR = 40.0  # standard deviations that stand in for infinity


class EntryVariances(NamedTuple):
    """Of each limited entry v of (s, a): Var v[t] and Cov(v[t], v[t+1]).

    Both are (cases, T+1, ·). The noise is a mixture of these Gaussian cases, with `chances`.
    """

    variance: Array
    with_next: Array
    chances: Array


class ConstraintViolation:
    """What one gain and the problem's limits have in common for every additive noise."""

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, problem: Problem, loop: ClosedLoop) -> None:
        self.problem, self.loop, self.response = problem, loop, ForcedResponse(loop)
        n, steps, box = problem.states, problem.steps, problem.box
        self.entries = np.flatnonzero(np.isfinite(box).any(axis=(0, 1)))
        self.states = int(np.sum(self.entries < n))
        # Each entry is a row of the map from (z, ε). Its next value, less any next ε, is another.
        rows = loop.onto[self.entries]
        self.now, self.by_noise = rows[:, :n], rows[:, n:]
        self.next = self.now @ loop.transition[0]
        self.mean = loop.mean_path() @ self.now.T
        low, high = box[..., self.entries]
        self.room = high - self.mean, self.mean - low
        self.is_symmetric = np.array_equal(*self.room)
        S = loop.free_moments(loop.problem.s0_cov, steps)
        X, D = (np.zeros((1, 1, size, problem.actions)) for size in problem.H.shape)
        self.free = self._of_entries(Moments(S, X, D))
        require_finite(self.mean, *self.free)

    @cached_property
    def quiet(self) -> "ViolationProbability":
        """Without exploration."""
        return ViolationProbability(self, EntryVariances(*self.free, np.ones(1)), 0.0)

    def driven_by(self, noise: AdditiveNoise) -> EntryVariances:
        """What the noise adds. A buffer that runs on has a case for each of its offsets."""
        mixture = noise.mixture_over(self.problem)
        cases = np.flatnonzero(mixture.chances)
        if len(cases) == 1:
            return self.driven(noise.covariance_over(self.problem))
        limits.require(
            "(offsets into the buffer) × (horizon + 1) × limits",
            len(cases) * self.mean.size,
            limits.RISK_NUMBERS,
            "Choose a length that has a large factor in common with horizon + 1.",
        )
        # The signs cancel the covariance between different draws, and double that within one.
        whole, signed = self.driven(mixture.within), []
        batches = np.array_split(cases, -(-len(cases) // batch_size(self.problem)))
        for some in tracked(batches, "offsets into the buffer"):
            signs = mixture.signs_of(some)
            signed.append(self.driven(mixture.within.take(0 * some).mixed(signs)))
        variance, with_next, _ = map(np.concatenate, zip(*signed, strict=True))
        return EntryVariances(
            (variance + whole.variance) / 2,
            (with_next + whole.with_next) / 2,
            mixture.chances[cases],
        )

    @np.errstate(over="ignore", invalid="ignore")
    def driven(self, covariance: Covariance) -> EntryVariances:
        """For Gaussian noise."""
        S, X, D = self.response.per_step(covariance)
        variance, with_next = self._of_entries(Moments(S[:, :-1], X, D))
        if len(self.entries) > self.states:
            # An action's next value also holds the next ε, which is correlated with all before it.
            ahead = covariance.past(self._action_response)[:, 1:]
            own = self.by_noise[self.states :]
            with_next[:, :-1, self.states :] += np.einsum("btki,ki->btk", ahead, own)
        require_finite(variance, with_next)
        return EntryVariances(variance, with_next, np.ones(1))

    @cached_property
    def _action_response(self) -> Array:
        """Of the limited actions to an impulse in ε, k = 0, 1, … steps later, (1, count, ·, m)."""
        later = matmul(self.now[self.states :], self.response.h)
        at_once = self.by_noise[None, None, self.states :]
        return np.concatenate([at_once, later], axis=1)[:, : self.problem.horizon]

    def _of_entries(self, moments: Moments) -> tuple[Array, Array]:
        S, X, D = moments
        with_state = matmul(self.now, S) + matmul(self.by_noise, X.mT)
        with_noise = matmul(self.now, X) + matmul(self.by_noise, D)

        def with_rows(by_state: Array, by_noise: Array) -> Array:
            pairs = (with_state, by_state), (with_noise, by_noise)
            first, second = (np.einsum("btki,ki->btk", a, b) for a, b in pairs)
            return first + second

        following = np.split(self.next, [self.problem.states], axis=1)
        return with_rows(self.now, self.by_noise), with_rows(*following)


class ViolationProbability:
    """With this factor on σ. Per step, that a state is `outside` or an action `clipped`. Per
    episode, bounds on the chance of ever `leaving` the states' limits, and of ever `saturating`."""

    @np.errstate(all="ignore")
    def __init__(
        self, exposure: ConstraintViolation, driven: EntryVariances, factor: float
    ) -> None:
        from scipy.special import ndtr

        self.exposure, self.driven, self.factor = exposure, driven, factor
        self.std = np.sqrt(np.maximum(exposure.free[0] + factor**2 * driven.variance, 0))
        # How many standard deviations lie between the mean and each limit. On one is inside.
        above, below = (np.fmin(room / self.std, FAR).clip(-FAR) for room in exposure.room)
        self.sides = [(above, below)] + [(below, above)] * (not exposure.is_symmetric)
        self.beyond: Array = 2 * np.mean([ndtr(-near) for near, _ in self.sides], axis=0)

        per_step = np.zeros((exposure.problem.steps, sum(exposure.problem.H.shape)))
        per_step[:, exposure.entries] = np.tensordot(driven.chances, self.beyond, 1)
        self.outside, self.clipped = np.split(per_step, [exposure.problem.states], axis=1)
        self.clipped_share = clipped_share(self.clipped)

    @cached_property
    def leaving(self) -> float:
        return self._ever_outside(slice(self.exposure.states))

    @cached_property
    def saturating(self) -> float:
        return self._ever_outside(slice(self.exposure.states, None))

    @np.errstate(all="ignore")
    def _ever_outside(self, entries: slice) -> float:
        """A path gets outside only by starting there or by crossing, so

        P(ever outside) ≤ Σ_entries P(out at 0) + Σ_t P(in at t, out at t+1)
        """
        now, then = np.s_[:, :-1, entries], np.s_[:, 1:, entries]
        with_next = self.exposure.free[1][now] + self.factor**2 * self.driven.with_next[now]
        correlation = np.fmin(with_next / self.std[now] / self.std[then], 1).clip(-1)
        bound = self.beyond[:, 0, entries].sum(axis=1)
        for near, other in self.sides:
            crossings = crossing_probability(near[now], near[then], correlation)
            crossings -= crossing_probability(-other[now], near[then], correlation)
            bound += crossings.sum(axis=(1, 2)) * (2 / len(self.sides))
        return min(1.0, float(self.driven.chances @ bound.clip(0, 1)))
