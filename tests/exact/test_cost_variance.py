"""The standard deviation of the cost."""

import tracemalloc

import numpy as np
import pytest
import reference
from helpers import LQR, cart, random_problem, standard_errors

import pinklqr as pl


def test_the_spread_of_a_running_buffer_follows_the_law_of_total_variance():
    problem, K = random_problem(3, 2, 2, horizon=11, action_scale=1)
    parts = [
        reference.dense_cost(problem, K, [reference.buffered_covariance(2, 20, 12, offset)] * 2)
        for offset in range(0, 20, 4)
    ]
    variance = np.mean([v for _, v in parts]) + np.var([per_step.sum() for per_step, _ in parts])
    std = pl.cost_std(problem, K, pl.ColoredNoise(2, length=20, run_on=True))
    assert std == pytest.approx(np.sqrt(variance), rel=1e-9)


def test_the_spread_of_a_robot_sized_problem_fits_in_memory():
    problem, _ = random_problem(0, 12, 4, horizon=1000, discount=1)
    K = pl.lqr_gain(problem)
    tracemalloc.start()
    std = pl.cost_std(problem, K, pl.ColoredNoise())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9
    costs = pl.simulate(problem, K, pl.ColoredNoise(), 3000, keep=0).costs
    assert standard_errors(std**2, (costs - costs.mean()) ** 2) < 4


def test_the_stated_number_of_episodes_has_the_stated_power():
    pair = [pl.ColoredNoise(beta, unit_variance=True) for beta in (0, 1)]
    count = pl.episodes_to_distinguish(cart(), LQR, *pair, confidence=0.95, power=0.8)
    a, b = (
        pl.simulate(cart(), LQR, noise, 1000 * count, seed, keep=0).costs.reshape(1000, count)
        for seed, noise in enumerate(pair)
    )
    z = (a.mean(axis=1) - b.mean(axis=1)) / np.sqrt((a.var(axis=1) + b.var(axis=1)) / (count - 1))
    assert standard_errors(0.8, np.abs(z) > 1.96) < 4
    assert pl.episodes_to_distinguish(cart(), LQR, pair[0], pair[0]) == np.inf
