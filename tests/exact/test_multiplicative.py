"""Estimates under parameter noise."""

import pytest
from helpers import (
    FULL_MODEL,
    LQR,
    cart,
    copies,
)

import pinklqr as pl


@pytest.mark.parametrize("start", [0, 0.5])
@pytest.mark.parametrize("hold", [4, None])
def test_an_estimate(hold, start):
    small, noise = cart(**FULL_MODEL, s0_mean=start, discount=0.97), pl.ParameterNoise(0.15, hold)
    with pytest.warns(pl.EstimateWarning):
        cost = pl.expected_cost(*copies(small, LQR, 6), noise)
    exact = 6 * pl.expected_cost(small, LQR, noise).excess
    assert abs(cost.excess - exact) < 4 * cost.standard_error < exact / 4
