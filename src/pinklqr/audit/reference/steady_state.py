"""Costs over an infinite horizon, for a batch of stabilising gains (batch, m, p)."""

from dataclasses import replace

import numpy as np

from pinklqr.audit.reference.moments import impulse_response, inner
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.precision import Values, like, with_enough_digits
from pinklqr.audit.reference.problem import Array, StoredProblem


def lqr_cost(problem: StoredProblem, gains: Array) -> Array:
    """The ideal plant's cost without noise from s0 ~ N(0, I): tr(WS), where S = γ C S Cᵀ + I."""

    def compute(problem: StoredProblem) -> Values:
        _, C, W = problem.closed_loop(like(problem.G, gains))
        return {"cost": inner(W, _lyapunov(like(C, np.sqrt(problem.discount)) * C, problem.s0_cov))}

    n = len(problem.G)
    products = 100 * len(gains) * n**3
    return with_enough_digits(compute, replace(problem, s0_cov=np.eye(n)), products)["cost"]


def average_cost(problem: StoredProblem, gains: Array, noise: StoredNoise) -> Array:
    """The cost per step in the steady state, tr(WS) + 2 tr(VᵀX) + tr(RD), for autocovariance r:

    D = r(0),   X = Σ_{k≥1} Cᵏ⁻¹H r(k),   S = C S Cᵀ + C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ + process_cov
    """
    added_states, problem = len(problem.augmented.G) - len(problem.G), problem.augmented
    n, m = problem.H.shape
    settling_time = 20 * n + 60 / (1 - problem.spectral_radius(gains).max())
    lags = int(min(noise.correlated_lags, settling_time))
    if lags * (gains.size + len(gains) * m * added_states) > 3 * 10**7 or lags > 10**6:
        return np.full(len(gains), np.nan)

    def compute(problem: StoredProblem) -> Values:
        (K, C, W), H, R = problem.closed_loop(like(problem.G, gains)), problem.H, problem.R
        h = impulse_response(C, H, lags)
        r = like(C, noise.steady_state_autocovariance(h.shape[1] + 1) * noise.std(problem) ** 2)
        D, X = np.diag(r[0]), (h * r[1:, None]).sum(axis=1)
        S = _lyapunov(C, C @ X @ H.T + H @ X.mT @ C.mT + H @ D @ H.T + problem.process_cov)
        return {"cost": inner(W, S) + 2 * inner(problem.N - K.mT @ R, X) + inner(R, D)}

    return with_enough_digits(compute, problem, len(gains) * n**2 * (100 * n + lags * m))["cost"]


def _lyapunov(C: Array, F: Array) -> Array:
    """The solution of S = C S Cᵀ + F, as the first 2³⁴ terms of Σ_k Cᵏ F Cᵏᵀ, by doubling."""
    for _ in range(34):
        F, C = F + C @ F @ C.mT, C @ C
    return F
