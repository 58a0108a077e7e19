"""White noise."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array
from pinklqr.noise.base import AdditiveNoise, PerAction
from pinklqr.noise.covariance import Covariance


@dataclass(frozen=True)
class WhiteNoise(AdditiveNoise):
    """ε[t] ~ N(0, σ²), independent from step to step."""

    sigma: PerAction = 1.0

    def label(self) -> str:
        return "white"

    def unit_covariance(self, steps: int) -> Covariance:
        return Covariance(np.ones((1, 1, 1)), steps)

    def unit_draw(self, rng: Generator, episodes: int, steps: int, actions: int) -> Array:
        return rng.standard_normal((episodes, steps, actions))

    def unit_steady_state(self, lags: int) -> Array:
        return np.ones((1, 1))
