"""Common random numbers: one sample of episodes for every gain and σ, so that a comparison
between them, or a search over σ, is free of sampling noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.sampling.simulation import generator

SEED = 2**31 - 1  # not one that users pick, so that their own simulation is a fresh check
BATCH_SIZES = (1000, 250, 125, 25, 5, 1)  # episodes; each divides every size of a sample
BATCH_NUMBERS = 2**26  # in one batch
KEPT_NUMBERS = 2**27  # in the batches that stay in memory; later ones are drawn again
CACHED_NUMBERS = 2**16  # that fit the processor's cache


class Batch(NamedTuple):
    """`starts` (n, episodes), and `inputs` (T+1, rows, episodes): ε[t] above the noisy w[t].

    Each row of the inputs is in its own `units`, (rows,), so that single precision holds it.
    Parameter noise has separate `draws`, and ε = 0 among the inputs.
    """

    starts: Array
    inputs: NDArray[np.float32]
    units: Array
    draws: Array | None


class FixedDraws:
    """The starts, exploration noise and process noise of numbered episodes, in batches."""

    def __init__(self, system: LinearSystem, noise: Noise) -> None:
        self.system, self.noise = system, noise
        self._rows = system.actions + len(self.system.noisy_states)
        # In units of single precision, of which a parameter's draw takes two.
        parameters = 0 if isinstance(noise, AdditiveNoise) else 2 * noise.draw_size(system)
        per_episode = int(system.steps * self._rows + parameters)
        self.size = _batch_size(BATCH_NUMBERS, per_episode)
        self._kept: dict[int, Batch] = {}
        self._max_kept = max(1, KEPT_NUMBERS // (self.size * per_episode))

    def batches(self, first: int, stop: int) -> Iterator[Batch]:
        """The batches that hold the episodes from `first` up to `stop`."""
        for index in range(first // self.size, -(-stop // self.size)):
            batch = self._kept.get(index) or self._draw(index)
            if index < self._max_kept:
                self._kept[index] = batch
            yield batch

    def _draw(self, index: int) -> Batch:
        system, noise, (n, m) = self.system, self.noise, self.system.H.shape
        noise_rng, rng = generator(SEED, index, 0), generator(SEED, index, 1)
        normal = rng.standard_normal((n, self.size))
        starts = system.s0_mean[:, None] + square_root(system.s0_cov) @ normal
        inputs = np.zeros((system.steps, self._rows, self.size), np.float32)
        noisy = system.noisy_states
        process_std = np.sqrt(np.diag(system.process_cov)[noisy])
        units = np.hstack([noise.scale.max() * system.action_scale, process_std])
        units = np.where(units > 0, units, 1.0)
        if self._rows > m:
            root = (system.process_root[noisy] / units[m:, None]).astype(np.float32)
            inputs[:, m:] = root @ rng.standard_normal(inputs[:, m:].shape, np.float32)
        if not isinstance(noise, AdditiveNoise):
            return Batch(starts, inputs, units, noise.draw(system, noise_rng, self.size))
        chunk = _batch_size(4 * CACHED_NUMBERS, noise.draw_size(system))
        for first in range(0, self.size, chunk):
            samples = noise.draw(system, noise_rng, min(chunk, self.size - first))
            inputs[:, :m, first : first + chunk] = (samples / units[:m]).transpose(1, 2, 0)
        return Batch(starts, inputs, units, None)


def _batch_size(numbers: int, per_episode: int) -> int:
    """The largest batch of episodes that takes at most so many `numbers`."""
    return next((size for size in BATCH_SIZES if size * per_episode <= numbers), 1)
