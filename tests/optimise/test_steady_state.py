"""The best gain in the steady state."""

import numpy as np
import pytest
from helpers import (
    FULL_MODEL,
    PINK_32,
    cart,
    random_problem,
)
from numpy.testing import assert_allclose

import pinklqr as pl


def test_the_best_long_run_gain_under_white_and_process_noise_is_lqr():
    problem = cart(**FULL_MODEL)
    assert_allclose(
        pl.optimal_average_gain(problem, pl.WhiteNoise()).gain, pl.lqr_gain(problem), 1e-7
    )
    assert_allclose(
        pl.default_gain(problem.but(outputs=2 * np.eye(2))), pl.lqr_gain(problem) / 2, 1e-6
    )


def test_the_best_gain_approaches_the_long_run_gain():
    limit = pl.optimal_average_gain(cart(), PINK_32).gain
    gaps = [
        abs(pl.optimal_gain(cart(horizon=T), PINK_32).gain - limit).max() for T in (320, 32_000)
    ]
    assert gaps[1] < gaps[0] / 50


def test_a_draw_that_lasts_the_episode_has_a_saving_at_each_horizon_and_no_limit():
    schemes = {"episode": pl.ColoredNoise(), "buffer": PINK_32}
    dataset = pl.run("long_run", cart(), horizons=[10, 50], schemes=schemes)
    for name, noise in schemes.items():
        grids = [pl.gain_grid(cart(horizon=T), noise, sigma=[1]) for T in (10, 50)]
        assert_allclose(dataset["saving"].sel(scheme=name), [g["saving"].item() for g in grids])
    assert dataset["steady"].values.tolist() == [False, True]
    for name in ("long_run_gain", "long_run_cost", "average_cost", "distance"):
        assert (dataset[name].notnull() == dataset["steady"]).all()
    assert "converge" not in pl.plot(dataset).caption
    with pytest.raises(ValueError, match="length 3"):
        pl.run("long_run", cart(), horizons=[2, 50], schemes={"a": pl.ColoredNoise(fmin=0.4)})


@pytest.mark.parametrize("seed", range(4))
def test_white_noise_returns_the_lqr_gain_in_the_long_run(seed):
    problem, _ = random_problem(seed, discount=1)
    best = pl.optimal_average_gain(problem, pl.WhiteNoise(0.3))
    assert_allclose(best.gain, pl.lqr_gain(problem), rtol=1e-12)
