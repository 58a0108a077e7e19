"""The arguments of a `Problem`: checked, and expanded from their short forms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import (
    Array,
    as_array,
    as_matrix,
    as_positive,
    as_semidefinite,
    as_vector,
)
from pinklqr._numerics.display import counted
from pinklqr.model.fields import LIMITS
from pinklqr.model.hardware import hardware_arrays


def full_arrays(
    G: Array, H: Array, given: Mapping[str, Array], steps: int, added: int
) -> dict[str, Array]:
    """Every array of a problem beside G and H, from those `given` and the defaults.

    The last `added` states are not the plant's. What is given for the plant alone is extended to
    them: they cost nothing, and have no process noise and no limits.
    """
    if "Q" not in given or "R" not in given:
        raise ValueError("A problem needs both cost matrices, Q and R.")
    n, m = H.shape
    given = {**given, **_padded_for_added_states(given, n - added, added)}
    start = _start(given, G[n - added :, : n - added])
    outputs = as_outputs("outputs", given.get("outputs", np.eye(n)), n)
    shape = (m, len(outputs))
    arrays = {
        **start,
        **_stage_cost(given, n, m),
        "Q_final": as_semidefinite("Q_final", given.get("Q_final", 0), n),
        "process_cov": as_semidefinite("process_cov", given.get("process_cov", 0), n),
        "action_scale": as_vector("action_scale", given.get("action_scale", 1), m, "action"),
        "outputs": outputs,
        "mask": as_matrix("mask", given.get("mask", np.ones(shape)), shape, "actions × outputs"),
        "state_limits": as_limits("state_limits", given.get("state_limits"), n, steps, added),
        "action_limits": as_limits("action_limits", given.get("action_limits"), m, steps),
        **_constraints(given, n, m, added),
        **hardware_arrays(given, m, added or len(outputs)),
    }
    if (arrays["action_scale"] <= 0).any():
        raise ValueError("action_scale must be above zero. To silence an action, use sigma 0.")
    if not (mask := arrays["mask"]).any() or (mask * (1 - mask)).any():
        raise ValueError("mask must hold 1 for each free entry of the gain and 0 elsewhere.")
    return arrays


def _padded_for_added_states(
    given: Mapping[str, Array], plant_states: int, added: int
) -> dict[str, Array]:
    """The costs and process noise that were given for the plant alone, with zeros added."""
    if not added:
        return {}
    padded = {
        name: np.pad(as_semidefinite(name, given[name], plant_states), (0, added))
        for name in given.keys() & {"Q", "Q_final", "process_cov"}
        if given[name].ndim == 0 or len(given[name]) == plant_states
    }
    if (N := given.get("N")) is not None and N.ndim and len(N) == plant_states:
        padded["N"] = np.pad(N.reshape(plant_states, -1), ((0, added), (0, 0)))
    return padded


def _stage_cost(given: Mapping[str, Array], n: int, m: int) -> dict[str, Array]:
    """Q, R and N, with [[Q, N], [Nᵀ, R]] positive semidefinite."""
    Q, R = as_semidefinite("Q", given["Q"], n), as_semidefinite("R", given["R"], m)
    N = given.get("N", np.zeros(()))
    if N.ndim == 0 and not N:
        return {"Q": Q, "R": R, "N": np.zeros((n, m))}
    N = as_matrix("N", N, (n, m), "states × actions")
    joint = as_semidefinite("[[Q, N], [Nᵀ, R]]", np.block([[Q, N], [N.T, R]]), n + m)
    return {"Q": joint[:n, :n].copy(), "R": joint[n:, n:].copy(), "N": joint[:n, n:].copy()}


def _constraints(given: Mapping[str, Array], n: int, m: int, added: int) -> dict[str, Array]:
    """constraint_matrix (k, n+m) and constraint_limits (2, k). One row may be given flat."""
    matrix, pair = given.get("constraint_matrix"), given.get("constraint_limits")
    if matrix is None and pair is None:
        return {"constraint_matrix": np.zeros((0, n + m)), "constraint_limits": np.zeros((2, 0))}
    if matrix is None or pair is None:
        raise ValueError("constraint_matrix and constraint_limits go together. Give both.")
    if pair.ndim > 2:
        raise ValueError("constraint_limits cannot vary by step. Give one for each constraint.")
    matrix = np.atleast_2d(matrix)
    if matrix.shape[1:] == (n - added + m,):
        matrix = np.insert(matrix, [n - added] * added, 0, axis=1)
    k, axes = len(matrix), "a column per state and then per action"
    return {
        "constraint_matrix": as_matrix("constraint_matrix", matrix, (k, n + m), axes),
        "constraint_limits": as_limits("constraint_limits", pair, k, steps=1),
    }


def _start(given: Mapping[str, Array], from_plant: Array) -> dict[str, Array]:
    """s0_mean and s0_cov. Unless they cover the added states, those start at `from_plant` · s[0].

    `from_plant` is their block of G: see `add_states`.
    """
    added, plant_states = from_plant.shape
    mean = given.get("s0_mean", np.zeros(()))
    covariance = given.get("s0_cov", np.array(0.0 if "s0_mean" in given else 1.0))

    def lift(size: int) -> Array:
        covers_all = size == plant_states + added
        return np.eye(size) if covers_all else np.vstack([np.eye(plant_states), from_plant])

    A, B = lift(mean.size), lift(len(covariance) if covariance.ndim else plant_states)
    return {
        "s0_mean": A @ as_vector("s0_mean", mean, A.shape[1], "state"),
        "s0_cov": B @ as_semidefinite("s0_cov", covariance, B.shape[1]) @ B.T,
    }


def as_plant(G: ArrayLike, H: ArrayLike, names: str = "GH") -> tuple[Array, Array]:
    """G (n, n) and H (n, m), checked. A flat H is one column, or one row if there is one state."""
    G, H = np.atleast_2d(as_array(names[0], G)), as_array(names[1], H)
    n = len(G)
    limits.require("The number of states", n, limits.STATES)
    G = as_matrix(names[0], G, (n, n), "states × states")
    if H.ndim < 2 and n in (1, H.size):
        H = H.reshape(n, -1)
    if H.ndim != 2 or len(H) != n:
        raise ValueError(
            f"{names[1]} must have shape ({n}, actions), a row per state; found {H.shape}."
        )
    limits.require("The number of actions", H.shape[1], limits.ACTIONS)
    return G, H


def as_names(name: str, labels: Sequence[object], size: int) -> tuple[str, ...]:
    """So many different names."""
    names = tuple(map(str, np.array(labels, dtype=object, ndmin=1)))
    if not len(names) == len(set(names)) == size:
        wanted = counted(size, "name", "different names")
        raise ValueError(f"{name} must be {wanted}; found {list(names)}.")
    return names


def as_outputs(name: str, value: ArrayLike, states: int) -> Array:
    """A matrix (p, n) that measures the state. One row may be given flat."""
    rows = np.atleast_2d(as_array(name, value))
    return as_matrix(name, rows, (len(rows), states), "a column per state")


# Limits on states, actions and linear functions of both, as (low, high).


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


# Plants that are given in continuous time, or as state-space objects.


def discrete_matrices(system: Any, dt: float | None) -> tuple[Array, Array]:
    """G and H of a python-control or SciPy system. `dt` discretises a continuous one."""
    from scipy.signal import lti

    if not all(hasattr(system, name) for name in ("A", "B", "dt")):
        raise ValueError("system must be a state-space object. Convert it with its to_ss().")
    # SciPy says None for a continuous system, where python-control says 0.
    if system.dt is None and not isinstance(system, lti):
        raise ValueError(
            "system has dt=None, which leaves open whether it is continuous or discrete. "
            "Make it with dt=0 if continuous, or with its step if discrete."
        )
    if system.dt:
        if dt is not None and system.dt is not True and dt != system.dt:
            raise ValueError(f"system is already discrete with step {system.dt}. Drop dt.")
        return system.A, system.B
    if dt is None:
        raise ValueError("system is not discrete. Give dt, the time that an action is held.")
    return discretise(system.A, system.B, dt)


def discretise(A: ArrayLike, B: ArrayLike, dt: float) -> tuple[Array, Array]:
    """G and H of ds/dt = A s + B a under zero-order hold: [G H; 0 I] = exp([A B; 0 0] dt)."""
    from scipy.linalg import expm

    A, B = as_plant(A, B, "AB")
    n, m = B.shape
    with np.errstate(all="ignore"):
        held = expm(np.block([[A, B], [np.zeros((m, n + m))]]) * as_positive("dt", dt))
    if not np.isfinite(held).all():
        raise ValueError("exp(A dt) overflows. Check the units of A and dt.")
    return held[:n, :n], held[:n, n:]
