"""Episodes of a Gymnasium task, through its outermost `reset` and `step` alone.

a[t] = clip(clip(π(o[t])) + ε[t])        without a policy, π is the middle of the action range

A policy whose algorithm `clips_once`, as PPO does, has no inner clip.
"""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array
from pinklqr.envs import quietly
from pinklqr.envs.environments import (
    UNSTABLE,
    action_range,
    as_reward,
    flattening,
    has_diverged,
    name_of,
)
from pinklqr.sampling.rollout import NoiseDraws, rollout

Act = Callable[[list[Any]], Array]  # from k observations, as the task gives them, to (k, m)


class Episode(NamedTuple):
    """The `observations` (length, n) are flattened, and are those on which an action was taken."""

    observations: Array
    rewards: Array
    terminated: bool
    truncated: bool
    seed: int  # of its reset
    policy_saturated: bool  # at any step, in this episode or one beside it

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    def has_reward_above(self, usual: float) -> bool:
        """Where each step costs, to end at no further cost is the reward."""
        is_spared = self.terminated and self.rewards[-1] >= usual and usual < 0
        return bool(is_spared or self.rewards.max() > usual)


class GymEnvironment:
    """Copies of a task that step side by side, as an `Environment` whose cost is −reward."""

    def __init__(
        self,
        envs: Sequence[Any],
        act: Act | None,
        steps: int,
        start_episode: Callable[[], None] | None = None,
        clips_once: bool = False,
        of: Sequence[str] | None = None,
    ) -> None:
        """A policy with a memory has a `start_episode`, and its episodes take turns."""
        self.envs, self.act, self.steps = envs[:1] if start_episode else envs, act, steps
        self.start_episode, self.clips_once = start_episode, clips_once
        self.max_episodes = len(self.envs)
        space = envs[0].action_space
        self.low, self.high = action_range(envs[0]).astype(space.dtype)[..., None]
        self.rounding = 1e-6 * (self.high - self.low)
        self.middle = action_range(envs[0]).mean(axis=0)[:, None]
        self.flatten, self.entries = flattening(envs[0].observation_space, of)

    def episodes(self, draws: NoiseDraws, rng: Generator) -> list[Episode]:
        """One for each draw of the noise, as many at a time as there are copies."""
        episodes = []
        for first in range(0, len(draws.values), self.max_episodes):
            batch = draws._replace(values=draws.values[first : first + self.max_episodes])
            with quietly("mujoco" in sys.modules):
                deque(rollout(self, self.policy, batch, rng), maxlen=0)
            self._require_finite()
            episodes += [
                Episode(
                    self.paths[i, :length].copy(),
                    self.rewards[:length, i].copy(),
                    *self.flags[i],
                    self.seeds[i],
                    self.policy_saturated,
                )
                for i, length in enumerate(self.lengths)
            ]
        return episodes

    def reset(self, rng: Generator, episodes: int) -> Array:
        self.t, self.active = 0, list(range(episodes))
        self.running, self.lengths = np.ones(episodes, dtype=bool), np.full(episodes, self.steps)
        self.flags, self.rewards = [(False, False)] * episodes, np.zeros((self.steps, episodes))
        self.paths = np.zeros((episodes, self.steps + 1, self.entries))
        self.seeds = rng.integers(2**31, size=episodes).tolist()  # dm_control takes 32 bits
        self.actions = self.middle.repeat(episodes, axis=1)
        self.latest: list[Any] = [None] * episodes
        self.policy_saturated = False
        if self.start_episode:
            self.start_episode()
        for i, seed in enumerate(self.seeds):
            try:
                self.latest[i], _ = self.envs[i].reset(seed=seed)
                self.paths[i, 0] = self.flatten(self.latest[i])
            except Exception as error:
                self._refuse(f"raised {error!r} in reset", i, error)
        return self.paths[:, 0].T

    def policy(self, _: Array) -> Array:
        """π(o). It reads the observations as the task gave them, and not the flat ones."""
        if self.act is None:
            return self.actions
        try:
            actions = self.act([self.latest[i] for i in self.active]).T
        except Exception as error:
            self._refuse(f"made the policy raise {error!r}", self.active[0], error)
        if not np.isfinite(actions).all():
            first = self.active[np.isfinite(actions).all(axis=0).argmin()]
            self._refuse("made the policy give an action that is not finite", first)
        self.actions[:, self.running] = actions
        return self.actions

    def bounded(self, actions: Array) -> Array:
        if self.act is None or self.clips_once:
            return actions
        clipped = np.minimum(np.maximum(actions, self.low), self.high)
        self.policy_saturated = self.policy_saturated or bool(
            (np.abs(clipped - actions) > self.rounding).any()
        )
        return clipped

    def step(self, actions: Array) -> tuple[Array, Array]:
        np.minimum(np.maximum(actions, self.low, out=actions), self.high, out=actions)
        applied = actions.T.astype(self.low.dtype, order="C")
        envs, latest, flatten = self.envs, self.latest, self.flatten
        rewards, following = self.rewards[self.t], self.paths[:, self.t + 1]
        self.t += 1
        for i in self.active:
            try:
                latest[i], reward, terminated, truncated, _ = envs[i].step(applied[i])
                following[i] = flatten(latest[i])
            except Exception as error:
                self._refuse(f"raised {error!r} at step {self.t - 1}", i, error)
            rewards[i] = reward if isinstance(reward, float) else as_reward(reward, envs[i])
            if terminated or truncated:
                self.running[i], self.lengths[i] = False, self.t
                self.flags[i] = bool(terminated), bool(truncated)
                self.active = [j for j in self.active if j != i]
        return following.T, -rewards

    def _require_finite(self) -> None:
        for i, length in enumerate(np.minimum(self.lengths, self.t + 1)):
            if has_diverged(self.envs[i]):
                raise self._error("made MuJoCo's simulation diverge", i, UNSTABLE)
            steps = np.column_stack([self.paths[i, :length], self.rewards[:length, i]])
            for t, entry in np.argwhere(~np.isfinite(steps))[:1]:
                what = "a reward" if entry == self.entries else "an observation"
                raise self._error(f"gave {what} that is {steps[t, entry]} at step {t}", i)

    def _refuse(self, what: str, episode: int, cause: Exception | None = None) -> NoReturn:
        self._require_finite()  # a NaN that came earlier is the true cause
        raise self._error(what, episode) from cause

    def _error(self, what: str, episode: int, remedy: str = "") -> ValueError:
        name, seed = name_of(self.envs[0]), self.seeds[episode]
        return ValueError(
            f"{name} {what}, in the episode from reset(seed={seed}). {remedy}".strip()
        )
