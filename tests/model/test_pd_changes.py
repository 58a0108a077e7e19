"""Changing a problem under PD control."""

import numpy as np
import pytest
from helpers import cart

import pinklqr as pl


@pytest.mark.parametrize(
    "change", [{"Q": 2}, {"Q": [1, 3]}, {"process_cov": 0.1}, {"Q_final": 4}, {"N": [0.1, 0.2]}]
)
def test_a_change_to_a_pd_problem_is_a_change_to_its_plant(change):
    before, after = pl.pd_problem(cart(**change), [1, 0], 0.1), pl.pd_problem(cart(), [1, 0], 0.1)
    (name,) = change
    np.testing.assert_array_equal(getattr(after.but(**change), name), getattr(before, name))
