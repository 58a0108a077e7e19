"""Covariances and coverage."""

import numpy as np
import pytest
import reference
from helpers import LQR, PINK_32, cart, random_problem
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import pinklqr as pl


@pytest.mark.parametrize("part", ["noise", "whole"])
def test_coverage_against_the_episodes_linear_map(part):
    problem, K = random_problem(4, 3, 2, horizon=9, action_scale=1)
    start = problem.s0_cov * (part == "whole")
    Sigma = block_diag(start, *[reference.colored_covariance(1, 10)] * 2)
    maps = np.array([np.vstack(pair) for pair in reference.episode_maps(problem, K)])
    joint = maps @ Sigma @ maps.mT
    assert_allclose(pl.covariances(problem, K, pl.ColoredNoise(), part).joint, joint, atol=1e-10)
    for of, size in (("states", 3), ("states_and_actions", 5)):
        expected = np.linalg.slogdet(joint.mean(axis=0)[:size, :size])[1]
        assert pl.coverage(problem, K, pl.ColoredNoise(), of, part) == pytest.approx(expected)


def test_a_singular_covariance_gets_a_message():
    # Two identical states with one input move together, and their difference is never explored.
    twins = pl.Problem(0.5 * np.eye(2), [1, 3], 1, 1)
    for problem, noise in ((twins, pl.ColoredNoise()), (cart(), pl.WhiteNoise(0))):
        with pytest.raises(ValueError, match="singular"):
            pl.coverage(problem, [0.1, 0.1], noise)
    assert np.isfinite(pl.coverage(twins, [0.1, 0.1], pl.ColoredNoise(), part="whole"))


def test_a_controllers_memory_is_no_dimension_of_coverage():
    problem = pl.pd_problem(cart(), [1, 0], 0.1)
    K = pl.optimal_gain(problem, pl.ColoredNoise()).gain
    advice = pl.recommend(problem, K)
    assert advice.spread_ratio(advice.margins["white"]) == pytest.approx(2.79, abs=0.005)
    joint = pl.covariances(problem, K, PINK_32, "noise").joint.mean(axis=0)
    for of, entries in (("states", [0, 1]), ("states_and_actions", [0, 1, 3])):
        expected = np.linalg.slogdet(joint[np.ix_(entries, entries)])[1]
        assert pl.coverage(problem, K, PINK_32, of) == pytest.approx(expected)


def test_coverage_of_an_unstable_loop_names_the_instability():
    with pytest.raises(ValueError, match="loop is unstable"):
        pl.coverage(cart(horizon=200), -LQR, PINK_32)
    with pytest.raises(ValueError, match="loop is unstable"):
        pl.recommend(cart(horizon=200), -LQR)


def test_of_takes_the_names_of_states():
    problem, K = random_problem(0, 3, 2, horizon=20)
    noise, named = pl.ColoredNoise(), problem.but(state_names=["x", "tilt", "states"])
    Z = pl.covariances(problem, K, noise, "noise").states.mean(axis=0)
    first_and_last = np.linalg.slogdet(Z[::2, ::2]).logabsdet
    assert pl.coverage(problem, K, noise, of=["s3", "s1"]) == pytest.approx(first_and_last)
    assert pl.coverage(named, K, noise, of=("x", "states")) == pytest.approx(first_and_last)
    assert pl.coverage(named, K, noise, of="tilt") == pytest.approx(np.log(Z[1, 1]))
    best = pl.best_spectrum(named, K, of=["tilt"])
    assert best.coverage == pytest.approx(pl.coverage(named, K, best.noise, of=["tilt"]))
    for of in ([], ["x", "x"], ["s1"], [0], "state"):
        with pytest.raises(ValueError, match="The states are x, tilt, states"):
            pl.coverage(named, K, noise, of=of)
