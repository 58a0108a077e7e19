"""The default gain for static output feedback."""

import numpy as np
import pytest
from helpers import PENDULUM, G, H, radius
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_lyapunov
from scipy.optimize import minimize

import pinklqr as pl


def test_the_default_pd_gain_is_the_best_one_that_holds_a_pendulum_up():
    problem = pl.pd_problem(pl.Problem.from_state_space(PENDULUM, 1, 1, 0.01), [1, 0], 0.01)

    def unending(gain):
        K = gain[None] @ problem.outputs
        C = problem.G - problem.H @ K
        return np.vdot(solve_discrete_lyapunov(C.T, problem.Q + K.T @ K), problem.s0_cov)

    best = minimize(unending, [25, 8], method="Nelder-Mead", options={"xatol": 1e-6}).x
    K = pl.default_gain(problem)
    assert radius(problem, K) < 0.99
    assert_allclose(K[0], best, rtol=1e-5)


@pytest.mark.parametrize("start", [{}, {"s0_mean": 0}, {"s0_mean": [1, 0, 0, 0]}])
@pytest.mark.parametrize("seed", range(6))
def test_the_default_gain_stabilises_wherever_its_structure_can(seed, start):
    """The plant is made from a stable loop and a large gain of the structure, so one exists."""
    rng = np.random.default_rng(seed)
    stable, inputs = pl.random_plant(4, 2, seed)
    outputs, mask = rng.standard_normal((2, 4)), np.array([[1, 1], [0, 1]])
    plant = 0.9 * stable + inputs @ (2 * rng.standard_normal((2, 2)) * mask) @ outputs
    problem = pl.Problem(plant, inputs, 1, 1, outputs=outputs, mask=mask, **start)
    K = pl.default_gain(problem)
    assert radius(problem, K) < 1
    assert K[1, 0] == 0


def test_the_default_gain_is_lqr_where_the_structure_allows_it():
    problem = pl.Problem(G, H, 1, 1, outputs=[[1, 1], [0, 2]], discount=0.9)
    lqr = pl.lqr_gain(pl.Problem(G, H, 1, 1, discount=0.9))
    assert_allclose(pl.default_gain(problem) @ problem.outputs, lqr, rtol=1e-6)


def test_a_structure_that_cannot_stabilise_is_refused():
    with pytest.raises(ValueError, match="No gain of this structure"):
        pl.default_gain(pl.Problem.from_state_space(PENDULUM, 1, 1, 0.01, mask=[0, 1]))
