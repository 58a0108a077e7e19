"""Noise that is made in draws of some length, from a spectrum, by an inverse DFT."""

from abc import abstractmethod
from itertools import cycle, islice
from math import gcd, isqrt
from typing import Self

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.noise.base import AdditiveNoise
from pinklqr.noise.covariance import Covariance, Mixture, buffered
from pinklqr.noise.episode import EpisodeLike

LONG_DRAW = 2**15  # from this length a transform no longer fits the processor's cache
SHORT_DRAW = 128  # up to this length the inverse transform is faster as a matrix product


class BufferedNoise(AdditiveNoise):
    """`length` is T+1 by default. A longer draw is cut off, and a shorter one is followed by
    independent draws. With `run_on`, an episode starts where the last one left the buffer."""

    length: int | None
    run_on: bool

    @abstractmethod
    def spectrum(self, length: int) -> Array:
        """S[k] = E|DFT(z)[k]|² / length at frequency k / length, (length//2 + 1, channels)."""

    @abstractmethod
    def _channels(self) -> list[Self]:
        """A model for each column of the spectrum."""

    def unit_covariance(self, steps: int) -> Covariance:
        length = self.length or steps
        return buffered(
            self._autocovariance(length, steps)[None], steps, length, self._grain(steps)
        )

    def unit_mixture(self, steps: int) -> Mixture:
        """One Gaussian per offset into the buffer. Each step on moves samples to the next draw."""
        length, t = self.length or steps, np.arange(steps)
        offsets, leaves_at = np.arange(0, length, self._grain(steps)), length - t % length
        flips = np.argsort(leaves_at, kind="stable")
        counts = np.bincount(np.searchsorted(leaves_at[flips], offsets, side="right"))
        within = Covariance(self._autocovariance(length, steps)[None], steps)
        return Mixture(
            within, (-1.0) ** (t // length), flips[: len(counts) - 1], counts / len(offsets)
        )

    def unit_steady_state(self, lags: int) -> Array:
        if self.length is None:
            raise ValueError("This noise has a steady state only with a stated length. Set it.")
        lags = min(lags, self.length)
        same_draw = 1 - np.arange(lags) / self.length
        return self._autocovariance(self.length, lags) * same_draw[:, None]

    def unit_draw(self, rng: Generator, episodes: int, steps: int, actions: int) -> Array:
        length, grain = self.length or steps, self._grain(steps)
        (offset_rng,) = rng.spawn(1)
        offsets = grain * offset_rng.integers(length // grain, size=(episodes, 1, 1))
        if episodes > 1 or length <= LONG_DRAW:
            return self._draw_from(rng, offsets, steps, actions)
        # One long transform in memory at a time.
        channels = islice(cycle(self._channels()), actions)
        return np.dstack([one._draw_from(rng, offsets, steps, 1) for one in channels])

    def _draw_from(self, rng: Generator, offsets: Indices, steps: int, actions: int) -> Array:
        episodes, length = len(offsets), self.length or steps
        normals = rng.standard_normal((episodes, actions, self._draws_per_episode(steps), length))
        amplitude = np.sqrt(self.spectrum(length)).T[:, None]
        if length <= SHORT_DRAW:
            maps = np.broadcast_to(
                _synthesise(np.eye(length), amplitude), (actions, length, length)
            )
            z = np.stack([normals[:, j].reshape(-1, length) @ maps[j] for j in range(actions)])
            z = z.reshape(actions, episodes, -1).swapaxes(0, 1)
        else:
            z = _synthesise(normals, amplitude).reshape(episodes, actions, -1)
        if offsets.any():
            z = np.take_along_axis(z, offsets + np.arange(steps), axis=-1)
        # A view of a much longer draw would keep all of it in memory.
        return (z if z.shape[-1] == steps else z[..., :steps].copy()).mT

    def draw_size(self, episode: EpisodeLike) -> int:
        length = self.length or episode.steps
        return self.channels(episode)[0] * length * self._draws_per_episode(episode.steps)

    def _grain(self, steps: int) -> int:
        """Episodes start at the multiples of this in the buffer, each equally often."""
        length = self.length or steps
        return gcd(steps, length) if self.run_on else length

    def _draws_per_episode(self, steps: int) -> int:
        length = self.length or steps
        return -(-(length - self._grain(steps) + steps) // length)

    def _autocovariance(self, length: int, lags: int) -> Array:
        """E[z[t] z[t−k]] within one draw, (at most `length` lags, channels)."""
        r = np.zeros((min(lags, length), len(self._channels())))
        for channel, one in enumerate(self._channels()):  # one long transform in memory at a time
            r[:, channel] = _cosine_transform(one.spectrum(length), length)[:lags, 0]
        return r


def _cosine_transform(spectrum: Array, length: int) -> Array:
    """r[k] = Σ_f S[f] cos(2πfk / length) / length, (length, channels): NumPy's irfft.

    A round horizon often makes a length with a large prime factor, on which that is five times
    slower than one Cooley–Tukey step taken here, with length = a·b.
    """
    divisors = range(1, isqrt(length) + 1) if length > LONG_DRAW else [1]
    a = max(divisor for divisor in divisors if length % divisor == 0)
    if a == 1:
        return np.fft.irfft(spectrum, length, axis=0)
    b = length // a
    whole = np.concatenate([spectrum, spectrum[(length - 1) // 2 : 0 : -1]])
    inner = np.fft.rfft(whole.reshape(b, a, -1).swapaxes(0, 1), axis=1)
    inner *= np.exp(-2j * np.pi / length * np.outer(range(a), range(b // 2 + 1)))[..., None]
    half = np.fft.fft(inner, axis=0).real / length
    return np.concatenate([half, half[::-1, (b - 1) // 2 : 0 : -1]], axis=1).reshape(length, -1)


def _synthesise(normals: Array, amplitude: Array) -> Array:
    """The inverse DFT of amplitude × Gaussian coefficients, made from `normals` (..., length)."""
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
