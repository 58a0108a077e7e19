"""Whether a sample mean of the cost can be trusted.

Under parameter noise a rare draw makes the loop unstable, and such draws can dominate the mean
without ever turning up in the sample. So they are searched for, not waited for.
"""

from math import sqrt

import numpy as np

from pinklqr.core.arrays import Array
from pinklqr.core.noise import Noise, ParameterNoise
from pinklqr.core.problem import Problem

RADII = 8
SEARCHES = 4  # per radius
ASCENT_STEPS = 8
LARGEST_BIAS = 0.5  # standard errors that unseen draws may add
LARGEST_SHARE = 0.25  # of a sample's variance that one episode may hold


def is_trustworthy(problem: Problem, K: Array, noise: Noise, costs: Array) -> bool:
    """Whether these costs' mean and standard error hold. K acts on the state."""
    largest = np.abs(costs - costs.mean()).max()
    return summary_is_trustworthy(problem, K, noise, len(costs), costs.var(ddof=1), largest)


def summary_is_trustworthy(
    problem: Problem, K: Array, noise: Noise, episodes: int, variance: float, largest: float
) -> bool:
    """The same from a sample's variance and its largest deviation from the mean.

    Under additive noise the cost has light tails, so the answer is always yes.
    """
    if not isinstance(noise, ParameterNoise) or not noise.std(problem).any():
        return True
    if largest**2 > LARGEST_SHARE * variance * episodes:
        return False
    return unseen_cost(problem, K, noise, episodes) <= LARGEST_BIAS * sqrt(variance / episodes)


@np.errstate(all="ignore")
def unseen_cost(problem: Problem, K: Array, noise: ParameterNoise, episodes: int) -> float:
    """Roughly what draws too rare for this many episodes add to the mean.

    For radii r, in standard deviations, it climbs to the costliest draw z with |z| = r. The draws
    beyond it have probability Φ(−r), so they add about ∫ (J(z) − J(0)) φ(r) dr. The cost is a
    polynomial of degree 2(T+1), so the integrand peaks below r = √(2(T+1)).
    """
    nearest = sqrt(2 * np.log(max(episodes, 100))) - 0.5
    rings = np.geomspace(nearest, nearest + sqrt(2 * problem.steps), RADII)
    radii = rings.repeat(SEARCHES)
    shape = noise.draw(problem, np.random.default_rng(0), 1).shape[1:]
    z: Array = np.random.default_rng(0).standard_normal((len(radii), *shape))
    z[::2] = z[::2, :1]  # half of the searches start from one Δ held throughout
    z[2::4] = -z[::4]
    base = _cost_and_gradient(problem, K, noise, 0 * z[:1])[0]
    rise = np.zeros(RADII)
    for _ in range(ASCENT_STEPS):
        length = np.sqrt((z**2).sum(axis=(1, 2, 3)))
        z *= (radii / np.where(length > 0, length, 1.0))[:, None, None, None]
        cost, z = _cost_and_gradient(problem, K, noise, z)
        if not np.isfinite(cost).all():
            return np.inf
        z /= np.where(cost > 0, cost, 1.0)[:, None, None, None]
        rise = np.maximum(rise, (cost - base).reshape(RADII, SEARCHES).max(axis=1))
    return float(np.trapezoid(rise * np.exp(-(rings**2) / 2), rings) / sqrt(2 * np.pi))


def _cost_and_gradient(
    problem: Problem, K: Array, noise: ParameterNoise, z: Array
) -> tuple[Array, Array]:
    """E[J | Δ = σ z] and its gradient in z, for z of shape (searches, draws, m, p)."""
    H, R, std, hold = problem.H, problem.R, noise.std(problem), noise.hold(problem)
    weights = problem.step_weights
    gains = K + (z * std) @ problem.outputs
    M = [np.broadcast_to(problem.s0_moment, (len(z), *problem.G.shape))]
    for t in range(problem.horizon):
        C = problem.G - H @ gains[:, t // hold]
        M.append(C @ M[-1] @ C.mT)
    P, gradient = np.zeros(M[0].shape), np.zeros_like(gains)
    for t in reversed(range(problem.steps)):
        gain = gains[:, t // hold]
        C = problem.G - H @ gain
        gradient[:, t // hold] += 2 * (weights[t] * R @ gain - H.T @ P @ C) @ M[t]
        P = weights[t] * (problem.Q + gain.mT @ R @ gain) + C.mT @ P @ C
    return (P * M[0]).sum(axis=(1, 2)), gradient @ problem.outputs.T * std
