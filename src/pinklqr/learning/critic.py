"""A critic that is fitted as training goes: for each run and step, a quadratic in the state."""

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array

EPISODES_PER_FEATURE = 10  # that the fit remembers, at least
RIDGE, TINY = 1e-11, 1e-200  # relative to each feature, and for one that is always zero


def feature_count(states: int) -> int:
    return (states + 1) * (states + 2) // 2


def features(states: Array) -> Array:
    """φ(s) = (1, s, each s_i s_j), (runs, T+1, F, batch), from states (runs, T+1, n, batch)."""
    runs, steps, n, batch = states.shape
    phi, filled = np.empty((runs, steps, feature_count(n), batch)), n + 1
    phi[:, :, 0], phi[:, :, 1:filled] = 1, states
    for i in range(n):
        products = phi[:, :, filled : filled + n - i]
        np.multiply(phi[:, :, 1 + i, None], phi[:, :, 1 + i : n + 1], out=products)
        filled += n - i
    return phi


class Critic:
    """b[t] = θ[t]ᵀφ(s[t]), by least squares with exponential forgetting.

    It is fitted to earlier batches alone. Fitted to the batch that it judges, it would explain
    some of the noise's own effect, and shrink the update.
    """

    def __init__(self, runs: int, steps: int, states: int, batch: int) -> None:
        size = feature_count(states)
        self.forgetting = max(0.0, 1 - batch / (EPISODES_PER_FEATURE * size))
        self.warm_up = -(-2 * size // batch)  # batches before it is believed
        self.gram = np.tile(TINY * np.eye(size), (runs, steps, 1, 1))
        self.moment = np.zeros((runs, steps, size, 1))

    def values(self, features: Array) -> Array:
        """b, (runs, T+1, batch)."""
        return (np.linalg.solve(self.gram, self.moment).mT @ features)[:, :, 0]

    def fit(self, features: Array, returns: Array) -> None:
        gram = features @ features.mT
        diagonal = np.einsum("rtii->rti", gram)
        diagonal += RIDGE * diagonal + TINY
        self.gram *= self.forgetting
        self.gram += gram
        self.moment = self.forgetting * self.moment + features @ returns[..., None]

    def keep(self, runs: NDArray[np.bool_]) -> None:
        self.gram, self.moment = self.gram[runs], self.moment[runs]
