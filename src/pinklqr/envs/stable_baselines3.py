"""Our noise in Stable-Baselines3. The library loads PyTorch, so it is imported only on use."""

import pickle
import warnings
from typing import Any, Self, cast

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.brief import counted
from pinklqr.envs import unpickling
from pinklqr.envs.colored_sampling import color_sampling
from pinklqr.envs.environments import action_range, episode_steps, half_range
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, EpisodeSpec, Noise


def explore_with[Model](model: Model, noise: Noise, problem: Problem | None = None) -> Model:
    """Makes a TD3, DDPG, SAC or PPO model of Stable-Baselines3 explore with this noise.

    TD3 and DDPG get it as their `action_noise`. SAC and PPO sample a = mean + std · z[t] while they
    collect, with z this noise at σ = 1: σ is then the policy's own std, which it learns. SAC
    squashes that. Each episode of each vectorised environment gets its own draw.

    Parameters
    ----------
    model : a model with its environment
        Any `action_noise` that it had is replaced. Call this again on a model that you load.
    noise : additive noise model
    problem : Problem
        As in `action_noise`.

    Returns
    -------
    The model

    Examples
    --------
    >>> model = pl.explore_with(SAC("MlpPolicy", env), pl.ColoredNoise(beta=1))  # doctest: +SKIP
    >>> model.learn(100_000)  # doctest: +SKIP
    """
    sb3, agent = library("explore_with"), cast(Any, model)
    if not isinstance(agent, sb3.common.base_class.BaseAlgorithm):
        raise ValueError(f"model must be one of Stable-Baselines3, such as SAC, not {model!r}.")
    if (env := agent.get_env()) is None:
        raise ValueError("The model has no environment. Give it one with model.set_env(env).")
    if agent.use_sde:
        raise ValueError("The model explores by gSDE already. Make it with use_sde=False.")
    if not hasattr(getattr(agent, "actor", agent.policy), "action_dist"):  # it is deterministic
        agent.action_noise = action_noise(noise, env, problem)
        return model

    noise, steps = _additive(noise), _episode_steps(noise, env, problem)
    if (noise.scale != 1).any():
        name = type(model).__name__
        message = f"{name} takes this noise's color, but not its σ: σ is the policy's own."
        warnings.warn(message, stacklevel=2)
    unit, ones = noise.with_fields(sigma=1.0), np.ones(action_range(env).shape[1])
    color_sampling(model, [_episode_noise(unit, steps, ones) for _ in range(env.num_envs)])
    agent.action_noise = None
    return model


def action_noise(noise: Noise, env: Any, problem: Problem | None = None) -> Any:
    """The `action_noise` of TD3 or DDPG in Stable-Baselines3: ε / (half the action range).

    Each episode of each vectorised environment gets its own draw. SAC would add it to its own white
    sample, which drowns it: use `explore_with`.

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
    noise, sb3 = _additive(noise), library("action_noise")
    half, count = half_range(action_range(env)), getattr(env, "num_envs", 1)
    steps = _episode_steps(noise, env, problem)
    # The library adds the noise to actions that are normalised to [−1, 1].
    scale = (half if problem is None else problem.action_scale) / half
    single = _episode_noise(noise, steps, scale)
    return single if count == 1 else sb3.common.noise.VectorizedActionNoise(single, count)


def library(user: str) -> Any:
    """The module `stable_baselines3`, or a refusal that names the `user` who needs it."""
    try:
        import stable_baselines3.common.evaluation
    except ImportError:
        raise ValueError(f"{user} needs the library: pip install stable-baselines3") from None
    return stable_baselines3


def _additive(noise: Noise) -> AdditiveNoise:
    if not isinstance(noise, AdditiveNoise):
        raise ValueError(
            "This needs an additive model such as ColoredNoise() or a recommendation's noise. For "
            "parameter noise, use Stable-Baselines3's use_sde."
        )
    return noise


def _episode_steps(noise: Noise, env: Any, problem: Problem | None) -> int:
    if problem is not None and problem.actions != (actions := action_range(env).shape[1]):
        own = counted(problem.actions, "action")
        raise ValueError(f"The problem has {own}, and env has {actions}.")
    if steps := problem.steps if problem else _time_limit(env) or getattr(noise, "length", None):
        return steps
    raise ValueError(
        "env has no time limit, which sets the noise's length. Wrap it in a TimeLimit, or give "
        "problem=, or a colored noise with length=."
    )


def _episode_noise(noise: AdditiveNoise, steps: int, scale: Array) -> EpisodeNoise:
    episode = EpisodeSpec(steps, scale)
    noise.check(episode)
    noise.draw_size(episode)  # refuses noise that cannot be drawn over this horizon
    return EpisodeNoise(noise, episode)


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
