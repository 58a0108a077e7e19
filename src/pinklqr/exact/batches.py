"""Batches of noises, sized for the plant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from pinklqr._numerics.arrays import Indices
from pinklqr._numerics.progress import tracked
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise
from pinklqr.noise.covariance import Covariance, stack

BATCH_NUMBERS = 2**19  # per stack of matrices: enough to amortise Python, little enough for a cache


def stacked_covariances(
    system: LinearSystem, noises: Sequence[Noise]
) -> Iterator[tuple[Indices, Covariance]]:
    """The covariances of additive models, in batches: (their positions, the batch)."""
    waiting: defaultdict[object, list[tuple[int, Covariance]]] = defaultdict(list)

    def release(structure: object) -> tuple[Indices, Covariance]:
        positions, covariances = zip(*waiting.pop(structure), strict=True)
        return np.array(positions), stack(covariances)

    for position, noise in enumerate(tracked(noises, "noises")):
        noise.check(system)
        covariance = cast(AdditiveNoise, noise).covariance_over(system)
        structure = covariance.structure()
        waiting[structure].append((position, covariance))
        if len(waiting[structure]) >= batch_size(system) or len(waiting) > 8:
            yield release(structure)
    for left in list(waiting):
        yield release(left)


def in_batches(indices: Indices, size: int) -> list[Indices]:
    """The indices in the fewest batches of at most this size, as even as can be."""
    return np.array_split(indices, -(-len(indices) // size))


def batch_size(system: LinearSystem) -> int:
    """How many gains or noises fit BATCH_NUMBERS, each with a matrix per step."""
    return max(1, BATCH_NUMBERS // (system.steps * max(system.H.shape) ** 2))
