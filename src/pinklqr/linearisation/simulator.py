"""An environment whose state can be read and set."""

import pickle
from contextlib import suppress
from copy import copy
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from pinklqr._numerics.arrays import Array
from pinklqr.envs.copies import pickled
from pinklqr.envs.environments import (
    action_range,
    as_environment,
    as_reward,
    layers,
    name_of,
    shortest_limit,
    without_bookkeeping,
)
from pinklqr.linearisation.coordinates import Coordinates, GetState, SetState

# Why a task has no linear model, and what would give it one.

MEASURE = "Measure it instead, which needs no model: pl.recommend(env), or `pinklqr recommend`."
BOUND_IT = "To measure it instead, give each action a finite range: in MJCF, a ctrlrange."


class NoLinearModel(ValueError):
    """`cause` is one or two sentences. Where other settings may help, `remedy` says so in words and
    `settings` holds an example of them, which is tried before it is suggested."""

    def __init__(self, cause: str, remedy: str = "", **settings: Any) -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause, self.remedy, self.settings = cause, remedy, settings


def not_a_cost(reason: str) -> NoLinearModel:
    cause = f"The reward {reason}, so it gives no quadratic cost."
    return NoLinearModel(cause, "Give Q and R.", Q=1, R=1)


def start_too_far(cause: str, variance: float | None) -> NoLinearModel:
    """`variance` is the largest of a start that the user gave."""
    nearer = 1e-4 if variance is None or not 0 < variance < 1e-3 else float(f"{variance / 100:.0e}")
    remedy = f"Give a start that is nearer, such as s0_cov {nearer:g} with no s0_mean."
    return NoLinearModel(cause, remedy, s0_cov=nearer, s0_mean=None)


COPIED_BYTES = 2 * 10**8  # a robot's meshes can take many megabytes


class Transition(NamedTuple):
    """The episode has `ended` whether the task calls that termination or truncation."""

    state: Array
    reward: float
    ended: bool


class Simulator:
    """A Gymnasium environment as a function: step(s, a) gives the next state and the reward.

    It steps through all wrappers but the outer time limits, of which `outer_limit` is the least.
    Where `contacts_end`, an episode has ended in any state that touches something.
    """

    contacts_end = False

    def __init__(
        self, env: Any, get_state: GetState | None = None, set_state: SetState | None = None
    ) -> None:
        env = as_environment(env)
        self.name, self.action_range = name_of(env), action_range(env)
        self.env, self.unwrapped = without_bookkeeping(env), env.unwrapped
        self.outer_limit = shortest_limit(
            takewhile(lambda layer: layer is not self.env, layers(env))
        )
        self.dtype: Any = float  # finite differences need double precision, if the task takes it
        self.env.reset(seed=0)
        self.seeds = 2**32 if isinstance(self.unwrapped.np_random, RandomState) else 2**63
        self.coordinates = _coordinates(self.unwrapped, get_state, set_state)
        try:
            self.act(np.clip(0.0, *self.action_range))
        except NoLinearModel:
            self.dtype = env.action_space.dtype
        self.reset(0)

    @property
    def state(self) -> Array:
        return np.array(self.coordinates.get(self.unwrapped), dtype=float).ravel()

    def reset(self, seed: int | None = None) -> Array:
        try:
            self.env.reset(seed=seed and seed % self.seeds)
        except Exception as error:
            raise NoLinearModel(f"{self.name} raised {error!r} in reset.") from error
        self.needs_reset, self.is_fresh = False, True
        return self.state

    def set_state(self, state: Array) -> None:
        if self.needs_reset:
            self.reset(0)
        self.coordinates.set(self.unwrapped, state.copy())

    def act(self, action: Array) -> Transition:
        """One step from the present state, with the action clipped as an agent clips it."""
        try:
            step = self.env.step(action.clip(*self.action_range).astype(self.dtype))
        except Exception as error:
            self.needs_reset = True
            raise NoLinearModel(f"{self.name} raised {error!r} in a step.") from error
        self.needs_reset, self.is_fresh = bool(step[2] or step[3]), False
        return Transition(self.state, as_reward(step[1], self.env), self.needs_reset)

    def touches(self, state: Array) -> bool:
        """It sets the state, and says whether that is one that `contacts_end`."""
        self.set_state(state)
        return self.contacts_end and self.coordinates.in_contact(self.unwrapped)

    def step(self, state: Array, action: Array) -> Transition:
        """An end counts only if it also comes in an episode's first step: else it was the time."""
        if self.touches(state):
            return Transition(state.copy(), -np.inf, True)
        was_fresh, transition = self.is_fresh, self.act(action)
        return self.step(state, action) if transition.ended and not was_fresh else transition

    def copies(self, count: int, state: Array, action: Array) -> list[Simulator]:
        """`count` simulators, or only this one if a copy steps differently from (state, action)."""

        def clone(recipe: bytes) -> Simulator:
            twin = copy(self)
            twin.env = pickle.loads(recipe)
            twin.unwrapped, twin.needs_reset = twin.env.unwrapped, True
            return twin

        def behaviour(simulator: Simulator) -> list[Array]:
            start = simulator.reset(seed=1)
            return [start, *(np.hstack(simulator.step(s, action)) for s in (start, state))]

        with suppress(Exception):  # objects refuse to be pickled in many ways
            first = clone(recipe := pickled(self.env))
            if all(map(np.array_equal, behaviour(self), behaviour(first), strict=False)):
                count = max(2, min(count, COPIED_BYTES // len(recipe)))
                return [self, first, *(clone(recipe) for _ in range(count - 2))]
        return [self]


def _coordinates(env: Any, get_state: GetState | None, set_state: SetState | None) -> Coordinates:
    """The user's access to the state of an unwrapped environment, or one that is recognised."""
    if (get_state is None) != (set_state is None):
        raise ValueError("Give both get_state(env) and set_state(env, state), or neither.")
    if get_state and set_state:
        return Coordinates(get_state, set_state)
    is_dm_control = type(env).__module__.startswith("shimmy") and hasattr(env, "physics")
    if is_dm_control or hasattr(getattr(env, "data", None), "qpos"):
        from pinklqr.linearisation.joints import Joints, physics  # it imports MuJoCo

        if not (model := physics(env)[0]).nu == model.nout == model.nactuator:
            raise NoLinearModel(
                "An actuator has several controls, as `pid` and `orientation` may, and its limits "
                "are not modelled. `position` has one."
            )
        return Joints(env)
    if hasattr(env, "get_state") and hasattr(env, "set_state"):
        return Coordinates(type(env).get_state, type(env).set_state)
    if isinstance(getattr(env, "state", None), np.ndarray | list | tuple | float):
        return Coordinates(attrgetter("state"), lambda env, state: setattr(env, "state", state))
    raise NoLinearModel(
        f"The state of {type(env).__name__} cannot be found: it is no MuJoCo model, and has no "
        "array called state. GymTask takes get_state(env) and set_state(env, state)."
    )
