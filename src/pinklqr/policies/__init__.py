"""Policies for any task. Here are raw observations as one takes them: stacked and normalised."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array

OnObservations = Callable[[list[Any]], Array]
# The (mean, std, clip) of each key of a Dict observation, or under None of the whole observation.
Statistics = dict[str | None, tuple[Array, Array, float]]

SAME_TASK = "Use the task, and the wrappers, that it was trained on."


def entries(space: Any) -> dict[str, Any]:
    """The spaces of a Dict space by key. Any other space has none."""
    from gymnasium.spaces import Dict

    return space.spaces if isinstance(space, Dict) else {}


def shapes(space: Any) -> tuple[Any, tuple[int]]:
    """The shape of an observation as it comes, which is None for a Dict, and flattened."""
    from gymnasium.spaces import flatdim

    return space.shape, (flatdim(space),)


def flattened(space: Any) -> OnObservations:
    """To (k, n), in the order of Gymnasium's FlattenObservation, whose `flatten` is slow."""
    from gymnasium.spaces import Box, flatten

    keys = entries(space)
    if isinstance(space, Box):
        return lambda batch: np.array(batch).reshape(len(batch), -1)
    if keys and all(isinstance(entry, Box) for entry in keys.values()):
        return lambda batch: np.concatenate(
            [one[key] for one in batch for key in keys], axis=None
        ).reshape(len(batch), -1)
    return lambda batch: np.array([flatten(space, one) for one in batch])


def network_inputs(
    space: Any,
    wanted: dict[str | None, tuple[int, ...]],
    statistics: Statistics,
    are_own: bool = False,
) -> list[OnObservations]:
    """What stacks each wanted key, or for None the whole observation, in one of its `shapes`."""
    # Statistics of another size are mostly the wrong file, unless they are the model's own.
    if are_own or (None in statistics and statistics[None][0].shape == (space.shape or ())[1:]):
        statistics = {key: _for_frames(one, wanted.get(key)) for key, one in statistics.items()}
    found = {key: mean.shape for key, (mean, _, _) in statistics.items()}
    if not found.items() <= wanted.items():
        raise ValueError(
            f"The VecNormalize statistics have shape {describe(found)}, and the policy takes "
            f"{describe(wanted)}. Give those that were saved with it."
        )

    def stacked(key: str | None) -> OnObservations:
        own = space if key is None else space[key]
        stack: Any = np.array if wanted[key] == own.shape else flattened(own)
        raw = stack if key is None else lambda batch: stack([one[key] for one in batch])
        if key not in statistics:
            return raw
        mean, std, clip = statistics[key]
        return lambda batch: np.minimum(np.maximum((raw(batch) - mean) / std, -clip), clip)

    return [stacked(key) for key in wanted]


def _for_frames(statistics: Any, wanted: Any) -> tuple[Array, Array, float]:
    """A VecFrameStack outside a VecNormalize joins several observations, each normalised alike."""
    mean, std, clip = statistics
    if not wanted or len(wanted) != 1 or mean.ndim != 1 or wanted[0] % len(mean):
        return mean, std, clip
    return np.resize(mean, wanted), np.resize(std, wanted), clip


def layout(space: Any) -> dict[str | None, Any]:
    """The shape of each key of a Dict space, or under None that of another space."""
    return {key: entry.shape for key, entry in entries(space).items()} or {None: space.shape}


def describe(layout: dict[Any, Any]) -> str:
    return str(layout.get(None, layout))


def digest(*parts: Any) -> str:
    """The SHA-256 of byte strings, names and numbers."""
    texts = (p if isinstance(p, bytes) else repr(np.ravel(p).tolist()).encode() for p in parts)
    return sha256(b"".join(sha256(text).digest() for text in texts)).hexdigest()
