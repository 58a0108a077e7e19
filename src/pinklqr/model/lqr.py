"""The infinite-horizon LQR gain, from the discrete algebraic Riccati equation

    P = Q + γGᵀPG − (γGᵀPH + N) (R + γHᵀPH)⁻¹ (γHᵀPG + Nᵀ)

`riccati_step` is its right-hand side. `riccati.py` has the solvers for its fixed point.
"""

import numpy as np

from pinklqr._numerics.arrays import Array, regularised_inverse, unit_diagonal
from pinklqr.model.problem import Problem
from pinklqr.model.riccati import solve_riccati
from pinklqr.model.stabilisability import Mode, least_controllable_mode
from pinklqr.model.stability import loop_radius, warn_unless_stable
from pinklqr.model.system import LinearSystem

SINGULAR = 1e-14  # the least eigenvalue of a regular R, scaled to unit diagonal


def riccati_step(system: LinearSystem, P: Array) -> tuple[Array, Array]:
    """The best gain K for a step that the cost-to-go P follows, and the cost-to-go before it."""
    G, H, Q, R, N, gamma = system.G, system.H, system.Q, system.R, system.N, system.discount
    K = regularised_inverse(R + gamma * H.T @ P @ H) @ (gamma * H.T @ P @ G + N.T)
    C = G - H @ K
    return K, Q - N @ K - K.T @ N.T + K.T @ R @ K + gamma * C.T @ P @ C


def lqr_gain(problem: Problem) -> Array:
    """K = (R + γHᵀPH)⁻¹ (γHᵀPG + Nᵀ), (m, n), with P the Riccati equation's largest solution.

    The loop is stable, but for modes on the unit circle that Q ignores, which are left alone.
    With a discount γ all this holds for √γ (G − HK), and the loop itself may be unstable.
    A plant that is within rounding of one that is not stabilisable is refused. It is the ideal
    plant's gain, with a warning if delay or lag make it unstable: see `default_gain`.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    (m, n) array

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.lqr_gain(cart).round(4)
    array([[0.9171, 1.6356]])
    """
    if problem.is_structured:
        raise ValueError(
            "The LQR gain needs the whole state, but this is a structured gain. Use default_gain."
        )
    if _standard_form(ideal := problem.ideal().system) is None:
        raise ValueError(
            "There is no single LQR gain: R is singular, and some action neither costs nor moves "
            "anything that does. Give it some weight in R, or give your own K."
        )
    K, mode = _gain_and_weakest_mode(ideal)
    if K is None:
        cause = mode or "It is too badly scaled."
        raise ValueError(
            f"There is no LQR gain: (G, H) is not stabilisable. {cause} "
            "Check G, H and the weights in Q, or give your own K."
        )
    if problem.has_late_actions:
        warn_unless_stable(loop_radius(problem.system, K))
    return K


def riccati_limit(system: LinearSystem) -> Array | None:
    """The LQR gain on the whole state, or None where there is none."""
    return _gain_and_weakest_mode(system)[0]


def require_stabilisable(system: LinearSystem) -> None:
    """Raise ValueError unless (G, H) is stabilisable. A search would exploit rounding otherwise."""
    if (mode := _gain_and_weakest_mode(system)[1]) and mode.is_uncontrollable:
        raise ValueError(f"(G, H) is not stabilisable. {mode} Check G, H and the weights in Q.")


@np.errstate(all="ignore")
def _gain_and_weakest_mode(system: LinearSystem) -> tuple[Array | None, Mode | None]:
    """The LQR gain if there is one, and the least controllable of the modes that it must move."""
    if (form := _standard_form(system)) is None:
        return None, None
    K0, G, H, Q, R = form
    K = solve_riccati(G, H, Q, R)
    # The solvers use any reach, however plainly it comes from rounding.
    try:
        mode = least_controllable_mode(G, H, Q, K)
    except np.linalg.LinAlgError:  # an overflow, which says nothing of reach
        mode = None
    return None if K is None or (mode and mode.is_uncontrollable) else K0 + K, mode


def _standard_form(system: LinearSystem) -> tuple[Array, Array, Array, Array, Array] | None:
    """K₀, and the G, H, Q and R for u in a = −K₀ s + u: no discount, no N, and a regular R.

    A singular R becomes regular once R + HᵀPH holds the cost-to-go P of the next few steps. The
    rest is then the same kind of problem, for what later steps add to P.
    """
    G, H = np.sqrt(system.discount) * system.G, np.sqrt(system.discount) * system.H
    P = np.zeros_like(G)
    for _ in range(system.states + 1):
        R, cross = system.R + H.T @ P @ H, system.N + G.T @ P @ H
        scaled, root = unit_diagonal(R)
        K = np.linalg.pinv(scaled, SINGULAR, hermitian=True) @ (cross / root).T / root[:, None]
        following = system.Q + G.T @ P @ G - cross @ K
        if np.linalg.eigvalsh(scaled)[0] > SINGULAR:
            # The gain ignores the unit of cost, but SciPy's accuracy does not.
            Q, size = following - P, np.abs(R).max()
            return K, G - H @ K, H, (Q + Q.T) / 2 / size, (R + R.T) / 2 / size
        P = following
    return None


def starting_gain(system: LinearSystem, state_weight: float) -> Array:
    """A gain to start a search from, (m, n): the LQR gain with Q multiplied by `state_weight`.

    Where there is none, it is the first gain of a finite horizon, from the Riccati recursion.
    """
    Q, N = state_weight * system.Q, np.sqrt(state_weight) * system.N
    system = system.but(Q=Q if Q.any() else state_weight * system.Q_final, N=N)
    if (K := riccati_limit(system)) is not None:
        return K
    P, K = system.Q, 0 * system.H.T
    for _ in range(min(system.horizon, 100)):
        if not np.isfinite(system.H.T @ P @ system.H).all():
            break
        K, P = riccati_step(system, P)
    return np.nan_to_num(K)
