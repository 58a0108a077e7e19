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
`EpisodeSums` is the fast kernel for their sums and gradient.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.powers import decay_steps, lyapunov, propagate
from pinklqr._numerics.stacks import (
    accumulate,
    arranged,
    congruence,
    matmul,
    over_time,
    recur,
    summed,
    trace,
    zeros,
)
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


def evaluate_filtered(loop: ClosedLoop, decay: Array, variances: Array) -> Evaluation:
    """As `EpisodeSums.evaluate` for AR(1) noise, in O(log T) products however slow the loop.

    Its shaping filter, ε[t+1] = a ε[t] + white noise, makes ε a further state. So (s, ε) obeys a
    Lyapunov recursion without exploration. `decay` is a, (batch, 1), and `variances` are those of
    ε[0] and ε[1], (batch, 2, m).
    """
    system, (n, m), a = loop.system, loop.system.H.shape, decay[..., None, None]
    first, second = np.split(variances[..., None] * np.eye(m), 2, axis=1)

    def joint(*blocks: Array | float) -> Array:
        M = zeros(len(loop.C), 1, n + m, n + m)
        M[..., :n, :n], M[..., :n, n:], M[..., n:, :n], M[..., n:, n:] = blocks
        return M

    gamma, root = system.discount, np.sqrt(system.discount)
    C, W = joint(loop.C, system.H, 0, a * np.eye(m)), joint(loop.W, loop.V, loop.V.mT, 0)
    start, push = joint(system.s0_moment, 0, 0, first), joint(loop.disturbance, 0, 0, second)
    push[..., n:, n:] -= a**2 * first
    final = joint(loop.W_final, 0, 0, 0)
    both = propagate(root * C, W, final, start, system.steps, gamma * push, gamma)
    S, by_C, P, last = (
        part[..., :n, :n] for part in (both.summed, root * both.by_C, both.by_start, both.last)
    )
    final_cost = trace(loop.W_final, last)
    to_go = trace(loop.W, S) + final_cost + trace(by_C, loop.C) / 2
    sums = Moments(S, both.summed[..., :n, n:], both.summed[..., n:, n:])
    return loop.evaluation(sums, final_cost, by_C, P, to_go)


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


# The kernel: sums of the moments over an episode, and their gradient.
#
# Unrolling the Lyapunov recursion gives the sum without any S[t]:
#
#     Σ_t γᵗ S[t] = Σ_k γᵏ Cᵏ (E[s0 s0ᵀ] + Σ_{t<T−k} γᵗ⁺¹ (F[t] + disturbance)) Cᵏᵀ
#
# In a stable loop Cᵏ decays, so k stops at `tail`, and only the last `tail` steps differ in what
# follows them. A *lumped* stack keeps those apart and sums the earlier ones. It runs backward:
# entry i is step T − i, and the last entry is the sum. `by_x` is the cost's derivative in x.


class EpisodeSums:
    """For a batch of gains, each of whose powers Cᵏ is negligible from k = `tail` on."""

    def __init__(self, loop: ClosedLoop, tail: int | None = None) -> None:
        self.loop, self.system = loop, loop.system
        self.tail = tail or int(decay_steps(loop.C, loop.system.steps).max())

    @cached_property
    def h(self) -> Array:
        """The impulse response. X is linear in it where S is quadratic, so it is twice as long."""
        return self.loop.impulse_response(min(2 * self.tail, self.system.horizon))

    @cached_property
    def action_weights(self) -> tuple[Array, Array]:
        """L[t] = γᵗV + CᵀP[t+1]H and U[t] = γᵗR + HᵀP[t+1]H, each (batch, T+1, ·, m)."""
        L, U = self.loop.action_weights(self._PH)
        return self._unlumped(L), self._unlumped(U)

    def moments(self, covariance: Covariance, whole: bool = False) -> Moments:
        """Σ_t γᵗ of S, X and D, each (batch, 1, ·, ·).

        S is what the noise drives or, if `whole`, what the start and the disturbance drive too.
        """
        X, _ = self._lumped_X(covariance)
        return self._sums(X, self._lumped(covariance.variance()), whole)

    def driven(self, covariance: Covariance) -> Array:
        """Σ_t of the second moment of the user's (s, a) that one noise drives, for γ = 1.

        Those are A x + B ε, so it takes only the rows A Cᵏ, which all noises share.
        """
        X, D = map(
            _sums_up_to, (self._lumped_X(covariance)[0], self._lumped(covariance.variance()))
        )
        (A, B), (following, response) = self._to_joint, self._joint_powers
        half = matmul(following, X[:, 1:]) + matmul(response, D[:, 1:] / 2)
        half = summed(half, response.mT)[0, 0] + (A @ X[0, 0] + B @ D[0, 0] / 2) @ B.T
        return half + half.T

    @property
    def _to_joint(self) -> list[Array]:
        return np.split(self.loop.to_joint, [self.system.states], axis=1)

    @cached_property
    def _joint_powers(self) -> tuple[Array, Array]:
        """A Cᵏ⁺¹ and A CᵏH, for k < tail."""
        rows = self.loop.powers.applied(
            matmul, self._to_joint[0].T, self.tail + 1, transposed=True
        ).mT
        return arranged(rows[:, 1:]), matmul(arranged(rows[:, :-1]), self.system.H)

    def evaluate(self, covariance: Covariance) -> Evaluation:
        """The cost less its direct term, and its gradient by the adjoint of each operation."""
        loop, powers = self.loop, self.loop.powers
        (X, adjoint), D = self._lumped_X(covariance), self._lumped(covariance.variance())
        sums = self._sums(X, D, whole=True, P=self._P)
        final_cost: Array = np.zeros((len(X), 1))
        if self._P_final is not None:
            sources = self._sources(X, D, self._lumped_ones, with_start=slice(-1, None))
            final_cost = trace(loop.W_final, powers.congruence_sum(sources, self._P_final))
        by_C = powers.gradient()  # through the powers in the sum
        to_go = loop.cost_terms(sums)["propagated"] + final_cost + trace(by_C, loop.C) / 2

        # Through h in X, and through the C in F.
        powers.by_applied(self.h, adjoint(2 * loop.action_weights(self._PH)[0]))
        by_C += powers.gradient() + 2 * self.system.discount * summed(self._PH, X.mT)
        P = over_time(self._P, self._discounts[:-1]) + loop.W_final
        return loop.evaluation(sums, final_cost, by_C, P, to_go)

    def _lumped_X(self, covariance: Covariance) -> tuple[Array, Callable[[Array], Array]]:
        """X, lumped, and its adjoint: the map from a derivative in X to one in h.

        In a long episode only the last steps are followed. The rest come from their summed lags.
        """
        h, count, steps = self.h, self.h.shape[1], self.system.steps
        early = steps - self.tail
        if early < 2 * count:
            X = self._lumped(covariance.cross_moment(h))
            return X, lambda by_X: covariance.cross_moment_transposed(self._unlumped(by_X), count)
        late, weights = covariance.last(self.tail + count), self.system.step_weights
        lags = arranged(covariance.summed_lags(weights * (np.arange(steps) < early), count))
        weights = weights[: early - 1 : -1, None, None]
        X = zeros(len(h), self.tail + 1, *h.shape[2:])
        X[:, :-1] = weights * late.cross_moment(h)[:, : count - 1 : -1]
        X[:, -1:] = summed(h[:, : lags.shape[1]], lags)

        def adjoint(by_X: Array) -> Array:
            by_late = zeros(len(h), late.steps, *h.shape[2:])
            by_late[:, : count - 1 : -1] = weights * by_X[:, :-1]
            return late.cross_moment_transposed(by_late, count) + matmul(by_X[:, -1:], lags.mT)

        return X, adjoint

    def _sums(self, X: Array, D: Array, whole: bool, P: Array | None = None) -> Moments:
        """`moments`, from lumped X and D. Given P[k] = CᵏᵀWCᵏ, it records the adjoint as well."""
        X, D, weights = map(_sums_up_to, (X, D, self._lumped_ones))
        with_start = slice(None if whole else 0)
        sources = self._sources(X[:, 1:], D[:, 1:], weights[:, 1:] * whole, with_start)
        return Moments(self.loop.powers.congruence_sum(sources, P), X[:, :1], D[:, :1])

    def _sources(self, X: Array, D: Array, weights: Array, with_start: slice) -> Array:
        """γᵏ (γ F[k] + γ weights[k] · disturbance), with γᵏ E[s0 s0ᵀ] for the k `with_start`."""
        loop, discount = self.loop, self.system.discount
        F = loop.forcing(X, D)
        if loop.disturbance.any():
            F += weights * loop.disturbance
        if discount < 1:
            F *= discount
        F[:, with_start] += self.system.s0_moment
        if discount < 1:
            F *= self._discounts[: F.shape[1], None, None]
        return F

    @cached_property
    def _P(self) -> Array:
        """Cᵏᵀ W Cᵏ for k < tail."""
        return self.loop.powers.applied(congruence, self.loop.W, self.tail, transposed=True)

    @cached_property
    def _P_final(self) -> Array | None:
        """Cᵏᵀ W_final Cᵏ for k ≤ tail, or None without a final cost."""
        if not (loop := self.loop).W_final.any():
            return None
        return loop.powers.applied(congruence, loop.W_final, self.tail + 1, transposed=True)

    @cached_property
    def _PH(self) -> Array:
        """P[t+1] H as seen from step t + 1, backward: Σ_{k<i} γᵏ CᵏᵀWCᵏ H + γⁱ Cⁱᵀ W_final Cⁱ H."""
        H, discounts = self.system.H, self._discounts[:, None, None]
        PH = zeros(len(self._P), self.tail + 1, *H.shape)
        np.multiply(matmul(self._P, H), discounts[:-1], out=PH[:, 1:])
        accumulate(PH)
        return PH if self._P_final is None else PH + discounts * matmul(self._P_final, H)

    @cached_property
    def _discounts(self) -> Array:
        return self.system.discount ** np.arange(self.tail + 1.0)

    @cached_property
    def _lumped_ones(self) -> Array:
        return self._lumped(np.ones((1, self.system.steps, 1, 1)))

    def _lumped(self, y: Array) -> Array:
        """γᵗ y[t], lumped: (batch, tail + 1, ·, ·)."""
        weights, early = self.system.step_weights, self.system.steps - self.tail
        lumped = zeros(len(y), self.tail + 1, *y.shape[2:])
        lumped[:, -2::-1] = y[:, early:]
        if self.system.discount < 1:
            lumped[:, -2::-1] *= weights[early:, None, None]
        if early:
            lumped[:, -1:] = over_time(y[:, :early], weights[:early])
        return lumped

    def _unlumped(self, lumped: Array) -> Array:
        """The transpose of `_lumped`: (batch, T+1, ·, ·)."""
        system, early = self.system, self.system.steps - self.tail
        y = zeros(len(lumped), system.steps, *lumped.shape[2:])
        y[:, :early], y[:, early:] = lumped[:, -1:], lumped[:, -2::-1]
        if system.discount < 1:
            y *= system.step_weights[:, None, None]
        return y


def _sums_up_to(lumped: Array) -> Array:
    """Entry i is the sum over the steps up to T − i."""
    return accumulate(lumped[:, ::-1].copy(order="K"))[:, ::-1]
