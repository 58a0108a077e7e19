"""What a rollout needs of the world, and the linear model as such a world."""

from typing import Protocol

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.model.problem import Problem


class Environment(Protocol):
    """A batch of episodes, which lie along the last axis. What it returns it may reuse."""

    def reset(self, rng: Generator, episodes: int) -> Array:
        """The first states, (n, episodes)."""

    def step(self, actions: Array) -> tuple[Array, Array]:
        """For actions (m, episodes): the next states, and what the step cost (episodes,)."""

    def final_cost(self) -> Array | float:
        """Of the states after the last step."""


class LinearModel:
    """s′ = G s + H a + w, at the cost sᵀQs + 2 sᵀNa + aᵀRa."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n = problem, problem.states
        self.dynamics, self.weight = np.hstack([problem.G, problem.H]), problem.joint_weight
        self.kick = square_root(problem.process_cov) if problem.process_cov.any() else None

    def reset(self, rng: Generator, episodes: int) -> Array:
        problem, n = self.problem, self.n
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
        return states, np.einsum("ie,ie->e", now, self.weight @ now)

    def final_cost(self) -> Array | float:
        states, weight = self.now[: self.n], self.problem.Q_final
        return np.einsum("ie,ie->e", states, weight @ states) if weight.any() else 0.0
