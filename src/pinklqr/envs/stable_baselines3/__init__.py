"""Our noise in Stable-Baselines3. The library loads PyTorch, so it is imported only on use."""

import pickle
import warnings
from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.envs.environments import action_range, action_space, half_range
from pinklqr.envs.process import OWN_SETTINGS, additive, episode_in
from pinklqr.envs.stable_baselines3 import collection, unpickling
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, EpisodeSpec, Noise
from pinklqr.noise.process import Process

TD3_MODULES = ("stable_baselines3.td3.td3", "sbx.td3.td3")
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
    options = problem, horizon, action_scale, action_limits
    if line := getattr(noise, "line", None):
        if fixed_sigma or clips_once or any(option is not None for option in options):
            raise ValueError(OWN_SETTINGS)
        line = getattr(noise, "lines", {}).get(_family(model), line)
        return explore_with(model, **line._asdict())
    agent, name, noise = cast(Any, model), type(model).__name__, additive(noise)
    family = _family(agent)
    if (env := agent.get_env()) is None:
        raise ValueError("The model has no environment. Give it one with model.set_env(env).")
    if family != "PPO" and (clips_once or (problem and problem.clips_once)):
        raise ValueError(f"{name} {BOUNDS_POLICY}")
    if family == "PPO" and fixed_sigma and noise.random_scale is not None:
        raise ValueError(f"{name}'s likelihoods need the σ that it acted with. Drop random_scale.")
    episode, is_longest = episode_in(env, noise, *options)

    def process(noise: AdditiveNoise, episode: EpisodeSpec) -> Process:
        shape = env.num_envs, len(episode.action_scale)
        return Process(noise, episode, shape, collection.seeded_globally(), is_longest)

    if family == "TD3" or (family == "SAC" and fixed_sigma):
        agent.action_noise = _action_noise(noise, env, episode, is_longest)
        collection.use_own_methods(agent)
        if fixed_sigma:
            collection.act_deterministically(agent)
        return model
    if fixed_sigma:
        if not (std := noise.scale * episode.action_scale).all():
            raise ValueError(f"{name} needs a σ above zero for every action.")
        collection.color_sampling(agent, process(noise, episode), std)
    else:
        if (noise.scale != 1).any() or noise.random_scale is not None:
            message = f"{name} takes this noise's color, but not its σ: σ is the policy's own."
            warnings.warn(
                f"{message} To hold it at the noise's, give fixed_sigma=True.", stacklevel=2
            )
        unscaled = EpisodeSpec(episode.steps, np.ones(len(episode.action_scale)))
        unit = noise.with_fields(sigma=1.0, random_scale=None)
        collection.color_sampling(agent, process(unit, unscaled))
    agent.action_noise = None
    return model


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
    noise = additive(noise)
    return _action_noise(noise, env, *episode_in(env, noise, problem))


def _action_noise(noise: AdditiveNoise, env: Any, episode: EpisodeSpec, is_longest: bool) -> Any:
    """The library adds the noise to actions that are normalised to [−1, 1]."""
    sb3, count = library("action_noise"), getattr(env, "num_envs", 1)
    scale = episode.action_scale / half_range(action_range(env))
    single = EpisodeNoise(
        noise, EpisodeSpec(episode.steps, scale), action_space(env).shape, is_longest
    )
    return single if count == 1 else sb3.common.noise.VectorizedActionNoise(single, count)


def library(user: str) -> Any:
    """The module `stable_baselines3`, or a refusal that names the `user` who needs it."""
    try:
        import stable_baselines3.common.evaluation
    except ImportError:
        raise ValueError(f"{user} needs the library: pip install stable-baselines3") from None
    return stable_baselines3


class EpisodeNoise:
    """The `ActionNoise` of one environment.

    Its process is not copied or saved with it, so copies of it are independent.
    """

    is_longest, shape = False, None

    def __new__(cls, *_: Any) -> Self:
        # In place of inheriting from it. Unlike __init__, this also runs when a model is loaded.
        from stable_baselines3.common.noise import ActionNoise

        return super().__new__(ActionNoise.register(cls))

    def __init__(self, *settings: Any) -> None:
        self.noise, self.episode, self.shape, self.is_longest = settings
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a saved model also loads where pinklqr is missing."""
        import cloudpickle

        cloudpickle.register_pickle_by_value(unpickling)
        state = {name: value for name, value in vars(self).items() if name != "process"}
        return unpickling.noise_or_none, (pickle.dumps((type(self), state)),)

    @cached_property
    def process(self) -> Process:
        shape = self.shape or self.episode.action_scale.shape
        return Process(
            self.noise, self.episode, shape, collection.seeded_globally(), self.is_longest
        )

    def reset(self) -> None:
        collection.restart(self.process)

    def __call__(self) -> Array:
        return self.process.sample()

    def __repr__(self) -> str:
        return f"EpisodeNoise({self.noise.label()}, {self.episode.steps} steps)"
