"""Convolution over time that keeps the digits of early steps."""

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.stacks import arranged

GROWTH = 1e3  # within one transform


def convolve(a: Array, b: Array, start: int, stop: int) -> Array:
    """y[t] = Σ_k a[k] b[t−k] for start ≤ t < stop. a is a stack, and b is (batch, time, columns),
    in which the batch and the columns may be 1.

    An FFT's rounding is relative to its largest term. So an `a` that grows, as in an unstable
    loop, goes in pieces, and no piece disturbs the steps before it.
    """
    a = np.broadcast_to(a, (max(len(a), len(b)), *a.shape[1:]))
    y = _transformed(a, b, start, stop)
    largest = np.abs(a).max(axis=1)
    early = np.abs(a[:, : max(8, a.shape[2] + 2)]).max(axis=1)
    for lane in np.flatnonzero((largest > GROWTH * early).any(axis=(1, 2))):
        y[lane] = 0
        size = np.maximum(np.maximum.accumulate(np.abs(a[lane])), early[lane])
        level = np.log(np.maximum(size / largest[lane], 1e-300)).min(
            axis=(1, 2), where=largest[lane] > 0, initial=0
        )
        # Some entry has grown by GROWTH at each edge.
        edges = np.flatnonzero(np.diff(np.nan_to_num(level) // np.log(GROWTH))) + 1
        for first, last in zip([0, *edges], [*edges, a.shape[1]], strict=True):
            if first < stop:
                piece, begin = a[lane : lane + 1, first:last], max(start, first)
                y[lane, begin - start :] += _transformed(
                    piece, b[None, lane % len(b)], begin - first, stop - first
                )[0]
    return y


def _transformed(a: Array, b: Array, start: int, stop: int) -> Array:
    a, b = a[:, :stop], b[:, :stop]
    size = _fast_length(max(stop, a.shape[1] + b.shape[1] - 1 - start))
    spectrum = np.fft.rfft(np.moveaxis(a, 1, -1), size)
    spectrum *= np.fft.rfft(b.mT[:, None], size)
    return arranged(np.moveaxis(np.fft.irfft(spectrum, size)[..., start:stop], -1, 1))


def _fast_length(least: int) -> int:
    return min(odd << int(-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25, 27))
