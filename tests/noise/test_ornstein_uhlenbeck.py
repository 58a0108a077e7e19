"""Ornstein–Uhlenbeck noise against its update."""

import pytest
import reference
from helpers import noise_covariance
from numpy.testing import assert_allclose

import pinklqr as pl


@pytest.mark.parametrize(("theta", "dt"), [(0.15, 0.01), (0, 1), (15, 0.1), (10, 0.1)])
def test_ou_follows_the_update_of_stable_baselines3(theta, dt):
    expected = reference.ou_covariance(theta, dt, 50)
    assert_allclose(noise_covariance(pl.OUNoise(2, theta, dt), 50), 4 * expected, atol=1e-12)


def test_stationary_ou_is_where_ou_ends_up():
    settled = reference.ou_covariance(2, 0.1, 200)[-10:, -10:]
    assert_allclose(noise_covariance(pl.OUNoise(1, 2, 0.1, stationary=True), 10), settled)
