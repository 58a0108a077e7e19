"""An environment whose state can be read and set."""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.envs.environments import action_range, episode_steps, make, without_bookkeeping

GetState = Callable[[Any], ArrayLike]
SetState = Callable[[Any, Array], None]


class Transition(NamedTuple):
    state: Array
    reward: float
    ended: bool


class Coordinates:
    """Reads and sets the state of an unwrapped environment: by default its attribute `state`."""

    def __init__(self, get: GetState | None = None, set: SetState | None = None) -> None:
        self.get: GetState = get or (lambda env: env.state)
        self.set: SetState = set or (lambda env, state: setattr(env, "state", state))

    def names(self, size: int) -> list[str]:
        return [f"s{i + 1}" for i in range(size)]

    def action_names(self, size: int) -> list[str]:
        return [f"a{i + 1}" for i in range(size)]

    def ranges(self, size: int) -> Array:
        """The limits that are known without trying, (2, size)."""
        return np.array([[-np.inf], [np.inf]]).repeat(size, axis=1)

    def touches(self, env: Any) -> bool:
        """Whether a contact or a joint's stop acted in the last step."""
        return False


class Simulator:
    def __init__(
        self, env: Any, get_state: GetState | None = None, set_state: SetState | None = None
    ) -> None:
        env = make(env) if isinstance(env, str) else env
        if isinstance(env, type) or not hasattr(env, "has_wrapper_attr"):
            raise ValueError(f"A task is a name or one Gymnasium environment, not {env!r}.")
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.action_range, self.episode_steps = action_range(env), episode_steps(env)
        self.env, self.core, self.needs_reset = without_bookkeeping(env), env.unwrapped, False
        self.env.reset(seed=0)
        self.coordinates = _coordinates(self.core, get_state, set_state)

    @property
    def state(self) -> Array:
        return np.array(self.coordinates.get(self.core), dtype=float).ravel()

    def reset(self, seed: int | None = None) -> Array:
        self.env.reset(seed=seed)
        self.needs_reset = False
        return self.state

    def place(self, state: Array) -> None:
        if self.needs_reset:
            self.reset()
        self.coordinates.set(self.core, state.copy())

    def step(self, state: Array, action: Array) -> Transition:
        self.place(state)
        _, reward, ended, truncated, _ = self.env.step(action.copy())
        self.needs_reset = ended or truncated
        return Transition(self.state, float(reward), bool(ended))

    def copies(self, count: int, state: Array, action: Array) -> list["Simulator"]:
        """That many if a copy is true to the original. Copying a MuJoCo environment builds it
        afresh, and so loses whatever was changed in its model."""

        def twin() -> Simulator:
            other = copy(self)
            other.env = deepcopy(self.env)
            other.core, other.needs_reset = other.env.unwrapped, True
            return other

        def behaviour(one: Simulator) -> list[Array]:
            start = one.reset(seed=1)
            return [start, *(np.hstack(one.step(s, action)) for s in (start, state))]

        try:
            first = twin()
        except TypeError:  # it holds something that cannot be pickled
            return [self]
        if not all(map(np.array_equal, behaviour(self), behaviour(first))):
            return [self]
        return [self, first, *(twin() for _ in range(count - 2))]


def _coordinates(core: Any, get_state: GetState | None, set_state: SetState | None) -> Coordinates:
    if (get_state is None) != (set_state is None):
        raise ValueError("Give both get_state(env) and set_state(env, state), or neither.")
    if get_state:
        return Coordinates(get_state, set_state)
    if hasattr(getattr(core, "data", None), "qpos"):
        from pinklqr.envs.joints import Joints

        return Joints(core.model)
    if hasattr(core, "get_state") and hasattr(core, "set_state"):
        return Coordinates(type(core).get_state, type(core).set_state)
    if isinstance(getattr(core, "state", None), np.ndarray | list | tuple | float):
        return Coordinates()
    raise ValueError(
        f"The state of {type(core).__name__} cannot be found: it is no MuJoCo model, and has no "
        "array called state. Give GymTask get_state(env) and set_state(env, state)."
    )
