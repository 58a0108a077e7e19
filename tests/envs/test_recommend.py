"""Measured recommendations, against exact answers and a separate simulation."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import LQR, cart
from tasks import Ledge, LinearTask, ledge_outcomes

import pinklqr as pl
from pinklqr.measuring.allowance import Usage, fit_sigma
from pinklqr.measuring.color_search import Comparison

HOLD = [[-0.3, 0.0]]


def test_an_untrained_agent_gets_pink_at_a_random_scale_whatever_covers_most():
    # Fast and oscillating, so that smooth noise hardly moves it.
    problem = pl.Problem([[-0.9, 0.3], [0, -0.8]], [0, 1], 1, 1, 99, s0_cov=1e-4, action_scale=50)
    advice = pl.recommend(LinearTask(problem))
    assert advice.noise == pl.ColoredNoise(1, 1, 100, run_on=True, random_scale=(0.1, 1))
    assert advice.sigma == pytest.approx(np.sqrt(0.214976), rel=1e-5)
    assert (advice.measured, advice.policy, advice.binds) == (True, "none", "training")
    assert [color.beta for color in advice.colors] == [0, 1, 2]
    assert advice.colors[0].spread > 1.2

    advice = pl.recommend(LinearTask(problem), sigma=0.1, episodes=128)
    assert (advice.beta, advice.sigma, advice.noise.random_scale) == (1, 0.1, None)
    exact = [pl.coverage(problem, [0, 0], pl.ColoredNoise(b, 0.1), part="whole") for b in range(3)]
    for color, coverage in zip(advice.colors[::2], exact[::2], strict=True):
        assert abs(color.spread - np.exp((coverage - exact[1]) / 4)) < 4 * color.spread_error


@pytest.mark.parametrize(
    ("beta_range", "betas"), [((0, 3), [0.5, 1, 1]), ((0, 0.25), [0.25] * 3), ((2, 3), [2] * 3)]
)
def test_each_algorithms_color_keeps_to_the_range(beta_range, betas):
    advice = pl.recommend(Ledge(), episodes=32, beta_range=beta_range)
    assert [advice.lines[name].noise.beta for name in ("PPO", "SAC", "TD3")] == betas
    assert advice.lines["TD3"] == advice.line


def test_colors_that_cannot_be_told_apart_give_pink():
    deaf = pl.Problem(np.diag([0.5, 0.9]), [1e-5, 0], 1, 1, s0_cov=1, action_scale=50)
    runs = {b: pl.measure(LinearTask(deaf), pl.ColoredNoise(b), episodes=32) for b in (0, 1, 2)}
    assert Comparison.of(runs).best_among([0, 1, 2])[0] == 1


class Echoes(gym.Env):
    """It sees a slow and a fast sum of its actions. A step has the reward `usual`, and 1 more
    where the slow sum is beyond the `goal`."""

    action_space, part = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-np.inf, np.inf, (1,), float)
    observation_space = gym.spaces.Dict(fast=part, slow=part)

    def __init__(self, usual=0.0, goal=np.inf):
        self.usual, self.goal = usual, goal

    def reset(self, seed=None, options=None):
        self.slow = self.fast = np.zeros(1)
        return {"fast": self.fast, "slow": self.slow}, {}

    def step(self, action):
        self.slow, self.fast = 0.95 * self.slow + action, -0.9 * self.fast + action
        reward = self.usual + (self.slow[0] > self.goal) - 0.01 * action[0] ** 2
        return {"fast": self.fast, "slow": self.slow}, reward, False, False, {}


@pytest.mark.parametrize("usual", [0.0, -1.0])
def test_reward_is_found_in_the_episodes_that_reach_the_goal(usual):
    runs = pl.measure(Echoes(usual, 3), pl.ColoredNoise(1, 0.3), episodes=40, horizon=49, keep=40)
    reached = np.array([seen[:, 1].max() > 3 for seen in runs.observations])
    assert 5 < reached.sum() < 35
    assert (runs.rewarded >= reached).all()
    assert (runs.rewarded > reached).sum() <= 2  # the last step's observation is not kept
    for goal in 3, np.inf:
        said = repr(pl.recommend(Echoes(usual, goal), horizon=49, episodes=32))
        assert ("No noise found any reward, in 96 episodes" in said) == (goal > 3)


def test_a_reward_for_staying_alive_is_found():
    assert pl.measure(Echoes(1.0), pl.ColoredNoise(), episodes=8, horizon=9).rewarded.all()


def test_the_end_of_a_penalty_for_each_step_is_found():
    class Reaching(Echoes):
        def step(self, action):
            return super().step(action)[0], -1.0, bool(self.slow[0] > 3), False, {}

    runs = pl.measure(Reaching(), pl.ColoredNoise(1, 0.3), episodes=40, horizon=49)
    assert 5 < runs.terminated.sum() < 35
    assert (runs.rewarded == runs.terminated).all()


def test_of_chooses_before_a_long_observation_is_thinned():
    space = gym.spaces.Box(-np.inf, np.inf, (600,), float)
    wide = gym.wrappers.TransformObservation(
        Echoes(), lambda seen: np.r_[0, seen["slow"], seen["fast"], np.zeros(597)], space
    )
    for of, dimensions in ("0:8", 2), (2, 1), (np.arange(2), 1):
        assert pl.recommend(wide, horizon=9, episodes=32, of=of).dimensions == dimensions


def test_of_chooses_the_observations_that_count():
    def red_over_white(**of):
        advice = pl.recommend(Echoes(), horizon=49, episodes=32, sigma=0.1, **of)
        return advice.dimensions, advice.colors[-1].spread / advice.colors[0].spread

    slow, fast = red_over_white(of="slow"), red_over_white(of=["fast"])
    assert slow[0] == fast[0] == 1
    assert slow[1] > 2 > 0.5 > fast[1]
    assert slow == red_over_white(of=[1]) == red_over_white(of="1:2")
    assert red_over_white() == red_over_white(of=["0", "slow"])
    for wrong in "speed", "2", "1:1", "0:3", "-1":
        with pytest.raises(ValueError, match=r"no entry .* 0 to 1 .* keys: fast, slow"):
            red_over_white(of=wrong)


def test_long_episodes_under_noise_do_not_multiply_the_steps():
    """As BipedalWalker does, it falls at once without noise, and may be stuck for long with it."""

    class Stuck(Echoes):
        def step(self, action):
            seen, reward, *_ = super().step(action)
            return seen, reward, not action.any(), False, {}

    advice = pl.recommend(Stuck(), horizon=499, cores=1)
    assert (advice.steps, len(advice.colors[0].runs.returns)) == (3 * 24_000, 48)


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
