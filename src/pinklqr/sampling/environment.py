"""What a rollout needs of the world, and the linear model as such a world."""

from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.model.problem import Problem


class Environment(Protocol):
    """A batch of episodes, which lie along the last axis. What it returns it may reuse."""

    most_episodes: int  # in one batch
    running: NDArray[np.bool_]  # an episode that has ended costs nothing more

    def reset(self, rng: Generator, episodes: int) -> Array:
        """The first states, (n, episodes)."""

    def step(self, actions: Array) -> tuple[Array, Array]:
        """The next states, and what the step cost (episodes,). It clips `actions` (m, episodes)
        in place, if it clips at all."""


class LinearModel:
    """s′ = G s + H a + w, at the cost sᵀQs + 2 sᵀNa + aᵀRa."""

    most_episodes = 4096

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n = problem, problem.states
        self.dynamics, self.weight = np.hstack([problem.G, problem.H]), problem.joint_weight
        self.kick = square_root(problem.process_cov) if problem.process_cov.any() else None

    def reset(self, rng: Generator, episodes: int) -> Array:
        problem, n = self.problem, self.n
        self.running = np.ones(episodes, dtype=bool)
        self.now, self.following = np.empty((2, len(self.weight), episodes))  # s above a
        self.now[:n] = problem.s0_mean[:, None]
        (self.rng,) = rng.spawn(1)
        if problem.s0_cov.any():
            self.now[:n] += square_root(problem.s0_cov) @ rng.standard_normal((episodes, n)).T
        return self.now[:n]

    def step(self, actions: Array) -> tuple[Array, Array]:
        now, states = self.now, self.following[: self.n]
        now[self.n :] = actions
        np.matmul(self.dynamics, now, out=states)
        if self.kick is not None:
            states += self.kick @ self.rng.standard_normal(states.shape)
        self.now, self.following = self.following, now
        return states, quadratic(self.weight, now)


class LimitedModel(LinearModel):
    """Actions are clipped, and an episode ends on the first state outside its limits."""

    def reset(self, rng: Generator, episodes: int) -> Array:
        self.t, self.box = 0, self.problem.box[..., None]
        return self._judged(super().reset(rng, episodes))

    def step(self, actions: Array) -> tuple[Array, Array]:
        np.clip(actions, *self.box[:, self.t, self.n :], out=actions)
        states, cost = super().step(actions)
        cost *= self.running
        self.t += 1
        return self._judged(states) if self.t < self.problem.steps else states, cost

    def _judged(self, states: Array) -> Array:
        low, high = self.box[:, self.t, : self.n]
        self.running &= ~((states < low) | (states > high)).any(axis=0)
        states *= self.running  # or an episode that has ended could overflow
        return states


def quadratic(weight: Array, vectors: Array) -> Array:
    """vᵀ weight v for each column."""
    return np.einsum("ie,ie->e", vectors, weight @ vectors)
