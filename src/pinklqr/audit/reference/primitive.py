"""A kernelised movement primitive by its dense formulas.

With the demonstrations' mean μ and covariance Σ, the kernel 𝐊, the weights (λ, β) and γ = λ + β,
an exploratory action ξ at step t commands the path

    η = 𝐊 (𝐊 + γΣ)⁻¹ μ + (β/γ) P[:, t] ξ        P = 𝐊 − 𝐊 (𝐊 + γΣ)⁻¹ 𝐊 = 𝐊 (𝐊 + γΣ)⁻¹ γΣ
"""

from typing import Any

import numpy as np

from pinklqr.audit.reference.problem import Array


def posterior(guide: dict[str, Any]) -> tuple[Array, Array]:
    """The path for ξ = 0 without constraints (steps, d), and (β/γ) P, (steps, d, steps, d)."""
    from scipy.linalg import block_diag

    mean, beta, gamma = np.array(guide["mean"]), guide["weights"][1], sum(guide["weights"])
    time, d = np.linspace(0, 1, len(mean)), mean.shape[1]
    kernel = np.kron(np.exp(-guide["rate"] * np.subtract.outer(time, time) ** 2), np.eye(d))
    regulariser = gamma * (block_diag(*guide["cov"]) + 1e-12 * np.eye(mean.size))
    smoother = np.linalg.solve(kernel + regulariser, kernel).T
    P = beta / gamma * smoother @ regulariser
    return (smoother @ mean.ravel()).reshape(mean.shape), P.reshape(mean.shape * 2)


def mixing(guide: dict[str, Any], action_scale: Array) -> Array:
    """From ξ[t] to ε[t] without constraints: the tracking gain times (β/γ) P[t, t], (T+1, m, d)."""
    tracking_gain = np.reshape(guide["tracking_gain"], (len(action_scale), -1))
    return action_scale[:, None] * tracking_gain @ np.einsum("titj->tij", posterior(guide)[1])


def commanded_paths(guide: dict[str, Any], steps: Array, xis: Array) -> Array:
    """For each step and its ξ, the path nearest to η in the metric P⁻¹ with A path ≤ bounds.

    That is η − PAᵀν, where the multipliers ν ≥ 0 minimise ½ νᵀAPAᵀν − νᵀ(Aη − bounds).
    """
    from scipy.optimize import nnls

    (nominal, P), bounds = posterior(guide), np.array(guide["bounds"], dtype=float).ravel()
    A = np.kron(np.eye(len(nominal)), guide["normals"])[~np.isnan(bounds)]
    bounds, P_flat = bounds[~np.isnan(bounds)], P.reshape(nominal.size, -1)
    dual = A @ P_flat @ A.T
    root = np.linalg.cholesky(dual + 1e-10 * np.diag(np.diag(dual)) + 1e-14 * np.eye(len(A)))
    paths = []
    for t, xi in zip(steps, xis, strict=True):
        eta = (nominal + P[:, :, t] @ xi).ravel()
        nu, _ = nnls(root.T, np.linalg.solve(root, A @ eta - bounds), maxiter=50 * len(A))
        paths.append(eta - P_flat @ A.T @ nu)
    return np.reshape(paths, (-1, *nominal.shape))
