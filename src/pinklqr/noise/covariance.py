"""The covariance over time of additive noise, by its structure.

The noise is ε[t] = mixing[t] z[t], and the channels of z are independent, with

    E[z[t] z[t−k]] = lags[k] · Σ_terms later[t] · by_lag[k] · earlier[t−k]

The cost needs D[t] = E[ε εᵀ] (`variance`) and X[t] = E[x εᵀ] (`cross_moment`), where x is the part
of the state that ε drove. The gradient needs the adjoint of `cross_moment`. Both are a running sum
for stationary noise and a convolution otherwise, so neither forms the (T+1, T+1) matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.stacks import accumulate, convolve, matmul, over_time, zeros


class Term(NamedTuple):
    """The factors on t, on k and on t − k. Each is (batch or 1, steps), or None for all ones."""

    later: Array | None = None
    by_lag: Array | None = None
    earlier: Array | None = None


class _Summand(NamedTuple):
    """A `Term` with `lags` and the mixing taken in. `row` is its channel's mixing[t]ᵀ, if any."""

    later: Array | None
    by_lag: Array
    earlier: Array | None
    row: Array | None


@dataclass(frozen=True, eq=False)
class Covariance:
    """`lags` is (batch, ≤ steps, channels or 1) and zero beyond, with a batch entry for each grid
    point. `mixing` is (steps, m, channels), or None for the identity. Noise that is
    AR(1), z[t+1] = a z[t] + white noise, also has a as its `decay`, (batch, 1)."""

    lags: Array
    steps: int
    terms: tuple[Term, ...] = (Term(),)
    mixing: Array | None = None
    decay: Array | None = None

    def mixed(self, mixing: Array) -> Self:
        """The covariance of mixing[t] z[t], for matrices or for factors, (batch or none, steps)."""
        if mixing.ndim == 3:
            return replace(self, mixing=mixing, decay=None)
        f = np.atleast_2d(mixing)
        terms = (
            Term(_times(f, later), lag, _times(f, earlier)) for later, lag, earlier in self.terms
        )
        return replace(self, terms=tuple(terms), decay=None)

    def scaled(self, sigma: Array) -> Self:
        """The covariance for σ z, with σ of shape (batch, channels)."""
        return replace(self, lags=self.lags * sigma[:, None] ** 2)

    def take(self, points: Indices) -> Self:
        """These entries of the batch."""

        def chosen(factor: Array | None) -> Array | None:
            return factor if factor is None or len(factor) == 1 else factor[points]

        # The transposes keep the batch axis fastest in memory, as stacks of tiny matrices have it.
        terms = tuple(Term(*map(chosen, term)) for term in self.terms)
        lags = self.lags.T.take(points, -1).T
        return replace(self, lags=lags, terms=terms, decay=chosen(self.decay))

    def last(self, steps: int) -> Self:
        """The covariance over the last `steps` of the episode."""

        def cut(term: Term) -> Term:
            ends = slice(-steps, None), slice(steps), slice(-steps, None)
            return Term(*(a if a is None else a[:, end] for a, end in zip(term, ends, strict=True)))

        mixing = None if self.mixing is None else self.mixing[-steps:]
        terms = tuple(map(cut, self.terms))
        return replace(self, lags=self.lags[:, :steps], steps=steps, terms=terms, mixing=mixing)

    def structure(self) -> tuple[object, ...]:
        """Equal for covariances that can be stacked."""
        present = tuple(factor is None for term in (*self.terms, [self.decay]) for factor in term)
        return type(self), self.lags.shape, present, self.mixing is None or self.mixing.tobytes()

    @property
    def reach(self) -> int:
        """The largest lag at which samples are correlated."""
        return self.lags.shape[1] - 1

    @property
    def is_stationary(self) -> bool:
        """Whether it depends on the lag alone."""
        by_step = (factor for later, _, earlier in self.terms for factor in (later, earlier))
        return type(self) is Covariance and self.mixing is None and all(f is None for f in by_step)

    def autocovariance(self) -> Array:
        """r(k) = E[z[t] z[t−k]], shaped as `lags`, for one that `is_stationary`."""
        count = self.reach + 1
        factors = (np.ones((1, 1)) if by_lag is None else by_lag for _, by_lag, _ in self.terms)
        return self.lags * sum((by_lag[:, :count, None] for by_lag in factors), np.zeros(()))

    def averaged_over_time(self) -> Covariance:
        """A stationary one with r(k) = Σ_t E[z[t] z[t−k]] / steps, unless it mixes its channels."""
        if self.is_stationary or self.mixing is not None:
            return self
        ones, sums = np.ones((1, self.steps, 1, 1)), np.empty(self.lags.shape)
        for i, r in enumerate(sums):  # one by one, so that none rounds by its neighbours
            one = self.take(np.array([i]))
            r[0] = one.channel_variance()[0].sum(axis=0)
            r[1:] = one.cross_moment_transposed(ones, self.reach)[0, :, 0]
        return Covariance(sums / self.steps, self.steps)

    def with_later(self, t: int, count: int) -> Array:
        """E[ε[t+k] ε[t]ᵀ] for k < count, (batch, count, m, m), once it has been `scaled`."""
        k, factor = min(count, self.reach + 1), np.zeros(1)
        for later, by_lag, earlier in self.terms:
            parts = (later, np.s_[t : t + k]), (by_lag, np.s_[:k]), (earlier, np.s_[t : t + 1])
            factor = factor + prod(part[:, where] for part, where in parts if part is not None)
        channels = np.zeros((len(self.lags), count, 1, self.lags.shape[-1]))
        channels[:, :k, 0] = self.lags[:, :k] * (factor * self._table_column(t, k))[..., None]
        if self.mixing is None:
            return channels * np.eye(channels.shape[-1])
        return self.mixing[t : t + count] * channels @ self.mixing[t].T

    def channel_variance(self) -> Array:
        """E[z[t]²], (batch, steps, channels)."""
        factor = np.zeros((1, self.steps))
        for later, by_lag, earlier in self.terms:
            first = np.ones((1, 1)) if by_lag is None else by_lag[:, :1]
            factor = factor + _times(_times(first, later), earlier)
        return self.lags[:, :1] * (factor * self._table_diagonal())[..., None]

    def variance(self) -> Array:
        """D[t] = E[ε[t] ε[t]ᵀ], (batch, steps, m, m), for a covariance that was `scaled`."""
        diagonal = self.channel_variance()
        if self.mixing is not None:
            return self.mixing * diagonal[:, :, None] @ self.mixing.mT
        D = zeros(*diagonal.shape, diagonal.shape[-1])
        np.einsum("btii->bti", D)[:] = diagonal
        return D

    def cross_moment(self, h: Array) -> Array:
        """X[t] = Σ_{k≥1} h[k−1] E[ε[t−k] ε[t]ᵀ], (batch, steps, n, m).

        h[k] = CᵏH is the impulse response, (batch, lags, n, m), and is zero beyond.
        """
        h = h[:, : self.reach]
        X = None
        for later, by_lag, earlier, row in self._summands(h.shape[1]):
            part = self._over_lags(h * by_lag, earlier)
            part = part if row is None else matmul(part.sum(axis=-1, keepdims=True), row)
            if later is not None:
                part *= later[..., None, None]
            X = part if X is None else X + part
        assert X is not None
        return X

    def cross_moment_transposed(self, y: Array, count: int) -> Array:
        """The adjoint: z (batch, ≤ count, n, m) with ⟨y, cross_moment(h)⟩ = ⟨z, h⟩ for all h."""
        count, z = min(count, self.reach), np.zeros(())
        for later, by_lag, earlier, row in self._summands(count):
            part = y if row is None else matmul(y, row.mT).repeat(y.shape[-1], axis=-1)
            part = part if later is None else part * later[..., None, None]
            z = z + self._over_steps(part, earlier, count) * by_lag
        return z

    def summed_lags(self, weights: Array, count: int) -> Array:
        """Σ_t weights[t] E[ε[t−k] ε[t]ᵀ] for k = 1 … count, (batch, ≤ count, m, m)."""
        weights = weights[None, :, None, None]
        if self.mixing is None:
            return self.cross_moment_transposed(weights, count) * np.eye(self.lags.shape[-1])
        return self.cross_moment_transposed(weights * np.eye(self.mixing.shape[1]), count).mT

    def _summands(self, count: int) -> Iterator[_Summand]:
        """E[ε[t−k] ε[t]ᵀ] for k = 1 … count, as a sum over terms and, under mixing, channels."""
        lags = self.lags[:, 1 : count + 1, None]
        if (lags == lags[..., :1]).all():  # NumPy multiplies by one number faster than by a few
            lags = lags[..., :1]
        for term in self.terms:
            weights = lags
            if term.by_lag is not None:
                weights = weights * term.by_lag[:, 1 : count + 1, None, None]
            earlier = None if term.earlier is None else term.earlier[..., None]
            if self.mixing is None:
                yield _Summand(term.later, weights, earlier, None)
                continue
            for c, column in enumerate(np.moveaxis(self.mixing, -1, 0)):
                by_lag = weights[..., c % weights.shape[-1], None]
                yield _Summand(term.later, by_lag, _times(column[None], earlier), column[:, None])

    def _over_lags(self, a: Array, earlier: Array | None) -> Array:
        """y[t] = Σ_{k=1..t} a[k−1] earlier[t−k]."""
        count = a.shape[1]
        y = zeros(len(a), self.steps, *a.shape[2:])
        if earlier is None:
            y[:, 1 : count + 1] = accumulate(a)
            y[:, count + 1 :] = y[:, count : count + 1]
        elif count:
            y[:, 1:] = convolve(a, earlier, 0, self.steps - 1)
        return y

    def _over_steps(self, y: Array, earlier: Array | None, count: int) -> Array:
        """z[k−1] = Σ_{t≥k} y[t] earlier[t−k] for k = 1 … count: the adjoint of `_over_lags`."""
        if earlier is not None and count:
            return convolve(y[:, :0:-1], earlier, self.steps - 1 - count, self.steps - 1)[:, ::-1]
        z = y[:, 1 : count + 1].copy(order="K")
        if count + 1 < self.steps:
            z[:, -1:] += over_time(y[:, count + 1 :])
        accumulate(z[:, ::-1])
        return z

    def matrix(self, channel: int = 0) -> Array:
        """E[z[t] z[u]] of one channel, (steps, steps), for a batch of one."""
        from scipy.linalg import toeplitz

        r = np.pad(self.lags[0, :, channel % self.lags.shape[-1]], (0, self.steps - 1 - self.reach))
        lower = np.zeros((self.steps,) * 2)
        for later, by_lag, earlier in self.terms:
            part = toeplitz(_times(r[None], by_lag)[0], np.zeros(self.steps))
            part *= 1 if later is None else later.T
            part *= 1 if earlier is None else earlier
            lower += part
        return lower + np.tril(lower, -1).T

    def dense(self) -> Array:
        """E[ε[t] ε[u]ᵀ] at [t, :, u, :], for a batch of one that was `scaled`."""
        count = self.lags.shape[-1]
        identity = np.broadcast_to(np.eye(count), (self.steps, count, count))
        mixing = identity if self.mixing is None else self.mixing
        channels = np.array([self.matrix(c) for c in range(count)])
        return np.ascontiguousarray(np.einsum("tic,ctu,ujc->tiuj", mixing, channels, mixing))

    def _table_diagonal(self) -> Array:
        return np.ones(1)

    def _table_column(self, t: int, count: int) -> Array:
        return np.ones(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Tabulated(Covariance):
    """Any covariance, as one more factor `table[t, t−k]`. It costs O(T²)."""

    table: Array

    def structure(self) -> tuple[object, ...]:
        return *super().structure(), self.table.ctypes.data

    def last(self, steps: int) -> Self:
        return replace(super().last(steps), table=self.table[-steps:, -steps:])

    def matrix(self, channel: int = 0) -> Array:
        return super().matrix(channel) * self.table

    def _table_diagonal(self) -> Array:
        return np.diag(self.table)

    def _table_column(self, t: int, count: int) -> Array:
        return self.table[t : t + count, t]

    def _over_lags(self, a: Array, earlier: Array | None) -> Array:
        return _by_column(self._by_lag(earlier, a.shape[1]), a)

    def _over_steps(self, y: Array, earlier: Array | None, count: int) -> Array:
        return _by_column(self._by_lag(earlier, count).mT, y)

    def _by_lag(self, earlier: Array | None, count: int) -> Array:
        """table[t, t−k] earlier[t−k] at [batch, column, t, k−1]."""
        t = np.arange(self.steps)[:, None]
        u = t - np.arange(1, count + 1)
        table = self.table[t, u] * (u >= 0)
        return table[None, None] if earlier is None else table * earlier.mT[:, :, u]


class Mixture(NamedTuple):
    """A Gaussian mixture: noise that is Gaussian given the step at which its buffer is refilled.

    Successive draws get alternating signs s[t], so that a component has the covariance
    `within`[t, u] · (1 + s[t] s[u]) / 2. Component 0 has `signs`, and component i differs from
    component i − 1 at step `flips[i − 1]`. `chances` are the components' probabilities.
    """

    within: Covariance
    signs: Array
    flips: Indices
    chances: Array

    def signs_of(self, components: Indices) -> Array:
        """s[t] in these components, (components, steps)."""
        flips_after = np.full(len(self.signs), len(self.flips))
        flips_after[self.flips] = range(len(self.flips))
        return self.signs * np.where(flips_after < components[:, None], -1.0, 1.0)


def _times(a: Array, b: Array | None) -> Array:
    return a if b is None else a * b


def _by_column(table: Array, y: Array) -> Array:
    """Each column of the stack y, multiplied along time by its own matrix of the table."""
    return np.moveaxis(table @ np.ascontiguousarray(np.moveaxis(y, -1, 1)), 1, -1)


def stack(covariances: Sequence[Covariance]) -> Covariance:
    """One batch from covariances of the same structure."""

    def joined(*factors: Any) -> Any:
        return None if factors[0] is None else np.concatenate(factors)

    terms = (
        Term(*map(joined, *same, strict=False))
        for same in zip(*(c.terms for c in covariances), strict=True)
    )
    lags, decay = map(joined, *((c.lags, c.decay) for c in covariances), strict=False)
    return replace(covariances[0], lags=lags, terms=tuple(terms), decay=decay)


def require_dense(steps: int, what: str) -> None:
    """Refuse a horizon at which `what` cannot have its (T+1, T+1) covariance."""
    limits.require(f"horizon + 1 for {what}", steps, limits.DENSE_STEPS, "Shorten the horizon.")
