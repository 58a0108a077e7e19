"""Recommendations where actions saturate, against a reference simulation."""

import pytest
from helpers import WALLED, is_not_above, reference_failure_rate

import pinklqr as pl

K = pl.lqr_gain(WALLED)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("horizon", "risk"), [(99, 0.05), (299, 0.01), (299, 0.3), (299, 1e-5), (9999, 0.05)]
)
def test_a_recommendation_keeps_its_promise(horizon, risk):
    problem, episodes = WALLED.but(horizon=horizon), 4000 if horizon < 9999 else 1000
    advice = pl.recommend(problem, K, risk=risk)
    assert is_not_above(reference_failure_rate(advice.noise, horizon + 1, episodes), risk, episodes)
    assert advice.best.risk.worst <= risk * (1 + 1e-9)
    if risk > 1e-3:
        assert reference_failure_rate(advice.noise.scaled(1.25), horizon + 1, episodes) > risk
    if horizon < 9999:
        assert pl.limit_risk(problem, K, advice.noise).episode <= risk * (1 + 1e-9)
        for candidate in [advice.sufficient, *advice.rivals.values()]:
            assert candidate.risk.worst <= risk * (1 + 1e-9)


def test_colors_at_a_given_sigma_are_judged_with_clipping():
    advice = pl.recommend(WALLED, K, sigma=0.42)
    assert advice.best.is_allowed
    assert not advice.curve[-1].is_allowed
    assert is_not_above(reference_failure_rate(advice.noise), 0.05)
    assert reference_failure_rate(advice.curve[-1].noise) > 0.05


def test_where_no_color_is_allowed_the_best_overruns_least():
    problem = WALLED.but(horizon=200)
    advice = pl.recommend(problem, K, sigma=0.55)
    assert not advice.best.is_allowed
    assert advice.best.risk.worst == min(candidate.risk.worst for candidate in advice.curve)
