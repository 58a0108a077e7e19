"""Noise with a chosen power at each frequency and on each action, as `best_spectrum` gives."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_array
from pinklqr._numerics.display import counted
from pinklqr.noise.base import BufferedNoise, PerAction
from pinklqr.noise.episode import EpisodeLike


@dataclass(frozen=True, eq=False, repr=False)
class SinusoidNoise(BufferedNoise):
    """σ Σ_k √power[k] (a_k cos(2πkt/L) + b_k sin(2πkt/L)), with standard normal a_k and b_k.

    Parameters
    ----------
    power : (L // 2 + 1,) array, or with a column per action
        The variance of each sinusoid.
    sigma : float, or one per action
        In action units, times `action_scale`.
    length : int
        L, the samples in one draw. By default T+1.
    run_on : bool
        Whether the buffer persists across episodes: each starts where the last one left it.
    schedule : list of float
        Factors on σ, spaced evenly over the episode and interpolated linearly.
    random_scale : (low, high)
        A factor on σ is drawn for each episode, log-uniformly between these.

    Examples
    --------
    >>> pl.SinusoidNoise([0, 1, 0], length=4)
    SinusoidNoise(power=[[0], [1], [0]], sigma=1, length=4)
    """

    power: ArrayLike = ()
    sigma: PerAction = 1.0
    length: int | None = None
    run_on: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        power = as_array("power", self.power)
        if power.ndim not in (1, 2) or (power < 0).any():
            raise ValueError("power must have a row for each frequency, and no negative entry.")
        power = power.reshape(len(power), -1)
        power.flags.writeable = False
        self._store(power=power)

    def label(self) -> str:
        return counted(int(np.count_nonzero(self.power)), "sinusoid")

    def check(self, episode: EpisodeLike) -> None:
        super().check(episode)
        (rows, columns), length = np.shape(self.power), self.length or episode.steps
        if columns not in (1, count := self.channels(episode)):
            raise ValueError(f"power needs one column, or {count}; found {columns}.")
        if rows != length // 2 + 1:
            raise ValueError(
                f"power has {counted(rows, 'row')}, and a draw of {length} samples has "
                f"{length // 2 + 1} frequencies. Set length to that of the draw it was made for."
            )

    def spectrum(self, length: int) -> Array:
        # All bins but the first and, for an even length, the last stand for two frequencies, ±f.
        sides = np.where(2 * np.arange(length // 2 + 1) % length, 2, 1)
        return np.asarray(self.power) * (length / sides[:, None])

    def _split_channels(self) -> list[Self]:
        columns = np.asarray(self.power).T
        return [self] if len(columns) == 1 else [self.with_fields(power=p) for p in columns]
