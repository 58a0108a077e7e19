"""The infinite-horizon LQR gain."""

import numpy as np
from numpy.typing import NDArray

from pinklqr.core.arrays import Array, spectral_radius
from pinklqr.core.basis import safe_basis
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
    K = stabilising_gain(problem)
    if K is None:
        raise ValueError(
            "There is no stabilising LQR gain: (G, H) is not stabilisable, or Q ignores a mode on "
            "the unit circle. Check H and Q, or give your own K."
        )
    return K


def stabilising_gain(problem: Problem) -> Array | None:
    """The LQR gain on the whole state, or None where it would not be stable."""
    from scipy.linalg import solve_discrete_are

    root, n = np.sqrt(problem.discount), problem.states
    # The gain ignores the unit of cost, but SciPy's accuracy does not.
    size = np.abs(problem.R).max()
    G, H, Q, R = root * problem.G, root * problem.H, problem.Q / size, problem.R / size
    try:
        with np.errstate(all="ignore"):
            K = riccati_gain(G, H, R, solve_discrete_are(G, H, Q, R))
        radius = float(spectral_radius(G - H @ K))
    except (np.linalg.LinAlgError, ValueError):
        return None
    if not is_stable(radius):
        return None

    # Newton steps (Hewer's iteration) restore the digits lost on a badly scaled plant.
    basis = safe_basis(Problem(G, H, 0, R, 1).unchecked(Q=Q), K, settling_steps(n, radius))
    G, H, Q, K = basis.problem.G, basis.problem.H, basis.problem.Q, basis.gain
    for _ in range(50):
        previous, K = K, riccati_gain(G, H, R, lyapunov((G - H @ K).T, Q + K.T @ R @ K))
        if not is_stable(spectral_radius(G - H @ K)):
            return None
        if (np.abs(K - previous) <= 1e-9 * np.abs(K).max(axis=0)).all():
            break
    return K @ basis.from_states


def is_stable(radius: Array | float) -> NDArray[np.bool_]:
    return np.asarray(radius) < 1 - STABILITY_MARGIN


def settling_steps(states: int, radius: float) -> int:
    """By when a stable loop has forgotten its past: radiusᵏ < e⁻⁸⁰."""
    return 10 * states + int(80 / (1 - radius))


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
