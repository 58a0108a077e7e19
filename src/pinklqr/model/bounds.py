"""Limits on states, actions and linear functions of both, as (low, high)."""

from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array, as_array, as_vector

LIMITS = {"state_limits": "state", "action_limits": "action", "constraint_limits": "constraint"}


def as_pair(name: str, value: Any) -> Array:
    """Limits as an array (2, …) of low and high. None or an infinity stands for no limit."""
    try:
        low, high = (value["low"], value["high"]) if isinstance(value, dict) else value
    except TypeError, ValueError, KeyError:
        raise ValueError(f"{name} must be a pair, (low, high).") from None
    sides = as_side(name, low, -np.inf), as_side(name, high, np.inf)
    try:
        return np.array(np.broadcast_arrays(*sides))
    except ValueError:
        shapes = " and ".join(str(side.shape) for side in sides)
        raise ValueError(f"low and high in {name} must have one shape; found {shapes}.") from None


def as_side(name: str, value: Any, no_limit: float) -> Array:
    """The lower or the upper limits, with the infinity `no_limit` in place of None."""
    entries = np.array(value, dtype=object)
    absent = np.equal(entries, None) | (entries == no_limit)  # type: ignore[call-overload]
    if np.any(entries == -no_limit):
        raise ValueError(f"{name} has {-no_limit} on the wrong side. Write it as (low, high).")
    return np.where(absent, no_limit, as_array(name, np.where(absent, 0, entries).tolist()))


def as_limits(name: str, pair: Array | None, size: int, steps: int, added: int = 0) -> Array:
    """Checked limits, (2, size) or (2, steps, size). Those of `added` states may be left out."""
    per, infinite = LIMITS[name], np.array([[-np.inf], [np.inf]])
    if pair is None:
        return infinite.repeat(size, axis=1)
    given = size if pair.ndim > 1 and pair.shape[-1] == size else size - added
    if given == 1 and pair.shape == (2, steps):  # a single column may be given flat
        pair = pair[..., None]
    if pair.ndim == 3 and pair[0].size != given:
        if pair.shape[1:] != (steps, given):
            raise ValueError(
                f"{name} that vary by step must have shape {(steps, given)} on each side, that "
                f"is (horizon + 1, {per}s); found {pair.shape[1:]}."
            )
        infinite = infinite[:, None]
    else:
        as_vector(f"Each side of {name}", np.zeros(pair.shape[1:]), given, per)
        pair = np.broadcast_to(pair.reshape(2, -1), (2, given))
    # With two entries, a pair for each can pass for (low, high).
    in_pairs = pair.shape == (2, 2) and (pair[:, 0] < 0).all() and (pair[:, 1] > 0).all()
    if in_pairs or (pair[0] >= pair[1]).any():
        raise ValueError(
            f"{name} must be (low, high) with low below high: all the lower limits and then all "
            f"the upper ones, not a pair for each {per}."
        )
    unlimited = np.broadcast_to(infinite, (*pair.shape[:-1], size - given))
    return np.concatenate([pair, unlimited], axis=-1)
