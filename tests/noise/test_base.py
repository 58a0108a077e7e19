"""What holds for every noise: its samples, its covariance and the exact answers agree."""

import numpy as np
import pytest
import reference
from helpers import LQR, SCHEMES, cart, noise_covariance, random_problem, standard_errors
from numpy.testing import assert_allclose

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
PROBLEMS = {
    "state feedback": cart(s0_cov=0.05, discount=0.98),
    "full": pl.pd_problem(cart(N=[0.5, 0.2], Q_final=10, process_cov=0.002), [1, 0], 0.1),
    "pd": pl.pd_problem(cart(action_scale=0.8), [1, 0], 0.1),
}


def test_a_schedule_scales_each_step():
    assert_allclose(
        noise_covariance(pl.WhiteNoise(2, schedule=[1, 0]), 5), np.diag([2, 1.5, 1, 0.5, 0]) ** 2
    )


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


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
def test_each_scheme_against_its_own_simulation(noise, name):
    problem, K = PROBLEMS[name], np.array([[1.5, 2.0]])
    runs = pl.simulate(problem, K, noise, 20_000)
    quiet = pl.simulate(problem, K, noise.scaled(0), 20_000)
    mean = pl.expected_cost(problem, K, noise).total
    assert standard_errors(mean, runs.costs) < 4
    assert standard_errors(pl.cost_std(problem, K, noise) ** 2, (runs.costs - mean) ** 2) < 4
    added = runs.actions + runs.states @ problem.system.state_gain(K).T
    assert standard_errors(pl.noise_power(problem, K, noise), np.mean(added**2, axis=(1, 2))) < 4

    # These are dozens of comparisons each, hence the wider bound.
    assert standard_errors(pl.expected_trajectory(problem, K, noise), runs.states).max() < 5
    whole, free = (np.concatenate([r.states, r.actions], axis=-1)[:, ::10] for r in (runs, quiet))
    for part, paths in (("whole", whole), ("noise", whole - free)):
        centred = paths - paths.mean(axis=0)
        exact = pl.covariances(problem, K, noise, part).joint[::10]
        assert standard_errors(exact, centred[..., :, None] * centred[..., None, :]).max() < 5


@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
def test_scaling_to_equal_power_and_equal_cost(noise):
    powered, priced = (
        scale(cart(), LQR, noise, 0.07) for scale in (pl.scale_to_power, pl.scale_to_cost)
    )
    assert pl.noise_power(cart(), LQR, powered) == pytest.approx(0.07, rel=1e-9)
    assert pl.expected_cost(cart(), LQR, priced).excess == pytest.approx(0.07, rel=1e-9)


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
