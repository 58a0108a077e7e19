"""The infinite-horizon LQR gain."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinklqr._numerics.arrays import Array, spectral_radius, unit_diagonal
from pinklqr._numerics.powers import lyapunov
from pinklqr.model.basis import safe_basis
from pinklqr.model.problem import Problem
from pinklqr.model.stabilisability import NEAR_CIRCLE, ROUNDING_WEIGHT, Mode, least_reached
from pinklqr.model.stability import MARGIN, is_stable, settling_steps

SINGULAR = 1e-14  # the least eigenvalue of a regular R, scaled to unit diagonal
SETTLED = 1e-7  # the most that the cost-to-go may still grow when the horizon doubles


def lqr_gain(problem: Problem) -> Array:
    """K = (R + γHᵀPH)⁻¹ (γHᵀPG + Nᵀ), (m, n), with P the largest solution of Riccati's equation.

    The loop is stable, but for modes on the unit circle that Q ignores, which are left alone.
    With a discount γ all this holds for √γ (G − HK), and the loop itself may be unstable.
    A plant that is within rounding of one that is not stabilisable is refused.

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
            "The LQR gain needs the whole state, but this gain has a fixed structure. "
            "Use default_gain."
        )
    if _plain_form(problem) is None:
        raise ValueError(
            "There is no single LQR gain: R is singular, and some action neither costs nor moves "
            "anything that does. Give it some weight in R, or give your own K."
        )
    K, mode = _gain_and_weakest_mode(problem)
    if K is None:
        cause = mode or "It is too badly scaled."
        raise ValueError(
            f"There is no LQR gain: (G, H) is not stabilisable. {cause} "
            "Check G, H and the weights in Q, or give your own K."
        )
    return K


def riccati_limit(problem: Problem) -> Array | None:
    """The LQR gain on the whole state, or None where there is none."""
    return _gain_and_weakest_mode(problem)[0]


def require_stabilisable(problem: Problem) -> None:
    """Before a search among stable gains, which would make use of rounding too."""
    if (mode := _gain_and_weakest_mode(problem)[1]) and mode.is_stuck:
        raise ValueError(f"(G, H) is not stabilisable. {mode} Check G, H and the weights in Q.")


@np.errstate(all="ignore")
def _gain_and_weakest_mode(problem: Problem) -> tuple[Array | None, Mode | None]:
    if (form := _plain_form(problem)) is None:
        return None, None
    first, G, H, Q, R = form
    K = _solved(G, H, Q, R)
    # The solvers use any reach, however plainly it comes from rounding.
    try:
        mode = least_reached(G, H, Q, K)
    except np.linalg.LinAlgError:  # an overflow, which says nothing of reach
        mode = None
    return None if K is None or (mode and mode.is_stuck) else first + K, mode


def _plain_form(problem: Problem) -> tuple[Array, Array, Array, Array, Array] | None:
    """A first gain, and the G, H, Q and R for the rest: no discount, no N, and a regular R.

    A singular R becomes regular once R + HᵀPH holds the cost-to-go P of the next few steps. The
    rest is then the same kind of problem, for what later steps add to P.
    """
    G, H, n = (
        np.sqrt(problem.discount) * problem.G,
        np.sqrt(problem.discount) * problem.H,
        problem.states,
    )
    P = np.zeros((n, n))
    for _ in range(n + 1):
        R, cross = problem.R + H.T @ P @ H, problem.N + G.T @ P @ H
        scaled, root = unit_diagonal(R)
        K = np.linalg.pinv(scaled, SINGULAR, hermitian=True) @ (cross / root).T / root[:, None]
        following = problem.Q + G.T @ P @ G - cross @ K
        if np.linalg.eigvalsh(scaled)[0] > SINGULAR:
            # The gain ignores the unit of cost, but SciPy's accuracy does not.
            Q, size = following - P, np.abs(R).max()
            return K, G - H @ K, H, (Q + Q.T) / 2 / size, (R + R.T) / 2 / size
        P = following
    return None


def _solved(G: Array, H: Array, Q: Array, R: Array) -> Array | None:
    K, radius = _attempt(_stabilising_solution, G, H, Q, R)
    if radius > 1 - NEAR_CIRCLE:
        # With ignored modes on the circle, rounding decides whether SciPy finds a solution.
        lazy, lazy_radius = _attempt(_long_horizon_solution, G, H, Q, R)
        if radius > 1 - MARGIN or abs(lazy_radius - 1) <= MARGIN:
            K, radius = lazy, lazy_radius
        if not is_stable(radius) and radius <= 1 + NEAR_CIRCLE:
            return K
    if not is_stable(radius):  # Newton's method gets there from any stabilising gain
        K, radius = _attempt(_stabilising_solution, G, H, Q + np.eye(len(G)) * (Q.max() or 1), R)
    return _polished(G, H, Q, R, K, radius) if is_stable(radius) else None


def _attempt(
    solve: Callable[[Array, Array, Array, Array], Array], G: Array, H: Array, Q: Array, R: Array
) -> tuple[Array, float]:
    """A solver's gain and its loop's spectral radius, which is infinite if it found none."""
    try:
        K = riccati_gain(G, H, R, solve(G, H, Q, R))
        return K, float(spectral_radius(G - H @ K))
    except (np.linalg.LinAlgError, ValueError):
        return np.zeros_like(H.T), np.inf


def _stabilising_solution(G: Array, H: Array, Q: Array, R: Array) -> Array:
    from scipy.linalg import solve_discrete_are

    return solve_discrete_are(G, H, Q, R)


def _polished(G: Array, H: Array, Q: Array, R: Array, K: Array, radius: float) -> Array:
    """Newton steps (Hewer's iteration) restore the digits lost on a badly scaled plant."""
    # So close to the circle, the rounding of Q could decide a cost, though not the gain.
    steps = settling_steps(len(G), radius) if radius < 1 - NEAR_CIRCLE else 1
    basis = safe_basis(Problem(G, H, 0, R, 1).unchecked(Q=Q), K, steps)
    G, H, Q, K = basis.problem.G, basis.problem.H, basis.problem.Q, basis.gain
    for _ in range(100):
        better = riccati_gain(G, H, R, lyapunov((G - H @ K).T, Q + K.T @ R @ K))
        if not np.isfinite(better).all() or not is_stable(spectral_radius(G - H @ better)):
            break
        previous, K = K, better
        if (np.abs(K - previous) <= 1e-9 * np.abs(K).max(axis=0)).all():
            break
    return K @ basis.from_states


def _long_horizon_solution(G: Array, H: Array, Q: Array, R: Array) -> Array:
    """The limit of the finite-horizon cost-to-go, with a final cost that forbids growth.

    Each round doubles the horizon. P settles as fast as the modes that Q sees, long before
    rounding in the others has built up.
    """
    mirror = _least_effort_cost(G, H, R)
    A = G - H @ riccati_gain(G, H, R, mirror)
    B, P = H @ np.linalg.solve(R + H.T @ mirror @ H, H.T), Q
    best, least = P * np.nan, SETTLED
    for horizon in 2 ** np.arange(40):
        inverse = np.linalg.inv(np.eye(len(G)) + B @ P)
        added = A.T @ P @ inverse @ A
        A, B, P = A @ inverse @ A, B + A @ inverse @ B @ A.T, P + (added + added.T) / 2
        growth = np.abs(np.diag(added))
        # A state that Q sees only through rounding would otherwise never settle.
        scale = np.abs(np.diag(P + mirror)) + horizon * ROUNDING_WEIGHT * Q.max() / SETTLED
        change = np.max(growth / np.where(growth > 0, scale, 1.0))
        if horizon >= len(G) and change < least:
            best, least = P, change
        elif least < SETTLED or not np.isfinite(change):
            break
    return best + mirror


def _least_effort_cost(G: Array, H: Array, R: Array) -> Array:
    """The solution for Q = 0, whose gain mirrors each growing mode into the unit circle.

    On those modes z = Uᵀs, with z′ = A z + Uᵀ H a, its inverse is Σ_{k≥1} A⁻ᵏ UᵀH R⁻¹ HᵀU A⁻ᵏᵀ.
    """
    from scipy.linalg import schur

    form, U, count = schur(G.T, sort=lambda re, im: np.hypot(re, im) > 1 + NEAR_CIRCLE)
    U, back = U[:, :count], np.linalg.inv(form[:count, :count].T)
    pushed = back @ U.T @ H
    return U @ np.linalg.solve(lyapunov(back, pushed @ np.linalg.solve(R, pushed.T)), U.T)


def riccati_gain(G: Array, H: Array, R: Array, P: Array) -> Array:
    """(R + HᵀPH)⁻¹ HᵀPG: the best gain for one step, given the cost-to-go P after it."""
    return np.linalg.solve(R + H.T @ P @ H, H.T @ P @ G)
