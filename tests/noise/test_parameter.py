"""Parameter noise, which multiplies the state."""

import numpy as np
import pytest
import reference
from helpers import LQR, cart, random_problem, standard_errors
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl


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
