"""Colored noise against the `colorednoise` package."""

import colorednoise
import numpy as np
import pytest
import reference
from helpers import LQR, cart, noise_covariance, standard_errors
from numpy.testing import assert_allclose

import pinklqr as pl


@pytest.mark.parametrize("length", [2, 3, 4, 5, 31, 32])
@pytest.mark.parametrize(("beta", "fmin"), [(0, 0), (1, 0), (2, 0.25), (-1.5, 0), (10, 0.1)])
def test_covariance_is_that_of_colorednoise(length, beta, fmin):
    expected = reference.colored_covariance(beta, length, fmin)
    assert_allclose(
        noise_covariance(pl.ColoredNoise(beta, fmin=fmin), length), expected, atol=1e-12
    )
    rescaled = noise_covariance(pl.ColoredNoise(beta, 3, fmin=fmin, unit_variance=True), length)
    assert_allclose(rescaled, 9 * expected / expected[0, 0], atol=1e-12)


def test_the_generators_variance():
    variances = [noise_covariance(pl.ColoredNoise(beta), 31)[0, 0] for beta in (0, 1, 2)]
    assert_allclose(variances, [1.033, 1.151, 1.316], atol=5e-4)
    assert noise_covariance(pl.ColoredNoise(), 2)[0, 0] == pytest.approx(4)


def test_cost_under_colorednoises_own_samples():
    samples = colorednoise.powerlaw_psd_gaussian(2, (100_000, 31), random_state=0)
    costs = pl.simulate(cart(), [3, 1], samples, keep=0).costs
    assert standard_errors(pl.expected_cost(cart(), [3, 1], pl.ColoredNoise(2)).total, costs) < 4


def test_extreme_colors_stay_finite_and_right():
    length = 10**5
    r = pl.ColoredNoise(10).unit_covariance(length).lags[0, :, 0]
    k = np.arange(1, 200)
    for lag in (0, 1, 30_000):
        waves = np.sum(k**-10.0 * np.cos(2 * np.pi * k * lag / length))
        assert r[lag] == pytest.approx((0.5 + waves) / np.sum(k**-10.0), rel=1e-9)
    for beta in (10, -10, 500):
        assert (
            0 < pl.expected_cost(cart(horizon=length - 1), LQR, pl.ColoredNoise(beta)).excess < 1e6
        )
