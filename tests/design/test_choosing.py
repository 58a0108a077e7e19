"""The best spectrum, efficiency, one noise for several plants, and advice within limits."""

import json

import numpy as np
import pytest
import reference
import xarray as xr
from helpers import (
    CART,
    LQR,
    ROOT,
    cart,
    case_of,
    only,
    pinklqr,
    random_problem,
    run_jobs,
    write_study,
)
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax

import pinklqr as pl

inf = np.inf
RAILS = cart(s0_cov=0.01, horizon=100, state_limits=([-1.4, -inf], [1.4, inf]))


@pytest.mark.parametrize(
    ("of", "coverage", "efficiencies"),
    [
        ("states", -9.829930, [0.0824, 0.2941, 0.5530]),
        ("states_and_actions", -14.353095, [0.2599, 0.5854, 0.8170]),
    ],
)
def test_reference_values(of, coverage, efficiencies):
    best = pl.best_spectrum(cart(), LQR, budget=1.0, of=of)
    assert best.coverage == pytest.approx(coverage, abs=2e-6)
    found = [pl.efficiency(cart(), LQR, pl.ColoredNoise(beta, 7), of) for beta in (0, 1, 2)]
    assert_allclose(found, efficiencies, atol=6e-5)
    assert pl.efficiency(cart(), LQR, best.noise, of) == pytest.approx(1)


def dense_sinusoids(problem, K, size, length=None):
    """Each sinusoid's cost and covariance, from the episode as one linear map."""
    quiet = problem.but(s0_mean=0, s0_cov=0, process_cov=None)
    maps = np.array([np.vstack(pair)[:size] for pair in reference.episode_maps(quiet, K)])
    t, costs, covariances = np.arange(problem.steps), [], []
    for f in np.fft.rfftfreq(length or problem.steps):
        for scale in np.diag(problem.action_scale):
            channels = [s**2 * np.cos(2 * np.pi * f * (t - t[:, None])) for s in scale]
            costs.append(reference.dense_cost(quiet, K, channels)[0].sum())
            covariances.append(np.mean(maps @ reference.sources(quiet, channels) @ maps.mT, axis=0))
    return np.array(costs), np.array(covariances)


@pytest.mark.parametrize("seed", range(8))
def test_the_certificate_against_the_dense_episode(seed):
    problem, K = random_problem(seed, 1 + seed // 2, 1 + seed % 3, True, horizon=14 + seed)
    of, size = [("states", problem.states), ("states_and_actions", sum(problem.H.shape))][seed % 2]
    best = pl.best_spectrum(problem, K, budget=3, of=of)
    costs, covariances = dense_sinusoids(problem, K, size)
    power = best.noise.power.ravel()
    Z = np.tensordot(power, covariances, 1)
    assert costs @ power == pytest.approx(3)
    assert best.coverage == pytest.approx(np.linalg.slogdet(Z).logabsdet)
    traces = np.einsum("ij,sij->s", np.linalg.inv(Z), covariances) * 3 / costs
    assert best.gap == pytest.approx(traces.max() - size, abs=1e-8)
    assert best.gap <= 1e-4
    closer = pl.best_spectrum(problem, K, budget=3, of=of, gap=1e-7)
    assert closer.gap <= 1e-7
    assert -1e-7 <= closer.coverage - best.coverage <= best.gap


def test_the_best_spectrum_does_not_depend_on_units():
    u = np.array([1e5, 1e-4])
    moved = cart(G=cart().G * u[:, None] / u, H=cart().H * u[:, None], Q=u**-2, action_scale=1e3)
    power = pl.best_spectrum(moved, LQR / u).noise.power
    assert_allclose(1e6 * power, pl.best_spectrum(cart(), LQR).noise.power, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pl.best_spectrum(pl.Problem(np.eye(2) / 2, [1, 3], 1, 1), [0, 0]), "singular"),
        (lambda: pl.best_spectrum(cart(Q=0, R=0), LQR), "costs nothing"),
        (lambda: pl.best_spectrum(cart(), LQR, budget=0), "budget"),
        (lambda: pl.efficiency(cart(), LQR, pl.ParameterNoise()), "additive"),
        (lambda: pl.efficiency(cart(), LQR, pl.WhiteNoise(0)), "above zero"),
        (lambda: pl.expected_cost(cart(), LQR, pl.SinusoidNoise([1, 1])), "Set length"),
        (lambda: pl.SinusoidNoise([1, -1]), "negative"),
        (lambda: pl.robust_noise([cart()], [LQR, LQR]), "a gain for each"),
        (lambda: pl.recommend(cart(), LQR, sigma=1e200), "sigma"),
        (lambda: pl.recommend(cart(Q=1e20), LQR, sigma=1e149), "overflows"),
        (lambda: pl.recommend(cart(), LQR, risk=0.1), "needs limits"),
        (lambda: pl.recommend(cart(state_limits=(-0.55, 0.55)), LQR), "start alone"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_stored_spectrum_can_be_named_in_a_study(tmp_path):
    systems = {"two": {"random": {"states": 3, "actions": 2}}}
    results = run_jobs(tmp_path / "first", only(systems=systems, best_spectrum={"budget": 2}))
    noise = {"kind": "sinusoids", "power": {"file": "../first/results/two/best_spectrum.nc"}}
    study = only(systems=systems, noise=noise, cost_split=True, trajectories=True, audit=True)
    second = run_jobs(tmp_path / "second", study)
    assert xr.load_dataset(second / "two/cost_split.nc")["excess"].sum() == pytest.approx(2)
    assert "0 failed, 0 inconclusive" in (second / "audit_summary.txt").read_text()
    assert xr.load_dataset(results / "two/best_spectrum.nc")["gap"] < 1e-4


def test_the_robust_spectrum_against_a_general_optimiser():
    """Unlike gains give each plant its own prices, so that the worst case is not concave."""
    pairs = [random_problem(seed, 2, 1 + seed % 2, horizon=9 + seed) for seed in range(3)]
    found, parts = pl.robust_noise(*zip(*pairs, strict=True)), []
    for problem, K in pairs:
        costs, covariances = dense_sinusoids(problem, K, 2, length=12)
        shared = costs.reshape(7, -1).sum(axis=1), covariances.reshape(7, -1, 2, 2).sum(axis=1)
        parts.append((*shared, pl.best_spectrum(problem, K).coverage))

    def logs(q):
        return np.array(
            [(np.linalg.slogdet(Z.T @ q)[1] - b) / 2 - np.log(c @ q) for c, Z, b in parts]
        )

    assert_allclose(np.exp(logs(found.spectrum.power.ravel())), found.spectrum_efficiencies)
    above = {"type": "ineq", "fun": lambda x: logs(softmax(x[1:])) - x[0]}
    general = minimize(lambda x: -x[0], np.r_[-9, np.zeros(7)], constraints=above, tol=1e-12)
    assert np.exp(general.x[0]) == pytest.approx(found.spectrum_efficiency, rel=2e-4)
    assert found.spectrum_efficiency > found.efficiency >= found.curves.min(axis=0).max()


def test_why_pink():
    study = ROOT / "config/examples/why_pink.yaml"
    answer = json.loads(pinklqr("recommend", study, "--robust", "--json").stdout)
    systems = list(answer["systems"].values())
    assert (answer["beta"], answer["efficiency"]) == pytest.approx((0.99, 0.686), abs=0.005)
    assert_allclose([systems[0]["own_beta"], systems[-1]["own_beta"]], [1.7, 0.4], atol=0.01)
    assert_allclose(
        np.min([one["at_the_edges"] for one in systems], axis=0), [0.065, 0.068], atol=6e-4
    )
    case = case_of(study, "dt 0.01")
    assert case.problem.G[0, 1] == 0.01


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
    found = pl.recommend(problem, LQR, **options)
    assert found.binds == binds
    for beta in np.clip(found.beta + np.array([0, -0.1, 0.1]), 0, 2):
        noise = pl.ColoredNoise(beta, length=options.get("length"), run_on=True)
        scaled = pl.scale_to_risk(problem, LQR, noise, options.get("risk", 0.05))
        if binds == "budget":
            scaled = pl.scale_to_cost(problem, LQR, noise, 0.1 * found.noise_free)
        assert pl.coverage(problem, LQR, scaled) <= found.best.coverage + 1e-7
        assert beta != found.beta or scaled.sigma == pytest.approx(found.sigma)
    assert_allclose(found.plant_sigma, found.sigma * problem.action_scale)
    assert_allclose(found.range_share, 2 * found.sigma if binds == "clipping" else np.nan)


def test_the_best_color_by_the_buffers_length():
    problem = cart(horizon=199)
    found = pl.recommend(problem, LQR).beta_by_length
    assert list(found) == [10, 50, 200, 800, 3200]
    for length, beta in found.items():
        assert beta == pytest.approx(pl.recommend(problem, LQR, length=length).beta, abs=0.003)
    assert found[10] > found[3200] + 0.3


def test_colors_at_a_given_sigma():
    free = pl.recommend(cart(), LQR, sigma=0.3)
    assert {one.sigma for one in [free.best, *free.curve, *free.rivals.values()]} == {0.3}
    assert (free.beta, free.binds, free.budget) == (2, "sigma", None)
    held = pl.recommend(RAILS, LQR, sigma=1)  # red noise covers more, but leaves too often
    assert 0 < held.beta < 1
    assert pl.limit_risk(RAILS, LQR, held.best.noise).episode == pytest.approx(0.05, rel=0.02)
    hopeless = pl.recommend(RAILS, LQR, sigma=30)
    assert (hopeless.best.is_allowed, hopeless.beta) == (False, 0)


@pytest.mark.parametrize("section", [{}, {"sigma": 1}, {"sigma": 30}, {"budget": "10%"}])
def test_advice_within_limits_from_a_study(tmp_path, section):
    system = CART | {"s0_mean": [0.5, 0.5], "state_limits": [-1.4, 1.4], "action_limits": [-4, 4]}
    study = write_study(
        tmp_path, only(systems={"cart": system}, recommendation=section, audit=True)
    )
    assert "0 failed" in (run_jobs(tmp_path, study) / "audit_summary.txt").read_text()
    said = pinklqr("recommend", study).stdout
    for words in ("of half the action range", "of episodes fail", "The buffer holds 31 samples"):
        assert words in said
    assert ("NO COLOR KEEPS" in said) == (section == {"sigma": 30})


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Pendulum-v1", {"s0_cov": 1e-4}), ("InvertedDoublePendulum-v5", {"horizon": 150})],
)
def test_advice_does_not_let_clipping_topple_an_unstable_task(name, settings):
    task = pl.GymTask(name, **settings)
    K = pl.lqr_gain(task.problem)
    found = pl.recommend(task.problem, K)
    assert 0.035 < found.best.risk.worst <= 0.05 * (1 + 1e-9)
    runs = task.rollout(K, found.best.noise, 256)
    fell = (runs.lengths < task.problem.steps) | (np.abs(runs.states[:, -1, 0]) > 1)
    assert fell.mean() < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 256)


@pytest.mark.findings
def test_advice_is_lowered_where_the_real_task_fails_inside_its_limits(tmp_path):
    """Under this cost the double pendulum swings too fast for its linear model."""
    settings = {"Q": [10, 1, 1, 0.1, 0.1, 0.1], "R": 10, "horizon": 200}
    task = pl.GymTask("InvertedDoublePendulum-v5", **settings)
    K = pl.lqr_gain(task.problem)
    linear, found = pl.recommend(task.problem, K), task.recommend()
    assert (found.binds, found.beta) == ("real episodes", pytest.approx(linear.beta, abs=0.002))
    assert found.sigma == pytest.approx(found.trial.share * linear.sigma, rel=1e-3)
    before, after = (
        np.mean(task.rollout(K, r.best.noise, 96, 9).lengths < 201) for r in (linear, found)
    )
    assert before > 0.5
    assert after < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 96)

    systems = {"two": {"gymnasium": "InvertedDoublePendulum-v5"} | settings}
    results = run_jobs(
        tmp_path, only(systems=systems, recommendation=True, audit={"episodes": 2000})
    )
    assert xr.load_dataset(results / "two/recommendation.nc")["sigma"][0] == pytest.approx(
        found.sigma
    )
    assert "0 failed" in (results / "audit_summary.txt").read_text()
