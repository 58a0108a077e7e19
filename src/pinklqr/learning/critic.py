"""A critic that is fitted as training goes: for each run and step, a quadratic in the state."""

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, regularised_inverse

EPISODES_PER_FEATURE = 10  # that the fit remembers, at least


def feature_count(states: int) -> int:
    return (states + 1) * (states + 2) // 2


def features(states: Array) -> Array:
    """1, s and each product of two entries, (runs, T+1, F, batch), from (runs, T+1, n, batch)."""
    padded = np.concatenate([np.ones_like(states[:, :, :1]), states], axis=2)
    first, second = np.triu_indices(padded.shape[2])
    return padded[:, :, first] * padded[:, :, second]


class Critic:
    """Least squares on earlier batches alone, which fade. Fitted to the batch that it judges, it
    would explain some of the noise's own effect, and shrink the step."""

    def __init__(self, runs: int, steps: int, states: int, batch: int) -> None:
        size = feature_count(states)
        self.kept = max(0.0, 1 - batch / (EPISODES_PER_FEATURE * size))
        self.warm_up = -(-2 * size // batch)  # batches before it is believed
        self.gram, self.moment = (
            np.zeros((runs, steps, size, size)),
            np.zeros((runs, steps, size, 1)),
        )

    def values(self, features: Array) -> Array:
        """(runs, T+1, batch)."""
        return ((regularised_inverse(self.gram) @ self.moment).mT @ features)[:, :, 0]

    def fit(self, features: Array, returns: Array) -> None:
        self.gram = self.kept * self.gram + features @ features.mT
        self.moment = self.kept * self.moment + features @ returns[..., None]

    def keep(self, runs: NDArray[np.bool_]) -> None:
        self.gram, self.moment = self.gram[runs], self.moment[runs]
