"""The Gaussian law of each limited state and action, from which their risks follow."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr._numerics.normal import steps_over
from pinklqr._numerics.progress import tracked
from pinklqr._numerics.stacks import matmul
from pinklqr.exact.response import Response
from pinklqr.model.loop import ClosedLoop, Moments, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.risk import Risk
from pinklqr.noise import AdditiveNoise
from pinklqr.noise.cells import batch_size
from pinklqr.noise.covariance import Covariance

FAR = 40.0  # standard deviations that stand in for infinity


class Spread(NamedTuple):
    """Of each limited entry v of (s, a): Var v[t] and, for the states, Cov(v[t], v[t+1]).

    Both are (cases, T+1, ·). The noise is a mixture of these Gaussian cases, with `chances`.
    """

    variance: Array
    with_next: Array
    chances: Array


class Exposure:
    """What one gain and the problem's limits have in common for every additive noise."""

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, problem: Problem, loop: ClosedLoop) -> None:
        self.problem, self.loop, self.response = problem, loop, Response(loop)
        n, steps, box = problem.states, problem.steps, problem.box
        self.entries = np.flatnonzero(np.isfinite(box).any(axis=(0, 1)))
        self.low, self.high = box[..., self.entries]
        self.states = int(np.sum(self.entries < n))
        # Each entry is a row of the map from (z, ε), and each state's next value is another.
        rows = loop.onto[self.entries]
        self.now, self.by_noise = rows[:, :n], rows[:, n:]
        self.next = self.now[: self.states] @ loop.transition[0]
        self.mean = loop.mean_path() @ self.now.T
        S = loop.free_moments(loop.problem.s0_cov, steps)
        X, D = (np.zeros((1, 1, size, problem.actions)) for size in problem.H.shape)
        self.free = self._of_entries(Moments(S, X, D))
        require_finite(self.mean, *self.free)

    @cached_property
    def quiet(self) -> Risk:
        """Without exploration."""
        return self.risk(Spread(*self.free, np.ones(1)), 0.0)

    def driven_by(self, noise: AdditiveNoise) -> Spread:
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
        return Spread(
            (variance + whole.variance) / 2,
            (with_next + whole.with_next) / 2,
            mixture.chances[cases],
        )

    @np.errstate(over="ignore", invalid="ignore")
    def driven(self, covariance: Covariance) -> Spread:
        """For Gaussian noise."""
        S, X, D = self.response.per_step(covariance)
        found = self._of_entries(Moments(S[:, :-1], X, D))
        require_finite(*found)
        return Spread(*found, np.ones(1))

    def _of_entries(self, moments: Moments) -> tuple[Array, Array]:
        S, X, D = moments
        with_state = matmul(self.now, S) + matmul(self.by_noise, X.mT)
        with_noise = matmul(self.now, X) + matmul(self.by_noise, D)

        def with_rows(by_state: Array, by_noise: Array) -> Array:
            pairs = (with_state, by_state), (with_noise, by_noise)
            first, second = (np.einsum("btki,ki->btk", a[:, :, : len(b)], b) for a, b in pairs)
            return first + second

        following = np.split(self.next, [self.problem.states], axis=1)
        return with_rows(self.now, self.by_noise), with_rows(*following)

    @np.errstate(all="ignore")
    def risk(self, driven: Spread, factor: float = 1.0) -> Risk:
        """With this factor on σ:  P(leaves) ≤ Σ_states P(out at 0) + Σ_t P(in at t, out at t+1)."""
        from scipy.special import ndtr

        (n, m), k = self.problem.H.shape, self.states
        std = np.sqrt(np.maximum(self.free[0] + factor**2 * driven.variance, 0))
        # How many standard deviations lie between the mean and each limit. On one is inside.
        above, below = (
            np.nan_to_num(room / std, nan=FAR).clip(-FAR, FAR)
            for room in (self.high - self.mean, self.mean - self.low)
        )
        beyond = ndtr(-above) + ndtr(-below)

        now, then = np.s_[:, :-1, :k], np.s_[:, 1:, :k]
        with_next = (self.free[1] + factor**2 * driven.with_next)[now]
        r = np.nan_to_num(with_next / std[now] / std[then]).clip(-1, 1)
        bound = beyond[:, 0, :k].sum(axis=1)
        for near, other in ((above, below), (below, above)):
            crossings = steps_over(near[now], near[then], r)
            crossings -= steps_over(-other[now], near[then], r)
            bound += crossings.sum(axis=(1, 2))

        chances = np.zeros((self.problem.steps, n + m))
        chances[:, self.entries] = np.tensordot(driven.chances, beyond, 1)
        episode = min(1.0, float(driven.chances @ bound.clip(0, 1)))
        return Risk(chances[:, :n], chances[:, n:], episode)
