"""Each evaluator's gradient, against finite differences."""

import numpy as np
import pytest
from helpers import Turning, cost_gradient, finite_differences, random_problem
from numpy.testing import assert_allclose

import pinklqr as pl
from pinklqr.exact.cost import evaluator
from pinklqr.exact.forced_response import EpisodeSums, evaluate_steady_state
from pinklqr.model.loop import ClosedLoop
from pinklqr.noise.grid import single

PINK = pl.ColoredNoise()


def objective(problem, K, noise):
    """The cost and its gradient, as the optimiser gets them."""
    (batch,) = evaluator(problem.system, noise).objectives(single(noise))
    evaluation = batch.at(np.zeros(1, int), np.ones(1), False)(K[None], np.zeros(1, int))
    return evaluation.cost[0] + batch.fixed_cost[0], evaluation.gradient[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "noise",
    [
        PINK,
        pl.ColoredNoise(2, length=6),
        pl.ColoredNoise(length=9, run_on=True),
        pl.OUNoise(theta=3),
        pl.ColoredNoise(schedule=[1, 0.2]),
        pl.WhiteNoise(),
        Turning(length=9, run_on=True),
    ],
)
def test_additive_gradients_agree_with_finite_differences(seed, noise):
    problem, K = random_problem(seed, full=seed % 2, **({"horizon": 700} if seed > 1 else {}))
    cost, gradient = objective(problem, K, noise)
    assert cost == pytest.approx(pl.expected_cost(problem, K, noise).total, rel=1e-11)
    expected = cost_gradient(problem, K, noise)
    assert_allclose(gradient, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("model", [pl.GaussianNoise, pl.OUNoise, Turning])
def test_an_episode_far_longer_than_the_loops_memory(model):
    problem, _ = random_problem(3, 3, 2, full=True, horizon=400, discount=0.995)
    K, root = pl.lqr_gain(problem), np.random.default_rng(0).normal(size=(401, 5))
    assert EpisodeSums(ClosedLoop.of(problem.system, K)).tail < 80
    settings = {"covariance": root @ root.T} if model is pl.GaussianNoise else {}
    noise = model(sigma=[1, 2], schedule=[1, 0.2], **settings)
    cost, gradient = objective(problem, K, noise)
    assert cost == pytest.approx(pl.expected_cost(problem, K, noise).total, rel=1e-11)
    expected = cost_gradient(problem, K, noise)
    assert_allclose(gradient, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("hold", [1, 3, None])
def test_multiplicative_gradients_agree_with_finite_differences(hold, full):
    problem, K = random_problem(5, 2, 2, full, horizon=13, discount=0.9)
    noise = pl.ParameterNoise([[0.1, 0], [0.3, 0.2]], hold)
    expected = cost_gradient(problem, K, noise)
    cost, gradient = objective(problem, K, noise)
    assert cost == pytest.approx(pl.expected_cost(problem, K, noise).total, rel=1e-11)
    assert_allclose(gradient, expected, rtol=1e-6)


@pytest.mark.parametrize("noise", [pl.WhiteNoise(), pl.ColoredNoise(length=9), pl.OUNoise(1, 9)])
def test_long_run_gradients_agree_with_finite_differences(noise):
    problem, _ = random_problem(5, 3, 2, full=True, discount=1)
    K = 0.9 * pl.lqr_gain(problem)
    gradient = evaluate_steady_state(
        ClosedLoop.of(problem.system, K), noise.steady_state(problem, 10**4)
    ).gradient[0]
    assert_allclose(
        gradient, finite_differences(lambda K: pl.average_cost(problem, K, noise), K), 1e-5
    )
