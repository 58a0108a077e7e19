"""A risk holds whether or not the policy is bounded before the noise is added."""

import json

import numpy as np
import pytest
from colorednoise import powerlaw_psd_gaussian
from helpers import cart, command, is_not_above, load, only, run_jobs, write_study

import pinklqr as pl

PLANT = {
    "G": [[1, 0.05], [0.75, 1]],
    "H": [0.0075, 0.3],
    "Q": 1,
    "R": 1,
    "horizon": 199,
    "s0_cov": 1e-4,
    "state_limits": [[-1, None], [1, None]],
    "action_limits": [-1, 1],
}
POLE = pl.Problem(**PLANT)
K = pl.lqr_gain(POLE)


def plain(problem, gain, noise, bounded, episodes=4000):
    """The share of episodes that leave, and the mean cost of the others."""
    rng = np.random.default_rng(3)
    draws = powerlaw_psd_gaussian(noise.beta, (episodes, problem.steps), random_state=rng)
    s = rng.multivariate_normal(problem.s0_mean, problem.s0_cov, episodes).T
    left, costs, (low, high) = np.zeros(episodes, bool), 0, problem.state_limits[..., None]
    for epsilon in noise.sigma * draws.T:
        left |= ((s < low) | (s > high)).any(axis=0)
        feedback = -np.atleast_2d(gain) @ s
        a = np.clip((np.clip(feedback, -1, 1) if bounded else feedback) + epsilon, -1, 1)
        costs += (s**2).sum(axis=0) + a[0] ** 2
        s = (problem.G @ s + problem.H @ a) * ~left
    return left.mean(), costs[~left].mean()


@pytest.mark.parametrize(
    ("beta", "sigma", "once", "bounded"),
    [(1, 0.2, 0, 0.008), (1, 0.3, 0.002, 0.24), (1, 0.5, 0.34, 0.9), (0.75, 0.42, 0.024, 0.48)],
)
def test_reference_values(beta, sigma, once, bounded):
    noise = pl.ColoredNoise(beta, sigma)
    for problem, share in (POLE, bounded), (POLE.but(clips_once=True), once):
        risk = pl.limit_risk(problem, K, noise)
        runs = pl.simulate(problem, K, noise, 4000, keep=0, enforce_limits=True)
        allowance = 4 * np.sqrt(share * (1 - share) / 1000) + 0.001
        assert share <= risk.episode < 1.1 * share + allowance
        assert np.mean(runs.lengths < 200) == pytest.approx(share, abs=allowance / 2)


def test_the_exact_bound_counts_the_feedback_passing_its_limits():
    """Red noise is cancelled so well that only the feedback comes near them."""
    problem = cart(
        s0_mean=0, s0_cov=1e-4, horizon=999, action_limits=(-1, 1), saturation_fails=True
    )
    gain, noise = pl.lqr_gain(problem), pl.ColoredNoise(2, 0.35)
    once, either = (pl.limit_risk(problem.but(clips_once=c), gain, noise) for c in (True, False))
    feedback = pl.simulate(problem, gain, noise, 4000).states @ gain.T
    assert either.exact
    assert 2 * once.episode < np.mean((abs(feedback) > 1).any(axis=1)) < either.episode
    assert either.policy_clipped.mean() == pytest.approx(np.mean(abs(feedback) > 1), rel=0.15)
    assert once.clipped_share < either.clipped_share == either.policy_clipped.mean()


def test_it_also_holds_where_clipping_once_is_the_worse():
    """The bound tames a gain that is too high."""
    problem = pl.Problem(-0.5, 1, 1, 1, 49, s0_cov=0.01, action_limits=(-1, 1))
    problem, gain, noise = problem.but(state_limits=(-1.9, 1.9)), [1], pl.ColoredNoise()
    bounded, once = (plain(problem, gain, noise, bounded)[0] for bounded in (True, False))
    with pytest.warns(pl.StabilityWarning):
        risk = pl.limit_risk(problem, gain, noise)
    assert bounded + 0.3 < once - 0.01 < risk.episode


def test_the_clipped_cost_is_the_higher():
    problem, noise = cart(s0_mean=0, s0_cov=0.01, action_limits=(-1, 1)), pl.ColoredNoise(2, 1)
    gain = pl.lqr_gain(problem)
    bounded, once = (plain(problem, gain, noise, each, 20_000)[1] for each in (True, False))
    assert bounded > 1.1 * once
    for clips_once, cost in (False, bounded), (True, once):
        risk = pl.limit_risk(problem.but(clips_once=clips_once), gain, noise)
        assert abs(risk.clipped_cost - cost) < 4 * risk.clipped_cost_error + 0.03 * cost


def test_a_recommendation_keeps_its_promise_either_way_unless_it_clips_once():
    either, once = (pl.recommend(POLE.but(clips_once=c)) for c in (False, True))
    assert all(is_not_above(plain(POLE, K, either.noise, b)[0], 0.05) for b in (True, False))
    assert plain(POLE, K, once.noise, bounded=False)[0] < 0.05
    assert plain(POLE, K, once.noise, bounded=True)[0] > 0.3
    assert once.pink_noise_rl is None
    assert "clips_once=True" in str(once.line)
    assert "clips_once" not in str(either.line)


def test_windup_counts_although_the_noise_holds_the_action_off_its_limit():
    toppling = POLE.but(state_limits=None)
    noise = pl.ColoredNoise(2, 0.4)
    assert pl.limit_risk(toppling, K, noise).episode > plain(POLE, K, noise, True)[0] - 0.03 > 0.3


def test_the_key_reaches_the_command_the_results_and_the_audit(tmp_path):
    systems = {"either": PLANT, "once": PLANT | {"clips_once": True}}
    grid = {"sweep": {"beta": [1], "sigma": [0.3]}}
    results = run_jobs(tmp_path, only(systems=systems, cost_grid=grid, audit={"episodes": 4000}))
    either, once = (load(results, f"{name}/cost_grid")["episode_risk"].item() for name in systems)
    assert once < 0.01 < 0.24 < either
    assert "FAIL" not in load(results, "audit")["verdict"]
    study = write_study(tmp_path, {"systems": systems})
    printed = command("recommend", study, "--system", "once", "--verbose").stdout
    assert "TD3" not in printed
    assert "PPO" in printed.splitlines()[-2]
    answers = json.loads(command("cost", study, "--sigma", 0.3, "--json").stdout)
    assert [answers[name]["risk"]["episode"] for name in systems] == [either, once]
