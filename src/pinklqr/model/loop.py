"""The closed loop: all that an evaluator may know of the problem and the gain."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, spectral_radius
from pinklqr._numerics.powers import Powers
from pinklqr._numerics.stacks import (
    accumulate,
    arranged,
    congruence,
    matmul,
    recur_backward,
    trace,
    zeros,
)
from pinklqr.model.problem import Problem

CANCELLATION = 1e9


class Moments(NamedTuple):
    """Second moments of a state and the noise ε, as stacks (…, n, n), (…, n, m) and (…, m, m)."""

    state: Array
    state_noise: Array
    noise: Array


class Evaluation(NamedTuple):
    """What the optimiser needs to know of a batch of gains.

    The Hessian in K is roughly 2 · action_metric ⊗ state_metric, in whatever units the plant has.
    """

    cost: Array  # (batch,), leaving out any part that K cannot change
    size: Array  # (batch,), the largest term of that cost, which sets its rounding error
    gradient: Array  # (batch, m, n)
    action_metric: Array  # (batch, m, m)
    state_metric: Array  # (batch, n, n)


class ClosedLoop:
    """s[t+1] = C s + H ε + w, where step t costs γᵗ (sᵀWs + 2 sᵀVε + εᵀRε):

        C = G − HK        W = Q − NK − KᵀNᵀ + KᵀRK        V = N − KᵀR

    The gains act on the state, (batch, m, n), and K, C, W and V are stacks (batch, 1, ·, ·).
    `problem` may be in coordinates z other than the user's, with s = `to_states` · z.
    """

    def __init__(self, problem: Problem, gains: Array, to_states: Array | None = None) -> None:
        self.problem, self.to_states = problem, to_states
        self.K = arranged(gains[:, None])
        self.C = arranged(problem.G - matmul(problem.H, self.K))

    @classmethod
    def of(cls, problem: Problem, K: ArrayLike) -> Self:
        """One gain as a user gives it, in the user's own coordinates."""
        return cls(problem, problem.state_gain(K)[None])

    @cached_property
    def V(self) -> Array:
        return arranged(self.problem.N - matmul(self.K.mT, self.problem.R))

    @cached_property
    def W(self) -> Array:
        problem = self.problem
        return arranged(problem.Q - matmul(self.V, self.K) - matmul(self.K.mT, problem.N.T))

    @cached_property
    def powers(self) -> Powers:
        return Powers(self.C)

    @cached_property
    def radii(self) -> Array:
        """The spectral radius of each C, and infinity for one that is not finite."""
        finite = np.isfinite(self.C).all(axis=(1, 2, 3))
        return np.where(finite, spectral_radius(np.nan_to_num(self.C[:, 0])), np.inf)

    def perturbed(self, deltas: Array) -> "ClosedLoop":
        """A loop of one gain under K + Δ, for each Δ (batch, m, n)."""
        return ClosedLoop(self.problem, self.K[0] + deltas)

    def impulse_response(self, count: int) -> Array:
        """h[k] = CᵏH, (batch, count, n, m)."""
        return self.powers.applied(matmul, self.problem.H, count)

    def mean_path(self) -> Array:
        """Cᵗ E[s0], (T+1, n), for a loop of one gain."""
        return self.mean_paths()[0, ..., 0]

    def mean_paths(self) -> Array:
        return self.powers.applied(matmul, self.problem.s0_mean[:, None], self.problem.steps)

    @cached_property
    def transition(self) -> Array:
        """[C H], (batch, n, n+m), which takes (s, ε) to the next state."""
        H = np.broadcast_to(self.problem.H, (len(self.C), *self.problem.H.shape))
        return np.ascontiguousarray(np.dstack([self.C[:, 0], H]))

    def free_moments(self, start: Array, count: int, share: Array | float = 1.0) -> Array:
        """M[t+1] = C M Cᵀ + process_cov from `start`, (batch, count, n, n): no exploration.

        `share` is a factor on the process noise, for a start that is weighted.
        """
        M = self.powers.applied(congruence, start, count)
        if self.problem.process_cov.any():
            pushes = self.powers.applied(congruence, share * self.problem.process_cov, count - 1)
            M[:, 1:] += accumulate(pushes)
        return M

    def cost_to_go(self) -> Array:
        """P[t] = γᵗW + CᵀP[t+1]C down from γᵀ⁺¹ Q_final, (batch, T+2, n, n)."""
        problem = self.problem
        P = zeros(len(self.C), problem.steps + 1, *self.C.shape[2:])
        np.multiply(self.W, problem.step_weights[:, None, None], out=P[:, :-1])
        P[:, -1] = problem.final_weight
        return recur_backward(congruence, self.C, P)

    def action_weights(self, PH: Array) -> tuple[Array, Array]:
        """L = V + γCᵀPH, (…, n, m), and U = R + γHᵀPH, for the next step's cost-to-go P.

        Adding ε to the action in state s adds 2 sᵀLε + εᵀUε to the cost, as seen from that step.
        """
        problem = self.problem
        L = matmul(problem.discount * self.C.mT, PH)
        L += self.V
        return L, matmul(problem.discount * problem.H.T, PH) + problem.R

    def cost_terms(self, moments: Moments) -> dict[str, Array]:
        """The three parts of E[sᵀQs + 2 sᵀNa + aᵀRa]: the paper's (13) and (14)."""
        return {
            "direct": trace(self.problem.R, moments.noise),
            "propagated": trace(self.W, moments.state),
            "cross": 2 * trace(self.V, moments.state_noise),
        }

    def over_steps(self, costs: Array, last_moment: Array | None = None) -> Array:
        """Costs per step (T+1,), discounted. The last one takes the final cost of s[T+1]."""
        costs = self.problem.step_weights * costs
        if last_moment is not None and self.problem.Q_final.any():
            costs[-1] += np.vdot(self.problem.final_weight, last_moment)
        return costs

    def noise_free_cost(self) -> Array:
        """γᵗ tr(W M[t]), (T+1,), for a loop of one gain: the paper's (12)."""
        M = self.free_moments(self.problem.s0_moment, self.problem.steps + 1)
        return self.over_steps(trace(self.W, M[:, :-1])[0], M[0, -1])

    def noise_free_totals(self) -> Array:
        """The sum of those for each gain, (batch,)."""
        P, problem = self.cost_to_go(), self.problem
        return trace(P[:, 0], problem.s0_moment) + trace(P[:, 1:], problem.process_cov).sum(axis=1)

    def evaluation(
        self, summed: Moments, final_cost: Array | float, by_C: Array, P: Array, to_go: Array
    ) -> Evaluation:
        """From the discounted sums of the moments, and the derivative of J through C alone.

        ∇J = −2 (VᵀS + R Xᵀ) − Hᵀ ∂J/∂C. P is the whole cost-to-go, and `to_go` is
        Σ_t ⟨P[t], S[t]⟩, which says how much of P an average step still has before it.
        """
        H, R, (S, X, _) = self.problem.H, self.problem.R, summed
        terms = self.cost_terms(summed)
        size = terms["propagated"] + final_cost
        # Where the terms cancel down to rounding, a spuriously low cost must not lure the search.
        size[trace(abs(self.W), abs(S)) > CANCELLATION * size] = np.inf
        gradient = -2 * (matmul(self.V.mT, S) + matmul(R, X.mT)) - matmul(H.T, by_C)
        share = np.nan_to_num(to_go / trace(P, S), nan=1.0).clip(0, 1)[..., None, None]
        U = self.action_weights(matmul(share * P, H))[1]
        return Evaluation(*(part[:, 0] for part in (size + terms["cross"], size, gradient, U, S)))

    def in_states(self, path: Array) -> Array:
        """A path (…, n) in the user's coordinates."""
        return path if self.to_states is None else path @ self.to_states.T

    @cached_property
    def onto(self) -> Array:
        """The linear map from (z, ε) to the user's (s, a), for a loop of one gain."""
        n, m = self.problem.H.shape
        states = np.eye(n) if self.to_states is None else self.to_states
        return np.block([[states, np.zeros((n, m))], [-self.K[0, 0], np.eye(m)]])

    def joint(self, moments: Moments) -> Array:
        """The moment of the user's (s, a), (…, n+m, n+m)."""
        S, X, D = moments
        return self.onto @ np.block([[S, X], [X.mT, D]]) @ self.onto.T


def require_finite(*values: Array | float) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise ValueError(
            "The loop overflows within the horizon: its cost, or the square of that, is too large "
            "for floating point. Use a stabilising gain, less noise or a shorter horizon."
        )
