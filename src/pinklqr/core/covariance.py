"""The covariance over time of additive noise, Σ_j[t, u] = E[ε_j[t] ε_j[u]], by its structure.

The cost needs one thing of it, `past`, and the gradient needs the transpose of that. Each
structure does both in O(T), except `Dense`. Array fields have a leading batch axis, one entry per
cell of a grid, and `values` has a trailing axis of channels: one per action, or one for all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pinklqr.core import limits
from pinklqr.core.arrays import Array, Indices
from pinklqr.core.stacks import accumulate, matmul, recur, recur_backward, zeros


@dataclass(frozen=True, eq=False)
class Covariance:
    """Stationary noise, Σ[t, t−k] = values[k], (batch, T+1, channels). Subclasses modulate it."""

    values: Array

    def variance(self) -> Array:
        """Σ[t, t], (batch, T+1, channels)."""
        return np.broadcast_to(self.values[:, :1], self.values.shape)

    def past(self, h: Array) -> Array:
        """y[t] = Σ_{k=1..t} h[k−1] Σ[t, t−k], column by column of h (batch, T+1, n, m)."""
        y = zeros(max(len(h), len(self.values)), *h.shape[1:])
        np.multiply(h[:, :-1], self.values[:, 1:, None], out=y[:, 1:])
        return self._modulate(accumulate(y))

    def past_transposed(self, y: Array) -> Array:
        """z[k−1] = Σ_{t=k..T} y[t] Σ[t, t−k], so that ⟨y, past(h)⟩ = ⟨z, h⟩."""
        later = self._modulate_transposed(y.copy(order="K"))
        accumulate(later[:, ::-1])
        z = zeros(max(len(y), len(self.values)), *y.shape[1:])
        np.multiply(later[:, 1:], self.values[:, 1:, None], out=z[:, :-1])
        return z

    def matrix(self) -> Array:
        """Σ[t, u], (batch, T+1, T+1, channels)."""
        t = np.arange(self.values.shape[1])
        return self.values[:, np.abs(t[:, None] - t)]

    def _modulate(self, y: Array) -> Array:
        """From `past` of the stationary noise to `past` of this one."""
        return y

    def _modulate_transposed(self, y: Array) -> Array:
        return y

    def scaled(self, sigma: Array) -> Self:
        """The covariance of σ ε, with σ of shape (batch, channels)."""
        variance = np.expand_dims(sigma**2, tuple(range(1, self.values.ndim - 1)))
        return replace(self, values=self.values * variance)

    def take(self, cells: Indices) -> Self:
        # The transposes keep the batch axis fastest in memory, as stacks of tiny matrices have it.
        return replace(self, **{k: v.T.take(cells, -1).T for k, v in self._arrays().items()})

    def structure(self) -> tuple[object, ...]:
        """Equal for covariances that can be stacked."""
        return type(self), *(getattr(v, "shape", v) for v in vars(self).values())

    def _arrays(self) -> dict[str, Array]:
        return {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}


@dataclass(frozen=True, eq=False)
class Buffered(Covariance):
    """Independent draws of `length` samples, entered at a random multiple of `grain`.

    Σ[t, u] = values[|t−u|] · max(0, 1 − |⌊t/grain⌋ − ⌊u/grain⌋| grain/length), where the second
    factor is the chance that t and u fall in the same draw.
    """

    length: int
    grain: int

    def matrix(self) -> Array:
        block = np.arange(self.values.shape[1]) // self.grain
        return super().matrix() * self._same_draw(np.abs(block[:, None] - block))[..., None]

    def _same_draw(self, blocks_apart: Indices) -> Array:
        return np.maximum(0.0, 1 - blocks_apart * self.grain / self.length)

    def _modulate(self, y: Array) -> Array:
        y[:, self.grain :] -= y[:, : -self.grain]
        return self._sum_every_grain(y * self._block_weights())

    def _modulate_transposed(self, y: Array) -> Array:
        y = self._sum_every_grain(y[:, ::-1])[:, ::-1] * self._block_weights()
        y[:, : -self.grain] -= y[:, self.grain :]
        return y

    def _block_weights(self) -> Array:
        return self._same_draw(np.arange(self.values.shape[1]) // self.grain)[:, None, None]

    def _sum_every_grain(self, y: Array) -> Array:
        """y[t] + y[t − grain] + y[t − 2 grain] + …"""
        shift = self.grain
        while shift < y.shape[1]:
            y[:, shift:] += y[:, :-shift]
            shift *= 2
        return y


@dataclass(frozen=True, eq=False)
class FromRest(Covariance):
    """x[t] = a x[t−1] + √q ξ[t] from x[−1] = 0:  Σ[t, t−k] = q aᵏ Σ_{i=0..t−k} a²ⁱ.

    `values` is q aᵏ, and `decay` is a, (batch,).
    """

    decay: Array

    def variance(self) -> Array:
        return self.values[:, :1] * self._growth()[..., None]

    def matrix(self) -> Array:
        t = np.arange(self.values.shape[1])
        return super().matrix() * self._growth()[:, np.minimum(t[:, None], t), None]

    def _growth(self) -> Array:
        ones = np.ones((*self.values.shape[:2], 1, 1))
        return recur(matmul, self._decay_squared(), ones)[..., 0, 0]

    def _decay_squared(self) -> Array:
        return self.decay[:, None, None, None] ** 2

    def _modulate(self, y: Array) -> Array:
        return recur(np.multiply, self._decay_squared(), y)

    def _modulate_transposed(self, y: Array) -> Array:
        batch = zeros(max(len(y), len(self.decay)), *y.shape[1:])
        batch[:] = y
        return recur_backward(np.multiply, self._decay_squared(), batch)


@dataclass(frozen=True, eq=False)
class Dense(Covariance):
    """Any covariance: Σ[t, u] = values[t, u] · factor, which costs O(T²).

    `values` is (batch, T+1, T+1, channels). The `factor` (batch, channels) stays apart from it, so
    that actions which differ only in σ share one table.
    """

    factor: Array = field(default_factory=lambda: np.ones((1, 1)))

    def variance(self) -> Array:
        return np.diagonal(self.values, axis1=1, axis2=2).mT * self.factor[:, None]

    def past(self, h: Array) -> Array:
        return _per_channel(self._by_lag(), h) * self.factor[:, None, None]

    def past_transposed(self, y: Array) -> Array:
        return _per_channel(self._by_lag().mT, y) * self.factor[:, None, None]

    def matrix(self) -> Array:
        return self.values * self.factor[:, None, None]

    def scaled(self, sigma: Array) -> Self:
        factor = np.broadcast_to(sigma**2, (len(self.values), sigma.shape[1]))
        return replace(self, factor=self.factor * factor)

    def _by_lag(self) -> Array:
        """Σ[t, t−k] at [t, k−1], (batch, channels, T+1, T+1)."""
        t = np.arange(self.values.shape[1])
        earlier = t[:, None] - t - 1
        table = np.moveaxis(self.values, -1, 1)[..., t[:, None], earlier] * (earlier >= 0)
        return np.ascontiguousarray(table)


def _per_channel(table: Array, y: Array) -> Array:
    return np.moveaxis(table @ np.ascontiguousarray(np.moveaxis(y, -1, 1)), 1, -1)


def stack(covariances: Sequence[Covariance]) -> Covariance:
    """One batch from covariances of the same structure."""
    first = covariances[0]
    arrays = {k: np.concatenate([getattr(c, k) for c in covariances]) for k in first._arrays()}
    return replace(first, **arrays)


def require_dense(steps: int, what: str, channels: int = 1) -> None:
    limits.require(f"horizon + 1 for {what}", steps, limits.DENSE_STEPS, "Shorten the horizon.")
    limits.require(
        f"(horizon + 1)² × (values of beta) for {what}",
        steps**2 * channels,
        limits.DENSE_ENTRIES,
        "Shorten the horizon, or give all actions one beta.",
    )
