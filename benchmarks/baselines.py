"""What a capable user would write with NumPy, SciPy, JAX and colorednoise, and no pinklqr."""

import colorednoise
import numpy as np
from scipy.optimize import minimize


def autocovariance(beta, length):
    frequencies = np.fft.rfftfreq(length)
    frequencies[0] = frequencies[1]
    power = frequencies**-beta
    weights = power[1:].copy()
    weights[-1] *= 1 if length % 2 else 0.25
    return np.fft.irfft(power, length) * length / (2 * weights.sum())


def recursion_cost(problem, K, r):
    """The O(T) recursion for E[s sᵀ] and E[s εᵀ], for noise with autocovariance r."""
    H, R = problem.H, problem.R
    C, W, RK, HH = problem.G - H @ K, problem.Q + K.T @ R @ K, R @ K, r[0] * H @ H.T
    M, X, h = problem.s0_moment, np.zeros_like(H), H
    cost = len(r) * r[0] * np.trace(R)
    for t in range(len(r)):
        if t:
            X = X + h * r[t]
            h = C @ h
        cost += np.vdot(W, M) - 2 * np.vdot(RK.T, X)
        coupling = C @ X @ H.T
        M = C @ M @ C.T + coupling + coupling.T + HH
    return cost


def scipy_gain(problem, start, beta, sigma):
    r = sigma**2 * autocovariance(beta, problem.steps)
    found = minimize(lambda k: recursion_cost(problem, k.reshape(start.shape), r), start.ravel())
    return found.x.reshape(start.shape), found.fun


def jax_solver(problem, start, iterations=7):
    """A jitted function from autocovariances (cells, T+1) to gains and costs, by damped Newton."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    G, H, Q, R = map(jnp.asarray, (problem.G, problem.H, problem.Q, problem.R))

    def cost(k, r):
        K = k.reshape(start.shape)
        C, W = G - H @ K, Q + K.T @ R @ K

        def step(carry, next_lag):
            M, X, h = carry
            coupling = C @ X @ H.T
            following = C @ M @ C.T + coupling + coupling.T + r[0] * H @ H.T
            now = jnp.vdot(W, M) - 2 * jnp.trace(R @ K @ X) + r[0] * jnp.trace(R)
            return (following, X + h * next_lag, C @ h), now

        first = (jnp.asarray(problem.s0_moment), jnp.zeros_like(H), H)
        return jax.lax.scan(step, first, jnp.roll(r, -1))[1].sum()

    def solve(r):
        def newton(_, k):
            direction = jnp.linalg.solve(jax.hessian(cost)(k, r), jax.grad(cost)(k, r))
            trials = k - jnp.array([1.0, 0.5, 0.1])[:, None] * direction
            return trials[jnp.argmin(jax.vmap(cost, (0, None))(trials, r))]

        k = jax.lax.fori_loop(0, iterations, newton, jnp.asarray(start.ravel()))
        return k, cost(k, r)

    solver = jax.jit(jax.vmap(solve))
    return lambda r: jax.block_until_ready(solver(r))


def episode_costs(problem, K, beta, episodes, seed):
    noise = colorednoise.powerlaw_psd_gaussian(
        beta, (episodes, problem.actions, problem.steps), random_state=seed
    )
    states, costs = np.tile(problem.s0_mean, (episodes, 1)), np.zeros(episodes)
    for t in range(problem.steps):
        actions = noise[..., t] - states @ K.T
        costs += np.einsum("ei,ei->e", states @ problem.Q, states)
        costs += np.einsum("ei,ei->e", actions @ problem.R, actions)
        states = states @ problem.G.T + actions @ problem.H.T
    return costs
