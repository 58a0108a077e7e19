"""Our noise as Stable-Baselines3's `action_noise`. Importing this module imports PyTorch."""

from typing import Any

import numpy as np
from stable_baselines3.common.noise import ActionNoise, VectorizedActionNoise

from pinklqr._numerics.arrays import Array
from pinklqr.noise import AdditiveNoise, EpisodeSpec


class EpisodeNoise(ActionNoise):  # type: ignore[misc]
    """One draw per episode. It holds no generator, so copies of it are independent, and it seeds
    each draw from NumPy's global one, as the library's own noises do and its `seed` expects."""

    def __init__(self, noise: AdditiveNoise, episode: EpisodeSpec) -> None:
        self.noise, self.episode = noise, episode
        self.reset()

    def reset(self) -> None:
        self.waiting: list[Array] = []

    def __call__(self) -> Array:
        if not self.waiting:
            rng = np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32))  # noqa: NPY002
            self.waiting = list(self.noise.draw(self.episode, rng, 1)[0, ::-1].astype(np.float32))
        return self.waiting.pop()

    def __repr__(self) -> str:
        return f"EpisodeNoise({self.noise.label()}, {self.episode.steps} steps)"


def for_environments(noise: AdditiveNoise, episode: EpisodeSpec, count: int) -> Any:
    one = EpisodeNoise(noise, episode)
    return one if count == 1 else VectorizedActionNoise(one, count)
