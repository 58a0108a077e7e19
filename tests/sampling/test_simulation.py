"""Simulated episodes of the linear model."""

import numpy as np
import pytest
from helpers import LQR, cart, random_problem
from numpy.testing import assert_allclose

import pinklqr as pl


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
