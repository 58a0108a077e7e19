"""The chance of meeting a limit under Gaussian noise, from the episode as one linear map."""

import numpy as np

from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.scheme import Scheme

MOST_WORK = 3e10  # multiplications


def is_within_reach(plant: StoredProblem, scheme: Scheme) -> bool:
    n, m = plant.H.shape
    plain = scheme.is_gaussian and "guide" not in scheme.settings
    return plain and plant.steps**2 * m * (n + m) * (30 * n + 1000) < MOST_WORK


def risk(plant: StoredProblem, K: Array, scheme: Scheme) -> tuple[float, float, float]:
    """The expected number of times that states, and that actions, cross out of their limits, and
    the expected share of clipped steps."""
    from scipy.special import ndtr

    (gain, C, _), (n, m), steps = plant.loop(K), plant.H.shape, plant.steps
    # A matrix with a column per noise sample and action, beside its product with their covariance.
    noise = (
        np.broadcast_to(scheme.matrix(steps), (m, steps, steps))
        * scheme.std(plant)[:, None, None] ** 2
    )
    driven, weighted = np.zeros((2, n, m * steps))
    mean, spread, rows = plant.s0_mean, plant.s0_cov, []
    before = np.zeros((m, m * steps)), np.zeros((n, n))  # the last action's `weighted` and `spread`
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
        with_last = np.diag(gain @ C @ before[1] @ gain.T) + np.vecdot(action, before[0])
        rows.append([*mean, *-gain @ mean, *variance[0], *variance[1], *with_next, *with_last])
        before = action_weighted, spread
        driven, weighted = following, C @ weighted + plant.H @ own_weighted
        mean, spread = C @ mean, C @ spread @ C.T + plant.process_cov

    means, variances, with_next = np.split(np.array(rows), [n + m, 2 * (n + m)], axis=1)
    with_next[:-1, n:] = with_next[1:, n:]
    std = np.sqrt(np.maximum(variances, 1e-300))
    low, high = np.clip(
        (plant.limits() + np.array([[[-1e-140]], [[1e-140]]]) - means) / std, -30, 30
    )
    outside = ndtr(low) + ndtr(-high)
    r = np.clip(with_next[:-1] / std[:-1] / std[1:], -1, 1)
    stays = sum(
        sign * other_sign * _both_below(now[:-1], then[1:], r)
        for sign, now in ((1, high), (-1, low))
        for other_sign, then in ((1, high), (-1, low))
    )
    crossings = outside[0] + np.sum(1 - outside[:-1] - stays, axis=0)
    share = np.minimum(outside[:, n:].sum(axis=1), 1).mean()
    return float(crossings[:n].sum()), float(crossings[n:].sum()), float(share)


def can_diverge(plant: StoredProblem, K: Array) -> bool:
    """Whether saturated actions leave an unstable mode, or over two that do not decay, and some
    such mode moves no state that has limits on both sides."""
    n, box = len(plant.G), plant.limits()
    free, walled = np.isinf(box[..., n:]).all(axis=(0, 1)), np.isfinite(box[:, -1, :n]).all(axis=0)
    values, shapes = np.linalg.eig(plant.G - (plant.H * free) @ plant.loop(K)[0])
    least = 0.999 if np.sum(abs(values) > 0.999) > 2 else 1 + 1e-7
    unseen = [np.all(abs(shape[walled]) < 1e-9) for shape in shapes.T[abs(values) > least]]
    return any(unseen) and not free.all()


def failed(plant: StoredProblem, K: Array, paths: Array) -> Array:
    """For each path of (s, a) of the clipped loop, (episodes, T+1, n+m)."""
    n, (low, high) = len(plant.G), plant.limits()
    left = ((paths < low) | (paths > high))[..., :n].any(axis=(1, 2))
    at_low, at_high = (paths[..., n:] == limit[:, n:] for limit in (low, high))
    if plant.saturation_fails:
        left |= (at_low | at_high).any(axis=(1, 2))
    if can_diverge(plant, K):
        asked, low, high = -paths[..., :n] @ plant.loop(K)[0].T, low[:, n:], high[:, n:]
        wound = at_low & (asked < low - 4 * abs(low)) | at_high & (asked > high + 4 * abs(high))
        left |= wound[:, int(0.9 * plant.steps) :].any(axis=(1, 2))
        left |= ~np.isfinite(paths[:, -1, :n]).all(axis=1)
    return left


def _both_below(h: Array, k: Array, r: Array) -> Array:
    """The bivariate normal distribution function, by Plackett's integral over the correlation."""
    from scipy.integrate import quad_vec
    from scipy.special import ndtr

    def density(share: float) -> Array:
        angle = share * np.arcsin(r)
        exponent = (h - k * np.sin(angle)) ** 2 / np.cos(angle) ** 2 + k**2
        return np.arcsin(r) * np.exp(-exponent / 2) / (2 * np.pi)

    return ndtr(h) * ndtr(k) + quad_vec(density, 0, 1, epsabs=1e-13, epsrel=0, limit=50)[0]
