"""Gaussian noise with any given spectrum, autocovariance or covariance."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_array, as_semidefinite, square_root
from pinklqr.noise.base import AdditiveNoise, PerAction
from pinklqr.noise.covariance import Covariance, Tabulated, require_dense
from pinklqr.noise.episode import EpisodeLike


@dataclass(frozen=True, eq=False, repr=False)
class GaussianNoise(AdditiveNoise):
    """σ z[t] for a zero-mean Gaussian process z, alike on all actions, in one of three forms.

    Parameters
    ----------
    sigma : float, or one per action
        In action units, times `action_scale`.
    spectrum : list of float
        The density S at evenly spaced frequencies from 0 to ½ cycle per step, and linear between.
        r(k) = ∫ S(|f|) cos(2πfk) df over [−½, ½], so S = 1 is unit white noise.
    autocovariance : list of float
        r(0), r(1), …, and zero beyond.
    covariance : array
        E[z[t] z[u]], at least (T+1, T+1).
    schedule : list of float
        Factors on σ, spaced evenly over the episode and interpolated linearly.
    random_scale : (low, high)
        A factor on σ is drawn for each episode, log-uniformly between these.

    Examples
    --------
    >>> pl.GaussianNoise(autocovariance=[1, 0.4])
    GaussianNoise(sigma=1, autocovariance=[1, 0.4])
    """

    sigma: PerAction = 1.0
    spectrum: ArrayLike | None = field(default=None, kw_only=True)
    autocovariance: ArrayLike | None = field(default=None, kw_only=True)
    covariance: ArrayLike | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        name = self._form
        array = as_array(name, getattr(self, name))
        if name == "covariance":
            array = np.atleast_2d(array)
            require_dense(len(array), "noise given by its covariance")
            array = as_semidefinite(name, array, len(array))
        elif array.ndim == 0 or array.size != max(array.shape):
            raise ValueError(f"{name} must be a list of numbers; found shape {array.shape}.")
        elif name == "spectrum" and (array.size < 2 or (array < 0).any()):
            raise ValueError("spectrum needs two or more values, none of them negative.")
        else:
            array = array.ravel()
        array.flags.writeable = False
        self._store(**{name: array})

    @property
    def _form(self) -> str:
        forms = ("spectrum", "autocovariance", "covariance")
        given = [name for name in forms if getattr(self, name) is not None]
        if len(given) != 1:
            raise ValueError("Give exactly one of spectrum, autocovariance and covariance.")
        return given[0]

    def label(self) -> str:
        return f"given {self._form}"

    def check(self, episode: EpisodeLike) -> None:
        super().check(episode)
        steps = episode.steps
        if self.covariance is not None and len(np.asarray(self.covariance)) < steps:
            raise ValueError(
                f"covariance must be at least {(steps, steps)} for horizon {steps - 1}; "
                f"found {np.shape(self.covariance)}."
            )
        if not self._has_valid_spectrum():
            require_dense(steps, "an autocovariance whose spectrum is negative somewhere")
            matrix = self.unit_covariance(steps).matrix()
            as_semidefinite(f"autocovariance over {steps} steps", matrix, steps)

    def unit_covariance(self, steps: int) -> Covariance:
        if self.covariance is not None:
            table = np.asarray(self.covariance)[:steps, :steps]
            return Tabulated(np.ones((1, steps, 1)), steps, table=table)
        return Covariance(self._autocovariance(steps)[None, :, None], steps)

    def unit_steady_state(self, lags: int) -> Array:
        if self.covariance is not None:
            raise ValueError(
                "Noise given by a covariance over one episode has no steady state. "
                "Give its spectrum or autocovariance."
            )
        if not self._has_valid_spectrum():
            raise ValueError(
                "autocovariance has no steady state: continued with zeros, its spectrum is "
                "negative somewhere. Give more lags, or give the spectrum."
            )
        return self._autocovariance(lags)[:, None]

    def unit_draw(self, rng: Generator, episodes: int, steps: int, channels: int) -> Array:
        return _square_root(self, steps) @ rng.standard_normal((episodes, steps, channels))

    def draw_size(self, episode: EpisodeLike) -> int:
        require_dense(episode.steps, "simulating your own noise")
        return super().draw_size(episode)

    def _autocovariance(self, lags: int) -> Array:
        if self.autocovariance is not None:
            return np.asarray(self.autocovariance)[:lags]
        # Linear interpolation is a convolution with a triangle, whose transform is sinc².
        periodic = np.fft.irfft(np.asarray(self.spectrum))
        k = np.arange(lags)
        return periodic[k % len(periodic)] * np.sinc(k / len(periodic)) ** 2

    def _has_valid_spectrum(self) -> bool:
        """Whether S(f) ≥ 0 everywhere, which makes r a covariance over any number of steps."""
        if self.autocovariance is None:
            return True
        r = np.asarray(self.autocovariance)
        density = 2 * np.fft.rfft(r, max(64 * len(r), 2**16)).real - r[0]
        return bool(density.min() >= -1e-10 * np.abs(density).max())


@lru_cache(maxsize=2)
def _square_root(noise: GaussianNoise, steps: int) -> Array:
    return square_root(noise.unit_covariance(steps).matrix())
