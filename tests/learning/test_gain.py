"""The fixed point of the policy gradient."""

import numpy as np
import pytest
from helpers import (
    CART,
    random_problem,
)
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import pinklqr as pl

PINK, PAPER = pl.ColoredNoise(), pl.Problem(**CART)


@pytest.mark.parametrize(
    ("beta", "expected"),
    [
        (0.5, [[0.8521, 1.7551], [0.8492, 1.7470], [1.2085, 2.3022], [3.5758, 10.3479]]),
        (1, [[0.9050, 1.9856], [0.9467, 2.1030], [1.6710, 3.1420], [4.8473, 12.7922]]),
        (2, [[0.9614, 2.3051], [1.1041, 2.6971], [2.3800, 4.2338], [5.1386, 10.0375]]),
    ],
)
def test_reference_fixed_points(beta, expected):
    for learner, gain in zip(
        [("critic", 1), ("critic", 0), ("mean", 1), ("none", 1)], expected, strict=True
    ):
        result = pl.learned_gain(PAPER, pl.ColoredNoise(beta), *learner)
        assert_allclose(result.gain, [gain], atol=6e-5)
        assert (result.converged, result.attracts, result.stable) == (True, True, True)
        assert result.cost > result.optimal.cost
        assert result.noise_free_cost > result.noise_free.noise_free_cost
    assert_allclose(result.noise_free.gain, [[0.8397, 1.6132]], atol=6e-5)


@pytest.mark.parametrize("seed", range(6))
def test_the_fixed_point_is_that_of_the_flow(seed):
    problem, _ = random_problem(seed, 2, 1 + seed % 2, horizon=10)
    noise, baseline, K = pl.ColoredNoise(1.5), ["critic", "mean"][seed // 3], pl.lqr_gain(problem)

    def downhill(_, x):
        return -pl.expected_update(problem, x.reshape(K.shape), noise, baseline).ravel()

    result = pl.learned_gain(problem, noise, baseline)
    assert_allclose(
        result.gain.ravel(),
        solve_ivp(downhill, (0, 1e4), K.ravel(), "LSODA", rtol=1e-4).y[:, -1],
        atol=1e-4,
    )


def test_learning_that_diverges_says_so():
    problem, noise = random_problem(1, 2, 2, horizon=4)[0], pl.ColoredNoise(2)
    result = pl.learned_gain(problem, noise, "none", 0)
    assert (result.status, result.converged, result.stable) == ("diverged", False, False)
    trained = pl.train(problem, noise, 0.005, 300, 256, 2, "none", 0).gains[:, -1]
    assert not (np.abs(trained).max(axis=(1, 2)) < 4).any()
    runs = pl.train(PAPER, PINK, 1.0, 20, 8, 4)
    assert runs.diverged.all()
    assert np.isfinite(runs.gains[:, 0]).all()


@pytest.mark.parametrize(
    ("beta", "usual", "without_bootstrap"),
    [
        (0, [0.8427, 1.5463], [0.9420, 1.6762]),
        (1, [1.0425, 2.1020], [0.8038, 1.6788]),
        (2, [1.2014, 2.5309], [0.6550, 1.7089]),
    ],
)
def test_the_fixed_points_of_ppos_own_critic(beta, usual, without_bootstrap):
    for keys, gain in ({}, usual), ({"gamma": 1, "bootstrap": False}, without_bootstrap):
        result = pl.learned_gain(PAPER, pl.ColoredNoise(beta), **keys)
        assert_allclose(result.gain, [gain], atol=6e-5)
        assert result.attracts
