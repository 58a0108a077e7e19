"""Copies of an environment as it is now, for stepping side by side or in another process."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import isfunction
from io import BytesIO
from random import Random
from typing import Any

from numpy.random import Generator, RandomState

from pinklqr.envs.environments import layers


def is_box2d(env: Any) -> bool:
    """Such a world cannot be pickled, and remembers its contacts from one episode to the next."""
    return any(kind.__module__.startswith("gymnasium.envs.box2d") for kind in type(env).__mro__)


def pickled(value: Any) -> bytes:
    """With each environment's state. Gymnasium's `EzPickle` would only call its constructor again,
    and lose any change that was made since, such as to a body's mass."""
    import cloudpickle
    from gymnasium import Env, Space
    from gymnasium.utils import EzPickle

    seeded: set[int] = set()  # the generators that `reset` seeds, or that only a space samples from

    class WithState(cloudpickle.Pickler):  # type: ignore[misc]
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


def _set_attributes(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)


@contextmanager
def frozen_statistics(env: Any) -> Iterator[None]:
    """`NormalizeObservation` and `NormalizeReward` would change their units as episodes go by."""
    updating = [layer for layer in layers(env) if getattr(layer, "update_running_mean", False)]
    for layer in updating:
        layer.update_running_mean = False
    try:
        yield
    finally:
        for layer in updating:
            layer.update_running_mean = True
