"""The cost per step in the steady state."""

import numpy as np
import pytest
from helpers import (
    FULL_MODEL,
    LQR,
    PINK_32,
    cart,
    random_problem,
)
from numpy.testing import assert_allclose

import pinklqr as pl


@pytest.mark.parametrize(
    "noise", [pl.ColoredNoise(length=8), pl.ParameterNoise(0.5, 1), pl.ParameterNoise(0.5, 4)]
)
def test_the_long_run_is_the_limit_of_long_horizons(noise):
    settled = pl.expected_cost(cart(**FULL_MODEL, horizon=800), LQR, noise).per_step[-9:-1].mean()
    assert pl.average_cost(cart(**FULL_MODEL), LQR, noise) == pytest.approx(settled, rel=1e-9)


def test_long_run_reference_values():
    assert pl.average_cost(cart(), LQR, pl.WhiteNoise(1)) == pytest.approx(1.18902423, rel=1e-9)
    assert pl.average_cost(cart(), LQR, PINK_32) == pytest.approx(1.372922691, rel=1e-9)
    assert pl.average_cost(cart(), [1, 3], PINK_32) == pytest.approx(1.112929547, rel=1e-9)
    best = pl.optimal_average_gain(cart(), PINK_32)
    assert_allclose(best.gain, [[1.70775, 6.38456]], atol=6e-6)
    assert best.cost == pytest.approx(0.976785132, rel=1e-9)
    assert best.converged
    assert best.stable


@pytest.mark.parametrize(
    "noise",
    [
        PINK_32,
        pl.ColoredNoise([0, 2], [1, 2], length=32, run_on=True),
        pl.OUNoise(),
        pl.GaussianNoise(spectrum=[3, 1, 0]),
        pl.GaussianNoise(autocovariance=[1, 0.4]),
    ],
)
def test_average_cost_is_the_limit_of_long_horizons(noise):
    problem, _ = random_problem(1, 3, 2, horizon=32 * 500 - 1, discount=1)
    K = 0.8 * pl.lqr_gain(problem)
    settled = pl.expected_cost(problem, K, noise).per_step[-32:].mean()
    assert pl.average_cost(problem, K, noise) == pytest.approx(settled, rel=1e-9)


@pytest.mark.parametrize(
    ("K", "noise", "message"),
    [
        (LQR, pl.ColoredNoise(), "stated length"),
        (LQR, pl.WhiteNoise(schedule=[1, 0]), "no steady state"),
        (LQR, pl.OUNoise(theta=0), "no steady state"),
        (LQR, pl.GaussianNoise(covariance=np.eye(31)), "no steady state"),
        (LQR, pl.ParameterNoise(0.1), "no steady state"),
        ([0, 0], pl.WhiteNoise(), "spectral radius 1"),
    ],
)
def test_no_steady_state_is_refused(K, noise, message):
    with pytest.raises(ValueError, match=message):
        pl.average_cost(cart(), K, noise)


@pytest.mark.parametrize(("hold", "critical"), [(1, 0.75**0.5), (2, (13.5**0.5 / 6 - 0.25) ** 0.5)])
def test_parameter_noise_costs_nothing_in_the_long_run_until_it_destabilises(hold, critical):
    """With C = ½, E[(C − Δ)²] = ¼ + σ² and E[(C − Δ)⁴] = 1/16 + 1.5 σ² + 3 σ⁴ reach 1 there."""
    problem = pl.Problem(0.5, 1, 1, 1)
    assert pl.average_cost(problem, 0, pl.ParameterNoise(0.999 * critical, hold)) == 0
    with pytest.raises(ValueError, match="no steady state"):
        pl.average_cost(problem, 0, pl.ParameterNoise(1.001 * critical, hold))
