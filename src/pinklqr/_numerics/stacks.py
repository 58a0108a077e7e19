"""Linear recursions over time, on stacks of matrices of shape (batch, time, rows, columns).

Stacks of tiny matrices are kept in Fortran order, so that NumPy's inner loop runs along the batch
or time axis and not along a row of two. Large thin matrices lie column by column, so that a matrix
multiplies a whole stack of them in one product. No choice that affects rounding depends on the
batch size: a grid point gets the same bits whatever is computed beside it.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import numpy as np

from pinklqr._numerics.arrays import Array, Indices

TINY = 4  # up to this size einsum beats one BLAS call per matrix
LARGE = 24  # from this size a Python loop over time is cheap next to the products
SHORT = 40  # as it is for this many steps
CHUNK = 2**15  # steps that stay in the processor's cache

Action = Callable[[Array, Array], Array]


def keep_freed_memory() -> None:
    """Call before a search. Until a process has freed one large array, glibc hands each temporary
    back to the system, and page faults then take a third of the time."""
    np.empty(4 * 10**6)


def _order(shape: tuple[int, ...]) -> Literal["C", "F"]:
    return "F" if max(shape[-2:]) <= TINY else "C"


def zeros(*shape: int) -> Array:
    """np.zeros, in the memory order that suits the stack's matrices."""
    if shape[-2] >= max(LARGE, 2 * shape[-1]):
        return np.zeros((*shape[:-2], shape[-1], shape[-2])).mT
    return np.zeros(shape, order=_order(shape))


def arranged(stack: Array) -> Array:
    """The stack in the memory order that suits its matrices."""
    return np.asarray(stack, order=_order(stack.shape))


def matmul(a: Array, b: Array) -> Array:
    """a @ b, by whichever of NumPy's routes is fastest for these shapes."""
    if max(a.shape[-2], b.shape[-2], b.shape[-1]) <= TINY:
        return np.einsum("...ij,...jk->...ik", a, b, order="F")
    if b.ndim == 4 and b.shape[-2] >= LARGE and _is_constant(a) and b[:1].mT.flags.c_contiguous:
        return _tall_product(b.mT, np.ascontiguousarray(a.mT)).mT
    if a.ndim == 4 and _is_constant(b) and a[:1].flags.c_contiguous:
        return _tall_product(a, b)
    return a @ b


def _tall_product(stack: Array, constant: Array) -> Array:
    """One product for all steps."""
    batch, steps, rows, columns = stack.shape
    tall = stack.reshape(batch, 1, steps * rows, columns) @ constant
    return tall.reshape(len(tall), steps, rows, constant.shape[-1])


def tall(stack: Array) -> Array:
    """A stack's matrices one above the other, (batch, time · rows, columns)."""
    return stack.reshape(len(stack), -1, stack.shape[-1])


def _is_constant(stack: Array) -> bool:
    return stack.ndim == 2 or (stack.ndim == 4 and stack.shape[1] == 1)


def congruence(C: Array, S: Array) -> Array:
    """C S Cᵀ."""
    # BLAS is much faster on small matrices if the right factor is not a transposed view.
    return matmul(matmul(C, S), C.mT.copy() if TINY < C.shape[-1] < LARGE else C.mT)


def symmetrised(a: Array, b: Array, out: Array | None = None) -> Array:
    """a bᵀ + b aᵀ."""
    half = matmul(a, b.T.copy())
    return np.add(half, half.mT, out=zeros(*half.shape) if out is None else out)


def summed(a: Array, b: Array) -> Array:
    """Σ_t a[t] b[t], (batch, 1, rows, columns)."""
    if max(a.shape[-2], b.shape[-2], b.shape[-1]) <= TINY:
        return np.einsum("btij,btjk->bik", a, b, order="F")[:, None]
    tall_a, tall_b = (y.reshape(len(y), 1, -1, y.shape[-1]) for y in (a.mT, b))
    return tall_a.mT @ tall_b


def over_time(y: Array, weights: Array | None = None) -> Array:
    """Σ_t weights[t] y[t], (batch, 1, rows, columns)."""
    weights = np.ones(y.shape[1]) if weights is None else weights
    if _order(y.shape) == "F":
        return np.einsum("t,btij->bij", weights, y, order="F")[:, None]
    return (weights @ y.reshape(*y.shape[:2], -1)).reshape(len(y), 1, *y.shape[2:])


def trace(a: Array, b: Array) -> Array:
    """tr(aᵀ b) for each matrix of the stacks."""
    return np.einsum("...ij,...ij->...", a, b)


def recur(act: Action, C: Array, y: Array) -> Array:
    """y[t] += act(C, y[t−1]) for t = 1, 2, …, in place. C is (batch, 1, n, n).

    A long recursion is halved: its odd steps obey the same recursion with C².
    """
    steps = y.shape[1]
    if steps <= SHORT or C.shape[-1] >= LARGE:
        for before, step in pairwise(y.swapaxes(0, 1)):
            step += act(C[:, 0], before)
        return y
    if steps > CHUNK:  # each chunk starts on the last step of the one before
        for first in range(0, steps - 1, CHUNK - 1):
            recur(act, C, y[:, first : first + CHUNK])
        return y
    y[:, 1::2] += act(C, y[:, :-1:2])
    recur(act, matmul(C, C), y[:, 1::2])
    y[:, 2::2] += act(C, y[:, 1:-1:2])
    return y


def recur_backward(act: Action, C: Array, y: Array) -> Array:
    """y[t] += act(Cᵀ, y[t+1]) from the last step down, in place: the adjoint of `recur`."""
    recur(act, arranged(C.mT), y[:, ::-1])
    return y


def accumulate(y: Array) -> Array:
    """np.cumsum over time, in place, and two to seven times as fast on wide stacks."""
    if _order(y.shape) == "C" and y.shape[1] > 2:  # halved as in `recur`
        y[:, 1::2] += y[:, :-1:2]
        accumulate(y[:, 1::2])
        y[:, 2::2] += y[:, 1:-1:2]
    elif y.size < 200 * y.shape[1]:
        np.cumsum(y, axis=1, out=y)
    else:  # the same additions, but vectorised across a wide stack
        for before, step in pairwise(y.swapaxes(0, 1)):
            step += before
    return y


# Convolution over time that keeps the digits of early steps.

GROWTH = 1e3  # the most by which a sequence may grow within one transform


def convolve(a: Array, b: Array, start: int, stop: int) -> Array:
    """y[t] = Σ_k a[k] b[t−k] for start ≤ t < stop, entry by entry.

    a is (batch, time, rows, columns), and b is (batch or 1, time, columns or 1). An FFT's rounding
    is relative to its largest term. So an `a` that grows, as in an unstable loop, is convolved in
    pieces (overlap-add), and no piece disturbs the steps before it.
    """
    a = np.broadcast_to(a, (max(len(a), len(b)), *a.shape[1:]))
    y = _fft_convolve(a, b, start, stop)
    largest = np.abs(a).max(axis=1)
    early = np.abs(a[:, : max(8, a.shape[2] + 2)]).max(axis=1)
    for i in np.flatnonzero((largest > GROWTH * early).any(axis=(1, 2))):
        y[i] = 0
        for first, last in pairwise([0, *_growth_edges(a[i], early[i]), a.shape[1]]):
            if first < stop:
                piece, begin = a[None, i, first:last], max(start, first)
                part = _fft_convolve(piece, b[None, i % len(b)], begin - first, stop - first)
                y[i, begin - start :] += part[0]
    return y


def _growth_edges(a: Array, early: Array) -> Indices:
    """The steps by which some entry of a (time, rows, columns) has again grown by GROWTH."""
    envelope = np.maximum(np.maximum.accumulate(np.abs(a)), early)
    level = np.log(np.maximum(envelope / envelope[-1], 1e-300))
    lowest = level.min(axis=(1, 2), where=envelope[-1] > 0, initial=0)
    return np.flatnonzero(np.diff(np.nan_to_num(lowest) // np.log(GROWTH))) + 1


def _fft_convolve(a: Array, b: Array, start: int, stop: int) -> Array:
    """SciPy's fftconvolve is no faster, and importing it takes longer than most costs do."""
    a, b = a[:, :stop], b[:, :stop]
    size = _fast_length(max(stop, a.shape[1] + b.shape[1] - 1 - start))
    spectrum = np.fft.rfft(np.moveaxis(a, 1, -1), size)
    spectrum *= np.fft.rfft(b.mT[:, None], size)
    return arranged(np.moveaxis(np.fft.irfft(spectrum, size)[..., start:stop], -1, 1))


def _fast_length(least: int) -> int:
    """The first length from `least` that is a power of two times a small smooth number."""
    return min(odd << int(-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25, 27))
