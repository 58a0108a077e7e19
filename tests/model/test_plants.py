"""PD control."""

import numpy as np
import pytest
from helpers import LQR, cart
from numpy.testing import assert_allclose

import pinklqr as pl

PINK = pl.ColoredNoise()


def test_pd_control_is_the_finite_difference_law():
    problem = pl.pd_problem(cart(), position=[1, 0], dt=0.1)
    assert pl.expected_cost(problem, LQR, PINK).total == pytest.approx(55.06042170, rel=1e-9)
    runs = pl.simulate(pl.pd_problem(cart(s0_cov=1), [1, 0], 0.1), [2, 3], pl.WhiteNoise(0), 5)
    error = -runs.states[..., 0]
    law = 2 * error + 3 * np.diff(error, prepend=error[:, :1]) / 0.1
    assert_allclose(runs.actions[..., 0], law, atol=1e-12)
    with pytest.raises(ValueError, match="structured gain"):
        pl.lqr_gain(problem)
