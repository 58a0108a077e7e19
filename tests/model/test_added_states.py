"""Added states: a delay and a lag start at zero, and a controller's memory does not."""

import numpy as np
import pytest
from helpers import CART, LQR, G, H
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl
from pinklqr.model.added_states import add_states

PINK = pl.ColoredNoise()


def delayed(problem):
    """Each action arrives two steps late."""
    longer = np.pad(problem.G, (0, 2))
    longer[:2, 2:3], longer[2, 3] = problem.H, 1
    return add_states(problem, longer, np.eye(4, 1, -3))


def lagging(problem, lag=0.7):
    """u[t] = lag u[t−1] + (1 − lag) a[t], where the added state is u[t−1]."""
    inputs = np.vstack([problem.H, 1])
    return add_states(
        problem, np.hstack([np.eye(3, 2) @ problem.G, lag * inputs]), (1 - lag) * inputs
    )


@pytest.mark.parametrize(
    ("extended", "cost", "best"),
    [(delayed, 98.216046, [0.5269, 1.4738]), (lagging, 91.861055, [0.5744, 1.7364])],
)
def test_stored_actions_start_at_zero_and_the_gain_does_not_see_them(extended, cost, best):
    """The values are from the episode as one dense linear map."""
    problem = extended(pl.Problem(**CART))
    assert problem.plant_states == 2
    assert not problem.s0_cov[2:].any()
    assert pl.expected_cost(problem, LQR, PINK).total == pytest.approx(cost, abs=1e-6)
    assert_allclose(pl.optimal_gain(problem, PINK).gain, [best], atol=6e-5)


@pytest.mark.parametrize("size", [2, 3], ids=["for the plant", "for all states"])
def test_states_can_be_added_twice(size):
    start, walls = np.array([0.5, 0.25, 0.0]), np.array([2, 3, np.inf])
    given = {"s0_mean": start[:size], "state_limits": (-walls[:size], walls[:size])}
    once = lagging(pl.Problem(G, H, 1, 1)).but(outputs=None, mask=None, **given)
    twice = pl.pd_problem(once, [1, 0, 0], 0.1)
    assert (twice.plant_states, twice.memory) == (2, 2)
    assert_array_equal(twice.s0_mean, [0.5, 0.25, 0, 0.5])
    assert not twice.s0_cov.any()
    assert_array_equal(twice.state_limits[1], [2, 3, np.inf, np.inf])
