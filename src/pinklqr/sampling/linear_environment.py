"""A linear system as an environment for rollouts. It observes the whole state."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.model.system import LinearSystem


class LinearEnvironment:
    """s′ = G s + H a + w at the cost sᵀQs + 2 sᵀNa + aᵀRa. The last step adds γ s′ᵀ Q_final s′."""

    max_episodes = 4096

    def __init__(self, system: LinearSystem) -> None:
        self.system = system
        self.steps, self.n = system.steps, system.states
        self.dynamics, self.weight = np.hstack([system.G, system.H]), system.joint_weight
        self.process_root = system.process_root

    def reset(self, rng: Generator, episodes: int) -> Array:
        system, n = self.system, self.n
        self.t, (self.process_rng,) = 0, rng.spawn(1)
        self.running, self.lengths = np.ones(episodes, dtype=bool), np.full(episodes, self.steps)
        self.z, self.next_z = np.empty((2, len(self.weight), episodes))  # z = (s, a)
        self.z[:n] = system.s0_mean[:, None]
        if system.s0_cov.any():
            self.z[:n] += square_root(system.s0_cov) @ rng.standard_normal((episodes, n)).T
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
        return states, costs + final_cost(self.system, states) if self.t == self.steps else costs


class LimitedEnvironment(LinearEnvironment):
    """The linear model with saturating actions, and termination at a state limit or constraint."""

    def reset(self, rng: Generator, episodes: int) -> Array:
        box = self.system.box[..., None]
        self.state_limits, self.action_limits = np.split(box, [-self.system.actions], axis=2)
        states = super().reset(rng, episodes)
        self._terminate(states)
        return states

    def bounded(self, actions: Array) -> Array:
        return actions if self.system.clips_once else actions.clip(*self.action_limits[:, self.t])

    def step(self, actions: Array) -> tuple[Array, Array]:
        np.clip(actions, *self.action_limits[:, self.t], out=actions)
        if len(self.system.constraint_matrix):
            self.z[self.n :] = actions
            self._end(self.system.broken_constraints(self.z))
        states, costs = super().step(actions)
        costs *= self.running
        if self.t < self.steps:
            self._terminate(states)
        return states, costs

    def _terminate(self, states: Array) -> None:
        (low, high), own = self.state_limits[:, self.t], states[: len(self.system.to_states)]
        self._end(((own < low) | (own > high)).any(axis=0))
        states *= self.running  # or a terminated episode could overflow

    def _end(self, outside: NDArray[np.bool_]) -> None:
        leaving = outside & self.running
        self.lengths[leaving] = self.t
        self.running ^= leaving


def final_cost(system: LinearSystem, states: Array) -> Array | float:
    """γ sᵀ Q_final s of the states s[T+1], (n, episodes), as seen from step T."""
    return system.discount * quadratic(system.Q_final, states) if system.Q_final.any() else 0.0


def quadratic(weight: Array, vectors: Array) -> Array:
    """vᵀ weight v for each column v."""
    return np.einsum("ie,ie->e", vectors, weight @ vectors)
