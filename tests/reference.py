"""Slow, plain implementations that share no code with the package."""

import itertools

import colorednoise
import numpy as np
from scipy.linalg import block_diag


class _OneCoefficient(np.random.RandomState):
    """Makes colorednoise, which is linear in its normals, return one column of its map."""

    def __init__(self, call, index):
        super().__init__(0)
        self.call, self.index = call, index

    def normal(self, scale, size):
        self.call -= 1
        return scale * (np.arange(size[-1]) == self.index) * (self.call == -1)


def colored_covariance(beta, length, fmin=0.0):
    """The covariance of one draw, read off colorednoise's own linear map."""
    columns = [
        colorednoise.powerlaw_psd_gaussian(beta, length, fmin, _OneCoefficient(call, index))
        for call in (0, 1)
        for index in range(length // 2 + 1)
    ]
    return np.transpose(columns) @ columns


def buffered_covariance(beta, length, steps, offset=0):
    stream = block_diag(*[colored_covariance(beta, length)] * ((offset + steps) // length + 1))
    return stream[offset : offset + steps, offset : offset + steps]


def ou_covariance(theta, dt, steps):
    """Stable-Baselines3's update, applied to each unit normal in turn."""
    x, rows = np.zeros(steps), []
    for normal in np.eye(steps):
        x = x + theta * (0 - x) * dt + np.sqrt(dt) * normal
        rows.append(x)
    return np.array(rows) @ np.transpose(rows)


def episode_maps(problem, K, mixing=None, last=False):
    """s[t] and a[t] as linear maps of ξ = (s0, channel 1 of the noise, channel 2, …, w[0], …).

    w is there only if the problem has process noise, and likewise v[0], … after it. With `last`,
    s[T+1] follows, with no action.
    """
    n, m, steps = problem.states, problem.actions, problem.steps
    first_w = n + m * steps
    first_v, p = first_w + n * steps * problem.process_cov.any(), len(problem.outputs)
    identity = np.eye(first_v + p * steps * problem.sensor_cov.any())
    state, applied, lag = identity[:n], 0 * identity[:m], problem.actuator_lag[:, None]
    pending = [applied] * problem.action_delay
    for t in range(steps):
        noise = identity[n + t : first_w : steps]
        noise = noise if mixing is None else mixing[t] @ noise
        v = identity[first_v + p * t :][:p] if problem.sensor_cov.any() else 0
        action = noise - np.atleast_2d(K) @ (problem.outputs @ state + v)
        yield state, action
        pending.append(action)
        applied = lag * applied + (1 - lag) * pending.pop(0)
        state = problem.G @ state + problem.H @ applied
        if problem.process_cov.any():
            state = state + identity[first_w + n * t :][:n]
    if last:
        yield state, None


def sources(problem, covariances):
    """The covariance of ξ."""
    w = [problem.process_cov] * problem.steps if problem.process_cov.any() else []
    v = [problem.sensor_cov] * problem.steps if problem.sensor_cov.any() else []
    return block_diag(problem.s0_cov, *covariances, *w, *v)


def dense_cost(problem, K, covariances, mixing=None):
    """The mean per step and the variance of J, with the episode as one quadratic form."""
    *steps, (end, _) = episode_maps(problem, K, mixing, last=True)
    Q, N, R = problem.Q, problem.N, problem.R
    forms = [
        problem.discount**t * (s.T @ Q @ s + s.T @ N @ a + a.T @ N.T @ s + a.T @ R @ a)
        for t, (s, a) in enumerate(steps)
    ]
    forms[-1] += problem.discount**problem.steps * end.T @ problem.Q_final @ end
    Sigma = sources(problem, covariances)
    mu = np.pad(problem.s0_mean, (0, len(Sigma) - problem.states))
    A = sum(forms)
    per_step = np.array([np.vdot(form, Sigma) + mu @ form @ mu for form in forms])
    return per_step, 2 * np.trace(A @ Sigma @ A @ Sigma) + 4 * mu @ A @ Sigma @ A @ mu


def papers_cost(problem, K, covariances, cross_factor=-2):
    """The paper's (12) to (14), as its triple sum. It prints the cross factor as +1."""
    G, H, Q, R = problem.G, problem.H, problem.Q, problem.R
    C = [np.linalg.matrix_power(G - H @ K, k) for k in range(problem.steps)]
    W, total = Q + K.T @ R @ K, 0.0

    def expectation(Z, t, u):
        return sum(Z[j, j] * covariance[t, u] for j, covariance in enumerate(covariances))

    for t in range(problem.steps):
        total += np.trace(C[t].T @ W @ C[t] @ problem.s0_moment) + expectation(R, t, t)
        for i in range(1, t + 1):
            total += cross_factor * expectation(H.T @ C[t - i].T @ K.T @ R, i - 1, t)
            for j in range(1, t + 1):
                total += expectation(H.T @ C[t - j].T @ W @ C[t - i] @ H, j - 1, i - 1)
    return total


def parameter_moments(problem, K, std, hold):
    """The mean and variance of J, by quadrature over every draw of the episode at once."""
    draws = -(-problem.steps // hold)
    nodes, weights = np.polynomial.hermite_e.hermegauss(2 * hold + 1)
    free = np.nonzero(std)
    joint = np.block([[problem.Q, problem.N], [problem.N.T, problem.R]])
    first = second = 0.0
    for picks in itertools.product(range(len(nodes)), repeat=draws * len(free[0])):
        delta = np.zeros((draws, *std.shape))
        delta[:, *free] = nodes[list(picks)].reshape(draws, -1) * std[free]
        gains = [(K + delta[t // hold]) @ problem.outputs for t in range(problem.steps)]
        # s[t] as a linear map of (s0, w[0], w[1], …).
        s, A = np.eye(problem.states, problem.states * (problem.steps + 1)), 0
        for t, gain in enumerate(gains):
            both = np.vstack([s, -gain @ s])
            A = A + problem.discount**t * both.T @ joint @ both
            s = (problem.G - problem.H @ gain) @ s + np.eye(*s.shape, (t + 1) * problem.states)
        A = A + problem.discount**problem.steps * s.T @ problem.Q_final @ s
        P, PS = A, A @ block_diag(problem.s0_cov, *[problem.process_cov] * problem.steps)
        mu = np.pad(problem.s0_mean, (0, len(A) - problem.states))
        mean = np.trace(PS) + mu @ P @ mu
        weight = np.prod(weights[list(picks)] / weights.sum())
        first += weight * mean
        second += weight * (mean**2 + 2 * np.trace(PS @ PS) + 4 * mu @ PS @ P @ mu)
    return first, second - first**2


def dense_sinusoids(problem, K, size, length=None):
    """Each sinusoid's cost and covariance, from the episode as one linear map."""
    quiet = problem.but(s0_mean=0, s0_cov=0, process_cov=None)
    maps = np.array([np.vstack(pair)[:size] for pair in episode_maps(quiet, K)])
    t, costs, covariances = np.arange(problem.steps), [], []
    for f in np.fft.rfftfreq(length or problem.steps):
        for scale in np.diag(problem.action_scale):
            channels = [s**2 * np.cos(2 * np.pi * f * (t - t[:, None])) for s in scale]
            costs.append(dense_cost(quiet, K, channels)[0].sum())
            covariances.append(np.mean(maps @ sources(quiet, channels) @ maps.mT, axis=0))
    return np.array(costs), np.array(covariances)
