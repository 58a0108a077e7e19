"""What is asked of Gymnasium itself: an environment by name, its action range, its length."""

from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array

INSTALL = "Install the extra: pip install '.[tasks]' in pinklqr's checkout."


def make(name: str) -> Any:
    """The environment of a registered name. Gymnasium itself would import `module:name`."""
    from difflib import get_close_matches

    try:
        import gymnasium
    except ImportError:
        raise ValueError(f"Tasks need Gymnasium. {INSTALL}") from None
    if name not in gymnasium.registry:
        close = get_close_matches(name, sorted(gymnasium.registry, reverse=True), 1)
        advice = f"Did you mean {close[0]}?" if close else "Your own goes to GymTask, in Python."
        raise ValueError(f"{name!r} is not a registered Gymnasium environment. {advice}")
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise ValueError(f"Gymnasium cannot make {name}: {error}") from None


def without_bookkeeping(env: Any) -> Any:
    """Without the outer time limit and checkers. Wrappers that change actions or rewards stay."""
    from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

    while isinstance(env, TimeLimit | OrderEnforcing | PassiveEnvChecker):
        env = env.env
    return env


def episode_steps(env: Any) -> int | None:
    """The time limit, if there is one."""
    if env.has_wrapper_attr("_max_episode_steps"):
        return int(env.get_wrapper_attr("_max_episode_steps"))
    return env.spec.max_episode_steps if env.spec else None


def action_range(env: Any) -> Array:
    """The (low, high) of a continuous action space, (2, m)."""
    from gymnasium.spaces import Box

    space = getattr(env, "action_space", None)
    if not isinstance(space, Box) or len(space.shape) != 1 or space.dtype.kind != "f":
        raise ValueError(f"The actions must be a vector of real numbers, a Box; found {space}.")
    # Through text, so that single precision's 0.4 stays 0.4.
    return np.array([space.low, space.high]).astype(str).astype(float)


def half_range(low_high: Array) -> Array:
    """What σ = 1 means: half the action range, or 1 where that is unbounded."""
    half = np.ptp(low_high, axis=0) / 2
    return np.where(np.isfinite(half), half, 1.0)


def versions() -> str:
    """The installed releases of Gymnasium and MuJoCo, as text."""
    from importlib.metadata import distributions

    packages = (*distributions(name="gymnasium"), *distributions(name="mujoco"))
    return ", ".join(dict.fromkeys(f"{package.name} {package.version}" for package in packages))
