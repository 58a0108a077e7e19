"""Our noise in Stable-Baselines3. The library loads PyTorch, so it is imported only on use."""

import pickle
import warnings
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_count, as_vector
from pinklqr._numerics.display import brief, counted
from pinklqr.envs import environments
from pinklqr.envs.environments import action_range, episode_steps
from pinklqr.envs.stable_baselines3 import collection, unpickling
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, EpisodeSpec, Noise

TD3_MODULES = ("stable_baselines3.td3.td3", "sbx.td3.td3")
KNOWN_WRAPPERS = ("gymnasium", "stable_baselines3")
BOUNDS_POLICY = (
    "bounds its policy before the noise is added, and this noise was judged only for actions that "
    "are clipped once, as PPO's are. Ask again without clips_once."
)


def explore_with[Model](
    model: Model,
    noise: Any,
    problem: Problem | None = None,
    *,
    fixed_sigma: bool = False,
    horizon: int | None = None,
    action_scale: ArrayLike | None = None,
    action_limits: tuple[ArrayLike, ArrayLike] | None = None,
    clips_once: bool = False,
) -> Model:
    """Makes a TD3, DDPG, SAC or PPO model of Stable-Baselines3 explore with this noise.

    TD3 and DDPG get it as their `action_noise`. SAC and PPO sample a = mean + std · z[t] while they
    collect, with z this noise at σ = 1 and without a `random_scale`: σ is then the policy's own
    std, which it learns. SAC squashes that.

    Each episode of each vectorised environment gets its own draw.

    A recommendation's line gives the keywords, which hold the run to the one that was judged.

    Parameters
    ----------
    model : a model with its environment
        Any `action_noise` that it had is replaced. Call this again on a model that you load.
    noise : additive noise model, or a recommendation
        A recommendation stands for its line for this algorithm.
    problem : Problem
        As in `action_noise`.
    fixed_sigma : bool
        Whether every action is the deterministic policy's plus this noise, at its own σ. SAC and
        PPO then do not explore with a σ of their own, and nothing is uniform before
        `learning_starts`.
    horizon : int
        T. An episode of more than T + 1 steps is refused.
    action_scale : float, or one per action
        What σ = 1 is in the environment's units, by default half the action range.
    action_limits : (low, high)
        An action space that does not reach so far is refused.
    clips_once : bool
        Whether to refuse a model that bounds its policy before the noise is added: all but PPO.

    Returns
    -------
    The model

    Examples
    --------
    >>> model = pl.explore_with(SAC("MlpPolicy", env), pl.ColoredNoise(beta=1))  # doctest: +SKIP
    >>> model.learn(100_000)  # doctest: +SKIP
    """
    if line := getattr(noise, "line", None):
        if (
            fixed_sigma
            or clips_once
            or (problem, horizon, action_scale, action_limits) != (None,) * 4
        ):
            raise ValueError(
                "A recommendation brings its own settings. Drop them, or give its noise."
            )
        line = getattr(noise, "lines", {}).get(_family(model), line)
        return explore_with(model, **line._asdict())
    agent, name, noise = cast(Any, model), type(model).__name__, _additive(noise)
    family = _family(agent)
    if (env := agent.get_env()) is None:
        raise ValueError("The model has no environment. Give it one with model.set_env(env).")
    if family != "PPO" and (clips_once or (problem and problem.clips_once)):
        raise ValueError(f"{name} {BOUNDS_POLICY}")
    if family == "PPO" and fixed_sigma and noise.random_scale is not None:
        raise ValueError(f"{name}'s likelihoods need the σ that it acted with. Drop random_scale.")
    if action_limits is not None:
        _require_reach(env, action_limits)
    episode, is_longest = _episode(noise, env, problem, horizon, action_scale)

    def each(noise: AdditiveNoise, episode: EpisodeSpec) -> list[EpisodeNoise]:
        return [EpisodeNoise(noise, episode, is_longest) for _ in range(env.num_envs)]

    if family == "TD3" or (family == "SAC" and fixed_sigma):
        agent.action_noise = _action_noise(noise, env, episode, is_longest)
        collection.use_own_methods(agent)
        if fixed_sigma:
            collection.act_deterministically(agent)
        return model
    if fixed_sigma:
        if not (std := noise.scale * episode.action_scale).all():
            raise ValueError(f"{name} needs a σ above zero for every action.")
        collection.color_sampling(agent, each(noise, episode), std)
    else:
        if (noise.scale != 1).any() or noise.random_scale is not None:
            message = f"{name} takes this noise's color, but not its σ: σ is the policy's own."
            warnings.warn(
                f"{message} To hold it at the noise's, give fixed_sigma=True.", stacklevel=2
            )
        unscaled = EpisodeSpec(episode.steps, np.ones(len(episode.action_scale)))
        unit = noise.with_fields(sigma=1.0, random_scale=None)
        collection.color_sampling(agent, each(unit, unscaled))
    agent.action_noise = None
    return model


def _require_reach(env: Any, action_limits: tuple[ArrayLike, ArrayLike]) -> None:
    low, high = action_range(env)
    least, most = (as_vector("action_limits", side, len(low), "action") for side in action_limits)
    if (np.maximum(low - least, most - high) > 1e-6 * (high - low)).any():
        raise ValueError(
            f"This noise was judged on actions from {brief(least)} to {brief(most)}, and the "
            f"environment clips them at {brief(low)} and {brief(high)}. Ask again with those as "
            "action_limits. If its actions have an offset, add that in a wrapper."
        )


def _family(model: Any) -> Literal["TD3", "SAC", "PPO"]:
    """Whose way of choosing actions it has. One that is not known for sure is refused."""
    sb3 = library("explore_with")
    if not isinstance(model, sb3.common.base_class.BaseAlgorithm):
        raise ValueError(f"model must be one of Stable-Baselines3, such as SAC, not {model!r}.")
    if model.use_sde:
        raise ValueError("The model explores by gSDE already. Make it with use_sde=False.")
    gaussian = sb3.common.distributions.DiagGaussianDistribution
    sampler = getattr(getattr(model, "actor", model.policy), "action_dist", None)
    if isinstance(model, sb3.common.on_policy_algorithm.OnPolicyAlgorithm):
        if type(sampler) is gaussian:
            return "PPO"
    elif isinstance(model, sb3.common.off_policy_algorithm.OffPolicyAlgorithm):
        if isinstance(sampler, gaussian):
            return "SAC"
        if any(kind.__module__ in TD3_MODULES for kind in type(model).__mro__):
            return "TD3"
    action_range(model)  # refuses discrete actions, if that is the cause
    kind = f"{type(model).__module__.split('.')[0]}.{type(model).__name__}"
    raise ValueError(
        f"{kind} does not choose its actions as the TD3, DDPG, SAC or PPO of Stable-Baselines3 "
        "does, so the noise would not reach its environment as it is. Use one of those."
    )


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
        noise's `length`. If it has limits, an episode beyond its horizon is refused.

    Returns
    -------
    stable_baselines3.common.noise.ActionNoise

    Examples
    --------
    >>> noise = pl.action_noise(pl.ColoredNoise(sigma=0.1), env)  # doctest: +SKIP
    >>> model = TD3("MlpPolicy", env, action_noise=noise)  # doctest: +SKIP
    """
    if problem and problem.clips_once:
        raise ValueError(f"TD3 {BOUNDS_POLICY}")
    noise = _additive(noise)
    return _action_noise(noise, env, *_episode(noise, env, problem))


def _action_noise(noise: AdditiveNoise, env: Any, episode: EpisodeSpec, is_longest: bool) -> Any:
    """The library adds the noise to actions that are normalised to [−1, 1]."""
    sb3, count = library("action_noise"), getattr(env, "num_envs", 1)
    scale = episode.action_scale / environments.half_range(action_range(env))
    single = EpisodeNoise(noise, EpisodeSpec(episode.steps, scale), is_longest)
    return single if count == 1 else sb3.common.noise.VectorizedActionNoise(single, count)


def library(user: str) -> Any:
    """The module `stable_baselines3`, or a refusal that names the `user` who needs it."""
    try:
        import stable_baselines3.common.evaluation
    except ImportError:
        raise ValueError(f"{user} needs the library: pip install stable-baselines3") from None
    return stable_baselines3


def _additive(noise: object) -> AdditiveNoise:
    if not isinstance(noise, AdditiveNoise):
        raise ValueError(
            "This needs an additive model such as ColoredNoise() or a recommendation's noise. For "
            "parameter noise, use Stable-Baselines3's use_sde."
        )
    return noise


def _episode(
    noise: Noise,
    env: Any,
    problem: Problem | None,
    horizon: int | None = None,
    action_scale: ArrayLike | None = None,
) -> tuple[EpisodeSpec, bool]:
    """One draw's steps and units, and whether a longer episode is to be refused."""
    scale, limit = environments.half_range(action_range(env)), _time_limit(env)
    judged = None if horizon is None else as_count("horizon", horizon, 1) + 1
    steps = limit or getattr(noise, "length", None)
    if problem:
        if problem.actions != len(scale):
            own = counted(problem.actions, "action")
            raise ValueError(f"The problem has {own}, and env has {len(scale)}.")
        scale, steps = problem.action_scale, problem.steps
        judged = judged or (steps if problem.has_limits else None)
    if action_scale is not None:
        scale = as_vector("action_scale", action_scale, len(scale), "action")
    if judged and limit and limit > judged and not _may_skip_frames(env):
        raise ValueError(_too_long(judged, f"has {limit}"))
    if not (steps := judged or steps):
        raise ValueError(
            "env has no time limit, which sets the noise's length. Wrap it in a TimeLimit, or give "
            "problem=, or a colored noise with length=."
        )
    return EpisodeSpec(steps, scale), bool(judged)


def _may_skip_frames(env: Any) -> bool:
    """Whether a wrapper that we do not know could make episodes shorter than their time limit."""
    if hasattr(env, "num_envs") and not hasattr(env, "envs"):
        return True  # they are in other processes
    wrappers = list(environments.layers(getattr(env, "envs", [env])[0]))[:-1]
    return any(type(layer).__module__.split(".")[0] not in KNOWN_WRAPPERS for layer in wrappers)


def _too_long(judged: int, found: str) -> str:
    return (
        f"This noise was judged on episodes of {judged} steps, and the environment's {found}. Ask "
        "again with its horizon, or wrap it in a TimeLimit."
    )


class EpisodeNoise:
    """An `ActionNoise` that makes one draw per episode, or another where that runs out, unless the
    episode `is_longest` that was judged.

    It holds no generator, so copies of it are independent. It seeds each draw from NumPy's global
    generator, as the library's own noises do and its `seed` expects.
    """

    is_longest = False

    def __new__(cls, *_: Any) -> Self:
        # In place of inheriting from it. Unlike __init__, this also runs when a model is loaded.
        from stable_baselines3.common.noise import ActionNoise

        return super().__new__(ActionNoise.register(cls))

    def __init__(self, noise: AdditiveNoise, episode: EpisodeSpec, is_longest: bool) -> None:
        noise.check(episode)
        noise.draw_size(episode)  # refuses noise that cannot be drawn over this horizon
        self.noise, self.episode, self.is_longest = noise, episode, is_longest
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a saved model also loads where pinklqr is missing."""
        import cloudpickle

        cloudpickle.register_pickle_by_value(unpickling)
        return unpickling.noise_or_none, (pickle.dumps((type(self), vars(self))),)

    def reset(self) -> None:
        self.remaining: list[Array] | None = None

    def __call__(self) -> Array:
        if not self.remaining:
            if self.remaining is not None and self.is_longest:
                raise ValueError(_too_long(self.episode.steps, "has run past that"))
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
