"""An environment whose state can be read and set."""

from copy import copy, deepcopy
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.coordinates import Coordinates, GetState, SetState
from pinklqr.envs.environments import (
    action_range,
    as_environment,
    episode_steps,
    name_of,
    without_bookkeeping,
)


class Transition(NamedTuple):
    state: Array
    reward: float
    terminated: bool


class Simulator:
    """A Gymnasium environment as a function: step(s, a) gives the next state and the reward."""

    def __init__(
        self, env: Any, get_state: GetState | None = None, set_state: SetState | None = None
    ) -> None:
        env = as_environment(env)
        self.name = name_of(env)
        self.action_range, self.episode_steps = action_range(env), episode_steps(env)
        self.env, self.unwrapped = without_bookkeeping(env), env.unwrapped
        self.env.reset(seed=0)
        self.needs_reset = False
        self.coordinates = _coordinates(self.unwrapped, get_state, set_state)

    @property
    def state(self) -> Array:
        return np.array(self.coordinates.get(self.unwrapped), dtype=float).ravel()

    def reset(self, seed: int | None = None) -> Array:
        self.env.reset(seed=seed)
        self.needs_reset = False
        return self.state

    def set_state(self, state: Array) -> None:
        if self.needs_reset:
            self.reset()
        self.coordinates.set(self.unwrapped, state.copy())

    def step(self, state: Array, action: Array) -> Transition:
        self.set_state(state)
        _, reward, terminated, truncated, _ = self.env.step(action.copy())
        self.needs_reset = terminated or truncated
        return Transition(self.state, float(reward), bool(terminated))

    def copies(self, count: int, state: Array, action: Array) -> list["Simulator"]:
        """`count` simulators, or only this one if a copy steps differently from (state, action).

        Copying a MuJoCo environment builds it afresh, and so loses any change to its model.
        """

        def clone() -> Simulator:
            twin = copy(self)
            twin.env = deepcopy(self.env)
            twin.unwrapped, twin.needs_reset = twin.env.unwrapped, True
            return twin

        def behaviour(simulator: Simulator) -> list[Array]:
            start = simulator.reset(seed=1)
            return [start, *(np.hstack(simulator.step(s, action)) for s in (start, state))]

        try:
            first = clone()
        except TypeError:  # it holds something that cannot be pickled
            return [self]
        if not all(map(np.array_equal, behaviour(self), behaviour(first))):
            return [self]
        return [self, first, *(clone() for _ in range(count - 2))]


def _coordinates(env: Any, get_state: GetState | None, set_state: SetState | None) -> Coordinates:
    """The user's access to the state of an unwrapped environment, or one that is recognised."""
    if (get_state is None) != (set_state is None):
        raise ValueError("Give both get_state(env) and set_state(env, state), or neither.")
    if get_state and set_state:
        return Coordinates(get_state, set_state)
    if hasattr(getattr(env, "data", None), "qpos"):
        from pinklqr.envs.joints import Joints  # it imports MuJoCo

        return Joints(env.model)
    if hasattr(env, "get_state") and hasattr(env, "set_state"):
        return Coordinates(type(env).get_state, type(env).set_state)
    if isinstance(getattr(env, "state", None), np.ndarray | list | tuple | float):
        return Coordinates(attrgetter("state"), lambda env, state: setattr(env, "state", state))
    raise ValueError(
        f"The state of {type(env).__name__} cannot be found: it is no MuJoCo model, and has no "
        "array called state. Give GymTask get_state(env) and set_state(env, state)."
    )
