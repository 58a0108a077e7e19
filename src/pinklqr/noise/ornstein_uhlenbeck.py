"""Ornstein–Uhlenbeck noise, as Stable-Baselines3 has it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pinklqr._numerics.arrays import Array, as_flag, as_number, as_positive
from pinklqr.noise.base import AdditiveNoise, PerAction
from pinklqr.noise.covariance import Covariance, Term


@dataclass(frozen=True, repr=False)
class OUNoise(AdditiveNoise):
    """x ← x − θ x dt + σ √dt ξ, from x = 0 in each episode; ε[0] is already one step in.

    Parameters
    ----------
    sigma : float, or one per action
        In action units, times `action_scale`. It is not the standard deviation.
    theta, dt : float
        `dt` is the noise's own, whatever the plant's step.
    stationary : bool
        If so, x starts from its steady state.
    schedule : list of float
        Factors on σ, spaced evenly over the episode and interpolated linearly.
    random_scale : (low, high)
        A factor on σ is drawn for each episode, log-uniformly between these.

    Examples
    --------
    >>> pl.OUNoise(sigma=0.2, stationary=True)
    OUNoise(sigma=0.2, stationary=True)
    """

    sigma: PerAction = 1.0
    theta: float = 0.15
    dt: float = 0.01
    stationary: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(
            theta=as_number("theta", self.theta, 0),
            dt=as_positive("dt", self.dt),
            stationary=as_flag("stationary", self.stationary),
        )
        if self.theta * self.dt >= 2:
            raise ValueError("theta × dt must be below 2, or the noise diverges. Lower one.")
        if self.stationary:
            self._steady_variance()  # refuses a random walk

    def label(self) -> str:
        return f"OU, θ = {self.theta:g}{', stationary' if self.stationary else ''}"

    @property
    def decay(self) -> float:
        """a in the AR(1) form of the update, x ← a x + σ √dt ξ."""
        return 1 - self.theta * self.dt

    def unit_covariance(self, steps: int) -> Covariance:
        """E[z[t] z[t−k]] = aᵏ Var z[t−k], where from x = 0, Var z[t] = dt Σ_{i≤t} a²ⁱ."""
        correlation = self.decay ** np.arange(steps, dtype=float)[None, :, None]
        decay = np.full((1, 1), self.decay)
        if self.stationary:
            return Covariance(self._steady_variance() * correlation, steps, decay=decay)
        growth = Term(earlier=np.cumsum(correlation**2)[None])
        return Covariance(self.dt * correlation, steps, (growth,), decay=decay)

    def unit_steady_state(self, lags: int) -> Array:
        variance = self._steady_variance()
        decayed = 2 + int(45 / (1 - abs(self.decay)))  # the correlation is below e⁻⁴⁵ by then
        return variance * self.decay ** np.arange(min(lags, decayed), dtype=float)[:, None]

    def unit_draw(self, rng: Generator, episodes: int, steps: int, channels: int) -> Array:
        x = rng.standard_normal((episodes, steps, channels)) * np.sqrt(self.dt)
        if self.stationary:
            x[:, 0] *= np.sqrt(self._steady_variance() / self.dt)
        for t in range(1, steps):
            x[:, t] += self.decay * x[:, t - 1]
        return x

    def _steady_variance(self) -> float:
        """dt / (1 − a²)."""
        if self.decay == 1:
            raise ValueError("With theta 0 the noise is a random walk, which has no steady state.")
        return 1 / (self.theta * (2 - self.theta * self.dt))
