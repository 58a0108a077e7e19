"""Training a linear policy by sampled policy gradients (REINFORCE), many runs side by side."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count, as_number
from pinklqr._numerics.brief import counted
from pinklqr._numerics.progress import tracked
from pinklqr.learning.critic import critic_for, feature_count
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
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.sampling.linear_environment import LinearEnvironment
from pinklqr.sampling.rollout import NoiseDraws, linear_feedback, rollout
from pinklqr.sampling.simulation import Seed, generator

Score = Literal["usual", "unbiased"]

DIVERGED = 1e30  # a state beyond this ends its run


@dataclass(frozen=True, eq=False, repr=False)
class Training:
    """The result of `train`.

    Attributes
    ----------
    gains : (runs, iterations + 1, m, p) array
        They are NaN from where a run has diverged, as are its updates.
    updates : (runs, iterations, m, p) array
        The sampled steps between them, which are zero while the critic warms up.
    diverged : (runs,) array
        Whether each run diverged.
    """

    gains: Array
    updates: Array

    @property
    def diverged(self) -> NDArray[np.bool_]:
        return np.isnan(self.gains[:, -1, 0, 0])

    def __repr__(self) -> str:
        runs, iterations = self.updates.shape[:2]
        size = f"{counted(runs, 'run')} of {counted(iterations, 'iteration')}"
        return f"Training({size}, {self.diverged.sum()} diverged)"


def train(
    problem: Problem,
    noise: Noise,
    step_size: float,
    iterations: int = 200,
    batch: int = 64,
    runs: int = 8,
    baseline: Baseline = "state_critic",
    gae_lambda: float | None = None,
    score: Score = "usual",
    start: ArrayLike | None = None,
    seed: Seed = 0,
    *,
    gamma: float | None = None,
    bootstrap: bool = True,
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
    baseline, gae_lambda, gamma, bootstrap
        The learner, as in `expected_update`. By default it is PPO's.
    score : "usual" or "unbiased"
        The unbiased one needs only the first step's baseline, so its critic knows the time.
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
    baseline = "critic" if (score, baseline) == ("unbiased", "state_critic") else baseline
    learner = Learner.of(problem.system, baseline, gae_lambda, gamma, bootstrap)
    trainer = Trainer(
        problem.system, noise, learner, score, as_start(problem, start), step_sizes, batch, seed
    )
    gains, updates = np.full(shape, np.nan), np.full((runs, iterations, *shape[2:]), np.nan)
    gains[:, 0] = trainer.gains
    for i in tracked(range(iterations), "training"):
        update = trainer.step()
        updates[trainer.runs, i], gains[trainer.runs, i + 1] = update, trainer.gains
    return Training(gains, updates)


class Trainer:
    """The state of `train`, with a step size per run. `runs` holds the indices of the runs that
    are still going, and `gains` (runs, m, p) their gains."""

    def __init__(
        self,
        system: LinearSystem,
        noise: Noise,
        learner: Learner,
        score: Score,
        start: Array,
        step_sizes: Array,
        batch: int,
        seed: Seed,
    ) -> None:
        self.system, self.noise = system, require_score(system, noise)
        self.learner = learner
        self.batch = as_count("batch", batch, 1 + (learner.baseline == "mean"))
        limits.require(
            "The memory for training, in numbers,",
            len(step_sizes) * numbers_per_run(system, learner, self.batch),
            limits.TRAINING_NUMBERS,
            "Use fewer runs, a smaller batch, or no critic.",
        )
        if score not in ("usual", "unbiased") or (score == "unbiased" and learner.gae_lambda < 1):
            raise ValueError('score must be "usual", or "unbiased" with a gae_lambda of 1.')
        self.score = score
        if score == "usual":
            self.precision = step_precisions(system, self.noise)
        else:
            self.precision = _episode_precision(system, require_gaussian(system, noise))
        self.runs, self.step_sizes = np.arange(len(step_sizes)), step_sizes
        self.gains = np.array([start] * len(step_sizes))
        self.rng, self.env, self.iteration = generator(seed, 0, 0), LinearEnvironment(system), 0
        inputs = len(system.to_sensed)
        self.critic = critic_for(learner, len(self.runs), system.steps, inputs, self.batch)

    def keep(self, going: NDArray[np.bool_]) -> None:
        """Drops the runs that are not `going`."""
        if not going.all():
            self.runs, self.gains = self.runs[going], self.gains[going]
            if self.critic:
                self.critic.keep(going)

    @np.errstate(all="ignore")
    def step(self) -> Array:
        """One update of each run. It drops those that diverge, and gives the others' updates."""
        if not len(self.runs):
            return self.gains
        states, noise, costs = self._episodes()
        bounded = np.abs(states).max(axis=(1, 2, 3)) < DIVERGED
        states[~bounded] = costs[~bounded] = 0
        updates = self._policy_gradient(states[:, :-1], noise, self._advantages(states, costs))
        self.iteration += 1
        if self.critic and self.iteration <= self.critic.warm_up:
            updates[:] = 0
        self.gains = self.gains - self.step_sizes[self.runs, None, None] * updates
        self.keep(bounded)
        return updates[bounded]

    def _policy_gradient(self, states: Array, noise: Array, advantages: Array) -> Array:
        """The batch's mean of −Σ_t score[t] y[t]ᵀ Â[t], (runs, m, p). Unbiased, it takes Â[0]."""
        if self.score == "usual":
            weights = np.einsum("tij,rtje->rtie", self.precision, noise) * advantages[:, :, None]
        else:
            scores = self.precision @ noise.reshape(len(noise), -1, self.batch)
            weights = scores.reshape(noise.shape) * advantages[:, :1, None]
        total = np.sum(weights @ states.mT, axis=1) @ self.system.outputs.T
        return -total * self.system.mask / self.batch

    def _episodes(self) -> tuple[Array, Array, Array]:
        """A batch per run: s (runs, T+2, n, batch), ε (runs, T+1, m, batch), and the costs."""
        system, episodes = self.system, len(self.runs) * self.batch
        # With the episodes along the last axis, the noise of a step is contiguous.
        noise = self.noise.draw(system, self.rng, episodes).transpose(1, 2, 0).copy()
        draws = NoiseDraws(self.noise, noise.transpose(2, 0, 1))
        policy = linear_feedback((self.gains @ system.outputs).repeat(self.batch, axis=0))
        states = np.empty((system.steps + 1, system.states, episodes))
        costs = np.empty((system.steps, episodes))
        for t, step in enumerate(rollout(self.env, policy, draws, self.rng)):
            states[t], _, costs[t] = step
        states[-1] = self.env.z[: system.states]
        return self._by_run(states), self._by_run(noise), self._by_run(costs)

    def _by_run(self, values: Array) -> Array:
        """From (…, runs · batch) to (runs, …, batch)."""
        return np.moveaxis(values.reshape(*values.shape[:-1], -1, self.batch), -2, 0)

    def _advantages(self, states: Array, costs: Array) -> Array:
        """Â = Y − b, (runs, T+1, batch)."""
        if self.critic:
            sees_all = len(sensed := self.system.to_sensed) == self.system.states
            return self.critic.advantages(states if sees_all else sensed @ states, costs)
        returns = self.learner.discounted_sums(costs)
        if self.learner.baseline == "mean":  # leave-one-out, so that the update keeps its size
            return (returns - returns.mean(axis=2, keepdims=True)) * self.batch / (self.batch - 1)
        return returns


def numbers_per_run(system: LinearSystem, learner: Learner, batch: int) -> int:
    """About how many numbers one run holds in memory."""
    size = feature_count(len(system.to_sensed)) * learner.baseline.endswith("critic")
    copies = 3 if learner.baseline == "state_critic" else 1
    return system.steps * (batch * (sum(system.H.shape) + copies * size) + size**2)


def _episode_precision(system: LinearSystem, noise: AdditiveNoise) -> Array:
    """Σ⁻¹ of the whole episode's noise, ((T+1) m, (T+1) m)."""
    size = system.steps * system.actions
    what = "(horizon + 1) × actions for the unbiased score"
    limits.require(what, size, limits.SPREAD_STEPS, "Shorten the horizon.")
    covariance = noise.covariance_over(system).dense().reshape(size, size)
    return inverse_covariance(covariance, "over the episode, so it has no unbiased score")
