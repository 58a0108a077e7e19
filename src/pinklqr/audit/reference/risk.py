"""Constraint violations: their probability in the linear loop, and failures in the clipped one."""

import numpy as np

from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem

MOST_PRODUCTS = 3e10


def has_formula(problem: StoredProblem, noise: StoredNoise) -> bool:
    """Whether `violations` applies to this noise, and can be afforded."""
    n, m = problem.system.H.shape
    products = problem.steps**2 * m * (n + m) * (30 * n + 1000)
    return noise.is_gaussian and "guide" not in noise and products < MOST_PRODUCTS


def violations(problem: StoredProblem, K: Array, noise: StoredNoise) -> tuple[float, float]:
    """The expected number of crossings out of the limits, and the share of saturated steps.

    The first is the sum, over the entries of (s, a), the constraints and a bounded policy, of

        P(outside at 0) + Σ_t P(inside at t, outside at t+1)
    """
    from scipy.special import ndtr

    problem = problem.system
    mean, variance, lag_covariance = _marginals(problem, K, noise)
    std = np.sqrt(np.maximum(variance, 1e-300))
    # Widened, so that an entry without variance that sits on its limit counts as inside.
    limits = watched_limits(problem) + np.array([[[-1e-140]], [[1e-140]]])
    low, high = np.clip((limits - mean) / std, -30, 30)
    correlation = np.clip(lag_covariance / std[:-1] / std[1:], -1, 1)
    outside = ndtr(low) + ndtr(-high)
    stays_inside = sum(
        sign * next_sign * _bivariate_normal_cdf(limit[:-1], next_limit[1:], correlation)
        for sign, limit in ((1, high), (-1, low))
        for next_sign, next_limit in ((1, high), (-1, low))
    )
    crossings = outside[0] + np.sum(1 - outside[:-1] - stays_inside, axis=0)
    saturated = [np.minimum(step, 1).mean() for step in saturations(problem, outside)]
    return float(crossings.sum()), float(max(saturated))


def watched_limits(problem: StoredProblem) -> Array:
    """Those of the limited rows, and then of the feedback where a bounded policy clips it."""
    limits = problem.limited_rows()[1]
    return np.dstack([limits, limits[..., problem.is_action & problem.bounds_policy]])


def saturations(problem: StoredProblem, outside: Array) -> list[Array]:
    """Of values over the watched rows: the sum over the actions, and that over the feedback."""
    rows, feedback = np.split(outside, [len(problem.is_action)], axis=-1)
    return [rows[..., problem.is_action].sum(axis=-1), feedback.sum(axis=-1)]


def _marginals(problem: StoredProblem, gain: Array, noise: StoredNoise) -> list[Array]:
    """Of each of the watched rows z: the mean and variance (T+1, ·), and Cov(z[t+1], z[t]).

    z[t] = F[t] ε + rows (I, −K) r[t], where ε is the episode's noise, with covariance Σ, and r is
    the state without it, with covariance P. Stepping FΣ beside F saves a product per step.
    """
    (K, C, _), (n, m), steps = problem.closed_loop(gain), problem.H.shape, problem.steps
    Sigma = noise.covariance_matrix() * noise.std(problem)[:, None, None] ** 2
    rows, _ = problem.limited_rows()
    feedback = -K if problem.bounds_policy else K[:0]
    to_z = np.vstack([rows @ np.vstack([np.eye(n), -K]), feedback])
    x, mean, P = np.zeros((2, n, m * steps)), problem.s0_mean, problem.s0_cov
    last_F_Sigma, last_P = np.zeros((len(to_z), m * steps)), np.zeros((n, n))
    means, variances, lag_covariances = [], [], []
    for t in range(steps):
        eps: Array = np.zeros((2, m, m, steps))
        eps[0, range(m), range(m), t], eps[1, range(m), range(m)] = 1, Sigma[:, t]
        eps = eps.reshape(2, m, -1)
        limited = problem.with_constraints(np.concatenate([x, eps - K @ x], axis=1).mT).mT
        F, F_Sigma = np.concatenate([limited, feedback @ x], axis=1)
        means.append(to_z @ mean)
        variances.append(np.vecdot(F, F_Sigma) + np.diag(to_z @ P @ to_z.T))
        lag_covariances.append(np.vecdot(F, last_F_Sigma) + np.diag(to_z @ C @ last_P @ to_z.T))
        last_F_Sigma, last_P = F_Sigma, P
        x, mean, P = C @ x + problem.H @ eps, C @ mean, C @ P @ C.T + problem.process_cov
    return [np.array(means), np.array(variances), np.array(lag_covariances)[1:]]


def _bivariate_normal_cdf(h: Array, k: Array, correlation: Array) -> Array:
    """P(X ≤ h, Y ≤ k) for standard normals, by Plackett's integral over the correlation."""
    from scipy.integrate import quad_vec
    from scipy.special import ndtr

    def density(share: float) -> Array:
        angle = share * np.arcsin(correlation)
        exponent = (h - k * np.sin(angle)) ** 2 / np.cos(angle) ** 2 + k**2
        return np.arcsin(correlation) * np.exp(-exponent / 2) / (2 * np.pi)

    return ndtr(h) * ndtr(k) + quad_vec(density, 0, 1, epsabs=1e-13, epsrel=0, limit=50)[0]


def can_fail(problem: StoredProblem, K: Array) -> bool:
    can_terminate = np.isfinite(problem.limited_rows()[1][..., ~problem.is_action]).any()
    return bool(problem.saturation_fails or can_terminate or _can_diverge(problem, K))


def terminated(problem: StoredProblem, paths: Array) -> Array:
    """Which paths of (s, a), (episodes, T+1, n+m), pass the limits of a state or a constraint."""
    values, (low, high) = problem.with_constraints(paths), problem.limited_rows()[1]
    return (((values < low) | (values > high)) & ~problem.is_action).any(axis=(1, 2))


def failed(problem: StoredProblem, K: Array, paths: Array, sensor_noise: Array) -> Array:
    """Which paths of (s, a) of the clipped loop, (episodes, T+1, n+m), count as failures.

    A path fails when it has terminated, when it saturates if `saturation_fails`, or by
    windup: in its last tenth, the feedback asks a saturated action or policy for five times its
    limit. That feedback includes the `sensor_noise`, (episodes, T+1, sensors).
    """
    s, a = np.split(paths, [len(problem.G)], axis=-1)
    a_low, a_high = problem.limits()[..., len(problem.G) :]
    fails, asked = terminated(problem, paths), problem.feedback(K, s, sensor_noise)
    at_low, at_high = (a == a_low), (a == a_high)
    if problem.bounds_policy:
        at_low, at_high = at_low | (asked <= a_low), at_high | (asked >= a_high)
    if problem.saturation_fails:
        fails |= (at_low | at_high).any(axis=(1, 2))
    if _can_diverge(problem, K):
        windup = at_low & (asked < a_low - 4 * abs(a_low))
        windup |= at_high & (asked > a_high + 4 * abs(a_high))
        fails |= windup[:, int(0.9 * problem.steps) :].any(axis=(1, 2))
        fails |= ~np.isfinite(s[:, -1]).all(axis=1)
    return fails


def _can_diverge(problem: StoredProblem, K: Array) -> bool:
    """Whether saturation leaves a growing mode that moves nothing with limits on both sides.

    Three or more modes that do not decay count as growing, as a chain of integrators does.
    """
    problem = problem.system
    rows, limits = problem.limited_rows()
    unlimited = np.isinf(limits[..., problem.is_action]).all(axis=(0, 1))
    bounded = rows[np.isfinite(limits[:, -1]).all(axis=0) & ~problem.is_action]
    feedback = np.diag(unlimited) @ -K @ problem.outputs
    values, modes = np.linalg.eig(problem.G + problem.H @ feedback)
    threshold = 0.999 if np.sum(abs(values) > 0.999) > 2 else 1 + 1e-7
    growing = np.vstack([modes, feedback @ modes]).T[abs(values) > threshold]
    unmoved = abs(growing @ bounded.T) <= 1e-9 * np.linalg.norm(bounded, axis=1)
    return bool(unmoved.all(axis=1).any() and not unlimited.all())
