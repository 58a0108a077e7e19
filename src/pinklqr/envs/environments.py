"""What is asked of Gymnasium itself: an environment by name, its action range, its length."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from math import ceil
from os import PathLike, fspath
from traceback import extract_tb
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.envs import quietly, silently
from pinklqr.envs.imports import command_id, registered_name, sources

Source = str | dict[str, Any]  # a registered name, or the arguments of `mjcf_env`

SIMULATORS = ("gymnasium", "mujoco", "dm_control", "shimmy", "box2d")
REPEATS = {"RepeatAction": "num_repeats", "MaxAndSkipObservation": "_skip"}
UNSTABLE = "Give the model a shorter timestep, an implicit integrator or softer servos."
MOST_ENTRIES, IMAGE_ENTRIES = 512, 64  # of each part of a longer observation, so many count
LONGEST = 20_000  # steps, after which an episode without a time limit is taken never to end
DIGEST_STEPS = 100
UNBOUNDED = 1e9  # a bound beyond it stands for none, as MuJoCo's 10¹⁰ or the largest float does


def install(extra: str) -> str:
    pip = "uv pip" if extra in ("box2d", "dm-control") else "pip"  # see tool.uv in pyproject.toml
    return f"Install the extra: {pip} install '.[{extra}]' in pinklqr's checkout."


def make(name: Source) -> Any:
    """The environment of a registered name. Unlike Gymnasium, it does not import `module:name`."""
    from difflib import get_close_matches

    try:
        import gymnasium
    except ImportError:
        raise ValueError(f"Tasks need Gymnasium. {install('tasks')}") from None
    if not isinstance(name, str) or name.lower().endswith(".xml"):
        return _from_mjcf(**{"file": name} if isinstance(name, str) else name)
    if (name := registered_name(name)).startswith("dm_control/"):
        _register_dm_control()
    if name not in gymnasium.registry:
        close = get_close_matches(name, sorted(gymnasium.registry, reverse=True), 1, 0.8)
        advice = f"If a module registers it, write module:{name}."
        advice = f"Did you mean {close[0]}? {advice}" if close else advice
        raise ValueError(f"{name!r} is not a registered Gymnasium environment. {advice}")
    entry_point = str(gymnasium.spec(name).entry_point)
    try:
        with quietly("gymnasium.envs.mujoco" in entry_point or "dm_control" in entry_point):
            return gymnasium.make(name)
    except Exception as error:
        place = extract_tb(error.__traceback__)[-1]
        cause = str(error) or f"{error!r} in {place.filename}, line {place.lineno}"
        remedy = install("box2d") if "box2d" in str(error).lower() else cause
        raise ValueError(f"Gymnasium cannot make {name}: {remedy}") from error


def _from_mjcf(digest: str | None = None, **keys: Any) -> Any:
    from pinklqr.envs.mjcf import mjcf_env  # it imports MuJoCo

    env = mjcf_env(**keys)
    if digest and digest != env.unwrapped.digest:
        raise ValueError(f"{keys['file']} changed during the run. Run it again.")
    return env


def _register_dm_control() -> None:
    try:
        with silently():
            import dm_control  # noqa: F401
            import shimmy  # noqa: F401
    except ImportError:
        raise ValueError(
            f"That task needs dm_control and Shimmy. {install('dm-control')}"
        ) from None


def as_environment(env: Any) -> Any:
    """One Gymnasium environment whose actions are a vector, from its name or itself."""
    env = fspath(env) if isinstance(env, PathLike) else env
    env = make(env) if isinstance(env, str | dict) else env
    if isinstance(env, type) or not hasattr(env, "has_wrapper_attr"):
        hint = " Give one copy, not a vector of them." * hasattr(env, "num_envs")
        raise ValueError(f"A task is a name or one Gymnasium environment, not {env!r}.{hint}")
    if len((space := action_space(env)).shape) == 1:
        return env
    from gymnasium import spaces, wrappers

    flat = spaces.Box(*action_range(env).astype(space.dtype), dtype=space.dtype)
    return wrappers.TransformAction(env, partial(np.reshape, shape=space.shape), flat)


def as_reward(reward: Any, env: Any) -> float:
    if np.size(reward) != 1:
        raise ValueError(
            f"The reward must be one number, and {name_of(env)} gives {np.size(reward)}. Combine "
            "them in a wrapper, such as mo-gymnasium's LinearReward."
        )
    return float(np.ravel(reward)[0])


def has_diverged(env: Any) -> bool:
    """Whether MuJoCo has met a huge or NaN state in this episode. It then restarts the simulation
    with no more than a count in `data.warning`."""
    data = getattr(env.unwrapped, "data", None)
    if not (hasattr(data, "warning") and hasattr(data, "qpos")):
        return False
    from mujoco import mjtWarning as kinds

    bad = kinds.mjWARN_BADQPOS, kinds.mjWARN_BADQVEL, kinds.mjWARN_BADQACC
    return any(data.warning[kind].number for kind in bad)  # type: ignore[union-attr]


def name_of(env: Any) -> str:
    spec = env.unwrapped.spec
    return spec.id if spec else env.unwrapped.metadata.get("name", type(env.unwrapped).__name__)


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outermost in, and last the environment itself."""
    while env is not env.unwrapped:
        yield env
        env = env.env
    yield env


def without_bookkeeping(env: Any) -> Any:
    """Without the outer time limit and checkers. Wrappers that change actions or rewards stay."""
    from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

    while isinstance(env, TimeLimit | OrderEnforcing | PassiveEnvChecker):
        env = env.env
    return env


def episode_steps(env: Any) -> int | None:
    """The shortest time limit that it declares, if any."""
    return shortest_limit(layers(env)) or (env.spec and env.spec.max_episode_steps)


def shortest_limit(wrappers: Iterable[Any]) -> int | None:
    """In steps of the outermost of these wrappers, which may repeat each action."""
    shortest, repeats = [], 1
    for layer in wrappers:
        repeats *= getattr(layer, REPEATS[kind]) if (kind := type(layer).__name__) in REPEATS else 1
        dm_control = getattr(vars(layer).get("_env"), "_step_limit", None)  # within Shimmy
        if (steps := vars(layer).get("_max_episode_steps") or dm_control) and steps < np.inf:
            shortest.append(ceil(steps / repeats))
    return min(shortest, default=None)


def first_copy(env: Any) -> Any:
    """One environment of a vector, or None if they are in other processes."""
    return getattr(env.unwrapped, "envs", [None])[0] if hasattr(env, "num_envs") else env


def action_space(env: Any) -> Any:
    """The continuous actions of one environment, or of one in a vector."""
    from gymnasium.spaces import Box
    from gymnasium.wrappers import ClipAction

    space = getattr(env, "single_action_space", None) or getattr(env, "action_space", None)
    if hasattr(env, "single_action_space") and (one := first_copy(env)):
        env, space = (one, one.action_space) if one.action_space == space else (env, space)
    for layer in layers(env) if hasattr(env, "has_wrapper_attr") else ():
        if isinstance(layer, ClipAction) and layer.action_space is space:
            space = layer.env.action_space  # it declares no bounds, and clips to these
    if not isinstance(space, Box) or space.dtype.kind != "f":
        raise ValueError(f"The actions must be a vector of real numbers, a Box; found {space}.")
    return space


def action_range(env: Any) -> Array:
    """The (low, high) of its flattened actions, (2, m)."""
    space = action_space(env)
    # Through text, so that single precision's 0.4 stays 0.4.
    bounds = np.reshape([space.low, space.high], (2, -1)).astype(str).astype(float)
    return np.where(np.abs(bounds) < UNBOUNDED, bounds, np.copysign(np.inf, bounds))


def half_range(low_high: Array) -> Array:
    """What σ = 1 means: half the action range, or 1 where that is unbounded."""
    half = np.ptp(low_high, axis=0) / 2
    return np.where(np.isfinite(half), half, 1.0)


def versions(task: Source | None = None) -> str:
    """The installed releases of Gymnasium and the simulators, as text. A task from a module that
    the user named adds a digest of its code, and of a few steps, which show its other files."""
    from importlib.metadata import distributions

    packages = (package for name in SIMULATORS for package in distributions(name=name))
    names = list(dict.fromkeys(f"{package.name} {package.version}" for package in packages))
    if task and any(sources()):
        steps = _first_steps(task)
        # Steps that do not repeat would hide a change, so such a task is always run again.
        digest = sha256(steps if steps == _first_steps(task) else command_id().encode())
        for path in sources():
            digest.update(path.read_bytes())
        names.append(f"own code {digest.hexdigest()[:16]}")
    return ", ".join(names)


def _first_steps(task: Source) -> bytes:
    env = make(task)
    outcomes = [episode_steps(env), env.action_space]
    with closing(env), suppress(Exception):  # whatever runs it says what went wrong
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(DIGEST_STEPS):
            outcomes.append(outcome := env.step(env.action_space.sample())[:4])
            if any(outcome[2:]):
                env.reset()
    with np.printoptions(precision=17, threshold=10**6):
        return repr(outcomes).encode()


def flattening(space: Any, of: Any = None) -> tuple[Callable[[Any], Array], int]:
    """What makes an observation a vector, and its size. `of` names the entries to keep, by default
    all. An image is thinned out evenly."""
    from gymnasium import spaces

    if not getattr(space, "is_np_flattenable", False):
        raise ValueError(f"The observations must have a fixed size; found {space}.")
    flatten: Any = partial(spaces.flatten.dispatch(type(space)), space)
    if isinstance(space, spaces.Dict) and all(isinstance(s, spaces.Box) for s in space.values()):
        flatten = partial(_joined, list(space))  # several times faster than Gymnasium's
    elif isinstance(space, spaces.Box) and len(space.shape) == 1:
        flatten = np.asarray
    parts = list(_parts(space).values() if of is None else _named_parts(space, of))
    if sum(map(len, parts)) > MOST_ENTRIES:
        spaced = np.linspace(0, 1, IMAGE_ENTRIES)
        parts = [part[np.round(spaced * (len(part) - 1)).astype(int)] for part in parts]
    elif of is None:
        return flatten, spaces.flatdim(space)
    chosen = np.unique(np.concatenate(parts))
    return lambda observation: flatten(observation)[chosen], len(chosen)


def _joined(keys: list[str], observation: Any) -> Array:
    return np.concatenate([observation[key] for key in keys], axis=None)


def _named_parts(space: Any, names: Iterable[str]) -> Iterator[Indices]:
    """Of the flattened observation, by a dictionary's keys, positions, or ranges such as "0:8"."""
    parts = _parts(space)
    every = np.concatenate(list(parts.values()))
    keys = [key for key in parts if isinstance(key, str)]
    for name in names or [""]:
        ends = re.fullmatch(r"(\d+)(?::(\d+))?", name)
        start, stop = (int(ends[1]), int(ends[2] or int(ends[1]) + 1)) if ends else (0, 0)
        if name not in keys and not start < stop <= len(every):
            raise ValueError(
                f"The observation has no entry {name!r}. Give positions from 0 to {len(every) - 1} "
                f"or a range such as 0:{len(every)}{', or its keys: ' * bool(keys)}"
                f"{', '.join(keys)}."
            )
        yield parts[name] if name in keys else every[start:stop]


def _parts(space: Any) -> dict[str | int, Indices]:
    """Where each part of a dictionary or a tuple lies in the flattened observation."""
    from gymnasium.spaces import flatdim

    parts = getattr(space, "spaces", [space])
    parts = parts if isinstance(parts, dict) else dict(enumerate(parts))
    ends = np.cumsum([flatdim(part) for part in parts.values()])
    return dict(zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
