"""The cost and the covariance that a sinusoid of unit variance on one action brings.

With y[u] the response of the covered entries of (s, a) to a unit of noise u steps before, noise
with autocovariance r drives the time-averaged covariance

    Z = Σ_{u,v} (T + 1 − max(u, v)) r(u − v) y[u] y[v]ᵀ / (T + 1)

A sinusoid has r(τ) = cos(2πkτ / length). It is numbered k · channels + channel.
"""

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr.exact.noise_response import FREE, NoiseResponse
from pinklqr.noise import WhiteNoise


class Frequencies:
    """The sinusoids of frequency k / `length`: what each `costs`, and the Z that it drives.

    Z is in coordinates that white noise covers evenly, which keeps the digits of thin directions.
    `log_unit` is what that takes from log det Z. If `shared`, a sinusoid acts on every action,
    independently, and there is one channel.
    """

    def __init__(self, response: NoiseResponse, length: int, shared: bool = False) -> None:
        problem, loop = response.problem, response.loop
        rows = loop.to_joint[response.entries]
        (n, m), steps = loop.system.H.shape, problem.steps
        self.length, self.shared, self.dimensions = length, shared, len(rows)
        what = "(horizon + 1) × covered entries × actions"
        limits.require(what, steps * len(rows) * m, limits.SPECTRUM_NUMBERS, "Shorten the horizon.")
        response.coverage(response(WhiteNoise())[1])  # refuses a direction that nothing reaches

        h = loop.impulse_response(steps - 1)[0] * problem.action_scale
        y = np.concatenate([[rows[:, n:] * problem.action_scale], rows[:, :n] @ h]).swapaxes(1, 2)
        remaining = 1 - np.arange(steps)[:, None, None] / steps
        root = np.linalg.qr((np.sqrt(remaining) * y).reshape(-1, len(rows)), mode="r")
        self.log_unit = 2 * float(np.log(np.abs(np.diag(root))).sum())
        self.y = np.ascontiguousarray((y @ np.linalg.inv(root)).swapaxes(0, 1))  # (m, T+1, D)
        self._transforms = [
            np.fft.rfft(a, 2 * steps, 1) for a in (self.y, remaining[:, 0] * self.y)
        ]

        L, U = (weights[0] for weights in response.forced.sums.action_weights)
        from_then_on = np.cumsum(L[:0:-1], axis=0)[::-1] * problem.action_scale
        direct = np.einsum("tjj->j", U) * problem.action_scale**2
        self.costs = self._by_sinusoid(
            np.vstack([direct, np.einsum("kij,kij->kj", from_then_on, h)])
        )
        if self.costs.min() <= 1e-13 * self.costs.max():
            raise ValueError(FREE)

    def covariances(self, sinusoids: Indices) -> Array:
        """Z of each, (sinusoids, D, D), as the mean square of its sine and its cosine response."""
        actions, steps, size = self.y.shape
        Zs = np.empty((len(sinusoids), size, size))
        for Z, sinusoid in zip(Zs, sinusoids, strict=True):
            k, j = (sinusoid, slice(None)) if self.shared else divmod(sinusoid, actions)
            angles = 2 * np.pi / self.length * (k * np.arange(steps) % self.length)
            phases = np.array([np.cos(angles), np.sin(angles)])[:, None, :, None]
            paths = np.cumsum(phases * self.y[j], axis=2).reshape(-1, size)
            Z[:] = paths.T @ paths / steps
        return Zs

    def traces(self, weight: Array) -> Array:
        """tr(weight Z) of every sinusoid, without forming any Z."""
        unweighted, weighted = self._transforms
        by_lag = np.fft.irfft(np.vecdot(unweighted @ weight, weighted))
        return self._by_sinusoid(by_lag[:, : self.y.shape[1]].T)

    def _by_sinusoid(self, by_lag: Array) -> Array:
        """Σ_τ by_lag[|τ|] cos(2πkτ / length), over both signs of τ."""
        by_bin = 2 * np.fft.rfft(by_lag, self.length, axis=0).real - by_lag[0]
        return by_bin.sum(axis=1) if self.shared else by_bin.ravel()
