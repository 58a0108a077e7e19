"""A state, and an action that holds it."""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.linearisation import Linearisation

ITERATIONS = 100
AT_REST = 1e-4  # the drift per step that is let pass, as a share of the scale
SMOOTH = 0.02  # the most that the linear step may miss very near the point
RANK = 1e-7
STRIDE = 20  # the longest move, in units of the scale: a wild state can upset a simulator
EDGE = 0.02  # of the action range, which is kept free on each side for the differences
CONTACTS = "Contacts or joint stops act there, and a linear model cannot describe them."


def equilibrium(near: Linearisation) -> Linearisation:
    """Gauss–Newton on step(s, a) = s. Of many equilibria it takes the nearest state."""
    local, n = near, len(near.kept)
    low, high = near.simulator.action_range
    margin = np.nan_to_num(EDGE * (high - low), posinf=0.0)
    drift, at_edge = _drift(local), False
    for _ in range(ITERATIONS):
        if np.abs(drift).max() < 1e-13:
            break
        system = _balance(local, local.differences(1e-3))
        if not np.isfinite(system).all():
            break
        move = -np.linalg.pinv(system, RANK) @ drift
        free, away = resting_directions(system), (local.state - near.state) / near.scale[:n]
        move -= free @ _solved(free[:n], away + move[:n])
        move *= near.scale / max(1, np.abs(move).max() / STRIDE)
        wanted = local.action + move[n:]
        move[n:] = np.clip(wanted, low + margin, high - margin) - local.action
        at_edge = bool(((wanted < low + margin) | (wanted > high - margin)).any())
        tries = (local.moved(move / 2**halvings) for halvings in range(8))
        better = next((t for t in tries if _norm(_drift(t)) < 0.999 * _norm(drift)), None)
        if better is None:
            break
        local, drift = better, _drift(better)

    if not np.abs(drift).max() < AT_REST:
        cause = "Holding it takes more than the action range." if at_edge else "Give another state."
        raise ValueError(
            "There is no equilibrium near that state: the best found still drifts by "
            f"{np.abs(drift).max():.3g} times the start's spread in a step. "
            + (CONTACTS if local.model_error(local.samples())[1] else cause)
        )
    point = np.hstack([local.state, local.action])
    local = local.moved(-point * (np.abs(point) < 1e-9 * local.scale))  # rounding, where it is 0
    errors = [local.model_error(local.samples(size)) for size in (1e-2, 1e-4)]
    if (error := min(errors)[0]) > SMOOTH:
        raise ValueError(
            "The step has no meaningful derivative at the equilibrium: even very near it, a "
            f"linear step misses by {error:.0%}. "
            + (CONTACTS if errors[0][1] else "It has a kink, as contacts and dry friction make.")
        )
    return local


def resting_directions(system: Array) -> Array:
    """Along which the point stays an equilibrium, (n+m, ·)."""
    from scipy.linalg import null_space

    return null_space(system, RANK)


def balance(local: Linearisation) -> Array:
    """[G − I, H], in units of the scale."""
    return _balance(local, local.jacobian)


def _balance(local: Linearisation, jacobian: Array) -> Array:
    n = len(local.kept)
    return jacobian * local.scale / local.scale[:n, None] - np.eye(*jacobian.shape)


def _solved(matrix: Array, target: Array) -> Array:
    """Least squares, for a part of an orthonormal basis: what is tiny there is rounding."""
    U, values, Vt = np.linalg.svd(matrix, full_matrices=False)
    return Vt.T @ (U.T @ target / np.where(values > 1e-5, values, np.inf))


def _drift(local: Linearisation) -> Array:
    return local.step(0 * local.scale).state / local.scale[: len(local.kept)]


def _norm(drift: Array) -> float:
    return float(np.linalg.norm(drift))
