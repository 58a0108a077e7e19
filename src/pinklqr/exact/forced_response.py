"""The moments that additive noise drives, and what they cost: the paper's Eq. 13 and Eq. 14.

The closed loop has C = G − HK, W = Q − NK − KᵀNᵀ + KᵀRK and V = N − KᵀR (`model/loop.py`).
Let x[t] be the part of the state that the noise ε drove, and h[k] = CᵏH the impulse response:

    D[t] = E[ε[t] ε[t]ᵀ]
    X[t] = E[x[t] ε[t]ᵀ] = Σ_{k=1..t} h[k−1] E[ε[t−k] ε[t]ᵀ]
    S[t] = E[x[t] x[t]ᵀ]        S[t+1] = C S[t] Cᵀ + F[t]  from zero, the Lyapunov recursion

with F = C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ. The noise's cost is then

    Σ_t γᵗ tr(R D[t])                           Eq. 13, direct
    Σ_t γᵗ (tr(W S[t]) + 2 tr(VᵀX[t]))          Eq. 14, propagated + cross

The paper has N = 0, and prints the cross term's factor −2 as +1. Unrolling the recursion gives its
double sum. All are linear in the noise's covariance. docs/mathematics.md derives them, and
`episode_sums.py` has the fast kernel for their sums and gradient.
"""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.powers import lyapunov
from pinklqr._numerics.stacks import congruence, recur, trace, zeros
from pinklqr.exact.episode_sums import EpisodeSums
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.noise.covariance import Covariance


class ForcedResponse:
    """The response of a loop of one gain to additive noise. A `covariance` is a batch of noises."""

    def __init__(self, loop: ClosedLoop) -> None:
        self.loop, self.sums = loop, EpisodeSums(loop)

    def moments(self, covariance: Covariance) -> Moments:
        """S[t] for t ≤ T+1, and X[t] and D[t] for t ≤ T, each (batch, time, ·, ·)."""
        loop, n = self.loop, self.loop.system.states
        X, D = covariance.cross_moment(self.sums.h), covariance.variance()
        F = zeros(len(X), X.shape[1] + 1, n, n)
        loop.forcing(X, D, out=F[:, 1:])
        return Moments(recur(congruence, loop.C, F), X, D)

    def noise_cost(self, covariance: Covariance) -> dict[str, Array]:
        """The terms of Eq. 13 and Eq. 14 at each step, (T+1,), for one noise."""
        loop, X, D = self.loop, covariance.cross_moment(self.sums.h), covariance.variance()
        propagated = loop.blocks.forced(loop.transition[0], X[0], D[0])
        return {
            "direct": loop.discounted(trace(loop.system.R, D)[0]),
            "propagated": loop.discounted(*propagated),
            "cross": loop.discounted(2 * np.tensordot(X[0].mT, loop.V[0, 0].T)),
        }

    def excess(self, covariance: Covariance) -> Array:
        """Eq. 13 + Eq. 14 for each noise, (batch,), as Fig. 4 has it. The cost-to-go P replaces S:

            excess = Σ_t tr(U[t] D[t]) + 2 tr(L[t]ᵀ X[t])
            U[t] = γᵗR + HᵀP[t+1]H        L[t] = γᵗV + CᵀP[t+1]H

        L, U and h do not depend on the noise, so a whole sweep shares them.
        """
        (L, U), h = self.sums.action_weights, self.sums.h
        # X is linear in h, so Σ_t tr(LᵀX) is h against the transposed map of L.
        lag_weights = covariance.cross_moment_transposed(L, h.shape[1])
        across_steps = trace(lag_weights, h[:, : lag_weights.shape[1]]).sum(axis=1)
        return np.einsum("tij,btij->b", U[0], covariance.variance()) + 2 * across_steps


def evaluate_steady_state(loop: ClosedLoop, lags: Array) -> Evaluation:
    """The cost per step, less its direct term, and its gradient, for one stable gain and γ = 1.

    For noise with the autocovariance `lags` r (count, m), the recursion's fixed point is the
    Lyapunov equation S = C S Cᵀ + F + disturbance, with X = Σ_k h[k−1] r(k) and D = r(0).
    """
    H, h, r = loop.system.H, loop.impulse_response(len(lags)), lags[1:, None]
    X, D = (h[:, :-1] * r).sum(axis=1, keepdims=True), np.diag(lags[0])[None, None]
    S = lyapunov(loop.C, loop.forcing(X, D) + loop.disturbance)
    P = lyapunov(loop.C.mT, loop.W)
    loop.powers.by_applied(h, 2 * loop.action_weights(P @ H)[0] * r)
    by_C = 2 * P @ (loop.C @ S + H @ X.mT) + loop.powers.gradient()
    return loop.evaluation(Moments(S, X, D), 0.0, by_C, P, trace(P, S))
