"""The cost and its gradient as the paper's double sum over the impulse response h[k] = CᵏH:

    Σ_t γᵗ S[t] = Σ_{k,v≥1} M[k, v] h[k−1] D h[v−1]ᵀ        Σ_t γᵗ X[t] = Σ_{k≥1} M[k, 0] h[k−1] D

where E[ε[t] ε[u]ᵀ] = c(t, u) D and M[k, v] = Σ_t γᵗ c(t−k, t−v). M does not depend on the gain, and
only the rows of h that the cost or the policy sees are needed. So the pending actions of a delay
add little work, where `EpisodeSums` would carry them in an n × n matrix per step.
"""

from functools import cached_property

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.powers import propagate
from pinklqr._numerics.stacks import matmul, trace, zeros
from pinklqr.model.loop import ClosedLoop, Evaluation, Moments
from pinklqr.model.system import LinearSystem
from pinklqr.noise.covariance import Covariance

MOST_LAGS = 2048  # M has their square
FEWEST_UNSEEN = 8  # states; with fewer, `EpisodeSums` is as fast


def seen_states(system: LinearSystem) -> Indices:
    """Those that have a cost, or that the policy measures."""
    return np.flatnonzero(np.vstack([system.Q, system.Q_final, system.outputs]).any(axis=0))


def has_unseen_states(system: LinearSystem) -> bool:
    """Whether they are so many that the double sum is the faster way."""
    return system.states - len(seen_states(system)) >= FEWEST_UNSEEN


class DoubleSum:
    """For one noise, given by its `covariance`, at any factor on σ."""

    def __init__(self, system: LinearSystem, covariance: Covariance) -> None:
        self.system, self.covariance, self.seen = system, covariance, seen_states(system)
        lags = covariance.lags[0]
        self.channel = int(lags[0].argmax())
        self.D = lags[0] / (lags[0].max() or 1.0)
        one_color = np.allclose(lags, np.outer(lags[:, self.channel], self.D), rtol=1e-14, atol=0)
        self._factors_out = one_color and covariance.mixing is None

    def applies(self, tail: int) -> bool:
        """To this noise, and a loop whose Cᵏ has decayed by k = `tail`."""
        return self._factors_out and min(2 * tail, self.system.steps) <= MOST_LAGS

    @cached_property
    def c_last(self) -> Array:
        """c(T−k, T−v) at [k, v]. It is zero before the start."""
        steps, size = self.system.steps, min(self.system.steps, MOST_LAGS) + 1
        last = self.covariance.last(min(steps, size)).matrix(self.channel)
        return np.pad(last[::-1, ::-1], (0, size - len(last)))

    @cached_property
    def M(self) -> Array:
        """Each diagonal is a running sum of `c_last`, after the steps that come before those."""
        from scipy.linalg import toeplitz

        system, size = self.system, len(self.c_last)
        weights = np.pad(system.step_weights[::-1], (0, 1))[:size]
        M = self.c_last * np.minimum.outer(weights, weights)
        for k in reversed(range(size - 1)):
            M[k, :-1] += M[k + 1, 1:]
        if size < system.steps:
            c, every = self.channel, system.step_weights
            at_once = self.covariance.channel_variance()[0, :, c] @ every
            lags = np.append(at_once, self.covariance.summed_lags(every, size - 1)[0, :, c, c])
            M += toeplitz(np.pad(lags, (0, size - len(lags))) - M[0])
        if system.discount < 1:
            M *= np.maximum.outer(*[system.discount ** np.arange(size)] * 2)
        return M

    def evaluate(self, loop: ClosedLoop, factors: Array, tail: int) -> Evaluation:
        """As `EpisodeSums.evaluate`, for a batch of gains with a factor on σ each."""
        system, seen, (n, m) = self.system, self.seen, self.system.H.shape
        count, gamma = min(2 * tail, system.steps), system.discount
        block = np.s_[..., seen[:, None], seen]
        h, D = loop.impulse_response(count), factors[:, None, None, None] ** 2 * self.D[:, None]
        y = np.ascontiguousarray(h.mT[..., seen])  # (batch, count, m, seen)

        def over_lags(weights: Array) -> tuple[Array, Array]:
            """Σ_v weights[k, v] D y[v], and the sum of its products with y[k]."""
            weighted = D * (weights @ y.reshape(len(y), count, -1)).reshape(y.shape)
            rows = y.reshape(len(y), 1, -1, len(seen))
            return weighted, rows.mT @ weighted.reshape(rows.shape)

        push = gamma * loop.disturbance if loop.disturbance.any() else None
        start = np.broadcast_to(system.s0_moment, loop.C.shape)
        root = np.sqrt(gamma)
        free = propagate(root * loop.C, loop.W, loop.W_final, start, system.steps, push, gamma)
        S, X, final_cost = free.summed, zeros(len(y), 1, n, m), trace(loop.W_final, free.last)

        with_noise = self.M[1 : count + 1, 0, None, None] * D
        weighted, driven = over_lags(self.M[1 : count + 1, 1 : count + 1])
        S[block] += driven
        X[:, 0, seen] = np.sum(with_noise * y, axis=1).mT
        by_y = matmul(weighted, loop.W[block]) + with_noise * loop.V[:, :, seen].mT
        if loop.W_final.any():
            weighted, last = over_lags(self.c_last[:count, :count])
            final_cost += trace(loop.final_cost_to_go[block], last)
            by_y += weighted @ loop.final_cost_to_go[block]

        by_h = zeros(*h.shape)
        by_h.mT[..., seen] = 2 * by_y
        loop.powers.by_applied(h, by_h)
        by_C = root * free.by_C + loop.powers.gradient()
        sums = Moments(S, X, self.M[0, 0] * D * np.eye(m))
        to_go = trace(loop.W, S) + final_cost + trace(by_C, loop.C) / 2
        return loop.evaluation(sums, final_cost, by_C, free.by_start, to_go)
