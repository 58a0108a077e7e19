"""The expected cost of an episode, by stepping the state's second moment forward.

With C and W from `closed_loop` and V = N − KᵀR, the loop is s[t+1] = C s + H ε + w, and step t
costs γᵗ (sᵀWs + 2 sᵀVε + εᵀRε). The private functions take the problem's `system` and a batch
of gains, (batch, m, p).
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem, Values, like, with_enough_digits

MOST_SECONDS = 20  # by `estimated_seconds`, for one call
CHUNK_NUMBERS = 2**20


def moments(
    problem: StoredProblem, gains: Array, noise: StoredNoise, factors: ArrayLike = 1.0
) -> Values:
    """For gains (…, m, p), with factors on σ that broadcast against their leading axes:

    `cost`, the noise's `power` (…), the state's `mean` (…, T+1, n), and the cost `per_step`, which
    is `noise_free` + `excess` (…, T+1). Additive noise splits the excess into `direct`,
    `propagated` and `cross`. It also gives the time-averaged covariance of (s, a), both `whole`
    and the part that the `noise` drove (…, n+m, n+m).
    """
    shape, (m, p) = np.broadcast_shapes(gains.shape[:-2], np.shape(factors)), gains.shape[-2:]
    gains, n = np.broadcast_to(gains, (*shape, m, p)).reshape(-1, m, p), len(problem.G)
    seconds = estimated_seconds(problem, noise, len(gains))
    if seconds > MOST_SECONDS:
        terms = ("per_step", "noise_free", "excess", "direct", "propagated", "cross")
        shapes = {"cost": (), "power": (), "mean": (problem.steps, n)}
        shapes |= dict.fromkeys(terms, (problem.steps,))
        shapes |= dict.fromkeys(("noise", "whole"), (n + m, n + m))
        return {name: np.broadcast_to(np.nan, shape + rest) for name, rest in shapes.items()}
    std = np.multiply.outer(np.broadcast_to(factors, shape).ravel(), noise.std(problem))
    compute, size = partial(_moments, gains, noise, std), len(problem.system.G)
    values = with_enough_digits(compute, problem.system, 3e6 * size * seconds)
    values["mean"], own = values["mean"][..., :n], np.r_[:n, size : size + m]
    values |= {part: values[part][:, own[:, None], own] for part in {"noise", "whole"} & {*values}}
    return {name: value.reshape(shape + value.shape[1:]) for name, value in values.items()}


def estimated_seconds(problem: StoredProblem, noise: StoredNoise, batch: int) -> float:
    """Roughly how long `moments` takes for so many gains."""
    (n, m), steps = problem.system.H.shape, problem.steps
    product = 3e-7 + 3e-9 * n**2 + 1e-10 * n**3
    if noise.is_additive:
        lags = min(noise.correlated_lags, steps, 5000)
        return 2 * steps * (2e-5 + 6 * batch * product + lags * (2e-8 + 1e-10 * batch * n * m))
    entries = np.count_nonzero(noise.std(problem)) * (noise.hold > 1)
    nodes = min((noise.hold + 1) ** int(entries), 10**12)
    return 2 * steps * (5e-5 + 3 * batch * nodes * product)


def inner(A: Array, B: Array) -> Array:
    """tr(AᵀB) over the last two axes."""
    return (A * B).sum(axis=(-2, -1))


def impulse_response(C: Array, H: Array, most_lags: float) -> Array:
    """h[k] = CᵏH for k < most_lags, or until it has died out, (batch, lags, n, m)."""
    h = [np.broadcast_to(H, (len(C), *H.shape))]
    peak = np.abs(h[0])
    while len(h) < most_lags and (len(h) % 50 or (np.abs(h[-1]) * 10**20 > peak).any()):
        h.append(C @ h[-1])
        peak = np.maximum(peak, np.abs(h[-1]))
    return np.stack(h, axis=1)


def _moments(gains: Array, noise: StoredNoise, std: Array, problem: StoredProblem) -> Values:
    gains, std = like(problem.G, gains), like(problem.G, std)
    discounts = like(problem.G, problem.discount ** np.arange(problem.steps))
    costs, mean, covariance = _without_noise(problem, gains)
    values = {"noise_free": discounts * costs, "mean": mean}
    if noise.is_additive:
        terms, driven, power = _additive_noise(problem, gains, noise, std**2)
        direct, propagated, cross = discounts * terms
        values |= {"direct": direct, "propagated": propagated, "cross": cross}
        values |= {"noise": driven, "whole": driven + covariance}
        excess = direct + propagated + cross
    else:
        costs, values["mean"], power = _parameter_noise(problem, gains, noise.hold, std)
        excess = discounts * costs - values["noise_free"]
    costs = values["noise_free"] + excess
    return values | {"excess": excess, "per_step": costs, "cost": costs.sum(axis=1), "power": power}


def _final_cost(problem: StoredProblem, second_moment: Array) -> Array:
    """γ E[sᵀ Q_final s] of s[T+1], which is charged to step T."""
    return like(problem.G, problem.discount) * inner(problem.Q_final, second_moment)


def _without_noise(problem: StoredProblem, gains: Array) -> tuple[Array, Array, Array]:
    """The state's mean and covariance obey μ[t+1] = C μ and P[t+1] = C P Cᵀ + process_cov.

    Returns the costs tr(W (P + μμᵀ)) and μ per step, and the time-averaged covariance of (s, a).
    """
    K, C, W = problem.closed_loop(gains)
    mean = np.broadcast_to(problem.s0_mean[:, None], (*C.shape[:2], 1))
    P, P_sum = problem.s0_cov, np.zeros_like(C)
    costs, means = [], []
    for _ in range(problem.steps):
        costs.append(inner(W, P + mean * mean.mT))
        means.append(mean[..., 0])
        P_sum = P_sum + P
        mean, P = C @ mean, C @ P @ C.mT + problem.process_cov
    costs[-1] = costs[-1] + _final_cost(problem, P + mean * mean.mT)
    P = P_sum / problem.steps
    covariance = np.block([[P, -P @ K.mT], [-K @ P, K @ P @ K.mT]])
    return np.stack(costs, axis=1), np.stack(means, axis=1), covariance


def _additive_noise(
    problem: StoredProblem, gains: Array, noise: StoredNoise, variance: Array
) -> tuple[Array, Array, Array]:
    """With x the part of the state that ε drove, D = E[εεᵀ], X = E[xεᵀ] and S = E[xxᵀ]:

        S[t+1] = C S Cᵀ + C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ        S[0] = 0

    Returns the direct, propagated and cross costs tr(RD), tr(WS) and 2 tr(VᵀX), (3, batch, T+1),
    which are the paper's (13) and the two sums of its (14); the time-averaged covariance of
    (x, ε − Kx); and the power.
    """
    (K, C, W), H, R = problem.closed_loop(gains), problem.H, problem.R
    V, B = problem.N - K.mT @ R, noise.mixing(problem)
    h = impulse_response(C, H, min(noise.correlated_lags, problem.steps))
    chunk = max(1, CHUNK_NUMBERS // max(h.shape[1] * len(R), C.size))
    S_next, terms, sums = np.zeros_like(C), [], []
    for t in np.split(np.arange(problem.steps), range(chunk, problem.steps, chunk)):
        D, X = _noise_moments(noise, variance, B, h, t)
        CXH = C @ X @ H.T
        forcing = CXH + CXH.mT + H @ D @ H.T
        S = np.empty_like(forcing)
        for i in range(len(t)):
            S[i], S_next = S_next, C @ S_next @ C.mT + forcing[i]
        terms.append(np.array([inner(R, D), inner(W, S), 2 * inner(V, X)]))
        sums.append([moment.sum(axis=0) for moment in (S, X, D)])
    terms[-1][1, -1] += _final_cost(problem, S_next)

    S, X, D = (np.sum(parts, axis=0) / problem.steps for parts in zip(*sums, strict=True))
    xa = X - S @ K.mT
    covariance = np.block([[S, xa], [xa.mT, D - K @ xa - X.mT @ K.mT]])
    return np.concatenate(terms, axis=1).mT, covariance, np.trace(D, axis1=1, axis2=2) / len(R)


def _noise_moments(
    noise: StoredNoise, variance: Array, B: Array | None, h: Array, t: Array
) -> tuple[Array, Array]:
    """D (t, batch, m, m) and X (t, batch, n, m) at the steps t, for ε = Bz:

        D[t] = B[t] Σ[t, t] B[t]ᵀ        X[t] = Σ_{k=1..t} h[k−1] B[t−k] Σ[t, t−k] B[t]ᵀ

    Σ[t, u] = E[z[t] z[u]ᵀ] is diagonal, and `variance` (batch, channels) is its factor σ².
    """
    batch, lags, n, m = h.shape
    earlier = t[:, None] - np.arange(1, lags + 1)
    lagged = noise.covariance(t[:, None], np.maximum(earlier, 0)) * (earlier >= 0)[..., None]
    diagonal = like(h, noise.covariance(t, t))[:, None] * variance
    if B is None:  # column j of X then needs channel j alone
        X = like(h, lagged).transpose(2, 0, 1) @ h.transpose(3, 1, 0, 2).reshape(m, lags, -1)
        X = X.reshape(m, len(t), batch, n).transpose(1, 2, 3, 0)
        return diagonal[..., None] * like(h, np.eye(m)), X * variance[:, None]
    X = np.tensordot(like(h, B[earlier] * lagged[:, :, None]), h, ([1, 2], [1, 3]))
    X, B = X.transpose(0, 2, 3, 1), like(h, B[t, None])
    return B * diagonal[:, :, None] @ B.mT, X * variance[:, None] @ B.mT


def _parameter_noise(
    problem: StoredProblem, gains: Array, hold: int, std: Array
) -> tuple[Array, Array, Array]:
    """The costs tr(W M) and the mean per step, and the power, under the gain K + Δ.

    Given Δ, M = E[ssᵀ] obeys M[t+1] = C M Cᵀ + process_cov. It is stepped at each quadrature node
    of Δ, and averaged when Δ is drawn again. A Δ that lasts one step needs no nodes: it acts as
    white noise of variance D_i = Σ_j std_ij² E[y_j²], where y are the outputs.
    """
    (n, m), H, E = problem.H.shape, problem.H, problem.outputs
    nodes, weights = _gauss_hermite(np.any(std != 0, axis=0) & (hold > 1), hold + 1)
    delta, weights = like(E, nodes)[:, None] * std, like(E, weights)[:, None, None, None]
    _, C, W = problem.closed_loop(gains + delta)
    power_weight = (delta @ E).mT @ delta @ E

    # The first axis is that of the nodes, whose terms include their weights.
    mean = np.broadcast_to(problem.s0_mean[:, None], (1, len(gains), n, 1))
    M = problem.s0_cov + mean * mean.mT
    costs, means, energy = [], [], np.zeros_like(gains[:, 0, 0])
    for t in range(problem.steps):
        if t % hold == 0:
            M, mean = weights * M.sum(axis=0), weights * mean.sum(axis=0)
        D = (std**2 @ (E @ M[0] * E).sum(axis=-1, keepdims=True))[..., 0] * (hold == 1)
        costs.append(inner(W, M).sum(axis=0) + D @ np.diag(problem.R))
        means.append(mean.sum(axis=0)[..., 0])
        energy = energy + inner(power_weight, M).sum(axis=0) + D.sum(axis=1)
        mean, M = C @ mean, C @ M @ C.mT + H * D[:, None] @ H.T + weights * problem.process_cov
    costs[-1] = costs[-1] + _final_cost(problem, M.sum(axis=0))
    return np.stack(costs, axis=1), np.stack(means, axis=1), energy / (problem.steps * m)


def _gauss_hermite(is_random: Array, order: int) -> tuple[Array, Array]:
    """The nodes (nodes, m, p) and weights of the product rule for N(0, 1) in the random entries."""
    from scipy.special import roots_hermitenorm

    points, weights = roots_hermitenorm(order)
    picks = np.array(list(np.ndindex(*[order] * int(is_random.sum()))), dtype=int)
    nodes = np.zeros((len(picks), *is_random.shape))
    nodes[:, is_random] = points[picks]
    return nodes, np.prod(weights[picks] / weights.sum(), axis=1)


# Costs over an infinite horizon, for a batch of stabilising gains (batch, m, p).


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
    added_states, problem = len(problem.system.G) - len(problem.G), problem.system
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
