"""A factor on σ that is drawn for each episode."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import (
    CART,
    FULL_MODEL,
    LQR,
    cart,
    command,
    guided,
    only,
    run_jobs,
    standard_errors,
    write_study,
)
from numpy.testing import assert_allclose
from scipy.stats import kstest

import pinklqr as pl

RANGE = 0.1, 1
PINK = pl.ColoredNoise(random_scale=RANGE)
PLAIN = [
    pl.ColoredNoise(2, 3),
    pl.ColoredNoise(1, 3, length=8, run_on=True),
    pl.OUNoise(9, schedule=[1, 0.5]),
    guided(pl.WhiteNoise(2), 31),
]


def mean_over_factors(value):
    nodes, weights = np.polynomial.legendre.leggauss(20)
    values = [value(f) for f in np.exp(np.interp(nodes, [-1, 1], np.log(RANGE)))]
    return weights @ np.array(values) / 2


def test_each_episode_has_one_log_uniform_factor():
    problem = pl.Problem(np.eye(2), np.eye(2), 1, 1)
    plain, scaled = (pl.sample_noise(problem, n, 2000) for n in (pl.ColoredNoise(), PINK))
    factors = scaled / plain
    assert np.ptp(factors, axis=(1, 2)).max() < 1e-12
    assert kstest(np.log10(factors[:, 0, 0]) + 1, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("plain", PLAIN, ids=repr)
def test_the_cost_and_its_variance_are_those_of_a_mixture_of_plain_noises(plain):
    problem, noise = cart(**FULL_MODEL, s0_mean=[0.5, 0.5]), plain.with_fields(random_scale=RANGE)

    def moments(noise):
        cost = pl.expected_cost(problem, LQR, noise).total
        return cost, pl.cost_std(problem, LQR, noise) ** 2 + cost**2

    assert_allclose(moments(noise), mean_over_factors(lambda f: moments(plain.scaled(f))), 1e-10)
    costs = pl.simulate(problem, LQR, noise, 50_000, keep=0).costs
    assert standard_errors(np.array(moments(noise)), np.column_stack([costs, costs**2])).max() < 4


@pytest.mark.parametrize("plain", [pl.ColoredNoise(length=16), pl.OUNoise(9)], ids=repr)
def test_second_moments_are_those_at_the_rms_factor(plain):
    noises = plain.with_fields(random_scale=RANGE), plain.scaled(np.sqrt(0.99 / np.log(100)))
    for answer in pl.coverage, pl.noise_power, pl.average_cost:
        assert_allclose(*(answer(cart(), LQR, noise) for noise in noises), rtol=1e-10)
    assert_allclose(*(pl.optimal_gain(cart(), noise).gain for noise in noises), rtol=1e-5)


def test_a_commands_risk_is_that_of_the_mixture_and_not_of_a_gaussian(tmp_path):
    settings = {"s0_cov": 1e-4, "horizon": 100, "state_limits": [-0.5, 0.5]}
    study = {"systems": {"x": CART | settings}, "noise": {"random_scale": RANGE, "sigma": 1}}
    risk = json.loads(command("cost", write_study(tmp_path, study), "--json").stdout)["x"]["risk"]
    states = pl.simulate(pl.Problem(**CART, **settings), LQR, PINK, 20_000, 1, keep=20_000).states
    failed = (np.abs(states) > 0.5).any(axis=(1, 2)).mean()
    assert not risk["exact"]
    assert 0.1 < failed < risk["episode"] < failed + 0.08


def test_what_would_not_be_right_is_refused():
    problem = cart(horizon=30, s0_cov=0.01, state_limits=(-3, 3), process_cov=0.01)
    for answer in pl.limit_risk, pl.scale_to_risk, pl.expected_update:
        with pytest.raises(ValueError, match=r"random.scale"):
            answer(problem, LQR, PINK)
    with pytest.raises(ValueError, match="random_scale"):
        pl.model_based_loss(problem.without_limits(), LQR, PINK, 1000)
    with pytest.raises(ValueError, match="random_scale"):
        pl.train(problem, PINK, 1e-3, 2)


@pytest.mark.parametrize("ends", [0.5, (1, 0.1), (0, 1), (1, 1), (0.1, 0.5, 1), (1, 1e9)])
def test_a_range_that_is_none_is_refused(ends):
    with pytest.raises(ValueError, match="random_scale must be two factors"):
        pl.WhiteNoise(random_scale=ends)


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{}, {"state_limits": [-2, 2], "action_limits": [-3, 3]}])
def test_it_goes_through_a_study_and_its_audit(tmp_path, limits):
    noise, sweep = {"random_scale": RANGE, "sigma": 2}, {"sweep": {"beta": [0, 2]}}
    study = only(
        systems={"cart": CART | {"s0_mean": [0.5, 0.5]} | limits},
        noise=noise,
        **dict.fromkeys(["cost_grid", "gain_grid", "trajectories"], sweep),
        **{key: {"schemes": {"own": noise}} for key in ["comparison", "coverage", "spread"]},
        long_run={"horizons": [10], "schemes": {"own": {"length": 8}}},
        cost_split=True,
        audit=True,
    )
    verdicts = xr.load_dataset(run_jobs(tmp_path, study) / "audit.nc")["verdict"]
    assert "FAIL" not in verdicts
    assert (verdicts == "pass").mean() > 0.95
