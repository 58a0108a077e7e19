"""The kernels for slow loops, against the episode as one dense quadratic form."""

import numpy as np
import pytest
from helpers import cost_gradient, random_problem
from numpy.testing import assert_allclose
from reference import colored_covariance, dense_cost

import pinklqr as pl
from pinklqr.exact.forced_response import evaluate_filtered
from pinklqr.exact.stationary_sums import StationarySums
from pinklqr.model.loop import ClosedLoop


def evaluated(problem, K, noise):
    lags = noise.covariance_over(problem).autocovariance()
    return StationarySums(problem.system).evaluate(ClosedLoop.of(problem.system, K), lags)


@pytest.mark.parametrize("discount", [1, 0.95, 0.3])
@pytest.mark.parametrize("horizon", [8, 34, 35, 36, 41], ids=lambda T: f"{T + 1} steps")
@pytest.mark.parametrize("full", [False, True], ids=["plain", "full"])
def test_cost_and_gradient(horizon, discount, full):
    problem, K = random_problem(horizon, 3, 2, full, horizon=horizon, discount=discount)
    noise = pl.ColoredNoise([0.5, 2])
    covariances = [
        scale**2 * colored_covariance(beta, problem.steps)
        for beta, scale in zip([0.5, 2], problem.action_scale, strict=True)
    ]
    evaluation, direct = evaluated(problem, K, noise), pl.expected_cost(problem, K, noise).direct
    expected = dense_cost(problem, K, covariances)[0].sum()
    assert evaluation.cost[0] + direct == pytest.approx(expected, rel=1e-12)
    assert_allclose(evaluation.gradient[0], cost_gradient(problem, K, noise), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("noise", [pl.OUNoise([1, 2]), pl.ColoredNoise([1, 2], length=8)])
def test_a_covariance_averaged_over_time(noise):
    covariance = noise.covariance_over(random_problem(0, 3, 2, horizon=20)[0])
    lags = covariance.averaged_over_time().autocovariance()[0]
    expected = [[covariance.matrix(j).trace(k) / 21 for j in (0, 1)] for k in range(len(lags))]
    assert_allclose(lags, expected)


@pytest.mark.parametrize("radius", [0, 0.9997, 1 - 1e-9, 1, 1 + 1e-9, 1.05])
@pytest.mark.parametrize("noise", [pl.WhiteNoise(), pl.ColoredNoise(2, length=999, run_on=True)])
def test_no_digit_is_lost_at_any_spectral_radius(radius, noise):
    jordan = radius * np.eye(3) + 0.002 * np.eye(3, k=1)
    problem, K = pl.Problem(jordan, [0, 0, 0.002], 1, 1, 999, process_cov=1e-6), np.zeros((1, 3))
    cost = pl.expected_cost(problem, K, noise)
    expected = cost.noise_free + cost.propagated + cost.cross
    assert evaluated(problem, K, noise).cost[0] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("discount", [1, 0.9])
@pytest.mark.parametrize("horizon", [1, 8, 35])
@pytest.mark.parametrize(
    ("theta", "stationary"), [(0, False), (15, False), (15, True), (150, True)]
)
def test_ou_noise_through_its_shaping_filter(horizon, discount, theta, stationary):
    problem, K = random_problem(horizon, 3, 2, True, horizon=horizon, discount=discount)
    noise, a, t = (
        pl.OUNoise([1, 2], theta, 0.01, stationary),
        1 - theta / 100,
        np.arange(horizon + 1),
    )
    root = 0.1 * np.tril(a ** np.abs(t[:, None] - t))
    root[:, 0] /= np.sqrt(1 - a**2) if stationary else 1
    covariances = [scale**2 * root @ root.T for scale in problem.action_scale * [1, 2]]
    ours, loop = noise.covariance_over(problem), ClosedLoop.of(problem.system, K)
    evaluation = evaluate_filtered(loop, ours.decay, ours.channel_variance()[:, :2])
    total = evaluation.cost[0] + pl.expected_cost(problem, K, noise).direct
    assert total == pytest.approx(dense_cost(problem, K, covariances)[0].sum(), rel=1e-12)
    assert_allclose(evaluation.gradient[0], cost_gradient(problem, K, noise), rtol=1e-5, atol=1e-5)


def test_a_schedule_takes_ou_noise_off_that_filter():
    problem = random_problem(0, 3, 2, horizon=20)[0]
    assert pl.OUNoise(schedule=[1, 0]).covariance_over(problem).decay is None
