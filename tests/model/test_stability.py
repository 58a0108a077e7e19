"""Saying when a loop is not stable."""

import pickle

import pytest
from helpers import LQR, cart

import pinklqr as pl

PINK = pl.ColoredNoise()


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        *[(name, [PINK]) for name in ("expected_cost", "expected_trajectory", "cost_std")],
        *[(name, [PINK]) for name in ("covariances", "coverage", "noise_power", "simulate")],
        *[(name, [PINK, 1]) for name in ("scale_to_cost", "scale_to_power")],
        ("episodes_to_distinguish", [PINK, pl.WhiteNoise()]),
        ("cost_grid", [PINK]),
        ("recommend", []),
    ],
)
def test_every_function_of_a_gain_warns_once_unless_the_loop_is_stable(
    function, arguments, recwarn
):
    function = pickle.loads(pickle.dumps(getattr(pl, function)))
    function(cart(), LQR, *arguments)
    assert not [w for w in recwarn if w.category is pl.StabilityWarning]
    with pytest.warns(pl.StabilityWarning, match="is unstable") as caught:
        function(cart(), -LQR, *arguments)
    assert [w.filename for w in caught] == [__file__]
