"""Training a linear policy by sampled policy gradients (REINFORCE), many runs side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count, as_number
from pinklqr._numerics.display import counted, tracked
from pinklqr.learning.gain import as_start
from pinklqr.learning.learner import (
    Baseline,
    Learner,
    inverse_covariance,
    require_gaussian,
    require_score,
    step_precisions,
)
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.problem import Problem
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.sampling.rollout import LinearEnvironment, NoiseDraws, linear_feedback, rollout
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


# Critics that are fitted as training goes: for each run, quadratics in the state.

EPISODES_PER_FEATURE = 10  # that the fit remembers, at least
CACHED_NUMBERS = 2**17  # of features, for the runs that are summed together
RIDGE, TINY = 1e-11, 1e-200  # relative to each feature, and for one that is always zero


def feature_count(states: int) -> int:
    return (states + 1) * (states + 2) // 2


def features(states: Array) -> Array:
    """φ(s) = (1, s, each s_i s_j), (runs, T+1, F, batch), from states (runs, T+1, n, batch)."""
    runs, steps, n, batch = states.shape
    phi, filled = np.empty((runs, steps, feature_count(n), batch)), n + 1
    phi[:, :, 0], phi[:, :, 1:filled] = 1, states
    for i in range(n):
        products = phi[:, :, filled : filled + n - i]
        np.multiply(phi[:, :, 1 + i, None], phi[:, :, 1 + i : n + 1], out=products)
        filled += n - i
    return phi


class Critic:
    """b[t] = θ[t]ᵀφ(s[t]), by least squares with exponential forgetting.

    It is fitted to earlier batches alone. Fitted to the batch that it judges, it would explain
    some of the noise's own effect, and shrink the update.
    """

    def __init__(self, learner: Learner, fits: tuple[int, ...], states: int, batch: int) -> None:
        self.learner, size = learner, feature_count(states)
        self.forgetting = max(0.0, 1 - batch / (EPISODES_PER_FEATURE * size))
        self.warm_up = -(-2 * size // batch)  # batches before it is believed
        self.gram = np.tile(TINY * np.eye(size), (*fits, 1, 1))
        self.moment = np.zeros((*fits, size, 1))

    def advantages(self, states: Array, costs: Array) -> Array:
        """Â, (runs, T+1, batch), from s for t ≤ T+1. It is then fitted to these episodes."""
        learner, phi = self.learner, features(states[:, :-1])
        values = (self._weights().mT @ phi)[:, :, 0]
        if learner.gae_lambda < 1:
            costs[:, :-1] += learner.gamma * (1 - learner.gae_lambda) * values[:, 1:]
        returns = learner.discounted_sums(costs)
        self._fit(phi @ phi.mT, phi @ returns[..., None])
        return returns - values

    def keep(self, runs: NDArray[np.bool_]) -> None:
        self.gram, self.moment = self.gram[runs], self.moment[runs]

    def _weights(self) -> Array:
        return np.linalg.solve(self.gram, self.moment)

    def _fit(self, gram: Array, moment: Array) -> None:
        diagonal = np.einsum("...ii->...i", gram)
        diagonal += RIDGE * diagonal + TINY
        self.gram *= self.forgetting
        self.gram += gram
        self.moment = self.forgetting * self.moment + moment


class StateCritic(Critic):
    """b = θᵀφ(s) for all steps, by least-squares policy evaluation, LSPE(λ).

    Like PPO's, it is regressed on returns that hold its own last values, and so moves towards
    Σ φ Â = 0. Solving that outright is near singular for few episodes of a slow loop.
    """

    def __init__(self, learner: Learner, fits: tuple[int, ...], states: int, batch: int) -> None:
        super().__init__(learner, fits, states, batch)
        size = feature_count(states)
        self.regressions = max(1, batch // (2 * size))  # after each batch
        self.theta, self.moment = self.moment, np.zeros((*fits, size, size + 1))

    def advantages(self, states: Array, costs: Array) -> Array:
        runs, steps, n, batch = states.shape
        size = max(1, CACHED_NUMBERS // (steps * batch * feature_count(n)))
        parts = [slice(first, first + size) for first in range(0, runs, size)]
        sums = (self._sums(states[i], costs[i], self.theta[i, 0]) for i in parts)
        values, gram, moment = map(np.concatenate, zip(*sums, strict=True))
        advantages = self.learner.discounted_sums(self.learner.differences(values) + costs)
        self._fit(gram[:, None], moment[:, None])
        fitted = self._weights()
        for _ in range(self.regressions):
            self.theta = self.theta + fitted[..., :-1] @ self.theta + fitted[..., -1:]
        return advantages

    def keep(self, runs: NDArray[np.bool_]) -> None:
        super().keep(runs)
        self.theta = self.theta[runs]

    def _sums(self, states: Array, costs: Array, theta: Array) -> tuple[Array, Array, Array]:
        """b for t ≤ T+1, Σ φ φᵀ, and M with Σ φ Â = M (θ, 1), for a few runs.

        With the eligibility trace e[t] = φ[t] + γλ e[t−1], M = Σ_t e[t] (γ φ[t+1] − φ[t], cost[t]).
        """
        learner, (runs, steps, n, batch) = self.learner, states.shape
        phi = features(states.swapaxes(1, 2).reshape(runs, 1, n, -1))[:, 0]
        phi[..., -batch:] *= learner.bootstrap
        now, e = phi[..., :-batch], phi[..., :-batch].mT.copy()
        gram = now @ e
        learner.discounted_sums(e.reshape(runs, steps - 1, -1)[:, ::-1])
        # γ e[t−1] − e[t] = γ (1 − λ) e[t−1] − φ[t] collects the terms in each φ[t].
        M = (learner.gamma - learner.decay) * (now[..., batch:] @ e[:, :-batch]) - gram
        M += learner.gamma * (phi[..., -batch:] @ e[:, -batch:])
        M = np.concatenate([M, costs.reshape(runs, 1, -1) @ e], axis=1)
        return (theta.mT @ phi).reshape(runs, steps, batch), gram, M.mT


def critic_for(learner: Learner, runs: int, steps: int, states: int, batch: int) -> Critic | None:
    """None if the learner's baseline is no critic."""
    if learner.baseline == "state_critic":
        return StateCritic(learner, (runs, 1), states, batch)
    return Critic(learner, (runs, steps), states, batch) if learner.baseline == "critic" else None


# Sample complexity: how many episodes learning takes, at the step size that suits it best.

WITHIN = 0.05  # of the best noise-free cost
STEP_SIZES = 2.0 ** np.arange(-12, 0.5, 0.5)  # times ‖K₀‖² over the start's noise-free cost
TUNING_RUNS = 32

# Makes a trainer from step sizes, one per run, and a number that tells its random draws apart.
Trainers = Callable[[Array, int], Trainer]


class HittingTimes(NamedTuple):
    """For each run, the episodes until it first reached the goal, or infinity, and its gain."""

    episodes: Array
    gains: Array


@np.errstate(all="ignore")
def hitting_times(trainer: Trainer, goal: float, most: int, group: int = 0) -> HittingTimes:
    """Trains each run until its noise-free cost is within the `goal`, or for `most` episodes.

    Given a `group` size, it stops once all the runs of one group have reached the goal.
    """
    system, runs = trainer.system, len(trainer.runs)
    hits = HittingTimes(np.full(runs, np.inf), np.full(trainer.gains.shape, np.nan))
    for episodes in range(trainer.batch, most + 1, trainer.batch):
        trainer.step()
        if not len(trainer.runs):
            break
        reached = ClosedLoop.on_outputs(system, trainer.gains).noise_free_totals() <= goal
        hits.episodes[trainer.runs[reached]] = episodes
        hits.gains[trainer.runs[reached]] = trainer.gains[reached]
        trainer.keep(~reached)
        if group and np.isfinite(hits.episodes).reshape(-1, group).all(axis=1).any():
            break
    return hits


def at_best_step_size(
    trainers: Trainers, unit: float, goal: float, most: int, runs: int
) -> tuple[int, HittingTimes]:
    """Which of `STEP_SIZES` · `unit` is best, and fresh runs at that one, so that no luck in the
    choice counts. A tuning run that never arrives counts as four times the longest that does."""
    sizes = unit * STEP_SIZES
    tuner = trainers(sizes.repeat(TUNING_RUNS), 0)
    episodes = hitting_times(tuner, goal, most, TUNING_RUNS).episodes.reshape(-1, TUNING_RUNS)
    never = 4 * np.max(episodes, where=np.isfinite(episodes), initial=1)
    best = int(np.log(np.minimum(episodes, never)).mean(axis=1).argmin())
    return best, hitting_times(trainers(np.full(runs, sizes[best]), 1), goal, most)


def median_with_interval(episodes: Array) -> Array:
    """The median over the last axis, and the order statistics that hold it with 95% confidence."""
    from scipy.special import bdtr

    ordered, runs = np.sort(episodes), episodes.shape[-1]
    below = int(np.sum(bdtr(np.arange(runs), runs, 0.5) <= 0.025)) - 1
    return np.moveaxis(ordered[..., [runs // 2, below, -1 - below]], -1, 0)
