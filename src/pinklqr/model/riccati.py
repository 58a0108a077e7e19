"""Solvers for the Riccati equation in standard form: P = Q + GᵀPG − GᵀPH (R + HᵀPH)⁻¹ HᵀPG."""

from collections.abc import Callable

import numpy as np

from pinklqr._numerics.arrays import Array, spectral_radius
from pinklqr._numerics.powers import lyapunov
from pinklqr.model.basis import safe_basis
from pinklqr.model.problem import Problem
from pinklqr.model.stabilisability import NEAR_CIRCLE, ROUNDING_WEIGHT
from pinklqr.model.stability import MARGIN, is_stable, settling_steps

SETTLED = 1e-7  # the most that the cost-to-go may still grow when the horizon doubles


def riccati_gain(G: Array, H: Array, R: Array, P: Array) -> Array:
    """(R + HᵀPH)⁻¹ HᵀPG: the best gain for one step, given the cost-to-go P after it."""
    return np.linalg.solve(R + H.T @ P @ H, H.T @ P @ G)


def solve_riccati(G: Array, H: Array, Q: Array, R: Array) -> Array | None:
    """The gain of the largest solution P, or None if none is found.

    Its loop is stable, but for modes on the unit circle that Q ignores.
    """
    from scipy.linalg import solve_discrete_are

    K, radius = _attempt(solve_discrete_are, G, H, Q, R)
    if radius > 1 - NEAR_CIRCLE:
        # With ignored modes on the circle, rounding decides whether SciPy finds a solution.
        limit, limit_radius = _attempt(_long_horizon_solution, G, H, Q, R)
        if radius > 1 - MARGIN or abs(limit_radius - 1) <= MARGIN:
            K, radius = limit, limit_radius
        if not is_stable(radius) and radius <= 1 + NEAR_CIRCLE:
            return K
    if not is_stable(radius):  # Newton's method gets there from any stabilising gain
        K, radius = _attempt(solve_discrete_are, G, H, Q + np.eye(len(G)) * (Q.max() or 1), R)
    return _newton_refined(G, H, Q, R, K, radius) if is_stable(radius) else None


def _attempt(
    solve: Callable[[Array, Array, Array, Array], Array], G: Array, H: Array, Q: Array, R: Array
) -> tuple[Array, float]:
    """A solver's gain and its loop's spectral radius, which is infinite if it found none."""
    try:
        K = riccati_gain(G, H, R, solve(G, H, Q, R))
        return K, float(spectral_radius(G - H @ K))
    except np.linalg.LinAlgError, ValueError:
        return np.zeros_like(H.T), np.inf


def _newton_refined(G: Array, H: Array, Q: Array, R: Array, K: Array, radius: float) -> Array:
    """Newton steps (Hewer's iteration) restore the digits lost on a badly scaled plant."""
    # So close to the circle, the rounding of Q could decide a cost, though not the gain.
    steps = settling_steps(len(G), radius) if radius < 1 - NEAR_CIRCLE else 1
    basis = safe_basis(Problem(G, H, 0, R).system.but(Q=Q), K, steps)
    G, H, Q, K = basis.system.G, basis.system.H, basis.system.Q, basis.gain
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

    Each round doubles the horizon (the doubling algorithm). P settles as fast as the modes that Q
    sees, long before rounding in the others has built up.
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
    U, inverse = U[:, :count], np.linalg.inv(form[:count, :count].T)
    inputs = inverse @ U.T @ H
    return U @ np.linalg.solve(lyapunov(inverse, inputs @ np.linalg.solve(R, inputs.T)), U.T)
