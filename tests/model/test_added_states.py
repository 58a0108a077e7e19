"""Added states: a stored action starts at zero, and a controller's memory does not."""

import numpy as np
import pytest
from helpers import G, H
from numpy.testing import assert_array_equal

import pinklqr as pl
from pinklqr.model.plants import add_states


def lagging(problem, lag=0.7):
    """u[t] = lag u[t−1] + (1 − lag) a[t], where the added state is u[t−1]."""
    inputs = np.vstack([problem.H, 1])
    return add_states(
        problem, np.hstack([np.eye(3, 2) @ problem.G, lag * inputs]), (1 - lag) * inputs
    )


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
