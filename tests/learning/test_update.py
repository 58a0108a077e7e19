"""The expected update of a policy gradient."""

import numpy as np
import pytest
from helpers import (
    CART,
    LQR,
    cost_gradient,
    random_problem,
)
from numpy.testing import assert_allclose

import pinklqr as pl
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.reference.learning import update
from pinklqr.experiments._datasets import describe

PINK, PAPER = pl.ColoredNoise(), pl.Problem(**CART)


@pytest.mark.parametrize(
    ("baseline", "gae_lambda", "changes", "expected"),
    [
        ("critic", 1, {}, [8.01425845, -10.2258695]),
        ("critic", 0, {}, [4.82366236, -7.82610905]),
        (
            "critic",
            0.95,
            {"discount": 0.99, "s0_mean": 0.5, "s0_cov": 1},
            [14.0995735, -7.23465663],
        ),
        ("none", 1, {}, [-38.80153338, -144.31246832]),
    ],
)
def test_reference_steps(baseline, gae_lambda, changes, expected):
    result = pl.expected_update(PAPER.but(**changes), LQR, PINK, baseline, gae_lambda)
    assert_allclose(result, [expected], rtol=1e-8)


@pytest.mark.parametrize("seed", range(18))
def test_the_step_against_dense_quadratic_forms(seed):
    rng = np.random.default_rng(seed)
    structure = (
        {"outputs": rng.standard_normal((2, 3)), "mask": [[1, 0], [1, 1]]} if seed % 4 == 1 else {}
    )
    start = {"s0_cov": 0} if seed % 5 == 0 else {}
    problem, K = random_problem(seed, 3, 2, seed % 2 == 1, horizon=9, **structure, **start)
    noises = [
        pl.ColoredNoise([0.5, 2], [1, 0.3], length=6),
        pl.OUNoise(),
        pl.ColoredNoise(schedule=[1, 0.2]),
    ]
    noise, learner = (
        noises[seed // 6],
        (["critic", "mean", "none"][seed % 3], [1, 0.7][seed % 7 > 2]),
    )
    stored = Evidence(describe(problem, K, noise).to_dataset(), 0)
    expected = update(stored.problem, K, stored.noise, *learner)
    assert_allclose(
        pl.expected_update(problem, K, noise, *learner), expected, atol=1e-8 * abs(expected).max()
    )


@pytest.mark.parametrize("baseline", ["critic", "mean", "none"])
def test_white_noise_gives_the_gradient(baseline):
    problem, K = random_problem(3, 3, 2, True, horizon=12, discount=1)
    noise = pl.WhiteNoise([0.5, 2])
    gradient = cost_gradient(problem, K, noise)
    assert_allclose(pl.expected_update(problem, K, noise, baseline), gradient, rtol=1e-6)
    assert_allclose(
        pl.learned_gain(PAPER, pl.WhiteNoise(), baseline).gain,
        pl.optimal_gain(PAPER, pl.WhiteNoise()).gain,
        rtol=1e-5,
    )


def test_the_score_follows_the_schedule():
    noise, K = pl.WhiteNoise(0.5, schedule=[1, 0.1]), [[1.0, 2.0]]
    gradient = cost_gradient(PAPER, K, noise)
    assert_allclose(gradient, [[1.30, 2.48]], atol=0.005)
    assert_allclose(pl.expected_update(PAPER, K, noise), gradient, rtol=1e-6)
    stored = Evidence(describe(PAPER, K, noise).to_dataset(), 0)
    assert_allclose(
        update(stored.problem, np.array(K), stored.noise, "mean", 1), gradient, rtol=1e-6
    )
    endpoint = pl.learned_gain(PAPER, noise)
    assert_allclose(endpoint.gain, endpoint.optimal.gain, rtol=1e-5)
