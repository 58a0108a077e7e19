"""How a closed loop responds to additive noise. docs/mathematics.md derives it.

x[t] is the part of the state that the noise drove, X[t] = E[x[t] ε[t]ᵀ] and D[t] = E[ε[t] ε[t]ᵀ].
Every moment and cost here is a linear function of the noise's covariance.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.powers import decay_steps, lyapunov
from pinklqr._numerics.stacks import (
    accumulate,
    arranged,
    congruence,
    matmul,
    over_time,
    recur,
    summed,
    symmetrised,
    trace,
    zeros,
)
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.noise.covariance import Covariance


def push(loop: ClosedLoop, X: Array, D: Array, out: Array | None = None) -> Array:
    """F = C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ: what the noise adds in S[t+1] = C S[t] Cᵀ + F[t]."""
    H = loop.problem.H
    half = matmul(loop.C, X)
    half += matmul(H / 2, D)
    return symmetrised(half, H, out)


class ForcedResponse:
    """A stable loop forgets, so only the last `remembered` steps of an episode differ in what
    follows them. Sums over the episode keep those steps apart, and lump the earlier ones together.
    Such a stack runs backward: entry i is step T − i, and its last entry is the lump.
    """

    def __init__(self, loop: ClosedLoop, remembered: int | None = None) -> None:
        self.loop, self.problem = loop, loop.problem
        self.remembered = remembered or int(decay_steps(loop.C, loop.problem.steps).max())

    @cached_property
    def h(self) -> Array:
        """X is linear in h where second moments are quadratic, so it needs twice the memory."""
        return self.loop.impulse_response(min(2 * self.remembered, self.problem.horizon))

    def per_step(self, covariance: Covariance) -> Moments:
        """E[x xᵀ] for t ≤ T+1, and X and D for t ≤ T."""
        X, D, n = covariance.past(self.h), covariance.variance(), self.problem.states
        S = zeros(len(X), X.shape[1] + 1, n, n)
        push(self.loop, X, D, out=S[:, 1:])
        return Moments(recur(congruence, self.loop.C, S), X, D)

    def summed(self, covariance: Covariance, whole: bool = False) -> Moments:
        """Σ_t γᵗ of the three moments, each (batch, 1, ·, ·)."""
        X, _ = self._past(covariance)
        return self._sums(X, self._lumped(covariance.variance()), whole)

    def excess(self, covariance: Covariance) -> Array:
        """Σ_t ⟨U[t], D[t]⟩ + 2 ⟨L[t], X[t]⟩, (batch,), so that a whole sweep shares L, U and h."""
        L, U = self.action_weights
        by_h = covariance.past_transposed(L, self.h.shape[1])
        across_time = trace(by_h, self.h[:, : by_h.shape[1]]).sum(axis=1)
        return np.einsum("tij,btij->b", U[0], covariance.variance()) + 2 * across_time

    @cached_property
    def action_weights(self) -> tuple[Array, Array]:
        """γᵗ times the loop's `action_weights` at each step, (batch, T+1, ·, m)."""
        L, U = self.loop.action_weights(self._PH)
        return self._spread_out(L), self._spread_out(U)

    def evaluate(self, covariance: Covariance) -> Evaluation:
        """The cost less its direct term, and its gradient by the adjoint of each step taken."""
        loop, problem, powers = self.loop, self.problem, self.loop.powers
        (X, adjoint), D = self._past(covariance), self._lumped(covariance.variance())
        sums = self._sums(X, D, whole=True, P=self._P)
        final_cost: Array = np.zeros((len(X), 1))
        if self._P_final is not None:
            sources = self._sources(X, D, self._process_weights, slice(-1, None))
            final_cost = trace(problem.Q_final, powers.congruence_sum(sources, self._P_final))
        by_C = powers.gradient()
        to_go = loop.cost_terms(sums)["propagated"] + final_cost + trace(by_C, loop.C) / 2

        powers.by_applied(self.h, adjoint(2 * loop.action_weights(self._PH)[0]))
        by_C += powers.gradient() + 2 * problem.discount * summed(self._PH, X.mT)
        P = over_time(self._P, self._discounts[:-1]) + problem.Q_final
        return loop.evaluation(sums, final_cost, by_C, P, to_go)

    def _past(self, covariance: Covariance) -> tuple[Array, Callable[[Array], Array]]:
        """X, lumped, and the map from a derivative in that to one in h.

        In a long episode only the last steps are followed. The rest come from their summed lags.
        """
        h, count, steps = self.h, self.h.shape[1], self.problem.steps
        early = steps - self.remembered
        if early < 2 * count:
            X = self._lumped(covariance.past(h))
            return X, lambda by_X: covariance.past_transposed(self._spread_out(by_X), count)
        late, weights = covariance.last(self.remembered + count), self.problem.step_weights
        lags = arranged(covariance.summed_lags(weights * (np.arange(steps) < early), count))
        weights = weights[: early - 1 : -1, None, None]
        X = zeros(len(h), self.remembered + 1, *h.shape[2:])
        X[:, :-1] = weights * late.past(h)[:, : count - 1 : -1]
        X[:, -1:] = summed(h[:, : lags.shape[1]], lags)

        def adjoint(by_X: Array) -> Array:
            by_late = zeros(len(h), late.steps, *h.shape[2:])
            by_late[:, : count - 1 : -1] = weights * by_X[:, :-1]
            return late.past_transposed(by_late, count) + matmul(by_X[:, -1:], lags.mT)

        return X, adjoint

    def _sums(self, X: Array, D: Array, whole: bool, P: Array | None = None) -> Moments:
        """Σ_t γᵗ S[t] = Σ_k γᵏ Cᵏ (all sources up to step T − 1 − k) Cᵏᵀ.

        The `whole` has the start and the process noise among its sources.
        """
        X, D, process = (
            accumulate(y[:, ::-1].copy(order="K"))[:, ::-1] for y in (X, D, self._process_weights)
        )
        sources = self._sources(
            X[:, 1:], D[:, 1:], process[:, 1:] * whole, slice(None if whole else 0)
        )
        return Moments(self.loop.powers.congruence_sum(sources, P), X[:, :1], D[:, :1])

    def _sources(self, X: Array, D: Array, process: Array, with_start: slice) -> Array:
        problem = self.problem
        F = push(self.loop, X, D)
        if problem.process_cov.any():
            F += process * problem.process_cov
        if problem.discount < 1:
            F *= problem.discount
        F[:, with_start] += problem.s0_moment
        if problem.discount < 1:
            F *= self._discounts[: F.shape[1], None, None]
        return F

    @cached_property
    def _P(self) -> Array:
        """Cᵏᵀ W Cᵏ."""
        return self.loop.powers.applied(congruence, self.loop.W, self.remembered, transposed=True)

    @cached_property
    def _P_final(self) -> Array | None:
        final, count = self.problem.Q_final, self.remembered + 1
        return (
            self.loop.powers.applied(congruence, final, count, transposed=True)
            if final.any()
            else None
        )

    @cached_property
    def _PH(self) -> Array:
        """P[t+1] H as seen from step t + 1, backward: Σ_{k<i} γᵏ CᵏᵀWCᵏ H + γⁱ Cⁱᵀ Q_final Cⁱ H."""
        H, discounts = self.problem.H, self._discounts[:, None, None]
        PH = zeros(len(self._P), self.remembered + 1, *H.shape)
        np.multiply(matmul(self._P, H), discounts[:-1], out=PH[:, 1:])
        accumulate(PH)
        return PH if self._P_final is None else PH + discounts * matmul(self._P_final, H)

    @cached_property
    def _discounts(self) -> Array:
        return self.problem.discount ** np.arange(self.remembered + 1.0)

    @cached_property
    def _process_weights(self) -> Array:
        return self._lumped(np.ones((1, self.problem.steps, 1, 1)))

    def _lumped(self, y: Array) -> Array:
        """γᵗ y[t], backward, with the early steps lumped."""
        weights, early = self.problem.step_weights, self.problem.steps - self.remembered
        lumped = zeros(len(y), self.remembered + 1, *y.shape[2:])
        lumped[:, -2::-1] = y[:, early:]
        if self.problem.discount < 1:
            lumped[:, -2::-1] *= weights[early:, None, None]
        if early:
            lumped[:, -1:] = over_time(y[:, :early], weights[:early])
        return lumped

    def _spread_out(self, lumped: Array) -> Array:
        """The transpose of `_lumped`."""
        problem, early = self.problem, self.problem.steps - self.remembered
        y = zeros(len(lumped), problem.steps, *lumped.shape[2:])
        y[:, :early], y[:, early:] = lumped[:, -1:], lumped[:, -2::-1]
        if problem.discount < 1:
            y *= problem.step_weights[:, None, None]
        return y


def settled(loop: ClosedLoop, source: Array, lags: Array) -> Evaluation:
    """The limit of `ForcedResponse.evaluate` per step, for one stable gain and no discount.

    X = Σ_k h[k−1] r(k) and S = C S Cᵀ + F + source, for `lags` r (count, m).
    """
    H, h, r = loop.problem.H, loop.impulse_response(len(lags)), lags[1:, None]
    X, D = (h[:, :-1] * r).sum(axis=1, keepdims=True), np.diag(lags[0])[None, None]
    S, P = lyapunov(loop.C, push(loop, X, D) + source), lyapunov(loop.C.mT, loop.W)
    loop.powers.by_applied(h, 2 * loop.action_weights(P @ H)[0] * r)
    by_C = 2 * P @ (loop.C @ S + H @ X.mT) + loop.powers.gradient()
    return loop.evaluation(Moments(S, X, D), 0.0, by_C, P, trace(P, S))
