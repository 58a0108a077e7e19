"""Colored noise from the Timmer–König generator, as `colorednoise` and `pink-noise-rl` have it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from pinklqr._numerics.arrays import Array, as_flag, as_number
from pinklqr.noise.base import BufferedNoise, PerAction, per_action
from pinklqr.noise.episode import EpisodeLike


@dataclass(frozen=True, repr=False)
class ColoredNoise(BufferedNoise):
    """Gaussian noise with power ∝ f^−β, from the Timmer–König generator.

    Parameters
    ----------
    beta : float, or one per action
        0 is white, 1 pink and 2 red.
    sigma : float, or one per action
        In action units, times `action_scale`.
    length : int
        Samples in one draw, by default T+1. A longer draw is cut off, and a shorter one is followed
        by independent draws.
    fmin : float
        The spectrum is flat below this frequency, in cycles per step.
    unit_variance : bool
        The generator's variance exceeds σ², the more so the larger β. This makes it σ².
    run_on : bool
        Whether the buffer persists across episodes: each starts where the last one left it.
    schedule : list of float
        Factors on σ, spaced evenly over the episode and interpolated linearly.
    random_scale : (low, high)
        A factor on σ is drawn for each episode, log-uniformly between these.

    Methods
    -------
    with_fields
    scaled

    Examples
    --------
    >>> pl.ColoredNoise(beta=1, sigma=0.3, length=1024, run_on=True)
    ColoredNoise(beta=1, sigma=0.3, length=1024, run_on=True)
    """

    beta: PerAction = 1.0
    sigma: PerAction = 1.0
    length: int | None = None
    fmin: float = 0.0
    unit_variance: bool = False
    run_on: bool = False

    shape_range: ClassVar = {"beta": (0.0, 2.0)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(
            beta=per_action("beta", self.beta),
            fmin=as_number("fmin", self.fmin, 0, 0.5),
            unit_variance=as_flag("unit_variance", self.unit_variance),
        )

    def label(self) -> str:
        beta = ", ".join(f"{value:g}" for value in np.atleast_1d(self.beta))
        buffer = "persistent buffer" if self.run_on else "buffer"
        return f"β = {beta}, {buffer} of {self.length}" if self.length else f"β = {beta}"

    def at_unit_variance(self) -> Self | None:
        return None if self.unit_variance else self.with_fields(unit_variance=True)

    def check(self, episode: EpisodeLike) -> None:
        super().check(episode)
        _log_frequencies(self.length or episode.steps, self.fmin)

    def spectrum(self, length: int) -> Array:
        """S[f] = L p[f] / Σ p with p[f] = max(f / L, fmin, 1 / L)^−β, summed over both signs of f.

        That gives unit variance. The generator's own sum leaves out f = 0 and half of the Nyquist
        bin, and so its variance is larger.
        """
        exponent = _log_frequencies(length, self.fmin)[:, None] * np.negative(self.beta)
        power = np.exp(exponent - exponent.max(axis=0))  # relative, so that no β overflows
        nyquist = power[-1] if length % 2 == 0 else 0.0
        both_signs = 2 * power[1:].sum(axis=0)
        if self.unit_variance:
            total = power[0] + both_signs - nyquist
        else:
            total = both_signs - 1.5 * nyquist
        return power * (length / total)

    def _split_channels(self) -> list[Self]:
        if isinstance(self.beta, float):
            return [self]
        return [self.with_fields(beta=beta) for beta in np.ravel(self.beta)]


@lru_cache(maxsize=4)
def _log_frequencies(length: int, fmin: float) -> Array:
    """log f per bin, where bins below the cut-off take the first frequency at or above it."""
    frequencies = np.fft.rfftfreq(length)
    below = int(np.sum(frequencies < max(fmin, 1 / length)))
    if below == len(frequencies):
        raise ValueError(
            f"fmin {fmin:g} is above {frequencies[-1]:g}, the highest frequency of a draw of "
            f"length {length}. Lower it."
        )
    frequencies[:below] = frequencies[below]
    return np.log(frequencies)
