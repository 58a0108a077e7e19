"""Exact costs and moments, by stepping E[s sᵀ] forward.

Each function takes a stack of gains (lanes, m, p), with a factor on σ for each (lanes,).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from pinklqr.audit.reference.digits import Values, carefully, like
from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.scheme import Scheme

MOST_SECONDS = 20  # by the estimate of `seconds`, for one call
CHUNK_NUMBERS = 2**20


def seconds(plant: StoredProblem, scheme: Scheme, lanes: int) -> float:
    """Roughly how long `moments` takes."""
    (n, m), steps = plant.H.shape, plant.steps
    product = 3e-7 + 3e-9 * n**2 + 1e-10 * n**3
    if scheme.is_additive:
        lags = min(scheme.reach, steps, 5000)
        return 2 * steps * (2e-5 + 6 * lanes * product + lags * (2e-8 + 1e-10 * lanes * n * m))
    entries = np.count_nonzero(scheme.std(plant)) * (scheme.hold > 1)
    nodes = min((scheme.hold + 1) ** int(entries), 10**12)
    return 2 * steps * (5e-5 + 3 * lanes * nodes * product)


def moments(plant: StoredProblem, gains: Array, scheme: Scheme, factors: Array) -> Values:
    """Per lane: `cost` and `power`; per step too: `per_step`, `noise_free`, `excess` and `mean`.

    Additive noise adds `direct`, `propagated` and `cross` per step, and the time-averaged
    covariances of (s, a), `noise` and `whole`. All are NaN if the work is out of reach.
    """
    (n, m), lanes = plant.H.shape, len(gains)
    if seconds(plant, scheme, lanes) > MOST_SECONDS:
        terms = ("per_step", "noise_free", "excess", "direct", "propagated", "cross")
        shapes = {"cost": (), "power": (), "mean": (plant.steps, n)}
        shapes |= dict.fromkeys(terms, (plant.steps,))
        shapes |= dict.fromkeys(("noise", "whole"), (n + m, n + m))
        return {name: np.broadcast_to(np.nan, (lanes, *shape)) for name, shape in shapes.items()}
    compute = partial(_all, gains, scheme, scheme.std(plant), factors)
    return carefully(compute, plant, 3e6 * n * seconds(plant, scheme, lanes))


def _all(gains: Array, scheme: Scheme, std: Array, factors: Array, plant: StoredProblem) -> Values:
    gains, std = like(plant.G, gains), like(plant.G, np.multiply.outer(factors, std))
    K, C, W = plant.loop(gains)
    mean, spread = np.broadcast_to(plant.s0_mean[:, None], (*C.shape[:2], 1)), plant.s0_cov + 0 * C
    means, quiet, summed_spread = [], [], 0 * C
    for _ in range(plant.steps):
        means.append(mean[..., 0])
        quiet.append((W * (spread + mean * mean.mT)).sum(axis=(1, 2)))
        mean, spread, summed_spread = (
            C @ mean,
            C @ spread @ C.mT + plant.process_cov,
            summed_spread + spread,
        )
    quiet[-1] = quiet[-1] + _final(plant, spread + mean * mean.mT)

    weights = like(C, plant.discount ** np.arange(plant.steps))
    found = {"mean": np.stack(means, axis=1), "noise_free": weights * np.stack(quiet, axis=1)}
    if scheme.is_additive:
        found |= _additive(plant, gains, scheme, std**2, weights)
        onto = np.concatenate([like(C, np.eye(len(plant.G))) + 0 * C, -K], axis=1)
        found["whole"] = found["noise"] + onto @ summed_spread @ onto.mT / plant.steps
        found["excess"] = found["direct"] + found["propagated"] + found["cross"]
    else:
        per_step, found["power"], found["mean"] = _multiplicative(plant, gains, scheme.hold, std)
        found["excess"] = weights * per_step - found["noise_free"]
    found["per_step"] = found["noise_free"] + found["excess"]
    return found | {"cost": found["per_step"].sum(axis=1)}


def _final(plant: StoredProblem, moment: Array) -> Array:
    """The cost of s[T+1], as seen from the last step."""
    return like(plant.G, plant.discount) * (plant.Q_final * moment).sum(axis=(-2, -1))


def _responses(C: Array, H: Array, most: float) -> Array:
    """CᵏH for k < most, or until it has died out, (lanes, k, n, m)."""
    h = [H + 0 * C[..., :1]]
    largest = np.abs(h[0])
    while len(h) < most and (len(h) % 50 or (np.abs(h[-1]) * 10**20 > largest).any()):
        h.append(C @ h[-1])
        largest = np.maximum(largest, np.abs(h[-1]))
    return np.stack(h, axis=1)


def _additive(
    plant: StoredProblem, gains: Array, scheme: Scheme, variance: Array, weights: Array
) -> Values:
    """S[t+1] = C S Cᵀ + C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ, with X[t] = Σ_k Cᵏ⁻¹H E[ε[t−k] ε[t]ᵀ]."""
    (K, C, W), H, R, (n, m) = plant.loop(gains), plant.H, plant.R, plant.H.shape
    mixing, h = scheme.mixing(plant), _responses(C, H, min(scheme.reach, plant.steps))
    h = h * variance[:, None, None] if mixing is None else h
    lags, by_action = (
        np.arange(1, h.shape[1] + 1),
        h.transpose(3, 1, 0, 2).reshape(m, -1, C[..., 0].size),
    )
    S, terms, sums = 0 * C, [], [0 * C, 0 * h[:, 0], 0 * R]
    size = max(1, CHUNK_NUMBERS // max(len(lags) * m, C.size))
    for t in np.split(np.arange(plant.steps), range(size, plant.steps, size)):
        earlier = t[:, None] - lags
        table = scheme.covariance(t[:, None], np.maximum(earlier, 0)) * (earlier >= 0)[..., None]
        D = like(C, scheme.covariance(t, t))[:, None] * variance
        if mixing is None:
            X = like(C, np.moveaxis(table, -1, 0)) @ by_action
            X = X.reshape(m, len(t), -1, n).transpose(1, 2, 3, 0)  # (t, lanes, n, m)
            D = D[..., None] * like(C, np.eye(m))
        else:
            then, now = like(C, mixing[earlier] * table[:, :, None]), like(C, mixing[t, None])
            X = np.tensordot(then, h, ([1, 2], [1, 3])).transpose(0, 2, 3, 1)
            X, D = X * variance[:, None] @ now.mT, now * D[:, :, None] @ now.mT
        moments = C @ X @ H.T
        moments = moments + moments.mT + H @ D @ H.T
        for i in range(len(t)):
            moments[i], S = S, C @ S @ C.mT + moments[i]
        cross = 2 * ((plant.N - K.mT @ R) * X).sum(axis=(2, 3))
        terms.append(np.array([(R * D).sum(axis=(2, 3)), (W * moments).sum(axis=(2, 3)), cross]))
        sums = [total + part.sum(axis=0) for total, part in zip(sums, (moments, X, D), strict=True)]

    terms[-1][1, -1] += _final(plant, S)
    direct, propagated, cross = np.concatenate(terms, axis=1).mT * weights
    S, X, D = (total / plant.steps for total in sums)
    with_action = X - S @ K.mT
    action = D - K @ with_action - X.mT @ K.mT
    joint = np.block([[S, with_action], [with_action.mT, action]])
    found = {"direct": direct, "propagated": propagated, "cross": cross}
    return found | {"noise": joint, "power": np.trace(D, axis1=1, axis2=2) / m}


def _multiplicative(
    plant: StoredProblem, gains: Array, hold: int, std: Array
) -> tuple[Array, Array, Array]:
    """The undiscounted cost per step, the power and the mean, by quadrature over each draw."""
    from scipy.special import roots_hermitenorm

    (n, m), lanes, E = plant.H.shape, len(gains), plant.outputs
    # A draw that lasts one step needs only its variance, which is added below.
    free = np.argwhere(std.astype(bool).any(axis=0) & (hold > 1))
    points, masses = roots_hermitenorm(hold + 1)
    picks = np.array(list(np.ndindex(*[hold + 1] * len(free))), dtype=int)
    z = np.zeros((len(picks), 1, *std.shape[1:]))
    z[:, 0, free[:, 0], free[:, 1]] = points[picks]
    chance = like(E, np.prod(masses[picks] / masses.sum(), axis=1))[:, None, None, None]
    delta = like(E, z) * std
    _, C, W = plant.loop(gains + delta)
    squared = (delta @ E).mT @ delta @ E

    M = np.broadcast_to(plant.s0_moment, (1, lanes, n, n))
    mean = np.broadcast_to(plant.s0_mean[:, None], (1, lanes, n, 1))
    costs, power, means = [], 0, []
    for t in range(plant.steps):
        if t % hold == 0:
            M, mean = chance * M.sum(axis=0), chance * mean.sum(axis=0)
        D = (std**2 @ (E @ M[0] * E).sum(axis=-1)[..., None])[..., 0] * (hold == 1)
        costs.append((W * M).sum(axis=(0, 2, 3)) + D @ np.diag(plant.R))
        power = power + (squared * M).sum(axis=(0, 2, 3)) + D.sum(axis=1)
        means.append(mean.sum(axis=0)[..., 0])
        M = C @ M @ C.mT + plant.H * D[:, None] @ plant.H.T + chance * plant.process_cov
        mean = C @ mean
    costs[-1] = costs[-1] + _final(plant, M.sum(axis=0))
    return np.stack(costs, axis=1), np.asarray(power) / (plant.steps * m), np.stack(means, axis=1)


def _settled(C: Array, F: Array) -> Array:
    """Σ_k Cᵏ F Cᵏᵀ over 2³⁴ steps."""
    for _ in range(34):
        F, C = F + C @ F @ C.mT, C @ C
    return F


def unending_cost(plant: StoredProblem, gains: Array) -> Array:
    """The discounted noise-free cost for ever, from s0 ~ N(0, I), for stable loops."""

    def compute(moved: StoredProblem) -> Values:
        _, C, W = moved.loop(like(moved.G, gains))
        S = _settled(like(C, np.sqrt(plant.discount)) * C, moved.s0_cov)
        return {"cost": (W * S).sum(axis=(1, 2))}

    n = len(plant.G)
    return carefully(compute, replace(plant, s0_cov=np.eye(n)), 100 * len(gains) * n**3)["cost"]


def long_run_cost(plant: StoredProblem, gains: Array, scheme: Scheme) -> Array:
    """The cost per step in the steady state, for stable loops."""
    lags = int(min(scheme.reach, 20 * len(plant.G) + 60 / (1 - plant.radius(gains).max())))
    if lags * gains.size > 3 * 10**7 or lags > 10**6:
        return np.full(len(gains), np.nan)

    def compute(moved: StoredProblem) -> Values:
        (K, C, W), H = moved.loop(like(moved.G, gains)), moved.H
        h = _responses(C, H, lags)
        r = like(C, scheme.long_run_lags(h.shape[1] + 1) * scheme.std(plant) ** 2)
        X = (h * r[1:, None]).sum(axis=1)
        S = _settled(C, C @ X @ H.T + H @ X.mT @ C.mT + H * r[0] @ H.T + moved.process_cov)
        cost = (W * S).sum(axis=(1, 2)) + 2 * ((moved.N - K.mT @ moved.R) * X).sum(axis=(1, 2))
        return {"cost": cost + r[0] @ np.diag(moved.R)}

    n = len(plant.G)
    return carefully(compute, plant, len(gains) * n**2 * (100 * n + lags * len(plant.R)))["cost"]
