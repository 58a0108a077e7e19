"""Copies of a task or a policy, and what either carries from one episode to the next."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import getclosurevars, isfunction, isroutine, signature
from io import BytesIO
from random import Random
from types import ModuleType
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from pinklqr._numerics.arrays import Array
from pinklqr.envs.environments import layers


def is_box2d(env: Any) -> bool:
    """Such a world cannot be pickled, and remembers its contacts from one episode to the next."""
    return any(kind.__module__.startswith("gymnasium.envs.box2d") for kind in type(env).__mro__)


def pickled(value: Any, classes: list[type] | None = None) -> bytes:
    """With each environment's state. Gymnasium's `EzPickle` would only call its constructor again,
    and lose any change that was made since, such as to a body's mass.

    Given a list of `classes`, it refers to those and adds to them. A script's own class would
    otherwise be pickled whole, and differently once it has been loaded.
    """
    import cloudpickle
    from gymnasium import Env, Space
    from gymnasium.utils import EzPickle

    seeded: set[int] = set()  # the generators that `reset` seeds, or that only a space samples from

    class WithState(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, obj: Any) -> int | None:
            if classes is None or not isinstance(obj, type):
                return None
            classes.extend([obj] * (obj not in classes))
            return classes.index(obj)

        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, Env | Space):
                seeded.add(id(obj.np_random))
            elif isinstance(obj, Generator | RandomState | Random) and id(obj) not in seeded:
                raise pickle.PicklingError("Every copy would draw the same numbers.")
            if isfunction(getattr(type(obj), "__del__", None)):
                raise pickle.PicklingError("Deleting a copy could close what the original uses.")
            if isinstance(obj, EzPickle) and not is_box2d(obj):
                return object.__new__, (type(obj),), vars(obj), None, None, _set_attributes
            return super().reducer_override(obj)

    WithState(stream := BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return stream.getvalue()


def unpickled(data: bytes, classes: list[type]) -> Any:
    class WithClasses(pickle.Unpickler):
        def persistent_load(self, index: int) -> type:
            return classes[index]

    return WithClasses(BytesIO(data)).load()


def pickled_if_possible(value: Any, classes: list[type] | None = None) -> bytes:
    with suppress(Exception):  # objects refuse in many ways
        return pickled(value, classes)
    return b""


def _set_attributes(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)


@contextmanager
def frozen_statistics(env: Any) -> Iterator[None]:
    """`NormalizeObservation` is held fixed, since it would change its units as episodes go by.

    `NormalizeReward` is passed by, with any wrapper that reshapes its reward, as a clip does. So
    the reward is the task's own.
    """
    from gymnasium import RewardWrapper

    updating = [layer for layer in layers(env) if getattr(layer, "update_running_mean", False)]
    passed_by: list[Any] = []
    for layer in reversed(list(layers(env))):
        if "return_rms" in vars(layer) or (passed_by and isinstance(layer, RewardWrapper)):
            passed_by += [layer] * ("step" not in vars(layer))
    for layer in updating:
        layer.update_running_mean = False
    for layer in passed_by:
        layer.step = layer.env.step
    try:
        yield
    finally:
        for layer in updating:
            layer.update_running_mean = True
        for layer in passed_by:
            del layer.step


LIBRARIES = ("gymnasium", "shimmy", "dm_control", "mujoco", "stable_baselines3", "builtins", "abc")
SIGNIFICANCE = 1e-5  # a search makes dozens of these tests
LARGEST_COPY = 2 * 10**7  # bytes; a function may hold a whole replay buffer
GROWTH = 16  # bytes, beyond which a change is more than new values
DEPTH = 3  # of objects within objects, such as a wrapper's scheduler and its counter


def own_state(env: Any) -> bytes:
    """The numbers that the user's own classes keep. If two equal episodes leave them different,
    the task counts something, as a curriculum does."""
    return pickle.dumps([_numbers(layer, DEPTH) for layer in layers(env)])


def _numbers(value: Any, depth: int) -> Any:
    if isinstance(value, int | float | np.generic | np.ndarray):
        return None if np.asarray(value).dtype == object else np.asarray(value).tobytes()
    if isinstance(value, dict | list | tuple | deque):
        entries = value.values() if isinstance(value, dict) else value
        return [_numbers(entry, depth - 1) for entry in entries] if depth else len(value)
    if not depth or callable(value) or not _is_own(value):
        return None
    attributes = vars(type(value)) | getattr(value, "__dict__", {})
    # A wrapper's `env` is the next layer.
    return [_numbers(entry, depth - 1) for name, entry in attributes.items() if name != "env"]


def has_drifted(returns: Array) -> bool:
    """Whether the later half of the returns differs from the earlier, by the rank-sum test."""
    from scipy.stats import ranksums

    return bool(ranksums(*np.array_split(returns, 2)).pvalue < SIGNIFICANCE)


def _named_state(function: Any) -> list[Any]:
    """The numbers in a function's own object, and in the objects that it names. A list is taken
    for a log, and a task is not the policy's."""
    owner = getattr(function, "__self__", function)
    named = (
        getclosurevars(function) if isroutine(function) and hasattr(function, "__code__") else ()
    )
    values = [owner, *(value for scope in named[:2] for value in scope.values())]
    return [
        _numbers(getattr(value, "__dict__", value) if _is_own(value) else value, 1)
        for value in values
        if not (isinstance(value, list | ModuleType) or hasattr(value, "unwrapped"))
    ]


def _is_own(value: Any) -> bool:
    return type(value).__module__.split(".")[0] not in LIBRARIES


class PolicyMemory:
    """A user's function, of which `current` serves the present episode.

    One with a `reset` is reset for each episode. One that has none, but that its calls change,
    is made again from a copy.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.given = self.current = function
        self.reset = getattr(getattr(function, "__self__", function), "reset", None)
        try:
            signature(self.reset).bind()  # type: ignore[arg-type]
        except TypeError, ValueError:  # there is none, or it takes an argument
            self.reset = None
        self.copy, self.is_copied, self.classes = b"", False, list[type]()

    @property
    def matters(self) -> bool:
        return bool(self.reset) or self.is_copied

    def try_out(self, episode: Callable[[], object]) -> None:
        """Runs an episode on a copy if it can, and so leaves the user's own function as it is."""
        self.current, self.is_copied, self.copy = self.given, False, b""
        if self.reset:
            return
        state, copy = _named_state(self.given), pickled_if_possible(self.given, self.classes)
        self.copy = copy if len(copy) < LARGEST_COPY else b""
        self.current = unpickled(self.copy, self.classes) if self.copy else self.given
        before = self.copy and pickled_if_possible(self.current, self.classes)
        try:
            first = episode()
            after = self.copy and pickled_if_possible(self.current, self.classes)
            # One that has grown may only keep a log, which the user then wants to have.
            is_log = len(after) > len(before) + GROWTH and episode() == first
        except ValueError:  # the function itself will raise it again, unless the copy is the cause
            after, is_log = before, True
        # If the original has changed too, it reads what the task writes, and no copy can.
        if is_log or (self.copy and pickled_if_possible(self.given, self.classes) != self.copy):
            self.copy = b""
        self.current, self.is_copied = self.given, bool(self.copy) and after != before
        if _named_state(self.given) != state:
            raise ValueError(
                "The policy has a memory that cannot be copied, and would pass from one episode to "
                "the next. Make it an object with a reset()."
            )

    def has_just_shown(self) -> bool:
        """Whether the episodes since `try_out` have changed a function that it found unchanging."""
        if (
            self.matters
            or not self.copy
            or pickled_if_possible(self.given, self.classes) == self.copy
        ):
            return False
        self.given, self.is_copied = unpickled(self.copy, self.classes), True
        return True

    def start_episode(self) -> None:
        if self.is_copied:
            self.current = unpickled(self.copy, self.classes)
        elif self.reset:
            self.reset()
