"""The recommended color and σ."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from helpers import (
    CART,
    LQR,
    PINK_32,
    cart,
    only,
    pinklqr,
    random_problem,
    run_jobs,
    standard_errors,
    write_study,
)
from numpy.testing import assert_allclose
from pink import ColoredNoiseProcess

import pinklqr as pl


@pytest.mark.parametrize("length", [None, 14])
def test_the_printed_line_spends_the_budget_under_pink_noise_rls_own_generator(length, monkeypatch):
    problem, K = random_problem(2, 3, 2, horizon=20, discount=1)
    advice = pl.recommend(problem, K, "10%", length=length)
    rng = np.random.default_rng(0)

    def colored_action_noise(beta, sigma, seq_len):
        """As the class does with a list of β; it needs PyTorch itself."""
        return [
            ColoredNoiseProcess(beta=b, scale=s, size=seq_len, rng=rng)
            for b, s in zip(beta, sigma, strict=True)
        ]

    monkeypatch.setattr("pink.ColoredActionNoise", colored_action_noise, raising=False)
    box = SimpleNamespace(low=np.array([-3.0, 0]), high=np.array([3, 0.5]))
    script = {"env": SimpleNamespace(action_space=box)}
    exec(advice.pink_noise_rl, script)
    noise = np.stack([c.sample(21 * 10_000).reshape(-1, 21) for c in script["action_noise"]], -1)
    at_rest = replace(problem, s0_mean=0, s0_cov=0)
    runs = pl.simulate(at_rest, K, noise * [3, 0.25])  # Stable-Baselines3 maps [−1, 1] to the box
    assert advice.budget == pytest.approx(0.1 * pl.expected_cost(problem, K, PINK_32).noise_free)
    assert standard_errors(advice.budget, runs.costs.reshape(-1, 10).mean(axis=1)) < 4
    states = runs.states.reshape(10, -1, 3)
    coverages = np.linalg.slogdet(states.mT @ states / states.shape[1])[1]
    assert standard_errors(advice.best.coverage, coverages) < 4


def test_edges_interior_optima_and_ties_are_told_apart():
    edge = pl.recommend(cart(), LQR, 2.5)
    assert (edge.outcome, edge.beta, edge.budget) == ("edge", 2, 2.5)
    assert 1 < edge.sufficient_beta < 2
    assert edge.margins["white"] > edge.margins["pink"] > 0 > edge.margins["ou"]

    long = cart(horizon=200)
    inside = pl.recommend(long, LQR, of="states_and_actions")
    assert inside.outcome == "interior"
    for beta in (inside.beta - 0.05, inside.beta + 0.05):
        noise = pl.scale_to_cost(long, LQR, pl.ColoredNoise(beta), inside.budget)
        assert pl.coverage(long, LQR, noise, "states_and_actions") < inside.best.coverage

    assert pl.recommend(cart(s0_mean=1, horizon=100), [-1, -1]).outcome == "edge"

    # With s[t+1] = a[t], cost and coverage both depend on the variance alone.
    tie = pl.recommend(pl.Problem(0, 1, 1, 1), 0)
    assert (tie.outcome, tie.sufficient_beta) == ("tie", 0)


@pytest.mark.parametrize(("start", "budget"), [(1, "ten"), (1, "-5%"), (1, 0), (0, "10%")])
def test_budgets_that_buy_nothing_are_refused(start, budget):
    with pytest.raises(ValueError, match="noise-free cost"):
        pl.recommend(pl.Problem(**CART, s0_mean=start), LQR, budget)


inf = np.inf
RAILS = cart(s0_cov=0.01, horizon=100, state_limits=([-1.4, -inf], [1.4, inf]))


@pytest.mark.parametrize(
    ("problem", "options", "binds"),
    [
        (RAILS, {}, "early ends"),
        (RAILS, {"risk": 0.01, "budget": "5000%", "length": 32}, "early ends"),
        (RAILS, {"budget": "10%"}, "budget"),
        (cart(action_limits=(-2, 2), action_scale=4), {}, "clipping"),
    ],
)
def test_advice_keeps_to_what_binds(problem, options, binds):
    advice = pl.recommend(problem, LQR, **options)
    assert advice.binds == binds
    for beta in np.clip(advice.beta + np.array([0, -0.1, 0.1]), 0, 2):
        noise = pl.ColoredNoise(beta, length=options.get("length"), run_on=True)
        scaled = pl.scale_to_risk(problem, LQR, noise, options.get("risk", 0.05))
        if binds == "budget":
            scaled = pl.scale_to_cost(problem, LQR, noise, 0.1 * advice.noise_free)
        assert pl.coverage(problem, LQR, scaled) <= advice.best.coverage + 1e-7
        assert beta != advice.beta or scaled.sigma == pytest.approx(advice.sigma)
    assert_allclose(advice.plant_sigma, advice.sigma * problem.action_scale)
    assert_allclose(advice.range_share, 2 * advice.sigma if binds == "clipping" else np.nan)


def test_the_best_color_by_the_buffers_length():
    problem = cart(horizon=199)
    by_length = pl.recommend(problem, LQR).beta_by_length
    assert list(by_length) == [10, 50, 200, 800, 3200]
    for length, beta in by_length.items():
        assert beta == pytest.approx(pl.recommend(problem, LQR, length=length).beta, abs=0.003)
    assert by_length[10] > by_length[3200] + 0.3


def test_colors_at_a_given_sigma():
    free = pl.recommend(cart(), LQR, sigma=0.3)
    assert {candidate.sigma for candidate in [free.best, *free.curve, *free.rivals.values()]} == {
        0.3
    }
    assert (free.beta, free.binds, free.budget) == (2, "sigma", None)
    held = pl.recommend(RAILS, LQR, sigma=1)  # red noise covers more, but leaves too often
    assert 0 < held.beta < 1
    assert pl.limit_risk(RAILS, LQR, held.best.noise).episode == pytest.approx(0.05, rel=0.02)
    hopeless = pl.recommend(RAILS, LQR, sigma=30)
    assert (hopeless.best.is_allowed, hopeless.beta) == (False, 0)


@pytest.mark.slow
@pytest.mark.parametrize("section", [{}, {"sigma": 1}, {"sigma": 30}, {"budget": "10%"}])
def test_advice_within_limits_from_a_study(tmp_path, section):
    system = CART | {"s0_mean": [0.5, 0.5], "state_limits": [-1.4, 1.4], "action_limits": [-4, 4]}
    system["horizon"] = 30
    study = write_study(
        tmp_path, only(systems={"cart": system}, recommendation=section, audit=True)
    )
    assert "0 failed" in (run_jobs(tmp_path, study) / "audit_summary.txt").read_text()
    said = pinklqr("recommend", study, "--verbose").stdout
    for words in ("of half the action range", "of episodes fail", "The buffer holds 31 samples"):
        assert words in said
    assert ("No color keeps" in said) == (section == {"sigma": 30})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [("Pendulum-v1", {"s0_cov": 1e-4}), ("InvertedDoublePendulum-v5", {"horizon": 150})],
)
def test_advice_does_not_let_clipping_topple_an_unstable_task(name, settings):
    task = pl.GymTask(name, **settings)
    K = pl.lqr_gain(task.problem)
    advice = pl.recommend(task.problem, K)
    assert 0.035 < advice.best.risk.worst <= 0.05 * (1 + 1e-9)
    runs = task.rollout(K, advice.best.noise, 256)
    fell = (runs.lengths < task.problem.steps) | (np.abs(runs.states[:, -1, 0]) > 1)
    assert fell.mean() < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 256)


@pytest.mark.findings
@pytest.mark.parametrize("clips_once", [True, False])
def test_advice_is_lowered_where_the_real_task_fails_inside_its_limits(tmp_path, clips_once):
    """Under this cost the double pendulum swings too fast for its linear model."""
    settings = {"Q": [10, 1, 1, 0.1, 0.1, 0.1], "R": 10, "horizon": 200, "clips_once": clips_once}
    task = pl.GymTask("InvertedDoublePendulum-v5", **settings)
    K = pl.lqr_gain(task.problem)
    linear, advice = pl.recommend(task.problem, K), task.recommend()
    assert (advice.binds, advice.beta) == ("real episodes", pytest.approx(linear.beta, abs=0.002))
    assert advice.sigma == pytest.approx(advice.trial.share * linear.sigma, rel=1e-3)
    before, after = (
        np.mean(task.rollout(K, r.best.noise, 96, 9).lengths < 201) for r in (linear, advice)
    )
    # Where it must hold for a bounded policy too, the model's σ is smaller to begin with.
    assert before > 0.5 or not clips_once
    assert after < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 96) < before

    systems = {"two": {"gymnasium": "InvertedDoublePendulum-v5"} | settings}
    results = run_jobs(
        tmp_path, only(systems=systems, recommendation=True, audit={"episodes": 2000})
    )
    assert xr.load_dataset(results / "two/recommendation.nc")["sigma"][0] == pytest.approx(
        advice.sigma
    )
    assert "0 failed" in (results / "audit_summary.txt").read_text()


def test_a_rod_is_covered_in_the_directions_that_noise_excites():
    """Twenty cells, heated at one end. The reference covers the leading singular vectors."""
    G = np.eye(20) + 0.2 * (np.eye(20, k=1) + np.eye(20, k=-1) - 2 * np.eye(20))
    rod = pl.Problem(G, np.eye(20)[0], 1, 1, horizon=99, s0_cov=1)
    K, advice = pl.lqr_gain(rod), pl.recommend(rod)
    assert 5 < advice.dimensions < 20
    assert f"above rounding, without {20 - advice.dimensions} states" in repr(advice)

    best, white = (
        pl.covariances(rod, K, noise, "noise").states.mean(axis=0)
        for noise in (advice.noise, advice.rivals["white"].noise)
    )
    basis = np.linalg.svd(best).U[:, : advice.dimensions]
    theirs = np.subtract(*(np.linalg.slogdet(basis.T @ Z @ basis)[1] for Z in (best, white)))
    assert advice.spread_ratio(advice.margins["white"]) == pytest.approx(
        advice.spread_ratio(theirs), rel=0.05
    )
    with pytest.raises(ValueError, match="span them: ") as refusal:
        pl.best_spectrum(rod, K)
    names = str(refusal.value).rstrip(".").split("span them: ")[1].split(", ")
    assert np.isfinite(pl.best_spectrum(rod, K, of=names).coverage)


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_only_the_state_that_nothing_reaches_is_left_out_in_any_units(unit):
    G, H = [[1, 0.1 * unit, 0], [0, 1, 0], [0, 0, 0.5]], [0.005, 0.1 / unit, 0]
    problem = pl.Problem(G, H, [1, unit**2, 1], 1, horizon=99, s0_cov=[1, unit**-2, 1])
    assert pl.recommend(problem).answer()["of"] == ["s1", "s2"]
