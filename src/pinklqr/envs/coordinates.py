"""Reading and setting the state of an unwrapped environment."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array

GetState = Callable[[Any], ArrayLike]
SetState = Callable[[Any, Array], None]


class Coordinates:
    """A state of which nothing is known but how to `get` and `set` it. MuJoCo's are `Joints`."""

    def __init__(self, get: GetState, set: SetState) -> None:
        self.get, self.set = get, set

    def names(self, size: int) -> list[str]:
        return [f"s{i + 1}" for i in range(size)]

    def action_names(self, size: int) -> list[str]:
        return [f"a{i + 1}" for i in range(size)]

    def ranges(self, size: int) -> Array:
        """The (low, high) that the model itself declares, (2, size)."""
        return np.array([[-np.inf], [np.inf]]).repeat(size, axis=1)

    def in_contact(self, env: Any) -> bool:
        """Whether a contact or a joint's stop acted in the last step."""
        return False
