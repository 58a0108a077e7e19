import colorednoise
import numpy as np
import pytest
import reference
from helpers import LQR, cart, random_problem, standard_errors
from numpy.testing import assert_allclose
from pink import ColoredNoiseProcess
from scipy.linalg import toeplitz

import pinklqr as pl

NOISES = [
    pl.WhiteNoise(0.5),
    pl.ColoredNoise([0.5, 2], [1, 0.3]),
    pl.ColoredNoise(1, length=5),
    pl.ColoredNoise(1, length=130, fmin=0.02, unit_variance=True),
    pl.ColoredNoise(2, length=8, run_on=True),
    pl.ColoredNoise(2, length=7, run_on=True),
    pl.OUNoise(theta=2, dt=0.1),
    pl.OUNoise(theta=15, dt=0.1, stationary=True),
    pl.OUNoise(theta=0),
    pl.GaussianNoise(spectrum=[3, 1, 0, 0.5]),
    pl.GaussianNoise(autocovariance=[2, 1, 0.2]),
    pl.GaussianNoise(covariance=np.minimum.outer(np.arange(15.0), np.arange(15.0))),
    pl.ColoredNoise(length=6, schedule=[1, 0.5, 2]),
]


def matrix(noise, steps):
    return noise.covariance_over(cart(horizon=steps - 1)).matrix()


@pytest.mark.parametrize("length", [2, 3, 4, 5, 31, 32])
@pytest.mark.parametrize(("beta", "fmin"), [(0, 0), (1, 0), (2, 0.25), (-1.5, 0), (10, 0.1)])
def test_covariance_is_that_of_colorednoise(length, beta, fmin):
    expected = reference.colored_covariance(beta, length, fmin)
    assert_allclose(matrix(pl.ColoredNoise(beta, fmin=fmin), length), expected, atol=1e-12)
    rescaled = matrix(pl.ColoredNoise(beta, 3, fmin=fmin, unit_variance=True), length)
    assert_allclose(rescaled, 9 * expected / expected[0, 0], atol=1e-12)


def test_the_generators_variance():
    variances = [matrix(pl.ColoredNoise(beta), 31)[0, 0] for beta in (0, 1, 2)]
    assert_allclose(variances, [1.033, 1.151, 1.316], atol=5e-4)
    assert matrix(pl.ColoredNoise(), 2)[0, 0] == pytest.approx(4)


@pytest.mark.parametrize("length", [3, 12, 40])
def test_longer_draws_are_cut_and_shorter_ones_repeated(length):
    expected = reference.buffered_covariance(1, length, 12)
    assert_allclose(matrix(pl.ColoredNoise(length=length), 12), expected, atol=1e-12)


@pytest.mark.parametrize("length", [4, 5, 8, 18, 24, 25])
def test_a_buffer_that_runs_on_is_averaged_over_the_offsets_that_occur(length):
    offsets = [episode * 12 % length for episode in range(length)]
    expected = np.mean([reference.buffered_covariance(1, length, 12, o) for o in offsets], axis=0)
    assert_allclose(matrix(pl.ColoredNoise(length=length, run_on=True), 12), expected, atol=1e-12)


@pytest.mark.parametrize(("theta", "dt"), [(0.15, 0.01), (0, 1), (15, 0.1), (10, 0.1)])
def test_ou_follows_the_update_of_stable_baselines3(theta, dt):
    expected = reference.ou_covariance(theta, dt, 50)
    assert_allclose(matrix(pl.OUNoise(2, theta, dt), 50), 4 * expected, atol=1e-12)


def test_stationary_ou_is_where_ou_ends_up():
    settled = reference.ou_covariance(2, 0.1, 200)[-10:, -10:]
    assert_allclose(matrix(pl.OUNoise(1, 2, 0.1, stationary=True), 10), settled)


def test_a_spectrum_is_integrated_exactly():
    f = np.linspace(0, 0.5, 300_001)
    density = np.interp(f, np.linspace(0, 0.5, 4), [3, 1, 0, 0.5])
    lags = [2 * np.trapezoid(density * np.cos(2 * np.pi * f * k), f) for k in range(15)]
    assert_allclose(
        matrix(pl.GaussianNoise(spectrum=[3, 1, 0, 0.5]), 15), toeplitz(lags), atol=1e-9
    )


def test_a_schedule_scales_each_step():
    assert_allclose(matrix(pl.WhiteNoise(2, schedule=[1, 0]), 5), np.diag([2, 1.5, 1, 0.5, 0]) ** 2)


@pytest.mark.parametrize("noise", NOISES, ids=lambda noise: noise.label())
def test_samples_have_the_stated_covariance(noise):
    problem, _ = random_problem(0, 2, 2, horizon=11)
    samples = pl.sample_noise(problem, noise, 20_000)
    exact = np.dstack([noise.covariance_over(problem).matrix(j) for j in range(2)])
    assert standard_errors(exact, samples[:, :, None] * samples[:, None]).max() < 5
    assert standard_errors(1, 1 + samples[..., 0] * samples[..., 1]).max() < 5


@pytest.mark.parametrize("noise", NOISES, ids=lambda noise: noise.label())
def test_each_structure_gives_the_cost_of_its_dense_covariance(noise):
    problem, K = random_problem(1, 3, 2, horizon=14)
    channels = [noise.covariance_over(problem).matrix(j) for j in range(2)]
    per_step, _ = reference.dense_cost(problem, K, channels)
    assert_allclose(pl.expected_cost(problem, K, noise).per_step, per_step, rtol=1e-9)
    grid = pl.cost_grid(problem, K, noise)
    assert float(grid["cost"]) == pytest.approx(per_step.sum(), rel=1e-9)


def test_cost_under_colorednoises_own_samples():
    samples = colorednoise.powerlaw_psd_gaussian(2, (100_000, 31), random_state=0)
    costs = pl.simulate(cart(), [3, 1], samples, keep=0).costs
    assert standard_errors(pl.expected_cost(cart(), [3, 1], pl.ColoredNoise(2)).total, costs) < 4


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


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pl.ColoredNoise(length=1), "at least 2"),
        (lambda: pl.ColoredNoise(length=5, fmin=0.5), "highest frequency"),
        (lambda: pl.ColoredNoise(fmin=0.6), "fmin"),
        (lambda: pl.ColoredNoise(sigma=-1), "sigma"),
        (lambda: pl.ColoredNoise(beta=np.nan), "beta"),
        (lambda: pl.ColoredNoise(beta=[1, 2]), "one per action"),
        (lambda: pl.ColoredNoise(unit_variance="false"), "true or false"),
        (lambda: pl.OUNoise(theta=300), "below 2"),
        (lambda: pl.OUNoise(theta=0, stationary=True), "random walk"),
        (lambda: pl.GaussianNoise(), "exactly one"),
        (lambda: pl.GaussianNoise(spectrum=[1, -1]), "negative"),
        (lambda: pl.GaussianNoise(autocovariance=[1, 0.9]), "semidefinite"),
        (lambda: pl.GaussianNoise(covariance=np.eye(5)), r"at least \(31, 31\)"),
        (lambda: pl.ParameterNoise(resample_every=0), "at least 1"),
        (lambda: pl.ParameterNoise(np.ones((2, 2))), "shape of K"),
    ],
)
def test_bad_noise_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        pl.expected_cost(cart(), LQR, make())
