"""The closed loop: all that an evaluator may know of the system and the gain.

It owns every source of noise other than exploration, and the final cost. Evaluators ask it for its
`disturbance` and `W_final`, and do not read the system's.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, spectral_radius
from pinklqr._numerics.powers import Blocks, Powers
from pinklqr._numerics.stacks import (
    accumulate,
    arranged,
    congruence,
    matmul,
    recur_backward,
    symmetrised,
    trace,
    zeros,
)
from pinklqr.model.system import LinearSystem

CANCELLATION = 1e9  # a cost that is this much smaller than its terms is mostly rounding


class Moments(NamedTuple):
    """Second moments of a state s and the exploration noise ε, as stacks of matrices."""

    state: Array  # S = E[s sᵀ], (…, n, n)
    state_noise: Array  # X = E[s εᵀ], (…, n, m)
    noise: Array  # D = E[ε εᵀ], (…, m, m)


class Evaluation(NamedTuple):
    """The cost of a batch of gains, its gradient, and the Gauss–Newton metric.

    The Hessian in K is roughly 2 · action_metric ⊗ state_metric, in whatever units the plant has.
    """

    cost: Array  # (batch,), leaving out any part that K cannot change
    size: Array  # (batch,), the largest term of that cost, which sets its rounding error
    gradient: Array  # (batch, m, n)
    action_metric: Array  # (batch, m, m)
    state_metric: Array  # (batch, n, n)

    @classmethod
    def joined(cls, batches: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def take(self, gains: Any) -> Evaluation:
        return Evaluation(*(part[gains] for part in self))


class ClosedLoop:
    """s[t+1] = C s + H ε + w, where step t costs γᵗ (sᵀWs + 2 sᵀVε + εᵀRε):

        C = G − HK        W = Q − NK − KᵀNᵀ + KᵀRK        V = N − KᵀR

    The white noise w has the covariance `disturbance`, and s[T+1] costs γᵀ⁺¹ sᵀ `W_final` s.

    The `gains` act on the state, (batch, m, n). K, C, W, V and `disturbance` are stacks of shape
    (batch, 1, ·, ·), whose second axis broadcasts over time; one that all gains share has batch 1.
    The `system` may be in any coordinates.
    """

    def __init__(self, system: LinearSystem, gains: Array) -> None:
        self.system = system
        self.K = arranged(gains[:, None])
        self.C = arranged(system.G - matmul(system.H, self.K))
        self.disturbance = system.process_cov[None, None]
        self.W_final = system.Q_final

    @classmethod
    def of(cls, system: LinearSystem, K: ArrayLike) -> Self:
        """Under one gain as a user gives it, in the user's own coordinates."""
        return cls(system, system.state_gain(K)[None])

    @classmethod
    def on_outputs(cls, system: LinearSystem, gains: Array) -> Self:
        """Under gains (batch, m, p) that act on the system's outputs."""
        return cls(system, gains @ system.outputs)

    def perturbed(self, deltas: Array) -> ClosedLoop:
        """A loop of one gain under K + Δ, for each Δ (batch, m, n)."""
        return ClosedLoop(self.system, self.K[0] + deltas)

    def but(self, **changes: Any) -> ClosedLoop:
        """The same gains on a system with another start, horizon or discount."""
        return ClosedLoop(self.system.but(**changes), self.K[:, 0])

    def deterministic_system(self) -> LinearSystem:
        """The system for the state feedback K, from the mean start and without disturbance."""
        n, m = self.system.H.shape
        zero = np.zeros((n, n))
        return self.system.but(
            s0_cov=zero, process_cov=zero, outputs=np.eye(n), mask=np.ones((m, n))
        )

    @cached_property
    def V(self) -> Array:
        return arranged(self.system.N - matmul(self.K.mT, self.system.R))

    @cached_property
    def W(self) -> Array:
        system = self.system
        return arranged(system.Q - matmul(self.V, self.K) - matmul(self.K.mT, system.N.T))

    @cached_property
    def transition(self) -> Array:
        """[C H], (batch, n, n+m), which takes (s, ε) to the next state."""
        H = np.broadcast_to(self.system.H, (len(self.C), *self.system.H.shape))
        return np.ascontiguousarray(np.dstack([self.C[:, 0], H]))

    @cached_property
    def powers(self) -> Powers:
        return Powers(self.C)

    @cached_property
    def blocks(self) -> Blocks:
        """What gives tr(W S[t]) at each step, for a loop of one gain."""
        return Blocks(self.powers, self.W[0, 0], self.system.steps)

    @cached_property
    def radii(self) -> Array:
        """The spectral radius of each C, and infinity for one that is not finite."""
        finite = np.isfinite(self.C).all(axis=(1, 2, 3))
        return np.where(finite, spectral_radius(np.nan_to_num(self.C[:, 0])), np.inf)

    # Forward in time: means and second moments.

    def impulse_response(self, count: int) -> Array:
        """h[k] = CᵏH, (batch, count, n, m)."""
        return self.powers.applied(matmul, self.system.H, count)

    def mean_paths(self, count: int) -> Array:
        """E[s[t]] = Cᵗ E[s0], (batch, count, n, 1)."""
        return self.powers.applied(matmul, self.system.s0_mean[:, None], count)

    def mean_path(self) -> Array:
        """E[s[t]] = Cᵗ E[s0], (T+1, n), for a loop of one gain."""
        return self.mean_paths(self.system.steps)[0, ..., 0]

    def free_moments(self, start: Array, count: int, share: Array | float = 1.0) -> Array:
        """The Lyapunov recursion without exploration, (batch, count, n, n):

            M[t+1] = C M[t] Cᵀ + disturbance        M[0] = start

        `share` is a factor on the disturbance, for a start that is weighted.
        """
        M = self.powers.applied(congruence, start, count)
        if self.disturbance.any():
            M[:, 1:] += accumulate(
                self.powers.applied(congruence, share * self.disturbance, count - 1)
            )
        return M

    def free_covariances(self) -> Moments:
        """What the start and the disturbance add to the covariance of (s, ε) at each t ≤ T."""
        system = self.system
        X, D = (np.zeros((1, 1, rows, system.actions)) for rows in system.H.shape)
        return Moments(self.free_moments(system.s0_cov, system.steps), X, D)

    def forcing(self, X: Array, D: Array, out: Array | None = None) -> Array:
        """F = C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ, which ε adds to the Lyapunov recursion of E[s sᵀ]."""
        half = matmul(self.C, X)
        half += matmul(self.system.H / 2, D)
        return symmetrised(half, self.system.H, out)

    # Costs.

    def cost_terms(self, moments: Moments) -> dict[str, Array]:
        """The three parts of a step's expected cost, E[sᵀQs + 2 sᵀNa + aᵀRa].

        With the moments that ε drives, `direct` is the paper's Eq. 13, and `propagated` + `cross`
        is its Eq. 14, the noise's cost. There V = −KᵀR, so the cross term has the factor −2, where
        the paper prints +1.
        """
        S, X, D = moments
        return {
            "direct": trace(self.system.R, D),
            "propagated": trace(self.W, S),
            "cross": 2 * trace(self.V, X),
        }

    def discounted(self, costs: Array, last_moment: Array | None = None) -> Array:
        """γᵗ costs[t], (T+1,). Given E[s sᵀ] at T+1, the last step also takes the final cost."""
        costs = self.system.step_weights * costs
        if last_moment is not None and self.W_final.any():
            costs[-1] += np.vdot(self.final_cost_to_go, last_moment)
        return costs

    def noise_free_cost(self) -> Array:
        """γᵗ tr(W M[t]), (T+1,), for a loop of one gain: the paper's Eq. 12."""
        return self.discounted(*self.blocks.free(self.system.s0_moment, self.disturbance[0, 0]))

    def noise_free_totals(self) -> Array:
        """The cost without exploration, ⟨P[0], E[s0 s0ᵀ]⟩ + Σ_t ⟨P[t+1], disturbance⟩, (batch,)."""
        P = self.cost_to_go()
        return trace(P[:, 0], self.system.s0_moment) + trace(P[:, 1:], self.disturbance).sum(1)

    # Backward in time: the cost-to-go and the gradient.

    @property
    def final_cost_to_go(self) -> Array:
        """P[T+1] = γᵀ⁺¹ W_final."""
        return self.system.final_weight

    def cost_to_go(self) -> Array:
        """The backward Lyapunov recursion P[t] = γᵗW + CᵀP[t+1]C, (batch, T+2, n, n)."""
        system = self.system
        P = zeros(len(self.C), system.steps + 1, *self.C.shape[2:])
        np.multiply(self.W, system.step_weights[:, None, None], out=P[:, :-1])
        P[:, -1] = self.final_cost_to_go
        return recur_backward(congruence, self.C, P)

    def action_weights(self, PH: Array) -> tuple[Array, Array]:
        """L = V + γCᵀPH, (…, n, m), and U = R + γHᵀPH, for the next step's cost-to-go P.

        Adding ε to the action in state s adds 2 sᵀLε + εᵀUε to the cost, as seen from that step.
        """
        system = self.system
        L = matmul(system.discount * self.C.mT, PH)
        L += self.V
        return L, matmul(system.discount * system.H.T, PH) + system.R

    def evaluation(
        self, summed: Moments, final_cost: Array | float, by_C: Array, P: Array, to_go: Array
    ) -> Evaluation:
        """The cost less its direct term, and its gradient ∇J = −2 (VᵀS + R Xᵀ) − Hᵀ ∂J/∂C.

        `summed` has the discounted sums of the moments, and `by_C` is ∂J/∂C at fixed W and V. The
        metric needs the whole cost-to-go P, and `to_go` = Σ_t ⟨P[t], S[t]⟩, which says how much of
        P an average step still has before it.
        """
        H, R, (S, X, _) = self.system.H, self.system.R, summed
        terms = self.cost_terms(summed)
        size = terms["propagated"] + final_cost
        # Where the terms cancel down to rounding, a spuriously low cost must not lure the search.
        size[trace(abs(self.W), abs(S)) > CANCELLATION * size] = np.inf
        gradient = -2 * (matmul(self.V.mT, S) + matmul(R, X.mT)) - matmul(H.T, by_C)
        share = np.nan_to_num(to_go / trace(P, S), nan=1.0).clip(0, 1)[..., None, None]
        U = self.action_weights(matmul(share * P, H))[1]
        return Evaluation(*(part[:, 0] for part in (size + terms["cross"], size, gradient, U, S)))

    # Back to the user's coordinates.

    @cached_property
    def to_joint(self) -> Array:
        """The linear map from (z, ε) to the user's (s, a), for a loop of one gain."""
        states, m = self.system.to_states, self.system.actions
        return np.block([[states, np.zeros((len(states), m))], [-self.K[0, 0], np.eye(m)]])

    def joint(self, moments: Moments) -> Array:
        """The second moment of the user's (s, a), (…, n+m, n+m)."""
        S, X, D = moments
        return self.to_joint @ np.block([[S, X], [X.mT, D]]) @ self.to_joint.T


def require_finite(*values: Array | float) -> None:
    """Raise ValueError if a cost or a moment has overflowed."""
    if not all(np.isfinite(value).all() for value in values):
        raise ValueError(
            "The loop overflows within the horizon: its cost, or the square of that, is too large "
            "for floating point. Use a stabilising gain, less noise or a shorter horizon."
        )
