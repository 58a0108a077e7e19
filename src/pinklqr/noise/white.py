"""White noise."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array
from pinklqr.noise.base import AdditiveNoise, PerAction
from pinklqr.noise.covariance import Covariance


@dataclass(frozen=True, repr=False)
class WhiteNoise(AdditiveNoise):
    """ε[t] ~ N(0, σ²), independent from step to step.

    Parameters
    ----------
    sigma : float, or one per action
        In action units, times `action_scale`.
    schedule : list of float
        Factors on σ, spaced evenly over the episode and interpolated linearly.
    random_scale : (low, high)
        A factor on σ is drawn for each episode, log-uniformly between these.

    Examples
    --------
    >>> pl.WhiteNoise(0.1, schedule=[1, 0])
    WhiteNoise(sigma=0.1, schedule=[1, 0])
    """

    sigma: PerAction = 1.0

    def label(self) -> str:
        return "white"

    def unit_covariance(self, steps: int) -> Covariance:
        return Covariance(np.ones((1, 1, 1)), steps)

    def unit_draw(self, rng: Generator, episodes: int, steps: int, channels: int) -> Array:
        return rng.standard_normal((episodes, steps, channels))

    def unit_steady_state(self, lags: int) -> Array:
        return np.ones((1, 1))
