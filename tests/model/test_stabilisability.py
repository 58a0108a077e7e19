"""Modes that the actions reach weakly, only through rounding, or not at all."""

import numpy as np
import pytest
from helpers import LQR, PENDULUM, G, H, radius
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import pinklqr as pl
from pinklqr.model.arguments import discretise


@pytest.mark.parametrize("mode", [2, 1])
def test_a_mode_that_costs_and_that_no_action_reaches_is_named(mode):
    stuck = pl.Problem(np.diag([mode, 0.5]), [0, 1], 1, 1, horizon=3, s0_mean=[1, 0])
    with pytest.raises(ValueError, match=f"not stabilisable.*eigenvalue {mode}, mostly in state 1"):
        pl.lqr_gain(stuck)
    assert not pl.optimal_gain(stuck, pl.WhiteNoise(0)).stable
    total = pl.expected_cost(stuck, [0, 0], pl.WhiteNoise(0)).total
    assert total == sum(mode ** (2 * t) for t in range(4))


def quadrotor(dt, yaw):
    """About hover, with these torques of the four rotors about the vertical."""
    A, B = np.eye(12, k=6), np.zeros((12, 4))
    A[6, 4], A[7, 3] = 9.81, -9.81
    B[8:] = [0.8] * 4, [4, 4, -4, -4], [5, -5, -5, 5], yaw
    return discretise(A, B, dt)


def pendulums(dt, second_length):
    """Two that stand on one cart. With equal lengths, nothing moves their difference."""
    A = block_diag([[0, 1], [0, 0]], PENDULUM.A, [[0, 1], [9.81 / second_length, 0]])
    return discretise(A, [0, 1, 0, -1, 0, -1 / second_length], dt)


def in_other_coordinates(G, H, Q, rng):
    """As it is, turned, in units from 10⁻³ to 10³, and both."""
    turn = np.linalg.qr(rng.standard_normal(G.shape)).Q
    units = np.diag(10 ** rng.uniform(-3, 3, len(G)))
    for T in (np.eye(len(G)), turn, units, units @ turn):
        back = np.linalg.inv(T)
        yield pl.Problem(T @ G @ back, T @ H, back.T @ Q @ back, 1)


TWINS = block_diag(G, G), np.vstack([H, H])
OUT_OF_REACH = {
    "twin carts": (*TWINS, np.eye(4), 1e-11),
    "twin carts, by position": (*TWINS, np.diag([1, 0, 1, 0]), 1e-11),
    "yaw follows roll": (*quadrotor(0.01, [0.3, 0.3, -0.3, -0.3]), np.eye(12), 1e-10),
    "no yaw": (*quadrotor(0.01, [0] * 4), np.eye(12), 1e-10),
    "equal pendulums that Q ignores": (*pendulums(0.01, 1), np.diag([1, 1, 0, 0, 0, 0]), 1e-11),
}


@pytest.mark.parametrize("name", OUT_OF_REACH)
def test_a_mode_that_only_rounding_reaches_is_refused_in_any_coordinates(name):
    *plant, Q, error = OUT_OF_REACH[name]
    for rng in map(np.random.default_rng, range(5)):
        rounded = (matrix + error * rng.standard_normal(matrix.shape) for matrix in plant)
        for problem in in_other_coordinates(*rounded, Q, rng):
            with pytest.raises(ValueError, match=r"not stabilisable\. No action reaches"):
                pl.lqr_gain(problem)


def test_searches_among_stable_gains_refuse_it_too():
    problem = pl.Problem(*quadrotor(0.01, [1e-8, -1e-8, 1e-8, -1e-8]), 1, 1)
    with pytest.raises(ValueError, match=r"not stabilisable.*eigenvalue 1, mostly in state 12"):
        pl.default_gain(problem.but(outputs=2 * np.eye(12)))
    with pytest.raises(ValueError, match="not stabilisable"):
        pl.optimal_average_gain(problem, pl.WhiteNoise())


@pytest.mark.parametrize("dt", [0.1, 1e-3, 1e-5])
def test_a_mode_that_is_reached_weakly_or_slowly_keeps_its_gain(dt):
    plants = [
        (*quadrotor(dt, [1e-3, -1e-3, 1e-3, -1e-3]), np.eye(12)),
        (*pendulums(dt, 0.9), np.eye(6)),
        (*pendulums(dt, 0.5), np.diag([1, 0, 0, 0, 0, 0])),
    ]
    for plant in plants:
        for problem in in_other_coordinates(*plant, np.random.default_rng(0)):
            assert radius(problem, pl.lqr_gain(problem)) < 1


def test_a_mode_out_of_reach_that_decays_or_that_q_ignores_keeps_its_gain():
    slow = pl.Problem(block_diag(G, 1 - 1e-6), [*H, [0]], 1, 1)
    assert_allclose(pl.lqr_gain(slow), [[*LQR[0], 0]], atol=1e-9)
    A, B = quadrotor(0.01, [0] * 4)
    rest, rng = np.arange(12) % 6 < 5, np.random.default_rng(0)
    rounded = (matrix + 1e-11 * rng.standard_normal(matrix.shape) for matrix in (A, B))
    without_yaw = pl.lqr_gain(pl.Problem(A[rest][:, rest], B[rest], 1, 1))
    assert_allclose(
        pl.lqr_gain(pl.Problem(*rounded, 1.0 * rest, 1))[:, rest], without_yaw, atol=1e-6
    )
