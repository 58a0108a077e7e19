"""Measured recommendations, against exact answers and a separate simulation."""

import numpy as np
import pytest
from helpers import LQR, cart
from tasks import Ledge, LinearTask, ledge_outcomes

import pinklqr as pl
from pinklqr.measuring.allowance import Usage, fit_sigma

HOLD = [[-0.3, 0.0]]


def test_an_untrained_agent_gets_the_color_whose_exact_coverage_is_largest():
    # Fast and oscillating, so that smooth noise hardly moves it.
    problem = pl.Problem([[-0.9, 0.3], [0, -0.8]], [0, 1], 1, 1, 99, s0_cov=1e-4, action_scale=50)
    advice = pl.recommend(LinearTask(problem), sigma=0.1, episodes=128)
    exact = [
        pl.coverage(problem, [0, 0], pl.ColoredNoise(color.beta, 0.1), part="whole")
        for color in advice.colors
    ]
    assert (advice.beta, advice.sigma, advice.outcome) == (0, 0.1, "edge")
    assert (advice.measured, advice.policy, np.argmax(exact)) == (True, "none", 0)
    for color, coverage in zip(advice.colors[1:], exact[1:], strict=True):
        assert abs(color.spread - np.exp((coverage - exact[0]) / 4)) < 4 * color.spread_error


def test_colors_that_cannot_be_told_apart_give_pink():
    deaf = LinearTask(cart(H=[0, 1e-5], s0_mean=0, s0_cov=1))
    advice = pl.recommend(deaf, episodes=32, beta_range=(0, 3))
    assert (advice.beta, advice.sigma, advice.outcome) == (1, 0.3, "tie")
    assert advice.tied == [0, 1, 1.5, 2.25, 3]


def test_a_policy_on_a_linear_task_gets_nearly_the_sigma_that_its_budget_allows():
    problem = cart(s0_mean=0, s0_cov=1, action_scale=50)
    advice = pl.recommend(LinearTask(problem), -LQR)
    idle, trained = (pl.expected_cost(problem, K, pl.WhiteNoise(0)).total for K in (0 * LQR, LQR))
    assert advice.allowance.gain == pytest.approx(idle - trained, rel=0.3)
    assert 0.6 < pl.expected_cost(problem, LQR, advice.noise).excess / (0.1 * (idle - trained)) < 1
    assert (advice.binds, advice.policy) == ("budget", "linear weights")


def test_a_policy_gets_the_color_that_covers_most_for_its_cost():
    problem = pl.Problem([[0.95]], [[0.05]], 0, 1, 99, s0_cov=1e-6, action_scale=50)
    advice = pl.recommend(LinearTask(problem), [[-0.01]], budget=100)
    assert pl.recommend(problem, [0.01], budget=100, part="whole").beta == 2
    assert advice.beta >= 1.5
    assert 1 not in advice.tied
    assert 60 < pl.expected_cost(problem, [0.01], advice.noise).excess < 100


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("risk", [None, 0.05])
def test_the_budget_and_the_risk_hold_in_a_separate_simulation(seed, risk):
    advice = pl.recommend(Ledge(), HOLD, budget="20%", risk=risk, seed=seed)
    idle, _ = ledge_outcomes(pl.ColoredNoise(sigma=0), 0)

    def usage(noise):
        total, failures = ledge_outcomes(noise, 0.3)
        return max((60 - total) / (0.2 * (60 - idle)), failures / (risk or np.inf))

    assert usage(advice.noise) <= 1 < usage(advice.noise.scaled(1.4))
    assert advice.binds == ("risk" if risk else "budget")
    assert advice.confirmation.runs.noise.sigma == advice.sigma


def test_at_a_given_sigma_a_color_that_keeps_to_the_budget_is_chosen():
    advice = pl.recommend(Ledge(), policy=HOLD, sigma=0.18)
    assert (advice.beta, advice.binds, advice.is_allowed) == (0, "sigma", True)
    assert max(color.spread for color in advice.colors) > 1.05
    assert "not shown to keep to the constraints" in repr(pl.recommend(Ledge(), HOLD, sigma=0.6))


def test_a_budget_that_never_binds_gives_half_the_range():
    advice = pl.recommend(Ledge(), HOLD, budget=1000, episodes=64)
    assert (advice.sigma, advice.binds) == (1, "action range")


@pytest.mark.parametrize("power", [1, 2, 3.3, 8])
def test_the_fit_finds_sigma_on_any_power_law(power):
    sigmas = [0.1, 0.03, 0.06, 0.052]
    rounds = [Usage(s, np.full(64, min((s / 0.05) ** power, 10)), 10) for s in sigmas]
    assert fit_sigma(rounds, 1, 0.1).sigma == pytest.approx(0.05, rel=0.03)


@pytest.mark.parametrize(
    ("arguments", "keys", "words"),
    [
        ((Ledge(),), {"budget": "5%"}, "is for a trained policy"),
        ((Ledge(), [[0.3, 0]]), {}, "not clearly above"),
        ((Ledge(), HOLD), {"budget": "0.01%"}, "about 200,000 episodes"),
        ((Ledge(), HOLD), {"policy": HOLD}, "once"),
        ((Ledge(),), {"of": "states_and_actions"}, "Drop of and part"),
        ((cart(), LQR), {"episodes": 100}, "episodes is for a task"),
    ],
)
def test_refusals(arguments, keys, words):
    with pytest.raises(ValueError, match=words):
        pl.recommend(*arguments, **keys)
