"""The rollout: any environment, stepped under any policy and any exploration noise.

    a[t] = π(o[t]) + ε[t]        o[t+1], c[t] = step(a[t])

Under additive noise, the environment may bound π first.
A batch of episodes runs side by side, along the last axis of every observation, action and cost.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices, square_root
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise

Policy = Callable[[Array], Array]  # from observations (n, episodes) to actions (m, episodes)


class Environment(Protocol):
    """A batch of episodes. One that has terminated is no longer `running`, and costs nothing."""

    steps: int  # the time limit
    max_episodes: int  # in one batch
    running: NDArray[np.bool_]
    lengths: Indices  # how many actions each episode takes: `steps`, unless it has terminated

    def reset(self, rng: Generator, episodes: int) -> Array:
        """The first observations, (n, episodes)."""

    def bounded(self, actions: Array) -> Array:
        """The policy's actions as the noise is added to them: clipped, if the policy is bounded."""

    def step(self, actions: Array) -> tuple[Array, Array]:
        """The next observations and the undiscounted costs. It clips `actions` in place, if at
        all. The previous observations stay intact, but older ones may be overwritten."""


class NoiseDraws(NamedTuple):
    """The `values` that `noise` drew, with one entry per episode along the first axis.

    Parameter noise multiplies y = `outputs` · o, by default the observation o itself.
    """

    noise: Noise
    values: Array
    outputs: Array | None = None

    def perturbation(self, t: int, observations: Array) -> Array:
        """ε[t], (m, episodes)."""
        y = observations if self.outputs is None else self.outputs @ observations
        return self.noise.perturbation(self.values, t, y)


def linear_feedback(K: Array) -> Policy:
    """π(o) = −K o, for one gain (m, n) or a gain per episode (episodes, m, n)."""
    if K.ndim == 2:
        return (-K).__matmul__
    gains = np.ascontiguousarray(np.moveaxis(-K, 0, -1))
    return lambda observations: np.einsum("ije,je->ie", gains, observations)


def rollout(
    env: Environment, policy: Policy, draws: NoiseDraws, rng: Generator
) -> Iterator[tuple[Array, Array, Array]]:
    """Yields (o[t], a[t], c[t]) for one episode per draw, until all are over.

    Nothing is stored, so that episodes can be long: copy what you keep.
    """
    observations = env.reset(rng, len(draws.values))
    is_additive = isinstance(draws.noise, AdditiveNoise)
    for t in range(env.steps):
        if not np.count_nonzero(env.running):
            return
        actions = env.bounded(policy(observations)) if is_additive else policy(observations)
        actions = actions + draws.perturbation(t, observations)
        following, costs = env.step(actions)
        yield observations, actions, costs
        observations = following


# A linear system as an environment for rollouts. It observes the whole state.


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
