"""Parameter-space noise, and generalised state-dependent exploration (gSDE)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_array, as_count, as_matrix, as_vector
from pinklqr.noise.base import Noise, per_action
from pinklqr.noise.episode import EpisodeLike


@dataclass(frozen=True, repr=False)
class ParameterNoise(Noise):
    """a = −(K + Δ) y with independent Δ_ij ~ N(0, (action_scale_i σ_ij)²) on the free entries of K.

    This noise multiplies the state: ε[t] = −Δ y[t].

    Parameters
    ----------
    sigma : float, one per action, or one per entry of K
    resample_every : int
        Steps between draws of Δ. By default it is drawn once per episode.

    Examples
    --------
    >>> pl.ParameterNoise(0.1, resample_every=4)
    ParameterNoise(sigma=0.1, resample_every=4)
    """

    sigma: ArrayLike = 1.0
    resample_every: int | None = None

    def __post_init__(self) -> None:
        sigma = as_array("sigma", self.sigma)
        if sigma.ndim == 2:
            self._store(sigma=tuple(per_action("sigma", row, low=0) for row in sigma))
        else:
            self._store(sigma=per_action("sigma", sigma, low=0))
        if self.resample_every is not None:
            self._store(resample_every=as_count("resample_every", self.resample_every, 1))

    def label(self) -> str:
        every = {None: "per episode", 1: "every step"}
        when = every.get(self.resample_every, f"every {self.resample_every} steps")
        return f"parameter, {when}"

    def std(self, episode: EpisodeLike) -> Array:
        """The standard deviation of each entry of Δ, (m, p)."""
        if episode.mask is None:
            raise ValueError(
                "Parameter noise needs the shape of the gain. Give the episode a mask."
            )
        m, p = episode.mask.shape
        if self.scale.ndim == 2:
            sigma = as_matrix("sigma", self.scale, (m, p), "the shape of K")
        else:
            sigma = as_vector("sigma", self.scale, m, "action")[:, None]
        return episode.action_scale[:, None] * sigma * episode.mask

    def hold(self, episode: EpisodeLike) -> int:
        """The number of steps for which one Δ is held."""
        return min(self.resample_every or episode.steps, episode.steps)

    def check(self, episode: EpisodeLike) -> None:
        self.std(episode)

    def draw(self, episode: EpisodeLike, rng: Generator, episodes: int) -> Array:
        """Δ, (episodes, draws per episode, m, p)."""
        std = self.std(episode)
        return rng.standard_normal((episodes, self._draws_per_episode(episode), *std.shape)) * std

    def draw_size(self, episode: EpisodeLike) -> int:
        return self._draws_per_episode(episode) * self.std(episode).size

    def perturbation(self, draws: Array, t: int, outputs: Array) -> Array:
        current = t // self.resample_every if self.resample_every else 0
        return -np.einsum("eij,je->ie", draws[:, current], outputs)

    def _draws_per_episode(self, episode: EpisodeLike) -> int:
        return -(-episode.steps // self.hold(episode))
