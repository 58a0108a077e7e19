"""Our noise in Stable-Baselines3. The library loads PyTorch, so it is imported only on use."""

from __future__ import annotations

import pickle
from typing import Any, Self

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs import unpickling
from pinklqr.envs.environments import action_range, episode_steps, half_range
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, EpisodeSpec, Noise


def action_noise(noise: Noise, env: Any, problem: Problem | None = None) -> Any:
    """The `action_noise` of TD3, DDPG or SAC in Stable-Baselines3: ε / (half the action range).

    Each episode of each vectorised environment gets its own draw.

    Parameters
    ----------
    noise : additive noise model
    env : environment, vectorised or not
    problem : Problem
        The one on which the noise was chosen. Without it, σ is a share of half the action range and
        an episode is as long as the time limit, as in a `GymTask`, or where there is none as the
        noise's `length`.

    Returns
    -------
    stable_baselines3.common.noise.ActionNoise

    Examples
    --------
    >>> noise = pl.action_noise(pl.ColoredNoise(sigma=0.1), env)  # doctest: +SKIP
    >>> model = TD3("MlpPolicy", env, action_noise=noise)  # doctest: +SKIP
    """
    if not isinstance(noise, AdditiveNoise):
        raise ValueError(
            "action_noise needs an additive model such as ColoredNoise() or a recommendation's "
            "noise. For parameter noise, use Stable-Baselines3's use_sde."
        )
    try:
        from stable_baselines3.common.noise import VectorizedActionNoise
    except ImportError:
        raise ValueError("action_noise needs the library: pip install stable-baselines3") from None

    half, count = half_range(action_range(env)), getattr(env, "num_envs", 1)
    if problem is None:
        steps, scale = _time_limit(env) or getattr(noise, "length", None), half
    elif problem.actions != len(half):
        raise ValueError(f"The problem has {problem.actions} actions, and env has {len(half)}.")
    else:
        steps, scale = problem.steps, problem.action_scale
    if not steps:
        raise ValueError(
            "env has no time limit, which sets the noise's length. Wrap it in a TimeLimit, or give "
            "problem=, or a colored noise with length=."
        )
    # The library adds the noise to actions that are normalised to [−1, 1].
    normalised = EpisodeSpec(steps, scale / half)
    noise.check(normalised)
    noise.draw_size(normalised)  # refuses noise that cannot be drawn over this horizon
    single = EpisodeNoise(noise, normalised)
    return single if count == 1 else VectorizedActionNoise(single, count)


class EpisodeNoise:
    """An `ActionNoise` that makes one draw per episode.

    It holds no generator, so copies of it are independent. It seeds each draw from NumPy's global
    generator, as the library's own noises do and its `seed` expects.
    """

    def __new__(cls, *_: Any) -> Self:
        # In place of inheriting from it. Unlike __init__, this also runs when a model is loaded.
        from stable_baselines3.common.noise import ActionNoise

        return super().__new__(ActionNoise.register(cls))

    def __init__(self, noise: AdditiveNoise, episode: EpisodeSpec) -> None:
        self.noise, self.episode = noise, episode
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a saved model also loads where pinklqr is missing."""
        import cloudpickle

        cloudpickle.register_pickle_by_value(unpickling)
        return unpickling.noise_or_none, (pickle.dumps((type(self), vars(self))),)

    def reset(self) -> None:
        self.remaining: list[Array] = []

    def __call__(self) -> Array:
        if not self.remaining:
            rng = np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32))  # noqa: NPY002
            self.remaining = list(self.noise.draw(self.episode, rng, 1)[0, ::-1].astype(np.float32))
        return self.remaining.pop()

    def __repr__(self) -> str:
        return f"EpisodeNoise({self.noise.label()}, {self.episode.steps} steps)"


def _time_limit(env: Any) -> int | None:
    """The steps in an episode of an environment, vectorised or not, if it declares them."""
    if not hasattr(env, "num_envs"):
        return episode_steps(env)
    if copies := getattr(env, "envs", None):
        return episode_steps(copies[0])
    # Asking for an attribute that is missing would end the process of a SubprocVecEnv.
    if env.env_method("has_wrapper_attr", "_max_episode_steps", indices=0)[0]:
        return int(env.get_attr("_max_episode_steps", 0)[0])
    spec = env.get_attr("spec", 0)[0]
    return spec.max_episode_steps if spec else None
