"""tr(W S[t]) along a Lyapunov recursion S[t+1] = C S[t] Cᵀ + F[t], without forming each S[t].

By baby and giant steps: S is formed only where a block of B steps begins. j steps into a block,

    tr(W S[t+j]) = ⟨P[j], S[t]⟩ + Σ_{l<j} ⟨P[j−1−l], F[t+l]⟩        P[j] = CʲᵀW Cʲ

That takes about √T products of n × n matrices in place of T.
"""

from math import isqrt

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.powers import Powers
from pinklqr._numerics.stacks import congruence, matmul, recur, trace, zeros


class Blocks:
    """For one C, given by its `powers`. Each method gives tr(W S[t]) for t < `steps`, and the last
    S, which is S[steps]."""

    def __init__(self, powers: Powers, W: Array, steps: int) -> None:
        n = len(W)
        # A longer block would need more memory than every S[t] does.
        self.steps, self.size = steps, min(isqrt(steps), max(4, n * n), 64)
        stack = powers.applied(matmul, np.eye(n), self.size + 1)
        self.giant, stack = stack[:, -1:], np.ascontiguousarray(stack[0])
        self.baby, self.following = stack[:-1], stack[1:]
        weighted = np.flatnonzero(W.any(axis=0))  # pending actions have no weight
        rows = self.baby[:, weighted]
        self.P = rows.mT @ (W[weighted][:, weighted] @ rows)

    def free(self, start: Array, F: Array) -> tuple[Array, Array]:
        """From S[0] = `start`, under a constant F."""
        blocks, rest = divmod(self.steps, self.size)
        started = np.flatnonzero(start.any(axis=0))  # pending actions start at zero
        columns = Powers(self.giant).applied(matmul, np.eye(len(F))[:, started], blocks + 1)
        S = matmul(matmul(columns, start[started][:, started]), columns.mT)[0]
        within, last = np.zeros(self.size), 0 * F
        if F.any():
            added, driven = self.baby @ F @ self.baby.mT, zeros(1, *S.shape)
            driven[0, 1:], last = added.sum(axis=0), added[:rest].sum(axis=0)
            S += recur(congruence, self.giant, driven)[0]
            within[1:] = trace(self.P[:-1], F)
        traces = self._from_starts(S) + within.cumsum()
        return traces.ravel()[: self.steps], last + self.baby[rest] @ S[-1] @ self.baby[rest].T

    def forced(self, transition: Array, X: Array, D: Array) -> tuple[Array, Array]:
        """From S[0] = 0, under F[t] = B Hᵀ + H Bᵀ with B = C X[t] + H D[t] / 2.

        `transition` is [C H], X is (steps, n, m) and D is (steps, m, m).
        """
        (n, m), size, H = X.shape[1:], self.size, transition[:, len(transition) :]
        blocks, padding = -(-self.steps // size), -self.steps % size
        # Zeros in front end the last block with the episode. Rows of n keep the copies fast.
        rows = np.zeros((blocks * size, m, n + m))
        rows[padding:, :, :n], rows[padding:, :, n:] = X.mT, D / 2
        rows = rows.reshape(blocks, size, m, -1).swapaxes(0, 1).reshape(size, -1, n + m)

        h = self.baby @ H
        to_end = np.concatenate([self.following.mT, h.mT], axis=1)[::-1]
        carried = (rows @ to_end).reshape(size, blocks, m, n).swapaxes(0, 1)
        added = h[::-1].mT.reshape(-1, n).T @ carried.reshape(blocks, -1, n)
        S = zeros(1, blocks + 1, n, n)
        np.add(added, added.mT, out=S[0, 1:])
        S = recur(congruence, self.giant, S)[0]

        traces = self._from_starts(S[:-1])
        by_lag = (
            rows.reshape(size * blocks, -1) @ (2 * H.T @ self.P @ transition).reshape(size, -1).T
        )
        for step, later in enumerate(by_lag.reshape(size, blocks, size)):
            traces[:, step + 1 :] += later[:, : size - 1 - step]
        return traces.ravel()[padding:], S[-1]

    def _from_starts(self, S: Array) -> Array:
        """⟨P[j], S[i]⟩, (blocks, size)."""
        return S.reshape(len(S), -1) @ self.P.reshape(self.size, -1).T
