"""The infinite-horizon LQR gain."""

import numpy as np

from pinklqr.core.arrays import Array, spectral_radius
from pinklqr.core.problem import Problem

STABILITY_MARGIN = 1e-12  # an eigenvalue closer to the unit circle cannot be told from one on it


def lqr_gain(problem: Problem) -> Array:
    """K = (R + γHᵀPH)⁻¹ γHᵀPG, (m, n), with P the stabilising solution of Riccati's equation.

    With a discount γ it is √γ (G − HK) that is stable.
    """
    if problem.is_structured:
        raise ValueError(
            "The LQR gain needs the whole state, but this gain has a fixed structure. "
            "Give K, or use optimal_gain."
        )
    root = np.sqrt(problem.discount)
    K = stabilising_gain(root * problem.G, root * problem.H, problem.Q, problem.R)
    if K is None:
        raise ValueError(
            "There is no stabilising LQR gain: (G, H) is not stabilisable, or Q ignores a mode on "
            "the unit circle. Check H and Q, or give your own K."
        )
    return K


def stabilising_gain(G: Array, H: Array, Q: Array, R: Array) -> Array | None:
    """The undiscounted LQR gain, or None where it would not be stable."""
    from scipy.linalg import solve_discrete_are

    size = np.abs(
        R
    ).max()  # the gain does not depend on the unit of cost, but SciPy's accuracy does
    Q, R = Q / size, R / size
    try:
        with np.errstate(all="ignore"):
            P = solve_discrete_are(G, H, Q, R)
        # Newton steps (Hewer's iteration) restore the digits lost on a badly scaled plant.
        for _ in range(3):
            K = riccati_gain(G, H, R, P)
            if not spectral_radius(G - H @ K) < 1 - STABILITY_MARGIN:
                return None
            P = lyapunov((G - H @ K).T, Q + K.T @ R @ K)
    except (np.linalg.LinAlgError, ValueError):
        return None
    return K


def riccati_gain(G: Array, H: Array, R: Array, P: Array) -> Array:
    """(R + HᵀPH)⁻¹ HᵀPG: the best gain for one step, given the cost-to-go P after it."""
    return np.linalg.solve(R + H.T @ P @ H, H.T @ P @ G)


def lyapunov(C: Array, F: Array) -> Array:
    """S = C S Cᵀ + F = Σ_k Cᵏ F Cᵏᵀ for stable C, by doubling, which ignores units."""
    for _ in range(64):
        if not C.any():
            break
        F = F + C @ F @ C.T
        C = C @ C
    return F
