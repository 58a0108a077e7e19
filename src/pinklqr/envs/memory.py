"""What a task or a policy carries from one episode to the next."""

import pickle
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.copying import pickled_if_possible
from pinklqr.envs.environments import layers

LIBRARIES = ("gymnasium", "shimmy", "dm_control", "mujoco", "stable_baselines3", "builtins", "abc")
SIGNIFICANCE = 1e-5  # a search makes dozens of these tests
LARGEST_COPY = 2 * 10**7  # bytes; a function may hold a whole replay buffer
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
    if not depth or callable(value) or type(value).__module__.split(".")[0] in LIBRARIES:
        return None
    attributes = vars(type(value)) | getattr(value, "__dict__", {})
    # A wrapper's `env` is the next layer.
    return [_numbers(entry, depth - 1) for name, entry in attributes.items() if name != "env"]


def has_drifted(returns: Array) -> bool:
    """Whether the later half of the returns differs from the earlier, by the rank-sum test."""
    from scipy.stats import ranksums

    return bool(ranksums(*np.array_split(returns, 2)).pvalue < SIGNIFICANCE)


class PolicyMemory:
    """A user's function, of which `current` serves the present episode.

    One with a `reset` is reset for each episode. One that has none, but whose calls change what
    it does, is made again from a copy.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.given = self.current = function
        self.reset = getattr(getattr(function, "__self__", function), "reset", None)
        self.copy, self.is_copied = b"", False

    @property
    def matters(self) -> bool:
        return callable(self.reset) or self.is_copied

    def try_out(self, episode: Callable[[], object]) -> None:
        """Runs an episode on a copy, twice if that changes it, and so
        leaves the user's own function as it is."""
        self.current, self.is_copied = self.given, False
        self.copy = b"" if callable(self.reset) else pickled_if_possible(self.given)
        if 0 < len(self.copy) < LARGEST_COPY:
            with suppress(Exception):  # the function itself will raise it again
                self.current = trial = pickle.loads(self.copy)
                before = pickled_if_possible(trial)
                first = episode()
                # If the original has changed too, it reads what the task writes, and no copy can.
                if pickled_if_possible(self.given) == self.copy:
                    has_changed = pickled_if_possible(trial) != before
                    self.is_copied = has_changed and episode() != first
                    if self.is_copied or not has_changed:  # and not, say, only keeping a log
                        self.current = self.given
                        return
        self.current, self.copy = self.given, b""

    def has_just_shown(self) -> bool:
        """Whether the episodes since `try_out` have changed a function that it found unchanging."""
        if self.matters or not self.copy or pickled_if_possible(self.given) == self.copy:
            return False
        self.given, self.is_copied = pickle.loads(self.copy), True
        return True

    def start_episode(self) -> None:
        if self.is_copied:
            self.current = pickle.loads(self.copy)
        elif callable(self.reset):
            self.reset()
