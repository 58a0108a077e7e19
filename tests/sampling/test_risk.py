"""The sampled risk of failure, and the search for σ, against a reference simulation."""

import numpy as np
import pytest
from helpers import (
    WALLED,
    is_not_above,
    random_problem,
    reference_failure_rate,
    standard_errors,
)
from scipy.stats import binom

import pinklqr as pl
from pinklqr.sampling import clipped as sampling

K, ONCE = pl.lqr_gain(WALLED), WALLED.but(clips_once=True)


@pytest.mark.parametrize(("sigma", "leaving"), [(0.4, 0.010), (0.44, 0.041), (0.5, 0.158)])
def test_reference_values(sigma, leaving):
    risk = pl.limit_risk(ONCE, K, pl.ColoredNoise(1, sigma))
    assert not risk.exact
    error = np.sqrt(leaving * (1 / risk.episodes + 1 / 20_000))
    assert risk.failures / risk.episodes == pytest.approx(leaving, abs=4 * error)
    assert leaving < risk.episode < 1.5 * leaving
    assert "sampled=" in repr(risk)


def test_scaling_keeps_its_promise_and_wastes_little():
    once, either = (pl.scale_to_risk(problem, K, pl.ColoredNoise()) for problem in (ONCE, WALLED))
    assert 0.97 * 0.447 < once.sigma < 0.45
    assert reference_failure_rate(either) < 0.05 < reference_failure_rate(either.scaled(1.05))
    for problem, noise in (ONCE, once), (WALLED, either):
        assert pl.limit_risk(problem, K, noise).episode <= 0.05


@pytest.mark.parametrize("sigma", [1e-50, 1e50])
def test_the_answer_does_not_depend_on_the_sigma_that_is_scaled(sigma):
    problem = WALLED.but(horizon=199)
    usual, result = (pl.scale_to_risk(problem, K, pl.ColoredNoise(2, s)) for s in (1, sigma))
    assert result.sigma == pytest.approx(usual.sigma, rel=0.01)


def test_a_start_that_saturates_is_refused_only_if_it_fails():
    def starting_at(s0):
        return ONCE.but(s0_mean=s0, horizon=299)

    assert pl.scale_to_risk(starting_at(0.55), K, pl.ColoredNoise()).sigma > 0.3
    with pytest.raises(ValueError, match="start alone"):
        pl.scale_to_risk(starting_at(1.01).but(horizon=1999), K, pl.ColoredNoise())


def test_more_steps_may_be_clipped_on_request():
    problem = ONCE.but(horizon=299)
    usual, bold = (pl.scale_to_risk(problem, K, pl.ColoredNoise(0), 0.05, s) for s in (None, 0.5))
    assert pl.limit_risk(problem, K, usual).clipped_share == pytest.approx(0.05)
    assert bold.sigma > 1.5 * usual.sigma
    assert 0.02 < reference_failure_rate(bold, 300, clips_once=True) < 0.06


def test_past_the_limit_on_work_the_exact_bound_stands(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_WORK", 0)
    monkeypatch.setattr(sampling, "WORK", 0)
    noise = pl.scale_to_risk(ONCE, K, pl.ColoredNoise())
    risk = pl.limit_risk(ONCE, K, noise)
    assert (risk.exact, risk.episodes, risk.episode) == (True, 0, pytest.approx(0.05))
    actions = pl.simulate(WALLED, K, noise, 4000).actions
    assert standard_errors(0.05, (np.abs(actions) > 1).any(axis=(1, 2))) < 4


@pytest.mark.parametrize("chance", [0.002, 0.05, 0.4])
def test_the_confidence_bound_is_too_low_once_in_a_thousand_at_most(chance):
    failures = np.arange(1001)
    too_low = sampling.upper_confidence_bound(failures, 1000) < chance
    assert too_low.sum() == binom.ppf(0.001, 1000, chance)


@pytest.mark.parametrize("seed", range(6))
def test_the_exact_bound_holds_with_clipping(seed):
    problem, gain = random_problem(seed, full=True, horizon=20)
    noise = pl.ColoredNoise(seed / 3)
    paths = pl.simulate(problem, gain, noise, 4000)
    walls, most = (
        np.quantile(np.abs(p).max(axis=1), 0.995, 0) for p in (paths.states, paths.actions)
    )
    problem = problem.but(state_limits=(-walls, walls), action_limits=(-most, most))
    lengths = pl.simulate(problem, gain, noise, 4000, 1, 0, enforce_limits=True).lengths
    assert is_not_above(np.mean(lengths < 21), pl.limit_risk(problem, gain, noise).episode)
