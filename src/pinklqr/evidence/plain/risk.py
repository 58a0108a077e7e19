"""The chance of meeting a limit under Gaussian noise, from the episode as one linear map."""

import numpy as np

from pinklqr.evidence.plain.plant import Array, Plant
from pinklqr.evidence.plain.scheme import Scheme

MOST_WORK = 3e10  # multiplications


def is_within_reach(plant: Plant, scheme: Scheme) -> bool:
    n, m = plant.H.shape
    plain = scheme.is_gaussian and "guide" not in scheme.settings
    return plain and plant.steps**2 * m * (n + m) * (30 * n + 1000) < MOST_WORK


def risk(plant: Plant, K: Array, scheme: Scheme) -> tuple[float, float]:
    """The expected number of crossings, and the expected share of clipped steps."""
    from scipy.special import ndtr

    (gain, C, _), (n, m), steps = plant.loop(K), plant.H.shape, plant.steps
    # A matrix with a column per noise sample and action, beside its product with their covariance.
    noise = (
        np.broadcast_to(scheme.matrix(steps), (m, steps, steps))
        * scheme.std(plant)[:, None, None] ** 2
    )
    driven, weighted = np.zeros((2, n, m * steps))
    mean, spread, rows = plant.s0_mean, plant.s0_cov, []
    for t in range(steps):
        own, own_weighted = np.zeros((2, m, m, steps))
        own[range(m), range(m), t], own_weighted[range(m), range(m)] = 1, noise[:, t]
        own, own_weighted = own.reshape(m, -1), own_weighted.reshape(m, -1)
        action, action_weighted = own - gain @ driven, own_weighted - gain @ weighted
        following = C @ driven + plant.H @ own
        variance = [
            np.diag(spread) + np.vecdot(driven, weighted),
            np.diag(gain @ spread @ gain.T) + np.vecdot(action, action_weighted),
        ]
        with_next = np.diag(C @ spread) + np.vecdot(following, weighted)
        rows.append([*mean, *-gain @ mean, *variance[0], *variance[1], *with_next])
        driven, weighted = following, C @ weighted + plant.H @ own_weighted
        mean, spread = C @ mean, C @ spread @ C.T + plant.process_cov

    means, variances, with_next = np.split(np.array(rows), [n + m, 2 * (n + m)], axis=1)
    std = np.sqrt(np.maximum(variances, 1e-300))
    low, high = np.clip(
        (plant.limits() + np.array([[[-1e-140]], [[1e-140]]]) - means) / std, -30, 30
    )
    outside = ndtr(low) + ndtr(-high)
    r = np.clip(with_next[:-1] / std[:-1, :n] / std[1:, :n], -1, 1)
    stays = sum(
        sign * other_sign * _both_below(now[:-1, :n], then[1:, :n], r)
        for sign, now in ((1, high), (-1, low))
        for other_sign, then in ((1, high), (-1, low))
    )
    crossings = outside[0, :n].sum() + np.sum(1 - outside[:-1, :n] - stays)
    return float(crossings), float(np.minimum(outside[:, n:].sum(axis=1), 1).mean())


def _both_below(h: Array, k: Array, r: Array) -> Array:
    """The bivariate normal distribution function, by Plackett's integral over the correlation."""
    from scipy.integrate import quad_vec
    from scipy.special import ndtr

    def density(share: float) -> Array:
        angle = share * np.arcsin(r)
        exponent = (h - k * np.sin(angle)) ** 2 / np.cos(angle) ** 2 + k**2
        return np.arcsin(r) * np.exp(-exponent / 2) / (2 * np.pi)

    return ndtr(h) * ndtr(k) + quad_vec(density, 0, 1, epsabs=1e-13, epsrel=0, limit=50)[0]
