from dataclasses import FrozenInstanceError

import control
import numpy as np
import pytest
from helpers import CART, LQR, G, H, cart, random_problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import pinklqr as pl


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_short_and_untidy_spellings_mean_the_same():
    problem = pl.Problem(np.matrix([[1, 1], [0, 1]]), [0, 1], [10, 1], 0.1, s0_mean=[[1], [2]])
    assert type(problem.G) is np.ndarray
    assert problem.G.dtype == float
    assert_array_equal(problem.H, [[0], [1]])
    assert_array_equal(problem.Q, [[10, 0], [0, 1]])
    assert_array_equal(problem.R, [[0.1]])
    assert_array_equal(problem.s0_mean, [1, 2])
    assert_array_equal(cart(Q=2).Q, 2 * np.eye(2))


def test_rounding_and_singular_matrices_are_accepted():
    Q = cart(Q=[[10, 3.3], [3.3000000000000003, 10]]).Q
    assert_array_equal(Q, Q.T)
    problem = cart(Q=[[1, 1], [1, 1]], s0_cov=[[1, -1], [-1, 1]])
    starts = pl.simulate(problem, LQR, pl.WhiteNoise(), 100).states[:, 0]
    assert_allclose(starts.sum(axis=1), 1)
    assert starts.std() > 0.5


def test_the_start_defaults():
    assert_array_equal(pl.Problem(**CART).s0_cov, np.eye(2))
    assert not cart().s0_cov.any()
    assert not pl.Problem(**CART, s0_cov=2).s0_mean.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"R": -0.1}, "R must be positive definite"),
        ({"R": 0}, "R must be positive definite"),
        ({"Q": [[1, 2], [2, 1]]}, "Q must be positive semidefinite"),
        ({"Q": [1e12, -1e-6]}, "Q must be positive semidefinite"),
        ({"Q": [[1, 0.5], [0, 1]]}, "Q must be symmetric"),
        ({"G": [[1, np.nan], [0, 1]]}, "G must hold finite numbers"),
        ({"G": [[1, 0.1], [0]]}, "rows of equal length"),
        ({"G": [[1j, 0], [0, 1]]}, "real numbers"),
        ({"H": [1, 2, 3]}, r"H must have shape \(2, actions\).*\(3,\)"),
        ({"Q": np.eye(3)}, r"Q must be.*\(2, 2\).*\(3, 3\)"),
        ({"s0_mean": [1, 2, 3]}, "s0_mean must be one number or 2"),
        ({"horizon": 2.5}, "whole number"),
        ({"horizon": 1e12}, "limit of 10,000,000"),
        ({"discount": 1.1}, "discount"),
        ({"mask": [[0, 0]]}, "mask"),
        ({"action_scale": -1}, "action_scale"),
    ],
)
def test_bad_problems_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        cart(**settings)


def test_a_problem_cannot_change():
    given = np.array(G, dtype=float)
    problem = cart(G=given)
    given[0, 0] = 5
    assert problem.G[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        problem.G[0, 0] = 5
    with pytest.raises(FrozenInstanceError):
        problem.horizon = 5


@pytest.mark.parametrize("library", [control.ss, signal.StateSpace])
def test_state_space_objects(library):
    output = np.eye(2), np.zeros((2, 1))
    continuous = library([[0.0, 1], [0, 0]], [[0.0], [1]], *output)
    discrete = library(G, H, *output, dt=0.1)
    for problem in (
        pl.Problem.from_state_space(continuous, 1, 1, dt=0.1, horizon=7),
        pl.Problem.from_state_space(discrete, 1, 1, horizon=7),
    ):
        assert_allclose(problem.G, G, atol=1e-15)
        assert_allclose(problem.H, H)
        assert problem.horizon == 7
    with pytest.raises(ValueError, match="Give dt"):
        pl.Problem.from_state_space(continuous, 1, 1)
    with pytest.raises(ValueError, match="already discrete"):
        pl.Problem.from_state_space(discrete, 1, 1, dt=0.2)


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


def test_no_gain_is_called_stabilising_unless_it_is():
    stuck = pl.Problem(np.diag([2, 0.5]), [0, 1], 1, 1, horizon=3, s0_mean=[1, 0])
    for problem in (stuck, pl.Problem(1, 1, 0, 1)):
        with pytest.raises(ValueError, match="not stabilisable"):
            pl.lqr_gain(problem)
        assert not pl.optimal_gain(problem, pl.WhiteNoise(0)).stable
    assert pl.expected_cost(stuck, [0, 0], pl.WhiteNoise(0)).total == 1 + 4 + 16 + 64
