"""Every scheme against its own simulation, and what is particular to parameter noise."""

import numpy as np
import pytest
import reference
from helpers import LQR, SCHEMES, cart, random_problem, standard_errors
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl

PROBLEMS = {
    "state feedback": cart(s0_cov=0.05, discount=0.98),
    "full": pl.pd_problem(cart(N=[0.5, 0.2], Q_final=10, process_cov=0.002), [1, 0], 0.1),
    "pd": pl.pd_problem(cart(action_scale=0.8), [1, 0], 0.1),
}


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
def test_each_scheme_against_its_own_simulation(noise, name):
    problem, K = PROBLEMS[name], np.array([[1.5, 2.0]])
    runs = pl.simulate(problem, K, noise, 20_000)
    quiet = pl.simulate(problem, K, noise.scaled(0), 20_000)
    mean = pl.expected_cost(problem, K, noise).total
    assert standard_errors(mean, runs.costs) < 4
    assert standard_errors(pl.cost_std(problem, K, noise) ** 2, (runs.costs - mean) ** 2) < 4
    added = runs.actions + runs.states @ problem.state_gain(K).T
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


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("hold", "horizon"), [(1, 2), (2, 2), (5, 4)])
def test_parameter_noise_against_quadrature_over_the_whole_episode(hold, horizon, full):
    problem, K = random_problem(7, 2, 2, full, horizon=horizon, discount=0.9)
    sigma = np.array([[0.4, 0], [0, 0.7]])
    mean, variance = reference.parameter_moments(
        problem, K, problem.action_scale[:, None] * sigma, hold
    )
    noise = pl.ParameterNoise(sigma, hold)
    assert pl.expected_cost(problem, K, noise).total == pytest.approx(mean, rel=1e-9)
    assert pl.cost_std(problem, K, noise) == pytest.approx(np.sqrt(variance), rel=1e-9)


def test_held_parameter_noise_moves_the_expected_trajectory():
    quiet = pl.expected_trajectory(cart(), LQR)
    assert_array_equal(pl.expected_trajectory(cart(), LQR, pl.ColoredNoise()), quiet)
    assert_allclose(pl.expected_trajectory(cart(), LQR, pl.ParameterNoise(0.3, 1)), quiet)
    states = pl.simulate(cart(), LQR, pl.ParameterNoise(0.3), 20_000).states
    assert standard_errors(quiet, states).max() > 10


def test_parameter_noise_has_no_four_terms():
    with pytest.raises(AttributeError, match="only noise_free and excess"):
        _ = pl.expected_cost(cart(), LQR, pl.ParameterNoise()).cross


def test_what_needs_the_exact_cost_is_refused_beyond_its_reach():
    problem, K = random_problem(0, 6, 3, horizon=30)
    noise = pl.ParameterNoise(0.01)
    assert not pl.is_exact(problem, noise)
    assert pl.is_exact(problem, pl.ParameterNoise(0.01, 1))
    with pytest.raises(ValueError, match="out of reach"):
        pl.optimal_gain(problem, noise)
    for work in (pl.cost_std, pl.coverage, pl.expected_trajectory):
        with pytest.raises(ValueError, match="out of reach"):
            work(problem, K, noise)
    with pytest.warns(pl.EstimateWarning):
        grid = pl.cost_grid(problem, K, noise, sigma=[0, 0.01])
    assert grid["exact"].values.tolist() == [True, False]


def test_simulation_really_steps_the_system():
    problem, K = random_problem(2, 3, 2, discount=0.9)
    runs = pl.simulate(problem, K, pl.ColoredNoise(), 5000, seed=3)
    s, a = runs.states, runs.actions
    assert_allclose(s[:, 1:], s[:, :-1] @ problem.G.T + a[:, :-1] @ problem.H.T, atol=1e-10)
    assert_allclose(a + s @ K.T, pl.sample_noise(problem, pl.ColoredNoise(), 5000, 3), atol=1e-10)
    per_step = np.sum(s @ problem.Q * s, axis=-1) + np.sum(a @ problem.R * a, axis=-1)
    assert_allclose(runs.costs, per_step @ 0.9 ** np.arange(problem.steps))


def test_draws_depend_on_the_seed_alone():
    problem, noise = cart(s0_cov=1), pl.ColoredNoise(length=20, run_on=True)
    many = pl.simulate(problem, LQR, noise, 9000, seed=2**100, keep=4100)
    stored = pl.sample_noise(problem, noise, 9000, seed=2**100)
    assert many.states.shape == (4100, 31, 2)
    assert_allclose(pl.simulate(problem, LQR, noise, 10, seed=2**100).costs, many.costs[:10])
    assert_allclose(pl.simulate(problem, LQR, stored, seed=2**100, keep=0).costs, many.costs)
    assert not np.isin(pl.simulate(problem, LQR, noise, 10, seed=1).costs, many.costs).any()


def test_simulations_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match="keep="):
        pl.simulate(cart(), LQR, pl.WhiteNoise(), 10**8)
    with pytest.raises(ValueError, match=r"\(episodes, 31, 1\)"):
        pl.simulate(cart(), LQR, np.zeros((5, 30, 1)))
