"""The spectra, their slopes and the stored sequences, against the generator's formula."""

import json
from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_covariance, matches_estimate
from pinklqr.audit.reference.noise import StoredNoise


def checks(evidence: Evidence) -> Iterator[Finding]:
    betas, frequency, draws = evidence["beta"], evidence["frequency"], evidence.attrs["draws"]
    noise = StoredNoise(json.loads(evidence.attrs["noise"]), evidence.dataset.sizes["t"])
    theory = np.array([noise.power_spectrum(beta)[1:] for beta in betas])
    yield agrees("frequencies against k / length", frequency, np.fft.rfftfreq(noise.steps)[1:])
    yield agrees("exact spectrum against the generator's formula", evidence["exact_power"], theory)

    # The mean periodogram is χ², whose cube root is very nearly normal (Wilson and Hilferty).
    freedom = draws * np.where(frequency == 0.5, 1, 2)
    root, variance = np.cbrt(evidence["sampled_power"] / theory), 2 / (9 * freedom)
    check = "sampled spectrum against theory"
    yield matches_estimate(check, 1 - variance, root, np.sqrt(variance), draws)

    x = np.log(frequency) - np.log(frequency).mean()
    slope = np.log(evidence["sampled_power"]) @ x / np.sum(x**2)
    error = np.sqrt(np.sum(x**2 * 2 / freedom)) / np.sum(x**2)
    yield agrees("fitted slope against least squares", evidence["slope"], slope, 1)
    yield matches_estimate("fitted slope against -beta", -betas, slope, error, draws, scale=1)

    # Below Nyquist's frequency, a coefficient has independent real and imaginary parts.
    whitened = np.fft.rfft(evidence["sequences"])[..., 1:] / np.sqrt(theory[:, None])
    parts = np.stack([whitened.real, whitened.imag])[..., frequency < 0.5].reshape(-1, 1)
    yield matches_covariance("sequences against the spectrum", parts, np.array([[noise.steps / 2]]))
