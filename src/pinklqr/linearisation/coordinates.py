"""Reading and setting the state of an unwrapped environment."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array

GetState = Callable[[Any], ArrayLike]
SetState = Callable[[Any, Array], None]
DRY_FRICTION = "The joints have dry friction (frictionloss), which is not linear."
NONE: Array = np.zeros(0)


class Coordinates:
    """A state of which nothing is known but how to `get` and `set` it. MuJoCo's are `Joints`."""

    resets = 8192  # to sample; their variance is then known to about 1.5%
    has_rotations = has_dry_friction = False

    def __init__(self, get: GetState, set: SetState) -> None:
        self.get, self.set = get, set

    def names(self, size: int) -> list[str]:
        return [f"s{i + 1}" for i in range(size)]

    def action_names(self, size: int) -> list[str]:
        return [f"a{i + 1}" for i in range(size)]

    def absolute(self, state: Array) -> Array:
        """The state with each rotation taken from the identity, as a user writes it."""
        return state

    def centre(self, absolute: Array, states: Array) -> Array:
        """Takes rotations from this state from now on. It gives the `states` as they then read."""
        return states

    def ranges(self, state: Array) -> Array | None:
        """The (low, high) that the model declares about a state, (2, size), if it can say."""
        return None

    def controls(self, env: Any) -> Array:
        """What the last action became inside the simulator, where that can be read."""
        return NONE

    def servos(self, env: Any) -> tuple[Array, Array]:
        """The `controls` at which each servo is at rest in the present state, or else NaN, and how
        far from there each actuator's force saturates."""
        return NONE, NONE

    def constrained(self, env: Any, controls: Array) -> Array:
        """The forces and lengths that have a range, in the present state under these controls."""
        return NONE

    def constraint_ranges(self) -> Array:
        """Their (low, high), (2, k)."""
        return np.zeros((2, 0))

    def in_contact(self, env: Any) -> bool:
        """Whether two bodies touched in the last step."""
        return False

    def nonsmooth(self, env: Any) -> str:
        """A sentence on what acted in the last step that a linear model cannot describe."""
        return ""
