"""What a model-based learner loses, from finite differences of SciPy's Riccati gain."""

import numpy as np

from pinklqr.audit.reference.problem import Array, StoredProblem

MOST_WORK = 3000  # states × (states + actions) × noises: so many pairs of Riccati equations
STEP = 1e-2  # of the fit's own error


def relative_loss(problem: StoredProblem, Z: Array, episodes: float) -> float:
    """E tr(δKᵀ U δK S) / tr(P D) after so many episodes, each with the second moment Z.

    The error in [G H] is W^½ ξ (N Z)^(−½) for a standard normal matrix ξ, so the expectation is a
    sum over ξ's entries. D = (1 − γ) E[s0 s0ᵀ] + γ W drives S = γ C S Cᵀ + D.
    """
    from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

    n, gamma, W = len(problem.G), problem.discount, problem.process_cov

    def lqr(model: Array) -> tuple[Array, Array, Array]:
        G, H = np.hsplit(np.sqrt(gamma) * model, [n])
        P = solve_discrete_are(G, H, problem.Q, problem.R, s=problem.N)
        U = problem.R + H.T @ P @ H
        return np.linalg.solve(U, H.T @ P @ G + problem.N.T), P, U

    model = np.hstack([problem.G, problem.H])
    K, P, U = lqr(model)
    D = (1 - gamma) * (problem.s0_cov + np.outer(problem.s0_mean, problem.s0_mean)) + gamma * W
    S = solve_discrete_lyapunov(np.sqrt(gamma) * (problem.G - problem.H @ K), D)
    variances, directions = np.linalg.eigh(W)
    rows, loss = np.linalg.inv(np.linalg.cholesky(episodes * Z)), 0.0
    for column in (directions * np.sqrt(variances.clip(0))).T:
        for row in rows:
            step = STEP * np.outer(column, row)
            dK = (lqr(model + step)[0] - lqr(model - step)[0]) / (2 * STEP)
            loss += np.trace(dK.T @ U @ dK @ S)
    return float(loss / np.trace(P @ D))
