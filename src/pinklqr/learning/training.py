"""A small learner that really trains: stochastic gradient steps, for many runs side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count, as_number
from pinklqr._numerics.progress import tracked
from pinklqr.learning.critic import Critic, feature_count, features
from pinklqr.learning.gain import as_start
from pinklqr.learning.learner import (
    Baseline,
    Learner,
    inverse_covariance,
    require_gaussian,
    require_score,
    step_precisions,
)
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.sampling.environment import LinearModel, quadratic
from pinklqr.sampling.simulation import Seed, generator

Score = Literal["usual", "unbiased"]

HUGE = 1e30  # a state beyond this ends its run


@dataclass(frozen=True, eq=False, repr=False)
class Training:
    """`gains` (runs, iterations + 1, m, p), and the sampled `updates` between them.

    Both are NaN from where a run has `diverged`. An update is zero while the critic warms up.
    """

    gains: Array
    updates: Array

    @property
    def diverged(self) -> NDArray[np.bool_]:
        return np.isnan(self.gains[:, -1, 0, 0])

    def __repr__(self) -> str:
        runs, iterations = self.updates.shape[:2]
        return f"Training({runs} runs of {iterations} iterations, {self.diverged.sum()} diverged)"


def train(
    problem: Problem,
    noise: Noise,
    step_size: float,
    iterations: int = 200,
    batch: int = 64,
    runs: int = 8,
    baseline: Baseline = "critic",
    gae_lambda: float = 1.0,
    score: Score = "usual",
    start: ArrayLike | None = None,
    seed: Seed = 0,
) -> Training:
    """K ← K − `step_size` · (the mean over `batch` episodes of −Σ_t score[t] y[t]ᵀ Â[t]).

    The "usual" score is ε[t]/σ[t]², whose mean step is `expected_update`. The "unbiased" one, Σ⁻¹ε,
    takes the noise's covariance and the advantage over the whole episode, and leads to K*.

    Parameters
    ----------
    problem : Problem
    noise : additive noise model
    step_size : float
    iterations, batch, runs : int
        Steps in a run, episodes in a step, and runs side by side.
    baseline : "critic", "mean" or "none"
        b[t] is E[Y[t] given s[t]], E[Y[t]], or zero.
    gae_lambda : float
        λ, from 0 to 1.
    score : "usual" or "unbiased"
    start : (m, n) array
        A stabilising gain, by default `default_gain`.
    seed : int

    Returns
    -------
    Training
        `gains` (runs, iterations + 1, m, n), `updates`, and which runs `diverged`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.train(cart, pl.ColoredNoise(beta=1), step_size=1e-3, iterations=20).gains.shape
    (8, 21, 1, 2)
    """
    iterations, runs = as_count("iterations", iterations, 1), as_count("runs", runs, 1)
    shape = runs, iterations + 1, *problem.mask.shape
    limits.require(
        "runs × iterations × entries of K", np.prod(shape, dtype=float), limits.STORED_NUMBERS / 5
    )
    step_sizes = np.full(runs, as_number("step_size", step_size, 0))
    learner = Learner(baseline, gae_lambda)
    trainer = Trainer(
        problem, noise, learner, score, as_start(problem, start), step_sizes, batch, seed
    )
    found = Training(np.full(shape, np.nan), np.full((runs, iterations, *shape[2:]), np.nan))
    found.gains[:, 0] = trainer.gains
    for i in tracked(range(iterations), "training"):
        updates = trainer.step()
        found.updates[trainer.runs, i], found.gains[trainer.runs, i + 1] = updates, trainer.gains
    return found


class Trainer:
    """`runs` are the numbers of those still going, and `gains` are theirs."""

    def __init__(
        self,
        problem: Problem,
        noise: Noise,
        learner: Learner,
        score: Score,
        start: Array,
        step_sizes: Array,
        batch: int,
        seed: Seed,
    ) -> None:
        self.problem, self.noise, self.learner = problem, require_score(problem, noise), learner
        self.batch = as_count("batch", batch, 1 + (learner.baseline == "mean"))
        limits.require(
            "The memory for training, in numbers,",
            len(step_sizes) * numbers_per_run(problem, learner, self.batch),
            limits.TRAINING_NUMBERS,
            "Use fewer runs, a smaller batch, or no critic.",
        )
        if score not in ("usual", "unbiased") or (score == "unbiased" and learner.gae_lambda < 1):
            raise ValueError('score must be "usual", or "unbiased" with a gae_lambda of 1.')
        self.score = score
        self.precision = (
            step_precisions(problem, self.noise)
            if score == "usual"
            else _episode_precision(problem, require_gaussian(problem, noise))
        )
        self.runs, self.step_sizes = np.arange(len(step_sizes)), step_sizes
        self.gains = np.array([start] * len(step_sizes))
        self.rng, self.world, self.iteration = generator(seed, 0, 0), LinearModel(problem), 0
        fitted = learner.baseline == "critic"
        self.critic = (
            Critic(len(self.runs), problem.steps, problem.states, self.batch) if fitted else None
        )

    def keep(self, going: NDArray[np.bool_]) -> None:
        if not going.all():
            self.runs, self.gains = self.runs[going], self.gains[going]
            if self.critic:
                self.critic.keep(going)

    @np.errstate(all="ignore")
    def step(self) -> Array:
        """One batch for each run. It drops those that diverge, and gives the others' updates."""
        if not len(self.runs):
            return self.gains
        problem, (states, noise, costs) = self.problem, self._episodes()
        sound = np.abs(states).max(axis=(1, 2, 3)) < HUGE
        states[~sound] = costs[~sound] = 0
        advantages = self._advantages(states, costs)
        if self.score == "usual":
            weights = np.einsum("tij,rtje->rtie", self.precision, noise) * advantages[:, :, None]
        else:
            scores = self.precision @ noise.reshape(len(noise), -1, self.batch)
            weights = scores.reshape(noise.shape) * advantages[:, :1, None]
        updates = (
            -np.sum(weights @ states.mT, axis=1) @ problem.outputs.T * problem.mask / self.batch
        )
        self.iteration += 1
        if self.critic and self.iteration <= self.critic.warm_up:
            updates[:] = 0
        self.gains = self.gains - self.step_sizes[self.runs, None, None] * updates
        self.keep(sound)
        return updates[sound]

    def _episodes(self) -> tuple[Array, Array, Array]:
        """States (runs, T+1, n, batch), and in the same layout the noise and the costs."""
        problem, n, shape = self.problem, self.problem.states, (len(self.runs), self.batch)
        draws = self.noise.draw(problem, self.rng, shape[0] * shape[1])
        noise = np.ascontiguousarray(draws.transpose(1, 2, 0))
        policy = (
            -(self.gains @ problem.outputs).repeat(self.batch, axis=0).transpose(1, 2, 0).copy()
        )
        states, costs = (
            np.empty((problem.steps, n, len(draws))),
            np.empty((problem.steps, len(draws))),
        )
        now = self.world.reset(self.rng, len(draws))
        for t in range(problem.steps):
            states[t] = now
            now, costs[t] = self.world.step(np.einsum("ije,je->ie", policy, now) + noise[t])
        costs[-1] += problem.discount * quadratic(problem.Q_final, now)
        by_run = (
            np.moveaxis(y.reshape(*y.shape[:-1], *shape), -2, 0) for y in (states, noise, costs)
        )
        return next(by_run), next(by_run), next(by_run)

    def _advantages(self, states: Array, costs: Array) -> Array:
        gamma, lam, returns = self.problem.discount, self.learner.gae_lambda, costs
        seen = features(states) if self.critic else None
        values = self.critic.values(seen) if self.critic and seen is not None else 0 * costs
        if lam < 1:
            returns[:, :-1] += gamma * (1 - lam) * values[:, 1:]
        for t in reversed(range(self.problem.horizon)):
            returns[:, t] += gamma * lam * returns[:, t + 1]
        if self.critic and seen is not None:
            self.critic.fit(seen, returns)
        if (
            self.learner.baseline == "mean"
        ):  # of the other episodes, so that the step keeps its size
            return (returns - returns.mean(axis=2, keepdims=True)) * self.batch / (self.batch - 1)
        return returns - values


def numbers_per_run(problem: Problem, learner: Learner, batch: int) -> int:
    size = feature_count(problem.states) * (learner.baseline == "critic")
    return problem.steps * (batch * (sum(problem.H.shape) + size) + size**2)


def _episode_precision(problem: Problem, noise: AdditiveNoise) -> Array:
    size = problem.steps * problem.actions
    covariance = noise.covariance_over(problem).dense().reshape(size, size)
    return inverse_covariance(covariance, "over the episode, so it has no unbiased score")
