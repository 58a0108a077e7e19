"""Checks of spectra.nc."""

import json
from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence, amplitude
from pinklqr.audit.findings import Finding, agrees, matches_sample
from pinklqr.audit.reference.scheme import Scheme


def checks(found: Evidence) -> Iterator[Finding]:
    beta, frequency, draws = found["beta"], found["frequency"], found.attrs["draws"]
    scheme = Scheme(json.loads(found.attrs["noise"]), found.dataset.sizes["t"])
    theory = np.array([scheme.power_spectrum(value)[1:] for value in beta])
    yield agrees("frequencies against k / length", frequency, np.fft.rfftfreq(scheme.steps)[1:])
    yield agrees("exact spectrum against the generator's formula", found["exact_power"], theory)
    # The mean periodogram is χ², whose cube root is very nearly normal (Wilson and Hilferty).
    freedom = draws * np.where(frequency == 0.5, 1, 2)
    variance = 2 / (9 * freedom)
    ratio = np.cbrt(found["sampled_power"] / theory)
    yield matches_sample(
        "sampled spectrum against theory", 1 - variance, ratio, variance**0.5, draws
    )
    centred = np.log(frequency) - np.log(frequency).mean()
    slope = np.log(found["sampled_power"]) @ centred / np.sum(centred**2)
    yield agrees("fitted slope against least squares", found["slope"], slope, 1)
    error = np.sqrt(np.sum(centred**2 * 2 / freedom)) / np.sum(centred**2)
    yield matches_sample("fitted slope against -beta", -beta, slope, error, draws, scale=1)
    paired = frequency < 0.5
    whitened = (np.fft.rfft(found["sequences"])[..., 1:] / np.sqrt(theory[:, None]))[..., paired]
    parts = np.stack([whitened.real, whitened.imag]).reshape(-1, 1)
    yield amplitude("sequences against the spectrum", parts, np.array([[scheme.steps / 2]]))
