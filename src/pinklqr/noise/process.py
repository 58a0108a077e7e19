"""An additive noise step by step, in environments whose episodes end at different times.

An untrained agent's episodes are short, and most of a whole draw would be thrown away. So an
episode first gets only its head, z[:k] ~ N(0, Σ[:k, :k]). If it lasts, the rest is drawn given that
head by Matheron's rule, from an independent whole draw z′. That is exact:

    z[k:] = z′[k:] + Σ[k:, :k] Σ[:k, :k]⁻¹ (z[:k] − z′[:k])
"""

from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, DTypeLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr.noise.base import AdditiveNoise
from pinklqr.noise.episode import EpisodeSpec

HEAD = 64  # k
LONG_EPISODE = 4 * HEAD  # after one of more steps, the next is drawn whole at once
WORST_CONDITION = 1e6  # of Σ[:k, :k], for single precision
# Whole draws are made so many numbers at a time, and for at most this share of the environments.
CHUNK, CHUNK_SHARE = 2**17, 1 / 10


class Process:
    """A sample has the `shape`, which holds m actions for each environment.

    An episode that outlasts its draw gets another, unless that `is_longest` that was judged. With
    `ignored_steps`, so many samples after the end of an episode do not reach the next one.
    """

    def __init__(
        self,
        noise: AdditiveNoise,
        episode: EpisodeSpec,
        shape: tuple[int, ...],
        rng: Generator,
        is_longest: bool = False,
        dtype: DTypeLike = np.float32,
        ignored_steps: int = 0,
    ) -> None:
        noise.check(episode)
        self.noise, self.episode, self.rng, self.dtype = noise, episode, rng, np.dtype(dtype)
        self.shape, self.is_longest, self.ignored_steps = shape, is_longest, ignored_steps
        self.count = count = prod(shape) // len(episode.action_scale)
        self._chunk = max(1, min(CHUNK // noise.draw_size(episode), int(count * CHUNK_SHARE)))
        size = episode.steps * prod(shape)
        limits.require("Steps × environments × actions", size, limits.PROCESS_NUMBERS)
        self._plain, self._factors = noise.with_fields(random_scale=None), np.ones(count)
        self._head, self._amplitude = _head_matrices(self._plain, episode), noise.amplitude(episode)
        # Step t of the process is in row t mod (T+1), for all environments.
        self._buffer = np.zeros((episode.steps, *shape), np.float32)
        # The steps at which each draw started, and at which what has been drawn of it runs out.
        self._start, self._due = np.zeros((2, count), np.int64)
        self._is_whole = np.full(count, self._head is None)
        self._now = self._next_due = 0

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.noise!r}, {self.episode.steps} steps, {self.shape})"

    def sample(self) -> Array:
        """The next step's ε for every environment, to add to its action."""
        now = self._now
        if now == self._next_due:
            self._draw()
        self._now = now + 1
        return self._buffer[now % len(self._buffer)].astype(self.dtype)

    def reset(self, done: ArrayLike | None = None) -> None:
        """Starts a new draw for each environment whose episode has just ended.

        `done` is the last step's `terminated | truncated`. After `env.reset()`, leave it out.
        """
        if done is False:
            return
        which: Indices | slice = slice(None)
        start = self._now
        if done is not None:
            mask = np.asarray(done)
            if mask.size != self.count or not (mask.dtype.kind == "b" or set(mask.flat) <= {0, 1}):
                raise ValueError(
                    f"done must be True or False for each environment, {self.count} in all, and "
                    f"not their indices. Found {mask.dtype} of shape {mask.shape}."
                )
            if not np.count_nonzero(mask):
                return
            which, start = np.flatnonzero(mask), start + self.ignored_steps
        if self._head:
            self._is_whole[which] = self._now - self._start[which] > LONG_EPISODE
        self._start[which] = self._due[which] = start
        self._next_due = min(self._next_due, start)

    def _draw(self) -> None:
        """For the environments whose samples have run out."""
        due = (self._due == self._now).nonzero()[0]
        age = self._now - self._start[due]
        if self.is_longest and (age == self.episode.steps).any():
            raise ValueError(too_long(self.episode.steps, "has run past that"))
        is_new = age % self.episode.steps == 0
        new, lasting = due[is_new], due[~is_new]
        self._start[new], self._factors[new] = self._now, self.noise.factors(self.rng, len(new))
        is_whole = self._is_whole[new]
        if self._head and len(heads := new[~is_whole]):
            amplitude = self._factors[heads, None] * self._amplitude
            z = self._head[0] @ _normals(self.rng, (HEAD, amplitude.size))
            self._store(heads, z.reshape(HEAD, *amplitude.shape) * amplitude.astype(np.float32))
        for envs in self._chunks(new[is_whole]):
            self._store(envs, self._whole(envs))
        for envs in self._chunks(lasting):
            assert self._head
            whole, rows = self._whole(envs), np.arange(self._now - HEAD, self._now)[:, None]
            missed = self._by_env[rows % self.episode.steps, envs] - whole[:HEAD]
            whole[HEAD:] += np.tensordot(self._head[1], missed, 1)
            self._store(envs, whole[HEAD:])
            del whole  # before the next is drawn
        self._next_due = int(self._due.min())

    def _chunks(self, envs: Indices) -> list[Indices]:
        return [envs[first : first + self._chunk] for first in range(0, len(envs), self._chunk)]

    def _whole(self, envs: Indices) -> Array:
        """Independent draws at these environments' factors, (T+1, envs, m)."""
        z = self._plain.draw(self.episode, _SinglePrecision(self.rng.bit_generator), len(envs))
        if self.noise.random_scale is not None:
            z *= self._factors[envs, None, None].astype(z.dtype)
        return z.swapaxes(0, 1)

    def _store(self, envs: Indices, samples: Array) -> None:
        row = self._now % self.episode.steps
        fit = min(len(samples), self.episode.steps - row)
        self._by_env[row : row + fit, envs] = samples[:fit]
        if fit < len(samples):
            self._by_env[: len(samples) - fit, envs] = samples[fit:]
        self._due[envs] = self._now + len(samples)

    @property
    def _by_env(self) -> Array:
        return self._buffer.reshape(self.episode.steps, self.count, -1)


def too_long(judged: int, found: str) -> str:
    return (
        f"This noise was judged on episodes of {judged} steps, and the environment's {found}. Ask "
        "again with its horizon, or wrap it in a TimeLimit."
    )


def _head_matrices(noise: AdditiveNoise, episode: EpisodeSpec) -> tuple[Array, Array] | None:
    """Σ[:k, :k]^½ and Σ[k:, :k] Σ[:k, :k]⁻¹, if all actions have one such Gaussian z."""
    steps = episode.steps
    if not 2 * HEAD <= steps <= CHUNK or noise.mixing(episode) is not None:
        return None
    unit = noise.unit_covariance(steps)
    if unit.lags.shape[-1] > 1 or len(noise.unit_mixture(steps).chances) > 1:
        return None
    columns = np.zeros((steps, HEAD))
    for t in range(HEAD):
        columns[t:, t] = unit.with_later(t, steps - t).ravel()
    values, vectors = np.linalg.eigh(columns[:HEAD], "L")
    if values[0] * WORST_CONDITION <= values[-1]:
        return None
    root, inverse = vectors * np.sqrt(values), vectors / values @ vectors.T
    return root.astype(np.float32), (columns[HEAD:] @ inverse).astype(np.float32)


def _normals(rng: Generator, shape: tuple[int, ...]) -> Any:
    """In float32, by Box and Muller: √(−2 ln u) times the cosine and the sine of 2π v. It is
    vectorised, and so twice as fast as NumPy's own."""
    size = prod(shape)
    bits = rng.bit_generator.random_raw((size + 1) // 2).view(np.uint32)
    u, v = z = (bits | 1).astype(np.float32).reshape(2, -1)
    radius, angle = np.sqrt(-2 * np.log(u * 2.0**-32)), v * (2 * np.pi * 2.0**-32)
    np.cos(angle, out=u)
    np.sin(angle, out=v)
    z *= radius
    return z.ravel()[:size].reshape(shape)


class _SinglePrecision(Generator):
    """A noise's transform keeps the type of its normal draws."""

    standard_normal = _normals  # type: ignore[assignment]
