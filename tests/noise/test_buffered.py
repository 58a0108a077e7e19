"""Buffers that are cut off, refilled, or persist across episodes."""

import numpy as np
import pytest
import reference
from helpers import cart, noise_covariance, standard_errors
from numpy.testing import assert_allclose
from pink import ColoredNoiseProcess

import pinklqr as pl


@pytest.mark.parametrize("length", [3, 12, 40])
def test_longer_draws_are_cut_and_shorter_ones_repeated(length):
    expected = reference.buffered_covariance(1, length, 12)
    assert_allclose(noise_covariance(pl.ColoredNoise(length=length), 12), expected, atol=1e-12)


@pytest.mark.parametrize("length", [4, 5, 8, 18, 24, 25])
def test_a_persistent_buffer_is_averaged_over_the_offsets_that_occur(length):
    offsets = [episode * 12 % length for episode in range(length)]
    expected = np.mean([reference.buffered_covariance(1, length, 12, o) for o in offsets], axis=0)
    assert_allclose(
        noise_covariance(pl.ColoredNoise(length=length, run_on=True), 12), expected, atol=1e-12
    )


@pytest.mark.slow
@pytest.mark.parametrize("length", [20, 48, 1024])
def test_cost_under_pink_noise_rls_own_process(length):
    problem, K = cart(horizon=31), [0.3, 0.5]
    process = ColoredNoiseProcess(beta=2, size=length, rng=np.random.default_rng(0))
    samples = np.array([process.sample(32) for _ in range(96_000)])
    costs = pl.simulate(problem, K, samples, keep=0).costs
    # Episodes that share a buffer are correlated, so the error comes from whole cycles of them.
    cycles = costs.reshape(-1, 480).mean(axis=1)
    running, restarted = (pl.ColoredNoise(2, length=length, run_on=on) for on in (True, False))
    assert standard_errors(pl.expected_cost(problem, K, running).total, cycles) < 4
    if length < 1024:  # which 32 divides, so that no episode straddles two buffers
        assert standard_errors(pl.expected_cost(problem, K, restarted).total, cycles) > 4


@pytest.mark.parametrize("length", [10**5 + 1, 2 * 20_011, 200**2, 40_009])
def test_long_draws_against_numpys_transform(length):
    noise = pl.ColoredNoise([0.5, 2])
    expected = np.fft.irfft(noise.spectrum(length), length, axis=0)
    assert_allclose(noise.unit_covariance(length).lags[0], expected, atol=1e-13)
