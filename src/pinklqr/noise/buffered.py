"""Noise that fills a buffer of L samples from a spectrum S, by an inverse DFT:

    z[t] = Σ_f √S[f] c[f] exp(2πi f t / L) / √L        c[f] ~ CN(0, 1), c[−f] = c[f]*
    r[k] = E[z[t] z[t−k]] = Σ_f S[f] cos(2π f k / L) / L

When the buffer runs out it is refilled by an independent draw.
"""

from abc import abstractmethod
from itertools import cycle, islice
from math import gcd, isqrt
from typing import Self

import numpy as np
from numpy.random import Generator

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, as_count, as_flag
from pinklqr.noise.base import AdditiveNoise
from pinklqr.noise.covariance import Covariance, Mixture, Term
from pinklqr.noise.episode import EpisodeLike

LONG_DRAW = 2**15  # from this length a transform no longer fits the processor's cache
SHORT_DRAW = 128  # up to this length the inverse transform is faster as a matrix product


class BufferedNoise(AdditiveNoise):
    """`length` is L, by default T+1. With `run_on` the buffer persists across episodes, so that an
    episode starts at a random offset into it. Otherwise each episode starts a fresh one."""

    length: int | None
    run_on: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(run_on=as_flag("run_on", self.run_on))
        if self.length is not None:
            self._store(length=as_count("length", self.length, 2, limits.NOISE_LENGTH))

    @abstractmethod
    def spectrum(self, length: int) -> Array:
        """S[f] = E|DFT(z)[f]|² / L at f / L cycles per step, (L//2 + 1, channels)."""

    @abstractmethod
    def _split_channels(self) -> list[Self]:
        """A model for each column of the spectrum, to hold one long transform at a time."""

    def unit_covariance(self, steps: int) -> Covariance:
        """r[k] times the probability that t and t − k lie in the same draw. With offsets that are
        multiples of g, that is 1 − k/L + (t mod g)/L − ((t−k) mod g)/L."""
        length, spacing = self.length or steps, self._offset_spacing(steps)
        lags = self._autocovariance(length, steps)[None]
        if spacing >= steps:  # no episode outlasts the draw that it starts in
            return Covariance(lags, steps)
        t = np.arange(steps)[None]
        phase = t % spacing / length
        terms = Term(by_lag=1 - t / length), Term(later=phase), Term(earlier=-phase)
        return Covariance(lags, steps, terms if spacing > 1 else terms[:1])

    def unit_mixture(self, steps: int) -> Mixture:
        """One Gaussian per offset. As the offset grows, samples pass in turn to the next draw."""
        length, t = self.length or steps, np.arange(steps)
        offsets = np.arange(0, length, self._offset_spacing(steps))
        passes_at = length - t % length
        flips = np.argsort(passes_at, kind="stable")
        counts = np.bincount(np.searchsorted(passes_at[flips], offsets, side="right"))
        within = Covariance(self._autocovariance(length, steps)[None], steps)
        signs = (-1.0) ** (t // length)
        return Mixture(within, signs, flips[: len(counts) - 1], counts / len(offsets))

    def unit_steady_state(self, lags: int) -> Array:
        if self.length is None:
            raise ValueError("This noise has a steady state only with a stated length. Set it.")
        lags = min(lags, self.length)
        same_draw = 1 - np.arange(lags) / self.length
        return self._autocovariance(self.length, lags) * same_draw[:, None]

    def unit_draw(self, rng: Generator, episodes: int, steps: int, channels: int) -> Array:
        length, spacing = self.length or steps, self._offset_spacing(steps)
        (offset_rng,) = rng.spawn(1)
        offsets = spacing * offset_rng.integers(length // spacing, size=(episodes, 1, 1))
        if episodes > 1 or length <= LONG_DRAW:
            return self._draw_at(offsets, rng, steps, channels)
        models = islice(cycle(self._split_channels()), channels)
        return np.dstack([model._draw_at(offsets, rng, steps, 1) for model in models])

    def draw_size(self, episode: EpisodeLike) -> int:
        length = self.length or episode.steps
        return self.channels(episode) * length * self._draws_per_episode(episode.steps)

    def _draw_at(self, offsets: Indices, rng: Generator, steps: int, channels: int) -> Array:
        """z, (episodes, steps, channels), of episodes that start at these offsets."""
        episodes, length = len(offsets), self.length or steps
        normals = rng.standard_normal((episodes, channels, self._draws_per_episode(steps), length))
        amplitude = np.sqrt(self.spectrum(length)).T[:, None]
        if length <= SHORT_DRAW:
            maps = cycle(_synthesise(np.eye(length), amplitude))
            z = np.stack([normals[:, j].reshape(-1, length) @ next(maps) for j in range(channels)])
            z = z.reshape(channels, episodes, -1).swapaxes(0, 1)
        else:
            z = _synthesise(normals, amplitude).reshape(episodes, channels, -1)
        if offsets.any():
            z = np.take_along_axis(z, offsets + np.arange(steps), axis=-1)
        # A view of a much longer draw would keep all of it in memory.
        return (z if z.shape[-1] == steps else z[..., :steps].copy()).mT

    def _offset_spacing(self, steps: int) -> int:
        """g: episodes start at its multiples in the buffer, at each equally often."""
        length = self.length or steps
        return gcd(steps, length) if self.run_on else length

    def _draws_per_episode(self, steps: int) -> int:
        """Enough for an episode that starts at the last offset."""
        length = self.length or steps
        return -(-(length - self._offset_spacing(steps) + steps) // length)

    def _autocovariance(self, length: int, lags: int) -> Array:
        """r[k] within one draw, (at most `length` lags, channels)."""
        models = self._split_channels()
        r = np.empty((min(lags, length), len(models)))
        for channel, model in enumerate(models):
            r[:, channel] = _irfft(model.spectrum(length)[:, 0], length)[:lags]
        return r


def _synthesise(normals: Array, amplitude: Array) -> Array:
    """z, (..., L), from L standard normals for the coefficients c, and the `amplitude` √S."""
    length = normals.shape[-1]
    bins = length // 2 + 1
    # All bins are complex but the first and, for an even length, the last.
    paired = slice(1, (length + 1) // 2)
    scale = amplitude.copy()
    scale[..., paired] /= np.sqrt(2)
    coefficients = np.zeros(np.broadcast_shapes(normals[..., :bins].shape, scale.shape), complex)
    np.multiply(normals[..., :bins], scale, out=coefficients.real)
    np.multiply(normals[..., bins:], scale[..., paired], out=coefficients.imag[..., paired])
    return np.fft.irfft(coefficients, length, norm="ortho")


def _irfft(spectrum: Array, length: int) -> Array:
    """np.fft.irfft of a real spectrum, a long one by a Cooley–Tukey step with length = a·b.

    A round horizon often gives a length with a large prime factor, such as 10⁶ + 1 = 101 · 9,901.
    There a cost takes 2.5 times as long with NumPy's transform alone, and 1.7 times with SciPy's.
    """
    divisors = range(1, isqrt(length) + 1) if length > LONG_DRAW else [1]
    a = max(divisor for divisor in divisors if length % divisor == 0)
    if a == 1:
        return np.fft.irfft(spectrum, length)
    b = length // a
    two_sided = np.concatenate([spectrum, spectrum[(length - 1) // 2 : 0 : -1]])
    inner = np.fft.rfft(two_sided.reshape(b, a).T)
    inner *= np.exp(-2j * np.pi / length * np.outer(range(a), range(b // 2 + 1)))
    half = np.fft.fft(inner, axis=0).real / length
    return np.hstack([half, half[::-1, (b - 1) // 2 : 0 : -1]]).ravel()  # r[L − k] = r[k]
