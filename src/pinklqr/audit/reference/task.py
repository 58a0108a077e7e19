"""Episodes of a task, one after the other in a plain loop."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array

Act = Callable[[list[Any]], Array]


class TaskEpisode(NamedTuple):
    total_reward: float
    terminated: bool
    observations: Array  # flattened, (length, n)


def task_episode(env: Any, policy: Act | None, seed: int, noise: Array) -> TaskEpisode:
    """Under a = clip(clip(π(o)) + ε), for at most as many steps as the `noise` ε has."""
    from gymnasium.spaces import flatten

    space, (observation, _), total, seen = env.action_space, env.reset(seed=seed), 0.0, []
    for epsilon in noise:
        seen.append(np.array(flatten(env.observation_space, observation), dtype=float))
        action = policy([observation])[0] if policy else (space.low + space.high) / 2
        action = (action.clip(space.low, space.high) + epsilon).clip(space.low, space.high)
        observation, reward, terminated, truncated, _ = env.step(action.astype(space.dtype))
        total += float(reward)
        if terminated or truncated:
            break
    return TaskEpisode(total, bool(terminated), np.array(seen))


def fresh_episodes(
    env: Any, policy: Act | None, noise: StoredNoise, count: int, seed: list[int]
) -> list[TaskEpisode]:
    """σ is a share of half the action range."""
    rng, space = np.random.default_rng(seed), env.action_space
    scale: Any = SimpleNamespace(action_scale=(space.high - space.low) / 2)
    draws = noise.draw(scale, rng, count)
    return [task_episode(env, policy, int(rng.integers(10**9)), epsilon) for epsilon in draws]
