from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from helpers import CART, LQR, G, H, cart
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_matrix, csr_array, eye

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
        ({"R": -0.1}, "R must be positive semidefinite"),
        ({"N": [1, 1]}, r"\[\[Q, N\], \[Nᵀ, R\]\] must be positive semidefinite"),
        ({"N": 0.1}, r"N must have shape \(2, 1\)"),
        ({"Q_final": -1}, "Q_final must be positive semidefinite"),
        ({"process_cov": [1, 2, 3]}, "process_cov must be one number"),
        ({"Q": [[1, 2], [2, 1]]}, "Q must be positive semidefinite"),
        ({"Q": [1e12, -1e-6]}, "Q must be positive semidefinite"),
        ({"Q": [[1e8, 0], [0, -1]]}, "Q must be positive semidefinite"),
        ({"Q": [[1, 0.6667], [0.6667, 0.4444]]}, "Rounding is the likely cause"),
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


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({}, {"s0_mean": [0.5, 0.5]}),
        ({}, {"s0_mean": [0.5, 0.5], "s0_cov": np.eye(2)}),
        ({"s0_cov": 1}, {"s0_mean": [0.5, 0.5]}),
        ({"s0_mean": 1}, {"s0_mean": None}),
        ({}, {"outputs": [1, 0]}),
        ({"outputs": [1, 0]}, {"outputs": None, "horizon": 5}),
        ({"mask": [1, 0]}, {"outputs": [[1, 1], [0, 1]]}),
        ({"action_scale": 2}, {"G": np.eye(3), "H": np.ones((3, 2))}),
    ],
)
def test_replace_gives_what_building_directly_does(first, change):
    replaced = replace(replace(pl.Problem(**CART | first), discount=1), **change)
    direct = pl.Problem(**CART | first | change)
    for name in ("Q", "R", "s0_mean", "s0_cov", "action_scale", "outputs", "mask", "horizon"):
        assert_array_equal(getattr(replaced, name), getattr(direct, name))


def test_replace_reaches_the_start_of_a_pd_problem():
    replaced = replace(pl.pd_problem(pl.Problem(**CART), [1, 0], 0.1), s0_mean=[0.5, 0.5])
    assert pl.expected_cost(replaced, LQR, pl.ColoredNoise()).total == pytest.approx(55.06042170)


@pytest.mark.parametrize("Q", [[[1, 0], [0, -1e-17]], [[1, 1e-17], [2e-17, 1e-18]]])
def test_q_with_rounding_in_it(Q):
    assert_allclose(pl.lqr_gain(cart(Q=Q)), [[0.93174514, 1.36509717]], rtol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("seed", range(10))
def test_a_singular_q_that_was_rotated(seed, dtype):
    plant = pl.random_plant(12, 3, seed)
    turn = np.linalg.qr(np.random.default_rng(seed).standard_normal((12, 12))).Q
    Q = turn @ np.diag([100, 1, 1] + [0] * 9) @ turn.T
    problem = pl.Problem(*plant, Q.astype(dtype), 1)
    assert_allclose(problem.Q, Q, atol=1e-5)
    assert np.linalg.eigvalsh(problem.Q)[0] > -1e-12


def test_sparse_matrices_and_boolean_masks():
    problem = pl.Problem(csr_array(G), coo_matrix(H), eye(2), 1, mask=[[True, False]])
    assert_array_equal(np.hstack([problem.G, problem.H, problem.Q]), np.hstack([G, H, np.eye(2)]))
    assert_array_equal(problem.mask, [[1.0, 0.0]])
    assert pl.expected_cost(cart(), csr_array(LQR), pl.ColoredNoise()).total == pytest.approx(
        51.18654
    )
    with pytest.raises(ValueError, match="limit"):
        pl.Problem(eye(10**6), H, 1, 1)


@pytest.mark.parametrize("kind", [pl.WhiteNoise, pl.ColoredNoise, pl.OUNoise, pl.ParameterNoise])
def test_a_sigma_whose_square_overflows_is_refused(kind):
    for sigma in (1e200, [1, 1e200]):
        with pytest.raises(ValueError, match=r"sigma must be one number from 0 to 1e\+150"):
            kind(sigma=sigma)
