"""The covariance between two steps of an episode, Cov(z[t+k], z[t]), for z = (s, ε).

Under stationary noise it stops depending on t once the loop has forgotten its start. So a long
episode needs only its first steps, and the last of those stands for the steady state.
"""

from collections.abc import Iterator

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.powers import decay_steps
from pinklqr.model.loop import ClosedLoop
from pinklqr.noise.covariance import Covariance

# Of an entry of Cᵏ, or of a step's weight. A Jacobian by differences would feel a coarser cut.
FORGOTTEN = 1e-13
CHUNK_NUMBERS = 2**21  # of one gain


def memories(loop: ClosedLoop, cut: float = FORGOTTEN) -> Indices:
    """For each gain, the steps after which Cᵏ has decayed, or else T+1."""
    return decay_steps(loop.C, loop.system.steps, cut)


def distinct_steps(covariance: Covariance, memory: int) -> int:
    """How many first steps have covariances of their own."""
    return min(memory + 1, covariance.steps) if covariance.is_stationary else covariance.steps


def pair_count(steps: int, distinct: int, lags: int) -> int:
    """Of t < `distinct` and k < `lags`, with t + k within the episode."""
    return int(np.minimum(lags, steps - np.arange(distinct)).sum())


class Pairs:
    """For a batch of gains of one `memory`, each under its own entry of the `covariance`.

    `moments` are Cov z[t] for t ≤ T+1, (batch, T+2, n+m, n+m), where ε[T+1] is zero. The steps t <
    `distinct` have pairs of their own, for k < `lags`.
    """

    def __init__(self, loop: ClosedLoop, covariance: Covariance, memory: int, lags: int) -> None:
        system, transition = loop.system, loop.transition
        (n, m), steps, batch = system.H.shape, system.steps, len(transition)
        self.loop, self.lags, self.distinct = loop, lags, distinct_steps(covariance, memory)
        self.moments = np.zeros((batch, steps + 1, n + m, n + m))
        self.moments[:, 0, :n, :n] = system.s0_cov
        self._with_noise = []  # Cov(ε[t+k], z[t]) for each t, (batch, k, m, n+m)
        ahead: Array = np.zeros((batch, 0, m, n))  # Cov(ε[t+k], s[t])
        for t in range(self.distinct):
            # Noise that is further ahead is forgotten before it comes within `lags`.
            count = min(steps - t, lags + min(memory, self.distinct - t))
            rows = np.zeros((batch, count, m, n + m))
            rows[:, : ahead.shape[1], :, :n] = ahead[:, :count]
            rows[..., n:] = covariance.with_later(t, count)
            self._with_noise.append(rows[:, :lags].copy())
            now = self.moments[:, t]
            now[:, n:], now[:, :n, n:] = rows[:, 0], rows[:, 0, :, :n].mT
            following = transition @ now @ transition.mT + loop.disturbance[:, 0]
            self.moments[:, t + 1, :n, :n] = following
            ahead = (rows[:, 1:].reshape(batch, -1, n + m) @ transition.mT).reshape(batch, -1, m, n)
        if self.distinct < steps:
            self.moments[:, self.distinct : -1] = now[:, None]
            self.moments[:, -1, :n, :n] = following

    def chunks(self) -> Iterator[range]:
        """The `distinct` steps, as many at a time as stay in the cache."""
        size = max(1, CHUNK_NUMBERS // (self.lags * self.moments.shape[-1] ** 2))
        return (range(t, min(t + size, self.distinct)) for t in range(0, self.distinct, size))

    def between(self, chunk: range, rows: Array) -> Array:
        """Cov(z[t+k], rows[t] z[t]) at [gain, k, :, t, :], for rows (batch, t, ·, n+m).

        s[u+1] = [C H] z[u] + w carries each on. What lies past t + k = T+1 means nothing.
        """
        system, transition = self.loop.system, self.loop.transition
        (n, m), lags = system.H.shape, min(self.lags, system.steps + 1 - chunk[0])
        Y = np.zeros((len(transition), lags, n + m, len(chunk), rows.shape[2]))
        for i, t in enumerate(chunk):
            noise = self._with_noise[t]
            picked = noise.reshape(len(Y), -1, n + m) @ rows[:, i].mT
            Y[:, : noise.shape[1], n:, i] = picked.reshape(*noise.shape[:3], -1)
        Y[:, 0, :n] = (self.moments[:, chunk.start : chunk.stop, :n] @ rows.mT).swapaxes(1, 2)
        flat = Y.reshape(*Y.shape[:3], -1)
        for k in range(1, lags):
            np.matmul(transition, flat[:, k - 1], out=flat[:, k, :n])
        return Y
