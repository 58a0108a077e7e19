"""Convolution over time that keeps the digits of early steps."""

from itertools import pairwise

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.stacks import arranged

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
