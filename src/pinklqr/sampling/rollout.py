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

from pinklqr._numerics.arrays import Array, Indices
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
