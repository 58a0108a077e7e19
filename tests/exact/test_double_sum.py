"""The kernel for long delays, against the cost and its differences."""

import numpy as np
import pytest
from helpers import SCHEMES, Turning, cost_gradient, random_problem
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl
from pinklqr.exact import double_sum
from pinklqr.model.loop import ClosedLoop

NOISES = [
    *SCHEMES[:4],
    pl.ColoredNoise(sigma=[0, 2], schedule=[0, 1, 0.3]),
    pl.ColoredNoise(length=1000),
]


def delayed(**settings):
    problem, K = random_problem(1, 3, 2, full=True, **settings)
    keys = {"action_delay": 4, "actuator_lag": [0.2, 0], "sensor_cov": 0.1}
    return problem.but(G=0.3 * problem.G, **keys), K / 100


@pytest.mark.parametrize("discount", [1, 0.95])
@pytest.mark.parametrize("horizon", [3, 40, 300], ids=["before any arrives", "whole", "cut"])
@pytest.mark.parametrize("noise", NOISES)
def test_cost_and_gradient(monkeypatch, noise, horizon, discount):
    monkeypatch.setattr(double_sum, "MOST_LAGS", 128)
    problem, K = delayed(horizon=horizon, discount=discount)
    kernel = double_sum.DoubleSum(problem.system, noise.covariance_over(problem))
    assert kernel.applies(64)
    evaluation = kernel.evaluate(ClosedLoop.of(problem.system, K), np.array([2.0]), 64)
    cost = pl.expected_cost(problem, K, noise.scaled(2))
    assert evaluation.cost[0] == pytest.approx(cost.total - cost.direct, rel=1e-12)
    gradient = evaluation.gradient[0] @ problem.system.outputs.T
    assert_allclose(gradient, cost_gradient(problem, K, noise.scaled(2)), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("noise", [pl.ColoredNoise(), pl.ColoredNoise([0, 2]), Turning()])
def test_best_gains_whether_it_applies_or_not(noise):
    problem, _ = delayed(horizon=30)
    assert double_sum.has_unseen_states(problem.system)
    best = pl.optimal_gain(problem, noise)
    assert best.cost == pytest.approx(pl.expected_cost(problem, best.gain, noise).total, rel=1e-11)
    assert_allclose(cost_gradient(problem, best.gain, noise), 0, atol=1e-5 * best.cost)


def test_a_grid_point_does_not_depend_on_the_others():
    problem, _ = delayed(horizon=100)
    grid = pl.gain_grid(problem, pl.ColoredNoise(), beta=[0, 1, 2], sigma=[0, 0.3, 1])
    alone = pl.gain_grid(problem, pl.ColoredNoise(), beta=[1], sigma=[1])
    assert_array_equal(grid["gain"].sel(beta=1, sigma=1), alone["gain"][0, 0])
