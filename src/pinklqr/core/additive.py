"""Exact moments, cost and gradient under additive noise. docs/mathematics.md derives them.

x[t] is the part of the state that the noise drove, X[t] = E[x[t] ε[t]ᵀ] and D[t] = E[ε[t] ε[t]ᵀ].
"""

import numpy as np

from pinklqr.core.arrays import Array
from pinklqr.core.covariance import Covariance
from pinklqr.core.loop import Evaluation, Loop, Moments
from pinklqr.core.problem import Problem
from pinklqr.core.stacks import (
    congruence,
    matmul,
    recur,
    recur_backward,
    summed,
    symmetrised,
    trace,
    zeros,
)

CANCELLATION = 1e9


def driven_moments(loop: Loop, covariance: Covariance) -> Moments:
    """E[x xᵀ], X and D for a batch of one."""
    problem = loop.problem
    X = covariance.past(loop.impulse_response(problem.steps))
    variance = covariance.variance()
    S = _state_moments(loop, X, variance, start=0.0)
    return Moments(S[0], X[0], variance[0, :, None] * np.eye(problem.actions))


def _state_moments(loop: Loop, X: Array, variance: Array, start: Array | float) -> Array:
    """S[t+1] = C S Cᵀ + C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ from S[0] = start, (batch, T+1, n, n)."""
    H = loop.problem.H
    half = matmul(loop.C, X[:, :-1])
    half += np.multiply(H / 2, variance[:, :-1, None], out=np.empty_like(half))
    S = zeros(*X.shape[:2], len(H), len(H))
    S[:, 0] = start
    symmetrised(half, H, out=S[:, 1:])
    return recur(congruence, loop.C, S)


def direct_cost(problem: Problem, covariance: Covariance) -> Array:
    """Σ_t γᵗ tr(R D[t]), (batch,): the paper's (13), which no gain changes."""
    per_step = np.multiply(covariance.variance(), np.diag(problem.R), order="C").sum(axis=-1)
    return (per_step * problem.step_weights).sum(axis=-1)


class ExcessCost:
    """The excess cost of one gain, as a linear function of the noise's covariance.

    excess = Σ_t tr(U[t] D[t]) + 2 tr(L[t] X[t]), so a whole sweep shares L, U and h.
    """

    def __init__(self, loop: Loop) -> None:
        weights = loop.problem.step_weights
        self.L, U = loop.action_weights(weights, loop.cost_to_go(weights))
        self.own = np.diagonal(U[0], axis1=1, axis2=2)
        self.h = loop.impulse_response(len(weights))

    def per_action(self, covariance: Covariance) -> Array:
        """What the noise on each action adds, (batch, m)."""
        across_time = np.einsum("bkij,kij->bj", covariance.past_transposed(self.L.mT), self.h[0])
        return np.einsum("btj,tj->bj", covariance.variance(), self.own) + 2 * across_time


def evaluate(loop: Loop, covariance: Covariance) -> Evaluation:
    """The cost less its direct term, and its gradient in K by the adjoint of the recursions.

    ∇J = −2 Σ_t (L[t] M[t] + U[t] X[t]ᵀ + Hᵀ μ[t+1] h[t]ᵀ), with M = E[s sᵀ] and μ = ½ ∂J/∂h.
    """
    problem = loop.problem
    weights = problem.step_weights
    h = loop.impulse_response(problem.steps)
    X = covariance.past(h)
    M = _state_moments(loop, X, covariance.variance(), problem.s0_moment)
    L, U = loop.action_weights(weights, loop.cost_to_go(weights))
    mu = recur_backward(matmul, loop.C, covariance.past_transposed(L.mT))

    gradient = summed(L, M) + summed(U, X.mT)
    gradient += matmul(problem.H.T, summed(mu[:, 1:], h[:, :-1].mT))
    summed_M = _discounted_sum(weights, M)
    through_state = trace(loop.W[:, 0], summed_M)
    # Where the terms cancel down to rounding, a spuriously low cost must not lure the search.
    through_state[trace(abs(loop.W[:, 0]), abs(summed_M)) > CANCELLATION * through_state] = np.inf
    cross = -2 * trace(loop.RK[:, 0].mT, _discounted_sum(weights, X))
    return Evaluation(through_state + cross, through_state, -2 * gradient, *loop.metrics(U, M))


def _discounted_sum(weights: Array, stack: Array) -> Array:
    return (stack if weights[-1] == 1 else stack * weights[:, None, None]).sum(axis=1)
