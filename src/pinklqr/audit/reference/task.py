"""Episodes of a task, one after the other in a plain loop."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array


class TaskEpisode(NamedTuple):
    total_reward: float
    terminated: bool
    observations: Array  # flattened, (length, n)


def task_episodes(
    env: Any,
    policy: Callable[[list[Any]], Array] | None,
    noise: StoredNoise,
    count: int,
    seed: list[int],
) -> list[TaskEpisode]:
    """Under a = clip(clip(π(o)) + half the range · ε)."""
    from gymnasium.spaces import flatten

    rng, space, episodes = np.random.default_rng(seed), env.action_space, []
    scale: Any = SimpleNamespace(action_scale=(space.high - space.low) / 2)
    for draws in noise.draw(scale, rng, count):
        observation, _ = env.reset(seed=int(rng.integers(10**9)))
        total, seen = 0.0, []
        for epsilon in draws:
            seen.append(np.array(flatten(env.observation_space, observation), dtype=float))
            action = policy([observation])[0] if policy else (space.low + space.high) / 2
            action = (action.clip(space.low, space.high) + epsilon).clip(space.low, space.high)
            observation, reward, terminated, truncated, _ = env.step(action.astype(space.dtype))
            total += float(reward)
            if terminated or truncated:
                break
        episodes.append(TaskEpisode(total, bool(terminated), np.array(seen)))
    return episodes
