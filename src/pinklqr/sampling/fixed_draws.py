"""Common random numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, square_root
from pinklqr.model.problem import Problem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.sampling.simulation import generator

SEED = 2**31 - 1  # not one that users pick, so that their own simulation is a fresh check
BATCHES = (1000, 250, 125, 25, 5, 1)  # episodes; each divides every size of a sample
BATCH_NUMBERS, KEPT_NUMBERS, CACHED_NUMBERS = 2**26, 2**27, 2**16


class Batch(NamedTuple):
    """`starts` (n, episodes), and `inputs` (T+2, m or m+n, episodes): ε[t] above any w[t−1].

    Each row of the inputs is in its own `units`, (m or m+n,), so that single precision holds it.
    Noise that depends on the state has its own `draws`, and ε = 0 among the inputs.
    """

    starts: Array
    inputs: NDArray[np.float32]
    units: Array
    draws: Array | None


class FixedDraws:
    """Episodes that are shared by every gain and σ so that their differences are not chance."""

    def __init__(self, problem: Problem, noise: Noise) -> None:
        self.problem, self.noise = problem, noise
        self.rows = problem.actions + problem.states * problem.process_cov.any()
        own = 0 if isinstance(noise, AdditiveNoise) else 2 * noise.draw_size(problem)
        numbers = int(problem.steps * self.rows + own)
        self.size = _episodes_within(BATCH_NUMBERS, numbers)
        self._kept: dict[int, Batch] = {}
        self._most_kept = max(1, KEPT_NUMBERS // (self.size * numbers))

    def batches(self, first: int, stop: int) -> Iterator[Batch]:
        """Those that hold the episodes from `first` up to `stop`."""
        for index in range(first // self.size, -(-stop // self.size)):
            batch = self._kept.get(index) or self._draw(index)
            if index < self._most_kept:
                self._kept[index] = batch
            yield batch

    def _draw(self, index: int) -> Batch:
        problem, noise, (n, m) = self.problem, self.noise, self.problem.H.shape
        noise_rng, rng = (generator(SEED, index, stream) for stream in (0, 1))
        normal = rng.standard_normal((n, self.size))
        starts = problem.s0_mean[:, None] + square_root(problem.s0_cov) @ normal
        inputs = np.zeros((problem.steps + 1, self.rows, self.size), np.float32)
        units = np.hstack(
            [noise.scale.max() * problem.action_scale, np.diag(problem.process_cov) ** 0.5]
        )
        units = np.where(units > 0, units, 1.0)[: self.rows]
        if self.rows > m:
            pushes = rng.standard_normal((problem.steps, n, self.size), np.float32)
            inputs[1:, m:] = (square_root(problem.process_cov) / units[m:, None]).astype(
                np.float32
            ) @ pushes
        if not isinstance(noise, AdditiveNoise):
            return Batch(starts, inputs, units, noise.draw(problem, noise_rng, self.size))
        few = _episodes_within(4 * CACHED_NUMBERS, noise.draw_size(problem))
        for first in range(0, self.size, few):
            drawn = noise.draw(problem, noise_rng, min(few, self.size - first))
            inputs[:-1, :m, first : first + few] = (drawn / units[:m]).transpose(1, 2, 0)
        return Batch(starts, inputs, units, None)


def _episodes_within(numbers: int, per_episode: int) -> int:
    return next((size for size in BATCHES if size * per_episode <= numbers), 1)
