"""Sums over the powers of a matrix, and their derivatives, by repeated squaring.

C is a batch of matrices as a stack (batch, 1, n, n). `by_x` stands for the derivative in x.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.stacks import (
    Action,
    arranged,
    congruence,
    matmul,
    recur,
    summed,
    tall,
    trace,
    zeros,
)

DECAYED = 3e-8  # of an entry's earlier size; second moments hold its square
ROUGHLY_DECAYED = 1e-3
SHORTEST = 32  # fewer steps are not worth cutting


def decay_steps(C: Array, steps: int, share: float = DECAYED) -> Indices:
    """For each C, a k of the form 2ʲ or 3·2ʲ by which Cᵏ has decayed, or else `steps`.

    Each entry is set against its own earlier values, so the answer does not depend on units.
    """
    decayed_by = np.full(len(C), steps)
    if steps <= 2 * SHORTEST:
        return decayed_by
    k, half, largest = 2, C, np.abs(C) + np.eye(C.shape[-1])
    while k < steps and (decayed_by == steps).any():
        square = matmul(half, half)
        largest = np.maximum(largest, np.abs(square))
        for count in (k, 3 * k // 2) if k >= SHORTEST else ():
            size = np.abs(square if count == k else matmul(square, half))
            decayed = (size - share * largest <= 0).all(axis=(1, 2, 3))
            decayed_by[decayed] = np.minimum(decayed_by[decayed], count)
        k, half = 2 * k, square
    return decayed_by


class Powers:
    """The powers Cᵏ, in rounds that each double the range of k: Cᵏ⁺ˢ = Cˢ Cᵏ for s = 1, 2, 4, …

    It also differentiates in reverse mode: each adjoint adds to what `gradient` returns.
    """

    def __init__(self, C: Array) -> None:
        self._squares = [C]
        self._by_square: dict[int, Array] = {}

    def _rounds(self, count: int) -> Iterator[tuple[int, Array, slice, slice]]:
        """Each round's number, its Cˢ, and the k and k + s that it joins."""
        for level in range(max(int(count) - 1, 0).bit_length()):
            if level == len(self._squares):
                self._squares.append(matmul(self._squares[-1], self._squares[-1]))
            s = 2**level
            yield level, self._squares[level], slice(min(s, count - s)), slice(s, min(2 * s, count))

    def applied(self, act: Action, first: Array, count: int, transposed: bool = False) -> Array:
        """y[k] = act(Cᵏ, first) for k < count, or the same with Cᵀ."""
        y = zeros(len(self._squares[0]), count, *first.shape[-2:])
        y[:, :1] = first
        for _, square, low, high in self._rounds(count):
            if not square.any():  # a stable loop's powers soon underflow to zero
                break
            y[:, high] = act(arranged(square.mT) if transposed else square, y[:, low])
        return y

    def by_applied(self, y: Array, by_y: Array) -> None:
        """The adjoint for Σ_k ⟨by_y[k], y[k]⟩ with y[k] = Cᵏ first. It overwrites by_y."""
        for level, square, low, high in reversed([*self._rounds(by_y.shape[1])]):
            self._add(level, summed(by_y[:, high], y[:, low].mT))
            by_y[:, low] += matmul(square.mT, by_y[:, high])

    def congruence_sum(self, F: Array, P: Array | None = None) -> Array:
        """S = Σ_k Cᵏ F[k] Cᵏᵀ, (batch, 1, n, n), for symmetric F, which it overwrites.

        Given P[k] = Cᵏᵀ W Cᵏ, it is also the adjoint for ⟨W, S⟩.
        """
        for level, square, low, high in reversed([*self._rounds(F.shape[1])]):
            half = matmul(square, F[:, high])
            if P is not None:
                self._add(level, 2 * summed(P[:, low].mT, half))
            F[:, low] += matmul(half, arranged(square.mT))
        return F[:, :1]

    def gradient(self) -> Array:
        """The derivative in C that the adjoints have accumulated. It resets them."""
        by_square, self._by_square = self._by_square, {}
        by_C = 0 * self._squares[0]
        for level in reversed(range(len(by_square))):
            if level + 1 < len(by_square):
                back = self._squares[level].mT
                by_C = matmul(by_C, back) + matmul(back, by_C)
            by_C = by_C + by_square[level]
        return by_C

    def _add(self, level: int, by_square: Array) -> None:
        self._by_square[level] = self._by_square.get(level, 0) + by_square


def power_stack(C: Array, count: int) -> Array:
    """Cᵏ for k < count, (batch, count, n, n), from C (batch, n, n). A round is one product."""
    stack = np.empty((len(C), count, *C.shape[1:]))
    stack[:, 0], stack[:, 1] = np.eye(C.shape[1]), C
    for s, low, high in _doublings(count):
        np.matmul(tall(stack[:, low]), stack[:, s], out=tall(stack[:, high]))
    return stack


def by_power_stack(stack: Array, by_stack: Array) -> Array:
    """The adjoint of `power_stack`: the derivative in C. It overwrites `by_stack`."""
    for s, low, high in reversed(_doublings(stack.shape[1])):
        by_high = tall(by_stack[:, high])
        tall(by_stack[:, low])[:] += by_high @ stack[:, s].mT.copy()
        by_stack[:, s] += tall(stack[:, low]).mT @ by_high
    return by_stack[:, 1]


def _doublings(count: int) -> list[tuple[int, slice, slice]]:
    """Each s, with the k and k + s that Cˢ joins."""
    sizes = (2**level for level in range((count - 2).bit_length()))
    return [(s, slice(1, min(s + 1, count - s)), slice(s + 1, 2 * s + 1)) for s in sizes]


def lyapunov(C: Array, F: Array) -> Array:
    """S = C S Cᵀ + F = Σ_k Cᵏ F Cᵏᵀ for stable C, (..., n, n), by Smith's doubling.

    Unlike SciPy's solver it takes a batch, and its accuracy does not depend on the states' units.
    """
    for _ in range(64):
        if not C.any():
            break
        F = F + C @ F @ C.mT
        C = C @ C
    return F


# tr(W S[t]) along a Lyapunov recursion S[t+1] = C S[t] Cᵀ + F[t], without forming each S[t].
#
# By baby and giant steps: S is formed only where a block of B steps begins. j steps into a block,
#
#     tr(W S[t+j]) = ⟨P[j], S[t]⟩ + Σ_{l<j} ⟨P[j−1−l], F[t+l]⟩        P[j] = CʲᵀW Cʲ
#
# That takes about √T products of n × n matrices in place of T.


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


# A Lyapunov recursion, its cost and that cost's derivatives, in O(log steps) products:
#
# M[t+1] = C M[t] Cᵀ + gᵗ Γ        J = Σ_{t<steps} ⟨W, M[t]⟩ + ⟨final, M[steps]⟩


class Propagation(NamedTuple):
    """The moments, and the derivatives of J."""

    summed: Array  # Σ_t M[t]
    last: Array  # M[steps]
    by_start: Array  # ∂J/∂M[0], the cost-to-go
    by_push: Array  # ∂J/∂Γ
    by_C: Array  # ∂J/∂C


def propagate(
    C: Array, W: Array, final: Array, M: Array, steps: int, push: Array | None, g: float
) -> Propagation:
    """From M[0] = `M`, with Γ = `push`, or None for zero.

    An odd number of steps is one step and the rest. An even number is half as many under C², with
    the weight W + CᵀWC and the input C Γ Cᵀ + g Γ.
    """
    if steps == 0:
        return Propagation(0 * M, M, final + 0 * C, np.zeros(()), 0 * C)
    if steps % 2:
        CM = matmul(C, M)
        M_next = matmul(CM, C.mT) + (0 if push is None else push)
        rest = propagate(C, W, final, M_next, steps - 1, None if push is None else g * push, g)
        return Propagation(
            rest.summed + M,
            rest.last,
            W + matmul(C.mT, matmul(rest.by_start, C)),
            rest.by_push if push is None else g * rest.by_push + rest.by_start,
            rest.by_C + 2 * matmul(rest.by_start, CM),
        )

    WC = matmul(W, C)
    double_push = None if push is None else congruence(C, push) + g * push
    even = propagate(matmul(C, C), W + matmul(C.mT, WC), final, M, steps // 2, double_push, g * g)
    summed, by_push = even.summed + congruence(C, even.summed), even.by_push
    by_C = matmul(even.by_C, C.mT) + matmul(C.mT, even.by_C) + 2 * matmul(WC, even.summed)
    if push is not None:
        count = np.sum(g ** np.arange(0, steps, 2))
        summed, by_C = summed + count * push, by_C + 2 * matmul(matmul(by_push, C), push)
        by_push = congruence(C.mT, by_push) + g * by_push + count * W
    return Propagation(summed, even.last, even.by_start, by_push, by_C)
