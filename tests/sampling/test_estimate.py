"""Parameter noise beyond quadrature. Copies of a small plant have known answers at any size."""

import numpy as np
import pytest
from helpers import LQR, cart, copies

import pinklqr as pl
from pinklqr.exact.cost import evaluator
from pinklqr.sampling.estimate import Sample

pytestmark = pytest.mark.filterwarnings("ignore::pinklqr.EstimateWarning")


@pytest.mark.parametrize(("sigma", "hold"), [(0.1, None), (0.2, None), (0.3, 8), (1, 4)])
def test_an_estimate_is_marked_and_right(sigma, hold):
    noise, large = pl.ParameterNoise(sigma, hold), copies(cart(), LQR, 6)
    with pytest.warns(pl.EstimateWarning):
        estimate = pl.expected_cost(*large, noise)
    exact = pl.expected_cost(cart(), LQR, noise)
    assert (estimate.exact, estimate.trustworthy) == (False, True)
    assert "estimate" in repr(estimate)
    assert (
        abs(estimate.total - 6 * exact.total) < 4 * estimate.standard_error < 6 * exact.excess / 5
    )


@pytest.mark.parametrize("seed", range(24))
def test_an_estimate_is_right_or_refused(seed):
    rng = np.random.default_rng(seed)
    small = pl.Problem(*pl.random_plant(2, 1, seed), 1, 1, 40, discount=rng.choice([1, 0.95]))
    K, noise = pl.lqr_gain(small), pl.ParameterNoise(rng.uniform(0.02, 0.4), rng.choice([4, 8, 41]))
    result = pl.cost_grid(*copies(small, K, 6), noise)
    exact = 6 * pl.expected_cost(small, K, noise).total
    if result["trustworthy"]:
        assert abs(result["cost"] - exact) < 4 * result["standard_error"]
    else:
        assert result[["cost", "excess", "standard_error"]].to_dataarray().isnull().all()


def test_growth_that_compounds_over_draws_is_not_missed():
    """The cost is 208,232.934, and sampled episodes give about 60."""
    small = pl.Problem(*pl.random_plant(3, 1, 27), 1, 1, 200)
    noise, (problem, K) = pl.ParameterNoise(0.34, 8), copies(small, pl.lqr_gain(small), 2)
    assert 2 * pl.expected_cost(small, K[:1, :3], noise).total == pytest.approx(208_232.934)
    with pytest.raises(ValueError, match="cannot be trusted"):
        pl.expected_cost(problem, K, noise)
    costs = pl.simulate(problem, K, noise, 20_000, keep=0).costs
    assert not evaluator(problem.system, noise).trusts(K, Sample.of(costs))


@pytest.mark.slow
def test_everything_built_on_an_estimate_refuses_with_it():
    problem, noise = pl.Problem(cart().G, cart().H, 1, 1, 500), pl.ParameterNoise(0.2)
    with pytest.raises(ValueError, match="cannot be trusted"):
        pl.noise_power(problem, LQR, noise)
    for scale, target in ((pl.scale_to_power, 0.002), (pl.scale_to_cost, 1)):
        with pytest.raises(ValueError, match="cannot be trusted"):
            scale(*copies(cart(horizon=200), LQR, 2), noise, target)


def test_scaling_by_an_estimate_warns_and_is_right():
    noise, large = pl.ParameterNoise(1, 4), copies(cart(), LQR, 6)
    for scale, target, factor in ((pl.scale_to_power, 0.01, 1), (pl.scale_to_cost, 0.5, 6)):
        with pytest.warns(pl.EstimateWarning):
            result = scale(*large, noise, factor * target)
        assert result.sigma == pytest.approx(scale(cart(), LQR, noise, target).sigma, rel=0.02)
