"""Our noise in any training loop: its steps, shape and units, as an environment has them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import as_count, as_vector
from pinklqr._numerics.display import brief, counted
from pinklqr.envs.environments import (
    action_range,
    action_space,
    episode_steps,
    first_copy,
    half_range,
    layers,
)
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, EpisodeSpec
from pinklqr.noise.process import Process, too_long

KNOWN_WRAPPERS = ("gymnasium", "stable_baselines3")
OWN_SETTINGS = "A recommendation brings its own settings. Drop them, or give its noise."


class NoiseProcess(Process):
    """An additive noise step by step, in the action space's shape, type and units.

    Each environment has its own draw, and gets a new one when it is reset. Where a vector
    environment resets itself on the next step, and so ignores one action, the draw starts after
    that one. A pickled process resumes where it was.

    Parameters
    ----------
    noise : additive noise model, or a recommendation
        σ is a share of half the action range. A recommendation stands for its line, which for an
        untrained agent is TD3's.
    env : environment, vectorised or not; or a Problem
        A draw is as long as its time limit or, where there is none, as the noise's `length`. A
        `Problem` stands for one environment with its horizon and `action_scale`.
    seed : int
        By default each process differs.
    horizon, action_scale, action_limits
        As in `explore_with`.

    Methods
    -------
    sample
    reset

    Examples
    --------
    >>> import gymnasium as gym
    >>> envs = gym.make_vec("Pendulum-v1", 3)
    >>> process = pl.NoiseProcess(pl.ColoredNoise(beta=1, sigma=0.1), envs, seed=0)
    >>> process.sample().shape
    (3, 1)
    >>> process.reset([False, True, False])
    """

    def __init__(
        self,
        noise: Any,
        env: Any,
        seed: int | None = None,
        *,
        horizon: int | None = None,
        action_scale: ArrayLike | None = None,
        action_limits: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> None:
        options = horizon, action_scale, action_limits
        if line := getattr(noise, "line", None):
            if any(option is not None for option in options):
                raise ValueError(OWN_SETTINGS)
            noise, options = line.noise, (line.horizon, line.action_scale, line.action_limits)
        noise = additive(noise)
        rng = np.random.default_rng(None if seed is None else as_count("seed", seed, 0))
        if isinstance(env, Problem):
            episode, is_longest = episode_in(None, noise, env, *options)
            super().__init__(noise, episode, (env.actions,), rng, is_longest, float)
            return
        if not hasattr(env, "action_space"):
            raise ValueError(f"env must be an environment itself, or a Problem, and not {env!r}.")
        if options[1] is None and not np.isfinite(action_range(env)).all():
            raise ValueError(
                f"σ is a share of the action range, and {action_space(env)} has no bounds. Give "
                "action_scale, which is what σ = 1 is in its units."
            )
        episode, is_longest = episode_in(env, noise, None, *options)
        space, is_vector = action_space(env), hasattr(env, "num_envs")
        shape = (env.num_envs, *space.shape) if is_vector else space.shape
        ignored = int(is_vector and _resets_on_next_step(env))
        super().__init__(noise, episode, shape, rng, is_longest, space.dtype, ignored)


def additive(noise: object) -> AdditiveNoise:
    if not isinstance(noise, AdditiveNoise):
        raise ValueError(
            "This needs an additive model such as ColoredNoise() or a recommendation's noise. For "
            "parameter noise, use Stable-Baselines3's use_sde."
        )
    return noise


def episode_in(
    env: Any,
    noise: AdditiveNoise,
    problem: Problem | None,
    horizon: int | None = None,
    action_scale: ArrayLike | None = None,
    action_limits: tuple[ArrayLike, ArrayLike] | None = None,
) -> tuple[EpisodeSpec, bool]:
    """One draw's steps and units, and whether a longer episode is to be refused. With a `problem`,
    `env` may be None."""
    scale = problem.action_scale if problem and env is None else half_range(action_range(env))
    limit = None if env is None else _time_limit(env)
    if action_limits is not None and env is not None:
        _require_reach(env, action_limits)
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
        raise ValueError(too_long(judged, f"has {limit}"))
    if not (steps := judged or steps):
        raise ValueError(
            "env has no time limit, which sets the noise's length. Wrap it in a TimeLimit, or give "
            "a colored noise with length=."
        )
    return EpisodeSpec(steps, scale), bool(judged)


def _resets_on_next_step(env: Any) -> bool:
    """Gymnasium's do unless they say otherwise. Stable-Baselines3's reset within the last step."""
    from gymnasium.vector import AutoresetMode, VectorEnv

    mode = getattr(env, "metadata", {}).get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return isinstance(env, VectorEnv) and AutoresetMode(mode) == AutoresetMode.NEXT_STEP


def _require_reach(env: Any, action_limits: tuple[ArrayLike, ArrayLike]) -> None:
    low, high = action_range(env)
    least, most = (as_vector("action_limits", side, len(low), "action") for side in action_limits)
    if (np.maximum(low - least, most - high) > 1e-6 * (high - low)).any():
        raise ValueError(
            f"This noise was judged on actions from {brief(least)} to {brief(most)}, and the "
            f"environment clips them at {brief(low)} and {brief(high)}. Ask again with those as "
            "action_limits. If its actions have an offset, add that in a wrapper."
        )


def _may_skip_frames(env: Any) -> bool:
    """Whether a wrapper that we do not know could make episodes shorter than their time limit."""
    if (one := first_copy(env)) is None:
        return True
    wrappers = list(layers(one))[:-1]
    return any(type(layer).__module__.split(".")[0] not in KNOWN_WRAPPERS for layer in wrappers)


def _time_limit(env: Any) -> int | None:
    """The steps in an episode of an environment, vectorised or not, if it declares them."""
    if (one := first_copy(env)) is not None:
        return episode_steps(one)
    vector = env.unwrapped
    call: Any = getattr(vector, "env_method", None) or getattr(vector, "call", None)
    for name in ("_max_episode_steps", "_step_limit") if call else ():  # the second is dm_control's
        # Asking for an attribute that is missing would end their processes.
        if call("has_wrapper_attr", name)[0] and (steps := vector.get_attr(name)[0]) < np.inf:
            return int(np.ceil(steps))
    spec = vector.get_attr("spec")[0] if call else getattr(vector, "spec", None)
    return spec.max_episode_steps if spec else None
