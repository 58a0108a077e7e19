"""The moments that additive noise drives: their digits and their memory."""

import tracemalloc

import numpy as np
import pytest
from helpers import (
    LQR,
    Turning,
    cart,
    random_problem,
    standard_errors,
)
from numpy.testing import assert_allclose

import pinklqr as pl

PINK = pl.ColoredNoise()


def test_mixed_noise_against_its_own_simulation():
    problem, K = random_problem(1, 3, 2, full=True, horizon=15)
    costs = pl.simulate(problem, K, Turning(), 20_000, keep=0).costs
    assert standard_errors(pl.expected_cost(problem, K, Turning()).total, costs) < 4


@pytest.mark.parametrize(
    "K", [LQR, [[0, 0]], [[-0.02, 0.1]]], ids=["stable", "marginal", "unstable"]
)
@pytest.mark.parametrize("noise", [pl.ColoredNoise(2), pl.OUNoise(), pl.ColoredNoise(length=700)])
def test_a_long_schedule_keeps_the_digits_of_every_step(K, noise):
    problem, noise = cart(horizon=5000), noise.with_fields(schedule=[1, 0.1, 2])
    Sigma, C, H = noise.covariance_over(problem).matrix(), problem.G - problem.H @ K, problem.H
    h, S, expected = np.zeros((5001, 2)), np.zeros((2, 2)), []
    for t in range(5001):
        h[t] = C @ h[t - 1] if t else H[:, 0]
        X = (Sigma[t, :t] @ h[:t][::-1])[:, None]
        expected.append(np.trace(S) + (K @ S @ np.transpose(K) - 2 * (K @ X)).item() + Sigma[t, t])
        S = C @ S @ C.T + C @ X @ H.T + H @ X.T @ C.T + Sigma[t, t] * H @ H.T
    assert_allclose(pl.expected_cost(problem, K, noise).terms["excess"], expected, rtol=1e-9)
    assert float(pl.cost_grid(problem, K, noise)["excess"]) == pytest.approx(
        sum(expected), rel=1e-9
    )


def test_a_schedule_needs_little_more_memory():
    def peak(noise):
        tracemalloc.start()
        pl.expected_cost(cart(horizon=100_000), LQR, noise)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(pl.ColoredNoise(schedule=[1, 0])) < 3 * peak(PINK)


@pytest.mark.parametrize(
    ("actions", "horizon", "noise", "arrays"),
    [
        (17, 1023, pl.ColoredNoise(schedule=[1, 0]), 8 * 1024**2),
        (10, 30, pl.ColoredNoise(np.linspace(0, 2, 10), length=2**20), 8 * 2**20),
    ],
)
def test_memory_does_not_grow_with_the_number_of_actions(actions, horizon, noise, arrays):
    problem, K = random_problem(0, 3, actions, horizon=horizon)
    tracemalloc.start()
    pl.expected_cost(problem, K, noise)
    pl.simulate(problem, K, noise, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * arrays
