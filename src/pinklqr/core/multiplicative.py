"""Exact moments, cost and gradient under parameter noise, a = −(K + Δ) s.

Redrawn every step, the second moments obey a closed recursion. Held for k steps, they are
polynomials of degree 2k in each entry of Δ, which k+1 Gauss–Hermite nodes integrate exactly.
Gains and Δ here act on the state: (m, n).
"""

from collections.abc import Iterator

import numpy as np

from pinklqr.core.arrays import Array
from pinklqr.core.batches import BATCH_NUMBERS
from pinklqr.core.loop import Evaluation, Loop, Moments
from pinklqr.core.noise import ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stacks import arranged, congruence, matmul, powers, trace

QUADRATURE_WORK = 6 * 10**8  # nodes × (T+1) × n²: seconds, not minutes
LONGEST_HOLD = 500  # beyond it, nodes that matter have weights too small for floating point


def node_count(problem: Problem, noise: ParameterNoise, points: int) -> int:
    return int(points ** int(np.count_nonzero(noise.std(problem))))


def is_affordable(problem: Problem, noise: ParameterNoise) -> bool:
    hold = noise.hold(problem)
    if hold == 1 or not noise.std(problem).any():
        return True
    work = node_count(problem, noise, hold + 1) * problem.steps * problem.states**2
    return hold <= LONGEST_HOLD and work <= QUADRATURE_WORK


def require_affordable(problem: Problem, noise: ParameterNoise, what: str) -> None:
    if not is_affordable(problem, noise):
        raise ValueError(
            f"{what} needs the exact cost, which is out of reach for parameter noise on "
            f"{np.count_nonzero(noise.std(problem))} entries held for {noise.hold(problem)} "
            "steps. Redraw it more often (resample_every 1 is exact at any size), or perturb "
            "fewer entries."
        )


def quadrature(
    problem: Problem, noise: ParameterNoise, points: int, numbers_per_node: int
) -> Iterator[tuple[Array, Array]]:
    """Batches of nodes Δ (nodes, m, n) and weights (nodes, 1, 1, 1), `points` per entry."""
    from scipy.special import roots_hermitenorm

    std = noise.std(problem)
    rows, columns = np.nonzero(std)
    z, w = roots_hermitenorm(points if len(rows) else 1)
    count = node_count(problem, noise, points)
    size = max(1, BATCH_NUMBERS // numbers_per_node)
    for first in range(0, count, size):
        node = np.arange(first, min(first + size, count))
        digits = node[:, None] // points ** np.arange(len(rows)) % points
        delta = np.zeros((len(node), *std.shape))
        delta[:, rows, columns] = z[digits] * std[rows, columns]
        yield delta @ problem.outputs, (w / w.sum())[digits].prod(axis=1)[:, None, None, None]


def _holds(problem: Problem, noise: ParameterNoise) -> list[slice]:
    hold = noise.hold(problem)
    return [slice(t, min(t + hold, problem.steps)) for t in range(0, problem.steps, hold)]


def _nodes(problem: Problem, noise: ParameterNoise, steps: int) -> Iterator[tuple[Array, Array]]:
    return quadrature(problem, noise, steps + 1, (steps + 1) * problem.states**2)


def moments(problem: Problem, K: Array, noise: ParameterNoise) -> Moments:
    """E[s sᵀ], E[s εᵀ] and E[ε εᵀ] per step, where ε = −Δ s."""
    n, m = problem.H.shape
    M = np.zeros((problem.steps + 1, n, n))
    X, D = np.zeros((problem.steps, n, m)), np.zeros((problem.steps, m, m))
    M[0] = problem.s0_moment
    if noise.hold(problem) == 1:
        C, H, E = problem.G - problem.H @ K, problem.H, problem.outputs
        variance = noise.std(problem) ** 2
        for t in range(problem.steps):
            D[t] = np.diag(variance @ (E @ M[t] * E).sum(axis=1))
            M[t + 1] = C @ M[t] @ C.T + H @ D[t] @ H.T
        return Moments(M[:-1], X, D)

    for held in _holds(problem, noise):
        steps = held.stop - held.start
        for delta, weight in _nodes(problem, noise, steps):
            given = Loop(problem, K + delta).free_moments(weight * M[held.start], steps + 1)
            stacked = arranged(delta[:, None])
            crossed = matmul(given[:, :-1], stacked.mT)
            M[held.start + 1 : held.stop + 1] += given[:, 1:].sum(axis=0)
            X[held] -= crossed.sum(axis=0)
            D[held] += matmul(stacked, crossed).sum(axis=0)
    return Moments(M[:-1], X, D)


def step_costs(problem: Problem, K: Array, second: Moments) -> Array:
    """γᵗ (tr(W E[s sᵀ]) − 2 tr(RK E[s εᵀ]) + tr(R E[ε εᵀ])), (T+1,)."""
    RK = problem.R @ K
    through_state = trace(problem.Q + K.T @ RK, second.state)
    through_noise = trace(problem.R, second.noise) - 2 * trace(RK.T, second.state_noise)
    return problem.step_weights * (through_state + through_noise)


def means(problem: Problem, K: Array, noise: ParameterNoise) -> tuple[Array, Array]:
    """E[s[t]] (T+1, n) and E[ε[t]] (T+1, m).

    k steps into a hold they are E[Φ] and −E[ΔΦ] times the mean at its start, Φ = (G − H(K + Δ))ᵏ.
    """
    hold, (n, m) = noise.hold(problem), problem.H.shape
    to_state, to_noise = np.zeros((hold + 1, n, n)), np.zeros((hold + 1, m, n))
    for delta, weight in quadrature(problem, noise, hold // 2 + 1, (hold + 1) * n**2):
        Phi = powers(matmul, Loop(problem, K + delta).C, weight * np.eye(n), hold + 1)
        to_state += Phi.sum(axis=0)
        to_noise -= matmul(arranged(delta[:, None]), Phi).sum(axis=0)
    starts = [problem.s0_mean]
    for _ in _holds(problem, noise)[1:]:
        starts.append(to_state[-1] @ starts[-1])
    states, added = (
        np.concatenate([mapping[:-1] @ start for start in starts])[: problem.steps]
        for mapping in (to_state, to_noise)
    )
    return states, added


def evaluate(problem: Problem, K: Array, noise: ParameterNoise) -> Evaluation:
    """The cost of one gain and its gradient, −2 Σ_t E[L[t] s sᵀ], as a batch of one."""
    second = moments(problem, K, noise)
    loop = Loop(problem, K[None])
    backward = _backward_each_step if noise.hold(problem) == 1 else _backward_by_quadrature
    gradient, U = backward(loop, noise, second.state)
    cost = step_costs(problem, K, second).sum(keepdims=True)
    return Evaluation(cost, cost, gradient[None], *loop.metrics(U[None], second.state[None]))


def _backward_each_step(loop: Loop, noise: ParameterNoise, M: Array) -> tuple[Array, Array]:
    """P[t] = γᵗW + CᵀP[t+1]C + Eᵀ diag(σ²ᵀ diag U[t]) E, where E is `outputs`."""
    problem = loop.problem
    C, W, H, E = loop.C[0, 0], loop.W[0, 0], problem.H, problem.outputs
    weights, variance = problem.step_weights, noise.std(problem) ** 2
    P = np.zeros((problem.steps + 1, *C.shape))
    for t in reversed(range(problem.steps)):
        own = np.diag(weights[t] * problem.R + H.T @ P[t + 1] @ H)
        P[t] = weights[t] * W + C.T @ P[t + 1] @ C + E.T * (own @ variance) @ E
    L, U = loop.action_weights(weights, P[None])
    return -2 * (L[0] @ M).sum(axis=0), U[0]


def _backward_by_quadrature(loop: Loop, noise: ParameterNoise, M: Array) -> tuple[Array, Array]:
    problem, K = loop.problem, loop.K[0, 0]
    weights = problem.step_weights
    gradient, mean_U = np.zeros_like(K), np.zeros((problem.steps, len(K), len(K)))
    later = np.zeros_like(problem.G)  # the expected cost-to-go after this hold
    for held in reversed(_holds(problem, noise)):
        steps = held.stop - held.start
        earlier = np.zeros_like(later)
        for delta, weight in _nodes(problem, noise, steps):
            given = Loop(problem, K + delta)
            P = given.cost_to_go(weights[held], later)
            L, U = given.action_weights(weights[held], P)
            moment = given.free_moments(weight * M[held.start], steps)
            gradient -= 2 * matmul(L, moment).sum(axis=(0, 1))
            mean_U[held] += (weight * U).sum(axis=0)
            earlier += (weight * P[:, :1]).sum(axis=(0, 1))
        later = earlier
    return gradient, mean_U


def require_affordable_spread(problem: Problem, noise: ParameterNoise) -> None:
    n, hold = problem.states, noise.hold(problem)
    per_node = problem.steps * n**2 + (problem.steps // hold) * n**6 // 20
    if (
        node_count(problem, noise, 2 * hold + 1) * per_node > QUADRATURE_WORK
        or 2 * hold > LONGEST_HOLD
    ):
        raise ValueError(
            "The exact spread under this parameter noise is out of reach, and a sample's spread "
            "would not be trustworthy. Perturb fewer entries, or redraw more often."
        )


def cost_variance(problem: Problem, K: Array, noise: ParameterNoise) -> float:
    """Var J, from the first two moments of the random matrix P in J = s0ᵀ P s0.

    Over one hold vec P = p + A vec P′, with A = Φᵀ ⊗ Φᵀ, and P′ is independent of p and A.
    """
    n, weights = problem.states, problem.step_weights
    mean, covariance = np.zeros(n * n), np.zeros((n * n, n * n))
    for held in reversed(_holds(problem, noise)):
        steps = held.stop - held.start
        # Sums are taken about the value at Δ = 0, so that a small variance keeps its digits.
        later = mean.reshape(n, n)
        centre = Loop(problem, K[None]).cost_to_go(weights[held], later)[0, 0].ravel()
        shift, square = np.zeros_like(mean), np.zeros_like(covariance)
        for delta, weight in quadrature(problem, noise, 2 * steps + 1, (steps + 1) * n**2 + n**4):
            given, w = Loop(problem, K + delta), weight.ravel()
            P = given.cost_to_go(weights[held], later)[:, 0].reshape(len(w), -1) - centre
            shift += w @ P
            square += P.T * w @ P
            if covariance.any():
                back = np.linalg.matrix_power(given.C[:, 0].mT, steps)
                A = np.einsum("bij,bkl->bikjl", back, back).reshape(len(w), n * n, n * n)
                square += np.tensordot(w, congruence(A, covariance), 1)
        mean, covariance = centre + shift, square - np.outer(shift, shift)

    # Given P: E[J] = tr(P M) and Var J = 2 tr(PΣPΣ) + 4 μᵀPΣPμ, for s0 ~ N(μ, Σ).
    M, Sigma = problem.s0_moment, problem.s0_cov
    second = covariance + np.outer(mean, mean)
    given_P = 2 * np.vdot(second, np.kron(Sigma, 2 * M - Sigma))
    return float(M.ravel() @ covariance @ M.ravel() + given_P)


def mean_square_growth(problem: Problem, K: Array, noise: ParameterNoise) -> float:
    """The spectral radius of E[Φ ⊗ Φ], with Φ the transition over one hold."""
    n, hold, std = problem.states, noise.resample_every, noise.std(problem)
    if hold is None:
        raise ValueError("Parameter noise drawn once has no steady state. Set resample_every.")
    nodes = 1 if hold == 1 else node_count(problem, noise, hold + 1)
    if nodes * n**4 > QUADRATURE_WORK or n > 50 or hold > LONGEST_HOLD:
        raise ValueError("The long run under this parameter noise is out of reach at this size.")
    if hold == 1:
        C = problem.G - problem.H @ K
        pushed = np.einsum("ai,bi->abi", problem.H, problem.H).reshape(n * n, -1)
        seen = np.einsum("jc,jd->jcd", problem.outputs, problem.outputs).reshape(-1, n * n)
        operator = np.kron(C, C) + pushed @ std**2 @ seen
    else:
        operator = np.zeros((n * n, n * n))
        for delta, weight in quadrature(problem, noise, hold + 1, n**2):
            Phi = np.linalg.matrix_power(Loop(problem, K + delta).C[:, 0], hold)
            operator += np.einsum("bij,bkl->ikjl", weight[:, 0] * Phi, Phi).reshape(n * n, -1)
    return (
        float(np.abs(np.linalg.eigvals(operator)).max()) if np.isfinite(operator).all() else np.inf
    )
