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


def episode_maps(problem, K):
    """s[t] and a[t] as linear maps of ξ = (s0, the noise on action 1, on action 2, …)."""
    n, m, steps = problem.states, problem.actions, problem.steps
    identity = np.eye(n + m * steps)
    state = identity[:n]
    for t in range(steps):
        action = identity[n + t :: steps] - np.atleast_2d(K) @ problem.outputs @ state
        yield state, action
        state = problem.G @ state + problem.H @ action


def dense_cost(problem, K, covariances):
    """The mean per step and the variance of J, with the episode as one quadratic form."""
    forms = [
        problem.discount**t * (s.T @ problem.Q @ s + a.T @ problem.R @ a)
        for t, (s, a) in enumerate(episode_maps(problem, K))
    ]
    Sigma = block_diag(problem.s0_cov, *covariances)
    mu = np.pad(problem.s0_mean, (0, len(Sigma) - problem.states))
    N = sum(forms)
    per_step = np.array([np.trace(form @ Sigma) + mu @ form @ mu for form in forms])
    return per_step, 2 * np.trace(N @ Sigma @ N @ Sigma) + 4 * mu @ N @ Sigma @ N @ mu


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
    first = second = 0.0
    for picks in itertools.product(range(len(nodes)), repeat=draws * len(free[0])):
        delta = np.zeros((draws, *std.shape))
        delta[:, *free] = nodes[list(picks)].reshape(draws, -1) * std[free]
        Phi, P = np.eye(problem.states), 0
        for t in range(problem.steps):
            gain = (K + delta[t // hold]) @ problem.outputs
            P = P + problem.discount**t * Phi.T @ (problem.Q + gain.T @ problem.R @ gain) @ Phi
            Phi = (problem.G - problem.H @ gain) @ Phi
        PS, mu = P @ problem.s0_cov, problem.s0_mean
        mean = np.trace(PS) + mu @ P @ mu
        weight = np.prod(weights[list(picks)] / weights.sum())
        first += weight * mean
        second += weight * (mean**2 + 2 * np.trace(PS @ PS) + 4 * mu @ PS @ P @ mu)
    return first, second - first**2
