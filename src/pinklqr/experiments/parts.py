"""Work cut into parts, for separate jobs or processes. No number depends on the cut."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pinklqr.core.arrays import Indices

Result = TypeVar("Result")


@dataclass(frozen=True)
class Part:
    """The `index`-th of `count` shares of some items, to be run on `workers` processes."""

    index: int = 0
    count: int = 1
    workers: int = 1

    def map(self, work: Callable[[Indices], Result], items: int) -> Sequence[Result]:
        # Neighbours stay together, since they share work.
        mine = np.arange(items * self.index // self.count, items * (self.index + 1) // self.count)
        workers = min(self.workers, len(mine))
        if workers == 1:
            return [work(mine)]
        with ProcessPoolExecutor(workers) as pool:
            return list(pool.map(work, np.array_split(mine, workers)))
