"""Sequences of colored noise and their power spectra (Figs. 1 and 2)."""

import json

import numpy as np
import xarray as xr

from pinklqr.core.noise import ColoredNoise, noise_settings
from pinklqr.core.problem import Problem
from pinklqr.core.simulation import sample_noise
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import AXES, storable_seed, variable

SEQUENCES_SHOWN = 3


def run(case: Case) -> xr.Dataset:
    length, draws, betas = case["length"], case["draws"], case.axes["beta"]
    one_channel = Problem(0, 1, 1, 1, horizon=length - 1)
    frequency = np.fft.rfftfreq(length)[1:]
    sequences, sampled, exact = [], [], []
    for beta in betas:
        noise = ColoredNoise(beta)
        samples = sample_noise(one_channel, noise, draws, case.seed_for(noise, "spectra"))[..., 0]
        sequences.append(samples[:SEQUENCES_SHOWN].copy())
        sampled.append(np.mean(np.abs(np.fft.rfft(samples)[:, 1:]) ** 2, axis=0) / length)
        exact.append(noise.spectrum(length)[1:, 0])
    slope, intercept = np.transpose([np.polyfit(np.log(frequency), np.log(p), 1) for p in sampled])
    fixed = {k: v for k, v in noise_settings(ColoredNoise(length=length)).items() if k != "beta"}
    return xr.Dataset(
        {
            "beta": variable("beta", betas, AXES["beta"]),
            "t": variable("t", np.arange(length), "time step"),
            "frequency": variable("frequency", frequency, "frequency in cycles per step"),
            "sequences": variable("beta draw t", sequences, "first draws of the noise"),
            "sampled_power": variable("beta frequency", sampled, "mean of |DFT|^2 / length"),
            "exact_power": variable("beta frequency", exact, "expectation of |DFT|^2 / length"),
            "slope": variable("beta", slope, "least-squares slope of log power on log frequency"),
            "intercept": variable("beta", intercept, "intercept of that line"),
        },
        attrs={
            "title": "Colored noise sequences and their power spectra",
            "noise": json.dumps(fixed),
            "draws": draws,
            "seed": storable_seed(case["seed"]),
        },
    )
