"""The LQR gain."""

import control
import numpy as np
import pytest
from helpers import LQR, G, H, cart, random_problem
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import pinklqr as pl

PINK = pl.ColoredNoise()


def test_lqr_reference_value():
    assert_allclose(LQR, [[0.9170745631, 1.6355961850]], rtol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_lqr_is_the_limit_of_the_discounted_riccati_recursion(seed):
    p, _ = random_problem(seed)
    P = p.Q
    for _ in range(3000):
        K = np.linalg.solve(p.R + p.discount * p.H.T @ P @ p.H, p.discount * p.H.T @ P @ p.G)
        P = p.Q + K.T @ p.R @ K + p.discount * (p.G - p.H @ K).T @ P @ (p.G - p.H @ K)
    assert_allclose(pl.lqr_gain(p), K, rtol=1e-9, atol=1e-12)


def test_a_mode_on_the_unit_circle_that_q_ignores():
    problem = pl.Problem(G, H, [0, 1], 1)
    K = pl.lqr_gain(problem)
    assert_allclose(K, [[0, 0.95124922]], atol=1e-8)
    cost = pl.expected_cost(problem, K, PINK)
    assert cost.total == pytest.approx(47.533776)
    assert (cost.stability, cost.stable) == ("marginal", False)


@pytest.mark.parametrize("error", [0, 1e-13, 1e-10])
@pytest.mark.parametrize("ignored", [np.eye(1), np.eye(3), G, [[0.6, 0.8], [-0.8, 0.6]]])
def test_rounding_never_decides_between_a_gain_and_a_refusal(ignored, error):
    """A plant that drags ignored modes along, in turned coordinates and with inexact entries."""
    for seed in range(12):
        rng, k = np.random.default_rng(seed), len(ignored)
        A, B = pl.random_plant(3, 2, seed)
        whole = block_diag(1.05 * A, ignored)
        whole[3:, :3] = rng.standard_normal((k, 3)) * (seed % 2)
        inputs = np.vstack([B, rng.standard_normal((k, 2)) * (seed % 2)])
        turn = np.linalg.qr(rng.standard_normal(whole.shape)).Q
        whole = turn @ whole @ turn.T + error * rng.standard_normal(whole.shape)
        problem = pl.Problem(whole, turn @ inputs, turn[:, :3] @ turn[:, :3].T, 1, horizon=50)
        alone = pl.Problem(1.05 * A, B, 1, 1, horizon=50)
        costs = [pl.expected_cost(p, pl.lqr_gain(p), PINK).total for p in (problem, alone)]
        assert costs[0] == pytest.approx(costs[1], rel=1e-4 if error else 1e-9)


def test_a_growing_mode_that_q_ignores_is_still_stabilised():
    assert_allclose(pl.lqr_gain(pl.Problem(np.diag([1, 2]), [1, 1], 0, 1)), [[0, 1.5]], atol=1e-9)


def test_lqr_reference_values():
    assert_allclose(pl.lqr_gain(cart(N=[0.5, 0.2])), [[0.93971271, 1.37092138]], rtol=1e-8)
    assert_allclose(pl.lqr_gain(cart(R=0)), [[200 / 21, 220 / 21]], rtol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_lqr_against_python_control(seed):
    p, _ = random_problem(seed, 5, 3, full=True, discount=1)
    assert_allclose(pl.lqr_gain(p), control.dlqr(p.G, p.H, p.Q, p.R, p.N)[0], atol=1e-9)


@pytest.mark.parametrize(
    "problem", [cart(R=0, Q=[1, 0], H=[0, 0.1]), random_problem(0, 4, 3)[0].but(R=[1, 0, 0])]
)
def test_a_singular_r_is_the_limit_of_a_small_one(problem):
    nearly = problem.but(R=problem.R + 1e-14 * np.eye(problem.actions))
    assert_allclose(pl.lqr_gain(problem), pl.lqr_gain(nearly), rtol=1e-6, atol=1e-9)
    best = pl.optimal_gain(problem, PINK)
    assert best.converged
    assert best.cost == pytest.approx(pl.optimal_gain(nearly, PINK).cost, rel=1e-8)


def test_free_actions_that_do_the_same_have_no_single_lqr_gain():
    with pytest.raises(ValueError, match="no single LQR gain"):
        pl.lqr_gain(pl.Problem(1, [1, 1], 1, 0))
