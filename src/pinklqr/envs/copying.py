"""Copies of an environment as it is now, for stepping side by side or in another process."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from inspect import isfunction
from io import BytesIO
from random import Random
from typing import Any

from numpy.random import Generator, RandomState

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
