"""Sums over the powers of a matrix, and their derivatives, by repeated squaring.

C is a batch of matrices as a stack (batch, 1, n, n). `by_x` stands for the derivative in x.
"""

from collections.abc import Iterator

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.stacks import Action, arranged, matmul, summed, tall, zeros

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
