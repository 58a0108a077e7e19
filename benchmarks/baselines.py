"""What a capable user would write with NumPy, SciPy, JAX and colorednoise, and no pinklqr."""

import colorednoise
import numpy as np
from scipy.linalg import block_diag, toeplitz
from scipy.optimize import minimize
from scipy.special import roots_hermitenorm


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


def adjoint_gain(problem, start, r):
    """BFGS on `recursion_cost`, with the gradient from one pass back over time."""
    H, R, steps = problem.H, problem.R, len(r)

    def cost_and_gradient(k):
        K = k.reshape(start.shape)
        C, W, RK = problem.G - H @ K, problem.Q + K.T @ R @ K, R @ K
        path, cost = [(problem.s0_moment, 0 * H, H)], steps * r[0] * np.trace(R)
        for t in range(1, steps):
            M, X, h = path[-1]
            half = C @ (M @ C.T / 2 + X @ H.T) + r[0] / 2 * H @ H.T
            path.append((half + half.T, X + h * r[t], C @ h))
        P, by_X, by_h, gradient = 0 * W, 0 * H, 0 * H, 0 * K
        for (M, X, h), lag in zip(path[::-1], np.roll(r, -1)[::-1], strict=True):
            cost += np.vdot(W, M) - 2 * np.vdot(RK.T, X)
            gradient += 2 * (RK @ M - R @ X.T) - H.T @ (2 * P @ (C @ M + H @ X.T) + by_h @ h.T)
            by_h = C.T @ by_h + lag * by_X
            P, by_X = W + C.T @ P @ C, by_X + 2 * (C.T @ P @ H - RK.T)
        return cost, gradient.ravel()

    return minimize(cost_and_gradient, start.ravel(), jac=True).fun


def _jax_cost(problem, shape):
    """`recursion_cost` as a scan, of a flat gain and r."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    G, H, Q, R = map(jnp.asarray, (problem.G, problem.H, problem.Q, problem.R))

    def cost(k, r):
        K = k.reshape(shape)
        C, W = G - H @ K, Q + K.T @ R @ K

        def step(carry, next_lag):
            M, X, h = carry
            coupling = C @ X @ H.T
            following = C @ M @ C.T + coupling + coupling.T + r[0] * H @ H.T
            now = jnp.vdot(W, M) - 2 * jnp.trace(R @ K @ X) + r[0] * jnp.trace(R)
            return (following, X + h * next_lag, C @ h), now

        first = (jnp.asarray(problem.s0_moment), jnp.zeros_like(H), H)
        return jax.lax.scan(step, first, jnp.roll(r, -1))[1].sum()

    return cost


def jax_bfgs(problem, start, r):
    """A function that runs SciPy's BFGS on a compiled cost and gradient, and returns the cost."""
    import jax

    both = jax.jit(jax.value_and_grad(_jax_cost(problem, start.shape)))
    jax.block_until_ready(both(start.ravel(), r))

    def objective(k):
        cost, gradient = both(k, r)
        return (float(cost), np.asarray(gradient)) if np.isfinite(cost) else (1e300, 0 * k)

    # Its first step has length 1, and overflows, unless it is told the cost's scale.
    scale = objective(start.ravel())[0]
    options = {"hess_inv0": np.eye(start.size) / scale, "gtol": 1e-7 * scale}
    return lambda: minimize(objective, start.ravel(), jac=True, options=options).fun


def jax_solver(problem, start, iterations=7):
    """A jitted function from autocovariances (cells, T+1) to gains and costs, by damped Newton."""
    import jax
    import jax.numpy as jnp

    cost = _jax_cost(problem, start.shape)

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


def quadratic_form(problem, K):
    """N such that J = ξᵀNξ, for ξ = (s0, ε) with ε in the order (step, action)."""
    (n, m), steps = problem.H.shape, problem.steps
    state, rows = np.eye(n, n + m * steps), []
    roots = [np.linalg.cholesky(weight).T for weight in (problem.Q, problem.R)]
    for t in range(steps):
        action = np.eye(m, n + m * steps, n + m * t) - K @ state
        rows += [roots[0] @ state, roots[1] @ action]
        state = problem.G @ state + problem.H @ action
    rows = np.vstack(rows)
    return rows.T @ rows


def offset_moments(problem, form, r, offset):
    """E[J] and E[J²] from a centred start, for a buffer that is entered at this offset."""
    t = offset + np.arange(problem.steps)
    noise = toeplitz(r[: problem.steps]) * np.equal.outer(t // len(r), t // len(r))
    product = form @ block_diag(problem.s0_cov, np.kron(noise, np.eye(problem.actions)))
    return np.trace(product), 2 * np.vdot(product, product.T) + np.trace(product) ** 2


def quadrature_cost(problem, K, sigma):
    """E[J] for one action and two states under K + Δ, with Δ drawn once per episode."""
    z, weights = roots_hermitenorm(problem.steps + 1)
    gains = K + sigma * np.stack(np.meshgrid(z, z), axis=-1).reshape(-1, 1, 2)
    C, W = problem.G - problem.H @ gains, problem.Q + gains.mT @ problem.R @ gains
    M, cost = np.outer(weights, weights).reshape(-1, 1, 1) / (2 * np.pi) * problem.s0_moment, 0
    for _ in range(problem.steps):
        cost += np.vdot(W, M)
        M = C @ M @ C.mT
    return cost
