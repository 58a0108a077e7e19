"""A critic that is fitted as training goes: for each run and step, a quadratic in the state."""

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array

EPISODES_PER_FEATURE = 10  # that the fit remembers, at least
RIDGE, TINY = 1e-11, 1e-200  # relative to each feature, and for one that is always zero


def feature_count(states: int) -> int:
    return (states + 1) * (states + 2) // 2


def features(states: Array) -> Array:
    """1, s and each product of two entries, (runs, T+1, F, batch), from (runs, T+1, n, batch)."""
    runs, steps, n, batch = states.shape
    found, filled = np.empty((runs, steps, feature_count(n), batch)), n + 1
    found[:, :, 0], found[:, :, 1:filled] = 1, states
    for i in range(n):
        products = found[:, :, filled : filled + n - i]
        np.multiply(found[:, :, 1 + i, None], found[:, :, 1 + i : n + 1], out=products)
        filled += n - i
    return found


class Critic:
    """Least squares on earlier batches alone, which fade. Fitted to the batch that it judges, it
    would explain some of the noise's own effect, and shrink the step."""

    def __init__(self, runs: int, steps: int, states: int, batch: int) -> None:
        size = feature_count(states)
        self.kept = max(0.0, 1 - batch / (EPISODES_PER_FEATURE * size))
        self.warm_up = -(-2 * size // batch)  # batches before it is believed
        self.gram = np.tile(TINY * np.eye(size), (runs, steps, 1, 1))
        self.moment = np.zeros((runs, steps, size, 1))

    def values(self, features: Array) -> Array:
        """(runs, T+1, batch)."""
        return (np.linalg.solve(self.gram, self.moment).mT @ features)[:, :, 0]

    def fit(self, features: Array, returns: Array) -> None:
        seen = features @ features.mT
        diagonal = np.einsum("rtii->rti", seen)
        diagonal += RIDGE * diagonal + TINY
        self.gram *= self.kept
        self.gram += seen
        self.moment = self.kept * self.moment + features @ returns[..., None]

    def keep(self, runs: NDArray[np.bool_]) -> None:
        self.gram, self.moment = self.gram[runs], self.moment[runs]
