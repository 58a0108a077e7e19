"""Sampled updates, against the exact one."""

import numpy as np
import pytest
from helpers import (
    CART,
    Turning,
    cart,
    cost_gradient,
    random_problem,
    standard_errors,
)
from numpy.testing import assert_allclose

import pinklqr as pl

PINK, PAPER = pl.ColoredNoise(), pl.Problem(**CART)
FULL = cart(
    s0_cov=0.3,
    N=[0.2, 0.1],
    Q_final=3,
    process_cov=0.02,
    discount=0.95,
    horizon=8,
    action_scale=1.5,
)


class TurningWhite(pl.WhiteNoise):
    mixing = Turning.mixing


@pytest.mark.parametrize(
    "noise",
    [pl.WhiteNoise([0.5, 2], schedule=[1, 0.2, 3]), TurningWhite([0.5, 2])],
    ids=["schedule", "matrices"],
)
def test_mixed_noise_is_scored_by_its_own_covariance(noise):
    problem, K = random_problem(3, 3, 2, True, horizon=4, discount=1)
    steps = pl.train(problem, noise, 0, 20, 4000, 10, "mean", start=K).updates.reshape(-1, 2, 3)
    exact = pl.expected_update(problem, K, noise, "mean")
    assert standard_errors(exact, steps).max() < 4
    assert standard_errors(exact * 1.25, steps).max() > 4
    assert_allclose(exact, cost_gradient(problem, K, noise), rtol=1e-6)


@pytest.mark.parametrize(
    "learner", [("state_critic", 0.6), ("critic", 1), ("critic", 0.5), ("mean", 1), ("none", 0.8)]
)
@pytest.mark.parametrize("problem", [FULL, pl.pd_problem(FULL, [1, 0], 0.1)], ids=["state", "pd"])
def test_the_exact_step_is_the_mean_of_sampled_steps(problem, learner):
    K, noise = [[0.5, 1.0]], pl.ColoredNoise(1.5)
    steps = (
        pl.train(problem, noise, 0, 30, 2000, 10, *learner, start=K)
        .updates[:, 10:]
        .reshape(-1, 1, 2)
    )
    exact = pl.expected_update(problem, K, noise, *learner)
    assert standard_errors(exact, steps).max() < 4
    assert standard_errors(exact * 1.25, steps).max() > 4  # so the sample can tell


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"baseline": "critic"}, {"baseline": "mean"}, {"score": "unbiased"}]
)
def test_training_ends_where_it_is_predicted_to(options):
    result = pl.learned_gain(PAPER, PINK, options.get("baseline", "state_critic"))
    gains = [result.gain, result.optimal.gain]
    goal, other = gains[::-1] if "score" in options else gains
    ends = pl.train(PAPER, PINK, 0.003, 500, 128, 8, **options).gains[:, 300:].mean(axis=1)
    assert_allclose(ends.mean(axis=0), goal, rtol=0.02)
    assert np.linalg.norm(ends.mean(axis=0) - other) > min(0.2, 0.9 * np.linalg.norm(goal - other))


@pytest.mark.parametrize("beta", [1, 2])
def test_few_episodes_of_a_slow_loop_do_not_throw_the_state_critic(beta):
    start = pl.lqr_gain(PAPER.but(Q=0.01))
    runs = pl.train(PAPER, pl.ColoredNoise(beta), 2e-4, 20, 16, 100, start=start)
    assert np.isnan(runs.gains[:, -1]).mean() < 0.03
