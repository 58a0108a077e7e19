"""Colored noise from the Timmer–König generator, as `colorednoise` and `pink-noise-rl` have it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count, as_number
from pinklqr.noise.base import PerAction, as_flag, per_action
from pinklqr.noise.buffered import BufferedNoise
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
        Whether an episode starts where the last one left the buffer.
    schedule : list of float
        Factors on σ, spread evenly over the episode and joined by lines.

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
            run_on=as_flag("run_on", self.run_on),
        )
        if self.length is not None:
            self._store(length=as_count("length", self.length, 2, limits.NOISE_LENGTH))

    def label(self) -> str:
        beta = ", ".join(f"{value:g}" for value in np.atleast_1d(self.beta))
        buffer = f", buffer of {self.length}" if self.length else ""
        return f"β = {beta}{buffer}{' runs on' if self.length and self.run_on else ''}"

    def at_unit_variance(self) -> Self | None:
        return None if self.unit_variance else self.with_fields(unit_variance=True)

    def check(self, episode: EpisodeLike) -> None:
        super().check(episode)
        _log_frequencies(self.length or episode.steps, self.fmin)

    def spectrum(self, length: int) -> Array:
        exponent = _log_frequencies(length, self.fmin)[:, None] * np.negative(self.beta)
        power = np.exp(exponent - exponent.max(axis=0))  # relative, so that no β overflows
        nyquist = power[-1] if length % 2 == 0 else 0.0
        total = power[1:].sum(axis=0)
        # The generator leaves out the zero frequency and half of the Nyquist bin.
        normaliser = (
            power[0] + 2 * total - nyquist if self.unit_variance else 2 * total - 1.5 * nyquist
        )
        return power * (length / normaliser)

    def _channels(self) -> list[Self]:
        return (
            [self.with_fields(beta=b) for b in np.ravel(self.beta)]
            if np.ndim(self.beta)
            else [self]
        )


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
