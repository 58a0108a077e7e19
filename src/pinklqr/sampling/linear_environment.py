"""A problem's linear model as an environment for rollouts. It observes the augmented state."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.model.problem import Problem


class LinearEnvironment:
    """s′ = G s + H a + w at the cost sᵀQs + 2 sᵀNa + aᵀRa. The last step adds γ s′ᵀ Q_final s′."""

    max_episodes = 4096

    def __init__(self, problem: Problem) -> None:
        self.problem = problem = problem.augmented
        self.steps, self.n = problem.steps, problem.states
        self.dynamics, self.weight = np.hstack([problem.G, problem.H]), problem.joint_weight
        self.process_root = problem.process_root

    def reset(self, rng: Generator, episodes: int) -> Array:
        problem, n = self.problem, self.n
        self.t, (self.process_rng,) = 0, rng.spawn(1)
        self.running, self.lengths = np.ones(episodes, dtype=bool), np.full(episodes, self.steps)
        self.z, self.next_z = np.empty((2, len(self.weight), episodes))  # z = (s, a)
        self.z[:n] = problem.s0_mean[:, None]
        if problem.s0_cov.any():
            self.z[:n] += square_root(problem.s0_cov) @ rng.standard_normal((episodes, n)).T
        return self.z[:n]

    def bounded(self, actions: Array) -> Array:
        return actions

    def step(self, actions: Array) -> tuple[Array, Array]:
        z = self.z
        z[self.n :] = actions
        states = np.matmul(self.dynamics, z, out=self.next_z[: self.n])
        if sources := self.process_root.shape[1]:
            states += self.process_root @ self.process_rng.standard_normal((sources, z.shape[1]))
        self.t, self.z, self.next_z = self.t + 1, self.next_z, z
        costs = quadratic(self.weight, z)
        return states, costs + final_cost(self.problem, states) if self.t == self.steps else costs


class LimitedEnvironment(LinearEnvironment):
    """The linear model with saturating actions, and termination at a state limit or constraint."""

    def reset(self, rng: Generator, episodes: int) -> Array:
        self.box = self.problem.box[..., None]
        states = super().reset(rng, episodes)
        self._terminate(states)
        return states

    def bounded(self, actions: Array) -> Array:
        return actions if self.problem.clips_once else actions.clip(*self.box[:, self.t, self.n :])

    def step(self, actions: Array) -> tuple[Array, Array]:
        np.clip(actions, *self.box[:, self.t, self.n :], out=actions)
        if len(self.problem.constraint_matrix):
            self.z[self.n :] = actions
            self._end(self.problem.broken_constraints(self.z))
        states, costs = super().step(actions)
        costs *= self.running
        if self.t < self.steps:
            self._terminate(states)
        return states, costs

    def _terminate(self, states: Array) -> None:
        low, high = self.box[:, self.t, : self.n]
        self._end(((states < low) | (states > high)).any(axis=0))
        states *= self.running  # or a terminated episode could overflow

    def _end(self, outside: NDArray[np.bool_]) -> None:
        leaving = outside & self.running
        self.lengths[leaving] = self.t
        self.running ^= leaving


def final_cost(problem: Problem, states: Array) -> Array | float:
    """γ sᵀ Q_final s of the states s[T+1], (n, episodes), as seen from step T."""
    return problem.discount * quadratic(problem.Q_final, states) if problem.Q_final.any() else 0.0


def quadratic(weight: Array, vectors: Array) -> Array:
    """vᵀ weight v for each column v."""
    return np.einsum("ie,ie->e", vectors, weight @ vectors)
