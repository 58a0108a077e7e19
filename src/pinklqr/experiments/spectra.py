"""Sequences of colored noise and their power spectra (Figs. 1 and 2)."""

import json
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr.experiments._base import Experiment
from pinklqr.experiments._datasets import (
    AXES,
    Result,
    keyed_seed,
    storable_seed,
    variable,
)
from pinklqr.experiments._sizes import NUMBER_MB, Size
from pinklqr.experiments._sweeps import MOST_PANELS, axis_values
from pinklqr.model.problem import Problem
from pinklqr.noise import ColoredNoise, noise_settings
from pinklqr.sampling.simulation import sample_noise
from pinklqr.study.values import Axis, Episodes, count

SEQUENCES_SHOWN = 3
MOST_DECADES = 24


class Spectra(Experiment):
    """The noise is always plain colored noise."""

    needs_system = needs_model = False
    on_by_default = draws_at_random = True
    figures = ("fig1_noise_sequences", "fig2_power_spectra")

    sweep: dict[Literal["beta"], Axis] = Field(
        default={"beta": [0.0, 0.5, 1.0, 1.5, 2.0]},
        min_length=1,
        description="The values of `beta`: a list or `{start, stop, num}`.",
    )
    length: Annotated[int, count(8, 10**6)] = Field(
        default=256, description="Samples in a sequence."
    )
    draws: Episodes = Field(
        default=2000, description="Sequences over which each spectrum is averaged."
    )

    @property
    def betas(self) -> Array:
        return axis_values("beta", self.sweep["beta"])

    def check(self) -> None:
        limits.require("The number of values of beta", len(self.betas), MOST_PANELS)
        limits.require("draws × length", self.draws * self.length, limits.STORED_NUMBERS / 5)
        decades = np.abs(self.betas).max() * np.log10(self.length / 2)
        remedy = "Rounding would hide the rest; lower beta or length."
        limits.require("The spectrum's range in decades", decades, MOST_DECADES, remedy)

    def size(self) -> Size:
        numbers = self.draws * self.length
        return Size(1e-7 * numbers * len(self.betas), result_mb=NUMBER_MB * numbers)

    def compute(self) -> Result:
        length, draws, betas = self.length, self.draws, self.betas
        assert self.seed is not None
        one_channel = Problem(0, 1, 1, 1, horizon=length - 1)
        frequency = np.fft.rfftfreq(length)[1:]
        sequences, sampled, exact = [], [], []
        for beta in betas:
            noise = ColoredNoise(beta)
            seed = keyed_seed(self.seed, "spectra", "", noise)
            samples = sample_noise(one_channel, noise, draws, seed)[..., 0]
            sequences.append(samples[:SEQUENCES_SHOWN].copy())
            sampled.append(np.mean(np.abs(np.fft.rfft(samples)[:, 1:]) ** 2, axis=0) / length)
            exact.append(noise.spectrum(length)[1:, 0])
        fits = np.array([np.polyfit(np.log(frequency), np.log(power), 1) for power in sampled])
        variables = {
            "beta": variable("beta", betas, AXES["beta"]),
            "t": variable("t", np.arange(length), "time step"),
            "frequency": variable("frequency", frequency, "frequency in cycles per step"),
            "sequences": variable("beta draw t", sequences, "first draws of the noise"),
            "sampled_power": variable("beta frequency", sampled, "mean of |DFT|^2 / length"),
            "exact_power": variable("beta frequency", exact, "expectation of |DFT|^2 / length"),
            "slope": variable("beta", fits[:, 0], "fitted slope of log power on log frequency"),
            "intercept": variable("beta", fits[:, 1], "intercept of that line"),
        }
        fixed = noise_settings(ColoredNoise(length=length))
        del fixed["beta"]
        attrs = {"noise": json.dumps(fixed), "draws": draws, "seed": storable_seed(self.seed)}
        return Result(
            variables, {"title": "Colored noise sequences and their power spectra"} | attrs
        )
