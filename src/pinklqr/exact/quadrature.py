"""Gauss–Hermite nodes over the entries of a held Δ.

Over k steps a second moment is a polynomial of degree 2k in each entry, which k + 1 nodes per entry
integrate exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.progress import tracked
from pinklqr._numerics.stacks import matmul, trace
from pinklqr.exact.batches import BATCH_NUMBERS
from pinklqr.model.loop import ClosedLoop

MANY_NODES = 2000
NEGLIGIBLE = -55  # the logarithm of a share that no sum over nodes can feel
SQUARINGS = 4


@dataclass(frozen=True)
class Quadrature:
    """The nodes for a loop of one gain, where each entry of Δ has this `std`, (m, p)."""

    loop: ClosedLoop
    std: Array

    def nodes(self, points: int, numbers_per_node: int) -> Iterator[tuple[Array, Array]]:
        """Batches of Δ on the state (nodes, m, n) and of weights (nodes, 1, 1, 1)."""
        rows, columns = np.nonzero(self.std)
        count, size = node_count(self.std, points), max(1, BATCH_NUMBERS // numbers_per_node)
        entries = np.zeros((len(rows), *self.std.shape))
        entries[range(len(rows)), rows, columns] = self.std[rows, columns]
        entries = entries @ self.loop.system.outputs
        for first in tracked(range(0, count, size), "quadrature"):
            z, weights = _grid(points, len(rows), first, min(first + size, count))
            yield np.tensordot(z, entries, 1), weights[:, None, None, None]

    def nodes_that_count(self, steps: int, scale: Array) -> Iterator[tuple[Array, Array]]:
        """The nodes for a sum over `steps`, less those whose weight no growth can make up for.

        `scale` is the usual size of each state, (n,), in which the growth is bounded.
        """
        for delta, weight in self.nodes(steps + 1, 4 * len(scale) ** 2):
            if node_count(self.std, steps + 1) > MANY_NODES and scale.all():
                C: Array = self.loop.perturbed(delta).C * (scale / scale[:, None])
                growth = 2**SQUARINGS * np.log(np.maximum(trace(C, C), 1))
                for _ in range(SQUARINGS):
                    C = matmul(C, C)
                growth += steps // 2**SQUARINGS * np.log(np.maximum(trace(C, C), 1))
                keep = ~(np.log(weight.ravel()) + growth.ravel() < NEGLIGIBLE)
                delta, weight = delta[keep], weight[keep]
            if len(delta):
                yield delta, weight


def node_count(std: Array, points: int) -> int:
    """The size of the tensor grid, with so many points for each entry that is perturbed."""
    return int(points ** int(np.count_nonzero(std)))


@lru_cache(maxsize=8)
def _grid(points: int, entries: int, first: int, last: int) -> tuple[Array, Array]:
    """Nodes `first` to `last` of the tensor grid for N(0, I), and their weights."""
    from scipy.special import roots_hermitenorm

    z, w = roots_hermitenorm(points if entries else 1)
    digits = np.arange(first, last)[:, None] // points ** np.arange(entries) % points
    return z[digits], (w / w.sum())[digits].prod(axis=1)
