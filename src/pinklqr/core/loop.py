"""The closed loop under a batch of gains, and what does not depend on the noise."""

from typing import NamedTuple

import numpy as np

from pinklqr.core.arrays import Array
from pinklqr.core.problem import Problem
from pinklqr.core.stacks import arranged, congruence, matmul, powers, recur_backward, trace, zeros


class Evaluation(NamedTuple):
    """What the optimiser needs to know of a batch of gains.

    The Hessian in K is roughly 2 · action_metric ⊗ state_metric, in whatever units the plant has.
    """

    cost: Array  # (batch,), leaving out any part that K cannot change
    size: Array  # (batch,), the largest term of that cost, which sets its rounding error
    gradient: Array  # (batch, m, n)
    action_metric: Array  # (batch, m, m)
    state_metric: Array  # (batch, n, n)


class Moments(NamedTuple):
    """Second moments of a state and the noise, per step: (T+1, n, n), (T+1, n, m), (T+1, m, m)."""

    state: Array
    state_noise: Array
    noise: Array


class Loop:
    """C = G − HK and W = Q + KᵀRK for gains K (batch, m, n), as stacks (batch, 1, ·, ·)."""

    def __init__(self, problem: Problem, K: Array) -> None:
        self.problem = problem
        self.K = arranged(K[:, None])
        self.RK = matmul(problem.R, self.K)
        self.C = arranged(problem.G - matmul(problem.H, self.K))
        self.W = arranged(problem.Q + matmul(self.K.mT, self.RK))

    def impulse_response(self, steps: int) -> Array:
        """h[k] = CᵏH, (batch, steps, n, m)."""
        return powers(matmul, self.C, self.problem.H, steps)

    def free_moments(self, start: Array, steps: int) -> Array:
        """Cᵗ start Cᵗᵀ, (batch, steps, n, n)."""
        return powers(congruence, self.C, start, steps)

    def noise_free_cost(self) -> Array:
        """γᵗ tr(W Cᵗ E[s0 s0ᵀ] Cᵗᵀ), (batch, T+1): the paper's (12)."""
        problem = self.problem
        return problem.step_weights * trace(
            self.W, self.free_moments(problem.s0_moment, problem.steps)
        )

    def cost_to_go(self, weights: Array, final: Array | float = 0.0) -> Array:
        """P[t] = weights[t] W + CᵀP[t+1]C down from `final`, (batch, len(weights) + 1, n, n)."""
        P = zeros(len(self.C), len(weights) + 1, *self.C.shape[2:])
        np.multiply(self.W, weights[:, None, None], out=P[:, :-1])
        P[:, -1] = final
        return recur_backward(congruence, self.C, P)

    def action_weights(self, weights: Array, P: Array) -> tuple[Array, Array]:
        """L[t] = HᵀP[t+1]C − γᵗRK, (batch, T+1, m, n), and U[t] = γᵗR + HᵀP[t+1]H.

        Adding ε to the action at step t in state s adds 2 εᵀL[t]s + εᵀU[t]ε to the cost.
        """
        H, discount = self.problem.H, weights[:, None, None]
        HP = matmul(H.T, P[:, 1:])
        L = matmul(HP, self.C)
        L -= np.multiply(discount, self.RK, out=HP.copy(order="K"))
        U = matmul(HP, H)
        U += discount * self.problem.R
        return L, U

    def metrics(self, U: Array, M: Array) -> tuple[Array, Array]:
        """One Kronecker product close to Σ_t U[t] ⊗ M[t], the Gauss–Newton half Hessian."""
        size = trace(np.linalg.inv(self.problem.R), U)
        return U.sum(axis=1) / size.sum(axis=1)[:, None, None], np.einsum("bt,btij->bij", size, M)


def require_finite(*values: Array | float) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise ValueError(
            "The loop overflows within the horizon: its cost, or the square of that, is too large "
            "for floating point. Use a stabilising gain, less noise or a shorter horizon."
        )
