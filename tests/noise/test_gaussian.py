"""Gaussian noise with a given spectrum."""

import numpy as np
from helpers import noise_covariance
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz

import pinklqr as pl


def test_a_spectrum_is_integrated_exactly():
    f = np.linspace(0, 0.5, 300_001)
    density = np.interp(f, np.linspace(0, 0.5, 4), [3, 1, 0, 0.5])
    lags = [2 * np.trapezoid(density * np.cos(2 * np.pi * f * k), f) for k in range(15)]
    assert_allclose(
        noise_covariance(pl.GaussianNoise(spectrum=[3, 1, 0, 0.5]), 15), toeplitz(lags), atol=1e-9
    )
