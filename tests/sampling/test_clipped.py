"""The risk and the cost of the loop whose actions saturate, against a plain simulation."""

import json

import colorednoise
import numpy as np
import pytest
import xarray as xr
from helpers import (
    LQR,
    SCHEMES,
    cart,
    case_of,
    command,
    only,
    random_problem,
    run_jobs,
    standard_errors,
    write_study,
)
from scipy.signal import StateSpace
from scipy.stats import binom

import pinklqr as pl
from pinklqr.audit.checks.reality_check import against_real_episodes
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.risks import stored_risks
from pinklqr.exact.risk import risk_of
from pinklqr.sampling import fixed_draws
from pinklqr.sampling import risk as sampling

TOPPLING = {"G": 1.1, "H": 0.1, "Q": 1, "R": 1, "s0_cov": 1e-4, "action_limits": [-1, 1]}
WALLED = pl.Problem(**TOPPLING, state_limits=(-3, 3), horizon=999)
K = pl.lqr_gain(WALLED)


def plainly_leaving(noise, steps=1000, episodes=4000, wall=3):
    """The share of episodes of the toppling plant that pass the wall."""
    rng = np.random.default_rng(1)
    draws = colorednoise.powerlaw_psd_gaussian(noise.beta, (episodes, steps), random_state=rng)
    s, left = 0.01 * rng.standard_normal(episodes), np.zeros(episodes, bool)
    for eps in noise.sigma * draws.T:
        left |= np.abs(s) > wall
        s = (1.1 * s + 0.1 * np.clip(eps - K.item() * s, -1, 1)) * ~left
    return left.mean()


def is_not_above(share, risk, episodes=4000):
    return binom.sf(share * episodes - 1, episodes, risk) > 1e-4


@pytest.mark.parametrize(("sigma", "leaving"), [(0.4, 0.010), (0.44, 0.041), (0.5, 0.158)])
def test_reference_values(sigma, leaving):
    risk = pl.limit_risk(WALLED, K, pl.ColoredNoise(1, sigma))
    assert not risk.exact
    error = np.sqrt(leaving * (1 / risk.episodes + 1 / 20_000))
    assert risk.failures / risk.episodes == pytest.approx(leaving, abs=4 * error)
    assert leaving < risk.episode < 1.5 * leaving
    assert "SAMPLED" in repr(risk)


def test_scaling_keeps_its_promise_and_wastes_little():
    noise = pl.scale_to_risk(WALLED, K, pl.ColoredNoise())
    assert 0.97 * 0.447 < noise.sigma < 0.45
    assert pl.limit_risk(WALLED, K, noise).episode <= 0.05


@pytest.mark.parametrize(
    ("horizon", "risk"), [(99, 0.05), (299, 0.01), (299, 0.3), (299, 1e-5), (9999, 0.05)]
)
def test_a_recommendation_keeps_its_promise(horizon, risk):
    problem, episodes = WALLED.but(horizon=horizon), 4000 if horizon < 9999 else 1000
    advice = pl.recommend(problem, K, risk=risk)
    assert is_not_above(plainly_leaving(advice.noise, horizon + 1, episodes), risk, episodes)
    assert advice.best.risk.worst <= risk * (1 + 1e-9)
    if risk > 1e-3:
        assert plainly_leaving(advice.noise.scaled(1.25), horizon + 1, episodes) > risk
    if horizon < 9999:
        assert pl.limit_risk(problem, K, advice.noise).episode <= risk * (1 + 1e-9)
        for candidate in [advice.sufficient, *advice.rivals.values()]:
            assert candidate.risk.worst <= risk * (1 + 1e-9)


def test_colors_at_a_given_sigma_are_judged_with_clipping():
    advice = pl.recommend(WALLED, K, sigma=0.42)
    assert advice.best.is_allowed
    assert not advice.curve[-1].is_allowed
    assert is_not_above(plainly_leaving(advice.noise), 0.05)
    assert plainly_leaving(advice.curve[-1].noise) > 0.05


@pytest.mark.parametrize("walls", [None, (None, 3)])
def test_a_divergence_that_no_limit_stops_is_a_failure(walls):
    problem = pl.Problem(**TOPPLING, state_limits=walls, horizon=999)
    noise = pl.scale_to_risk(problem, K, pl.ColoredNoise())
    assert 0.03 < plainly_leaving(noise, wall=1) < 0.06
    assert pl.limit_risk(problem.but(horizon=9999), K, noise.scaled(2)).episode == 1  # overflows


def test_divergence_counts_where_an_unlimited_action_could_have_stopped_it():
    problem = pl.Problem(
        1.1, [0.1, 0.1], 1, 1, 999, s0_cov=1e-4, action_limits=([-1, None], [1, None])
    )
    noise = pl.ColoredNoise(1, [0.5, 0])
    assert pl.limit_risk(problem, [[K.item()], [0]], noise).episode > 0.15
    assert pl.limit_risk(problem, [[K.item()], [2]], noise.scaled(3)).episode == 0


@pytest.mark.parametrize("upper", [1, 20, None])
def test_divergence_on_the_weak_side_counts_whatever_the_other_limit(upper):
    problem = pl.Problem(1.02, 0.1, 1, 1, 200, s0_cov=1e-4, action_limits=(-0.3, upper))
    gain, noise = pl.lqr_gain(problem), pl.ColoredNoise(2, 0.8)
    last = pl.simulate(problem, gain, noise, 4000, enforce_limits=True).states[:, -1, 0]
    lost = np.mean(last > 0.1 * 0.3 / 0.02)  # no action can bring it back from there
    assert 0.2 < lost < pl.limit_risk(problem, gain, noise).episode < 1.5 * lost


def test_a_chain_of_integrators_can_diverge():
    chain = StateSpace(np.eye(4, k=1), np.eye(4)[:, 3:], np.eye(4), np.zeros((4, 1)))
    problem = pl.Problem.from_state_space(chain, 1, 1, 0.1, horizon=999, s0_cov=1e-4)
    problem, gain = problem.but(action_limits=(-1, 1)), pl.lqr_gain(problem)
    noise = pl.recommend(problem, gain).noise
    states = pl.simulate(problem, gain, noise, 2000, enforce_limits=True).states
    assert 0.01 < np.mean(np.abs(states[:, -1, 0]) > 100) < 0.05


@pytest.mark.parametrize("sigma", [1e-50, 1e50])
def test_the_answer_does_not_depend_on_the_sigma_that_is_scaled(sigma):
    problem = WALLED.but(horizon=199)
    usual, found = (pl.scale_to_risk(problem, K, pl.ColoredNoise(2, s)) for s in (1, sigma))
    assert found.sigma == pytest.approx(usual.sigma, rel=0.01)


def test_where_no_color_is_allowed_the_best_overruns_least():
    problem = WALLED.but(horizon=200)
    advice = pl.recommend(problem, K, sigma=0.55)
    assert not advice.best.is_allowed
    assert advice.best.risk.worst == min(candidate.risk.worst for candidate in advice.curve)


def test_a_start_that_saturates_is_refused_only_if_it_fails():
    def starting_at(s0):
        return WALLED.but(s0_mean=s0, horizon=299)

    assert pl.scale_to_risk(starting_at(0.55), K, pl.ColoredNoise()).sigma > 0.3
    with pytest.raises(ValueError, match="start alone"):
        pl.scale_to_risk(starting_at(1.01).but(horizon=1999), K, pl.ColoredNoise())


def test_more_steps_may_be_clipped_on_request():
    problem = WALLED.but(horizon=299)
    usual, bold = (pl.scale_to_risk(problem, K, pl.ColoredNoise(0), 0.05, s) for s in (None, 0.5))
    assert pl.limit_risk(problem, K, usual).clipped_share == pytest.approx(0.05)
    assert bold.sigma > 1.5 * usual.sigma
    assert 0.02 < plainly_leaving(bold, 300) < 0.06


def test_past_the_limit_on_work_the_exact_bound_stands(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_WORK", 0)
    monkeypatch.setattr(sampling, "WORK", 0)
    noise = pl.scale_to_risk(WALLED, K, pl.ColoredNoise())
    risk = pl.limit_risk(WALLED, K, noise)
    assert (risk.exact, risk.episodes, risk.episode) == (True, 0, pytest.approx(0.05))
    actions = pl.simulate(WALLED, K, noise, 4000).actions
    assert standard_errors(0.05, (np.abs(actions) > 1).any(axis=(1, 2))) < 4


def test_small_batches_that_are_drawn_again_give_a_like_answer(monkeypatch):
    problem = WALLED.but(horizon=99)
    whole = pl.recommend(problem, K).sigma
    monkeypatch.setattr(fixed_draws, "BATCH_NUMBERS", 12_500)
    monkeypatch.setattr(fixed_draws, "KEPT_NUMBERS", 25_000)
    advice = pl.recommend(problem, K)
    assert advice.sigma == pytest.approx(whole, rel=0.1)
    assert 0.035 < advice.best.risk.episode <= 0.05


@pytest.mark.parametrize("chance", [0.002, 0.05, 0.4])
def test_the_confidence_bound_is_too_low_once_in_a_thousand_at_most(chance):
    failures = np.arange(1001)
    too_low = sampling.upper_confidence_bound(failures, 1000) < chance
    assert too_low.sum() == binom.ppf(0.001, 1000, chance)


@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
def test_every_noise_against_enforced_limits(noise):
    narrowing = np.linspace(1.2, 0.5, 31)[:, None]
    problem = cart(
        s0_cov=0.02,
        process_cov=0.001,
        discount=0.95,
        Q_final=5,
        state_limits=([-1, -2], [1.1, None]),
        action_limits=(-narrowing, 0.8 * narrowing),
    )
    problem, gain = pl.pd_problem(problem, [1, 0], 0.1), [1.5, 2]
    risk = risk_of(problem, gain, noise)
    runs = pl.simulate(problem, gain, noise, 10_000, keep=0, enforce_limits=True)
    whole = runs.lengths == 31
    error = np.sqrt(whole.var() * (1 / 10_000 + 1 / risk.episodes))
    assert risk.failures / risk.episodes == pytest.approx(1 - whole.mean(), abs=4 * error)
    assert is_not_above(1 - whole.mean(), risk.episode, 10_000)
    error = np.hypot(risk.clipped_cost_error, runs.costs[whole].std() / np.sqrt(whole.sum()))
    assert risk.clipped_cost == pytest.approx(runs.costs[whole].mean(), abs=4 * error)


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


def test_the_clipped_cost_stands_beside_the_exact_one(tmp_path):
    system = TOPPLING | {"G": 0.9, "horizon": 50}
    study = write_study(tmp_path, {"systems": {"plant": system}})
    assert "WITH CLIPPING" not in command("cost", study, "--sigma", 0.3).stdout
    assert "WITH CLIPPING" in command("cost", study, "--sigma", 2).stdout
    risk = json.loads(command("cost", study, "--sigma", 2, "--json").stdout)["plant"]["risk"]
    problem, noise = pl.Problem(**system), pl.ColoredNoise(1, 2)
    costs = pl.simulate(problem, pl.lqr_gain(problem), noise, 20_000, enforce_limits=True).costs
    assert risk["clipped_cost"] == pytest.approx(costs.mean(), abs=4 * risk["clipped_cost_error"])
    assert risk["episode"] == 0
    grid = pl.cost_grid(problem, pl.lqr_gain(problem), noise, beta=[0, 1], sigma=[0.1, 2])
    assert grid["clipping_matters"].values.tolist() == [[False, True]] * 2
    assert "with clipping" in [axes.get_title() for axes in pl.plot(grid).axes]
    assert "Clipping moves" in pl.plot(grid.sel(sigma=2), titles=False).caption


def test_a_fall_is_priced_on_the_real_task(tmp_path):
    study = write_study(tmp_path, {"systems": {"p": {"gymnasium": "Pendulum-v1", "s0_cov": 1e-4}}})
    answer = json.loads(command("cost", study, "--beta", 2, "--sigma", 0.83, "--json").stdout)["p"]
    real = answer["risk"]["real"]
    assert answer["total"] == pytest.approx(3.31, abs=0.01)
    assert real["cost"] == pytest.approx(8.9, abs=4 * real["standard_error"])
    assert real["failed"]
    assert is_not_above(real["failed"] / real["episodes"], answer["risk"]["episode"], 400)


def test_saturation_counts_as_failure_where_the_task_is_then_far_from_linear():
    task = pl.GymTask("InvertedDoublePendulum-v5", horizon=299)
    gain, noise = pl.lqr_gain(task.problem), pl.ColoredNoise(0, 0.22)
    fell = np.mean(task.rollout(gain, noise, 64).lengths < 300)
    trusting = task.problem.but(saturation_fails=False)
    assert 10 * pl.limit_risk(trusting, gain, noise).episode < fell
    assert pl.limit_risk(task.problem, gain, noise).episode > fell
    assert not pl.GymTask("InvertedPendulum-v5", Q=1, R=1).problem.saturation_fails


@pytest.mark.parametrize("noise", [{"sigma": 0.3}, {"kind": "parameter", "sigma": 1.5}])
def test_saturation_that_counts_as_failure_passes_the_audit(noise):
    problem = pl.Problem(**TOPPLING | {"G": 0.9, "s0_cov": 0.1}, saturation_fails=True)
    result = pl.run("cost_split", problem, noise=noise)
    assert 0.01 < result["episode_risk"] < 0.5
    verdicts = [f.judge(10)[0] for f in stored_risks(Evidence(result, 0, None, {}))]
    assert verdicts[:2] == ["pass", "pass"]
    assert "FAIL" not in verdicts


@pytest.fixture(scope="module")
def toppled(tmp_path_factory):
    system = TOPPLING | {"state_limits": [-3, 3], "horizon": 149}
    sweep = {"sweep": {"beta": [1, 2], "sigma": [0.2, 0.55]}}
    study = only(systems={"plant": system}, cost_grid=sweep, recommendation=True, audit=True)
    return run_jobs(tmp_path_factory.mktemp("toppled"), study)


def test_sampled_risks_pass_the_audit(toppled):
    assert "0 failed, 0 inconclusive" in (toppled / "audit_summary.txt").read_text()
    assert "SAMPLED" in pl.plot(toppled / "plant/recommendation.nc").caption


@pytest.mark.parametrize("name", ["episode_risk", "risk_failures", "clipped_cost"])
def test_the_audit_sees_a_wrong_sampled_number(toppled, name):
    grid = xr.load_dataset(toppled / "plant/cost_grid.nc")
    grid[name] = grid[name] / 2
    assert "FAIL" in [f.judge(100)[0] for f in stored_risks(Evidence(grid, 0, None, {}))]


def test_real_failures_do_not_excuse_themselves():
    task = pl.GymTask("Pendulum-v1", s0_cov=1e-4, horizon=40)
    result = pl.run("reality_check", task, sweep={"sigma": [0.05]}, episodes=200)

    def verdicts(dataset):
        return [f.judge(1)[0] for f in against_real_episodes(Evidence(dataset, 0, None, {}))]

    assert set(verdicts(result)) == {"pass"}
    fallen, dearer = result.copy(deep=True), result.copy(deep=True)
    fallen["failed"][0, :2], fallen["costs"][0, :2] = True, 1000
    assert verdicts(fallen)[1:] == ["FAIL", "pass"]
    dearer["costs"][0, :2] = 1000  # two huge costs, which once widened their own allowance
    assert verdicts(dearer)[1:] == ["pass", "FAIL"]


def test_the_reality_check_includes_the_recommendation():
    task = pl.GymTask("Pendulum-v1", s0_cov=1e-4, horizon=20)
    result, advice = pl.run("reality_check", task, episodes=2), task.recommend(episodes=0)
    assert result.sel(beta=advice.beta, sigma=result.recommended_sigma)["episode_risk"] < 0.0501
    assert result.recommended_sigma == pytest.approx(advice.sigma, rel=1e-3)


@pytest.mark.parametrize("kind", ["colored", "ou", "parameter"])
def test_a_sigma_that_is_not_given_is_one_that_the_system_bears(tmp_path, kind):
    system = TOPPLING | {"state_limits": [-0.1, 0.1], "horizon": 40}
    study = write_study(tmp_path, {"systems": {"plant": system}, "noise": {"kind": kind}})
    for section in ("", "cost_split", "trajectories", "cost_grid", "gain_grid"):
        case = case_of(study, "plant", section)
        noise = getattr(case, "last_noise", case.noise_model)
        assert risk_of(case.problem, K, noise).worst < 0.011
        assert noise.sigma == 1 or risk_of(case.problem, K, noise.scaled(1.7)).worst > 0.005


def test_a_sigma_that_is_given_or_harmless_stays(tmp_path):
    systems = {"tight": TOPPLING, "wide": TOPPLING | {"action_limits": [-50, 50]}}
    keys = {"cost_split": {"noise": {"sigma": 1}}, "cost_grid": {"sweep": {"sigma": [0, 3]}}}
    study = write_study(tmp_path, {"systems": systems} | keys)
    assert case_of(study, "tight").noise_model.sigma < 1 == case_of(study, "wide").noise_model.sigma
    assert case_of(study, "tight", "cost_split").noise_model.sigma == 1
    assert case_of(study, "tight", "cost_grid").grid["sigma"].tolist() == [0, 3]


def test_a_first_run_within_limits_needs_no_warning():
    problem = cart(s0_mean=0, s0_cov=1e-4, state_limits=(-0.1, 0.1), action_limits=(-1, 1))
    for experiment in ("trajectories", "cost_grid", "cost_split", "comparison", "spread"):
        assert not pl.run(experiment, problem, LQR)["past_limits"].any()
