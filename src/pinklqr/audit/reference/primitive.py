"""A movement primitive by its dense formulas."""

from typing import Any

import numpy as np

from pinklqr.audit.reference.problem import Array


def posterior(guide: dict[str, Any]) -> tuple[Array, Array]:
    """The path without constraints (steps, d), and (β/γ) P, (steps, d, steps, d)."""
    from scipy.linalg import block_diag

    mean, gamma = np.array(guide["mean"]), sum(guide["weights"])
    time, d = np.linspace(0, 1, len(mean)), mean.shape[1]
    kernel = np.kron(np.exp(-guide["rate"] * np.subtract.outer(time, time) ** 2), np.eye(d))
    scatter = gamma * (block_diag(*guide["cov"]) + 1e-12 * np.eye(mean.size))
    smoother = np.linalg.solve(kernel + scatter, kernel).T
    P = guide["weights"][1] / gamma * smoother @ scatter
    return (smoother @ mean.ravel()).reshape(mean.shape), P.reshape(mean.shape * 2)


def mixing(guide: dict[str, Any], action_scale: Array) -> Array:
    """From ξ[t] to ε[t] without constraints, (steps, m, d)."""
    B = np.reshape(guide["tracking_gain"], (len(action_scale), -1))
    return action_scale[:, None] * B @ np.einsum("titj->tij", posterior(guide)[1])


def commanded(guide: dict[str, Any], steps: Array, actions: Array) -> Array:
    """The whole path for each pair of a step and its ξ, by the dual of the quadratic program."""
    from scipy.optimize import nnls

    (path, P), bounds = posterior(guide), np.array(guide["bounds"], dtype=float).ravel()
    A = np.kron(np.eye(len(path)), guide["normals"])[~np.isnan(bounds)]
    bounds, flat = bounds[~np.isnan(bounds)], P.reshape(path.size, -1)
    dual = A @ flat @ A.T
    root = np.linalg.cholesky(dual + 1e-10 * np.diag(np.diag(dual)) + 1e-14 * np.eye(len(A)))
    found = []
    for t, xi in zip(steps, actions, strict=True):
        moved = (path + P[:, :, t] @ xi).ravel()
        pressure, _ = nnls(root.T, np.linalg.solve(root, A @ moved - bounds), maxiter=50 * len(A))
        found.append(moved - flat @ A.T @ pressure)
    return np.reshape(found, (-1, *path.shape))
