"""Limits on states and actions: their risk, and episodes that enforce them."""

import json
from importlib import import_module

import numpy as np
import pytest
import reference
import xarray as xr
from helpers import (
    CART,
    FIGURES,
    LQR,
    SCHEMES,
    SMALL_SWEEP,
    Turning,
    cart,
    case_of,
    only,
    pinklqr,
    random_problem,
    run_jobs,
    standard_errors,
    words,
    write_study,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm

import pinklqr as pl
from pinklqr._numerics.normal import crossing_probability
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.risks import stored_risks
from pinklqr.exact.risk_curve import RiskCurve
from pinklqr.io.results import stored_problem

inf = np.inf
RAILS = {"state_limits": ([-1.4, -inf], [1.4, inf]), "s0_cov": 0.01, "horizon": 100}
BOTH = cart(s0_cov=0.01, state_limits=([-1, -0.9], [1.1, None]), action_limits=(-2, 1.5))


@pytest.mark.parametrize(
    ("beta", "at_50", "summed", "bound", "simulated"),
    [(1, 0.01613088, 1.305, 0.104398, 0.1006), (2, 0.13681637, 10.92, 0.550870, 0.4803)],
)
def test_reference_values(beta, at_50, summed, bound, simulated):
    problem, noise = cart(**RAILS), pl.ColoredNoise(beta)
    risk = pl.limit_risk(problem, LQR, noise)
    assert risk.outside[50] == pytest.approx([at_50, 0], abs=6e-9)
    assert risk.outside.sum() == pytest.approx(summed, rel=5e-4)
    assert risk.episode == pytest.approx(bound, abs=6e-7)
    assert risk.clipped.shape == (101, 1)
    assert not risk.clipped.any()
    lengths = pl.simulate(problem, LQR, noise, 40_000, keep=0, enforce_limits=True).lengths
    assert standard_errors(simulated, lengths < 101) < 4


def test_the_bivariate_normal_against_scipy():
    h, k, r = np.meshgrid([-2, -0.3, 0, 1, 40], [-40, -1, 0, 1, 3], [-0.99, -0.4, 0, 0.7, 0.9999])
    expected = [
        multivariate_normal.cdf([a, -b], cov=[[1, -c], [-c, 1]], abseps=1e-12)
        for a, b, c in zip(h.flat, k.flat, r.flat, strict=True)
    ]
    assert_allclose(crossing_probability(h, k, r).ravel(), expected, atol=1e-9)
    assert_allclose(
        crossing_probability(h, k, 0 * r + 1), np.maximum(norm.cdf(h) - norm.cdf(k), 0), atol=1e-14
    )
    assert_allclose(crossing_probability(h, k, 0 * r - 1), norm.cdf(np.minimum(h, -k)), atol=1e-14)


@pytest.mark.parametrize("length", [12, 8, 20])
def test_a_running_buffer_is_a_mixture_over_its_offsets(length):
    problem, K = random_problem(3, 2, 2, True, horizon=11, action_scale=1)
    problem = problem.but(state_limits=(-9, 8), action_limits=(-4, 5))
    maps = np.array([np.vstack(pair) for pair in reference.episode_maps(problem, K)])
    mean, (low, high), chances, bounds = maps[..., :2] @ problem.s0_mean, problem.box, [], []
    for offset in range(0, length, np.gcd(12, length)):
        noise = reference.buffered_covariance(2, length, 12, offset)
        between = np.einsum("tia,ab,uib->itu", maps, reference.sources(problem, [noise] * 2), maps)
        std = np.sqrt(np.einsum("itt->ti", between))
        chances.append(norm.cdf(low, mean, std) + norm.sf(high, mean, std))
        bounds.append(chances[-1][0].copy())
        for i, t in np.ndindex(4, 11):
            pair = multivariate_normal(mean[t : t + 2, i], between[i, t : t + 2, t : t + 2])
            stays = pair.cdf(high[:2, i], lower_limit=low[:2, i])
            bounds[-1][i] += 1 - chances[-1][t, i] - stays
    noise = pl.ColoredNoise(2, length=length, run_on=True)
    risk = pl.limit_risk(problem, K, noise)
    assert_allclose(np.hstack([risk.outside, risk.clipped]), np.mean(chances, axis=0), atol=1e-12)
    linear = RiskCurve.of(problem, K, noise).linear(1.0)
    expected = np.mean([(min(b[:2].sum(), 1), min(b[2:].sum(), 1)) for b in bounds], axis=0)
    assert 0.01 < expected.min() < expected.max() < 0.9
    assert [linear.termination, linear.saturation] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("noise", [*SCHEMES[:-3], Turning()], ids=lambda noise: noise.label())
def test_the_bound_is_the_mean_number_of_crossings(noise):
    walls = np.linspace(1.3, 0.7, 31)[:, None] * [1, inf]
    problem = cart(
        s0_cov=0.01, process_cov=0.001, state_limits=(-walls, walls), action_limits=(-2, 1)
    )
    problem, K = pl.pd_problem(problem, [1, 0], 0.1), [1.5, 2]
    risk, runs = RiskCurve.of(problem, K, noise).linear(1.0), pl.simulate(problem, K, noise, 20_000)
    outside = np.abs(runs.states[..., 0]) > walls[:, 0]
    clipped = (runs.actions < -2) | (runs.actions > 1)
    for bound, past in ((risk.termination, outside), (risk.saturation, clipped[..., 0])):
        crossings = past[:, 0] + np.sum(past[:, 1:] & ~past[:, :-1], axis=1)
        error = max(crossings.std(), np.sqrt(bound)) / np.sqrt(20_000)
        assert abs(bound - min(crossings.mean(), 1)) < 4 * error
    assert standard_errors(risk.clipped_share, clipped.mean(axis=(1, 2))) < 4


@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
def test_enforced_limits_against_a_plain_loop(noise):
    problem, noise = BOTH.but(discount=0.9, Q_final=3), noise.scaled(3)
    problem = problem.but(s0_cov=0.1)
    runs = pl.simulate(problem, LQR, noise, 60, enforce_limits=True)
    draws = pl.sample_noise(problem, noise, 60)
    assert runs.lengths.min() < 31
    for e, s in enumerate(pl.simulate(problem, LQR, noise, 60).states[:, 0]):
        t, cost = 0, 0
        while t < 31 and -1 <= s[0] <= 1.1 and s[1] >= -0.9:
            a = np.clip(noise.perturbation(draws[[e]], t, s[:, None])[:, 0] - LQR @ s, -2, 1.5)
            assert_allclose(runs.actions[e, t], a)
            cost += 0.9**t * (s @ s + a @ a)
            t, s = t + 1, problem.G @ s + problem.H @ a
        assert runs.lengths[e] == t
        assert runs.costs[e] == pytest.approx(cost + (t == 31) * 0.9**31 * 3 * s @ s)
        assert np.isnan(runs.states[e, t:]).all()
    assert runs.step_costs.sum() == pytest.approx(runs.costs.mean())


def test_limits_change_nothing_unless_enforced():
    free, noise = cart(s0_cov=0.01), pl.ColoredNoise()
    assert pl.expected_cost(BOTH, LQR, noise).total == pl.expected_cost(free, LQR, noise).total
    plain, enforced = (
        pl.simulate(BOTH, LQR, noise),
        pl.simulate(free, LQR, noise, enforce_limits=True),
    )
    assert_array_equal(plain.costs, enforced.costs)
    assert (plain.lengths == 31).all()
    assert pl.limit_risk(free, LQR, noise).worst == 0


def test_an_episode_that_has_ended_cannot_overflow():
    falling = pl.Problem(10, 1, 1, 1, horizon=999, state_limits=(-1, 1), action_limits=(-1, 1))
    runs = pl.simulate(falling, 10, pl.WhiteNoise(0.01), 200, enforce_limits=True)
    assert set(runs.lengths) >= {0, 1, 1000}


@pytest.mark.parametrize("noise", SCHEMES[:-3], ids=lambda noise: noise.label())
@pytest.mark.parametrize("risk", [1e-4, 0.05, 0.6])
@pytest.mark.parametrize("limits", [RAILS | {"horizon": 30}, {"action_limits": (-2, 2)}])
def test_scaling_to_a_risk(noise, risk, limits):
    problem = cart(**limits)
    found = pl.limit_risk(problem, LQR, pl.scale_to_risk(problem, LQR, noise, risk))
    assert risk * (1 - 1e-6) < found.worst <= risk * (1 + 1e-9)


def test_a_deterministic_path_is_inside_or_outside():
    quiet = pl.WhiteNoise(0)
    peak = pl.expected_trajectory(cart(), LQR)[:, 0].max()
    for limit, risk in ((peak + 1e-9, 0), (peak - 1e-3, 1), (0.5, 1), (0.4, 1)):
        assert pl.limit_risk(cart(state_limits=(-5, [limit, 5])), LQR, quiet).episode == risk
    on_the_limit = cart(s0_mean=0, action_limits=(0, 1), state_limits=(0, 1))
    assert pl.limit_risk(on_the_limit, LQR, quiet).worst == 0


def test_the_risk_does_not_depend_on_units():
    u, noise = np.array([1e5, 1e-4]), pl.ColoredNoise(sigma=0.5)
    moved = BOTH.but(
        G=BOTH.G * u[:, None] / u,
        H=BOTH.H * u[:, None],
        Q=u**-2,
        s0_mean=0.5 * u,
        s0_cov=0.01 * u**2,
        state_limits=BOTH.state_limits * u,
    )
    expected = pl.limit_risk(BOTH, LQR, noise).episode
    assert pl.limit_risk(moved, LQR / u, noise).episode == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("problem", "noise", "risk", "message"),
    [
        (cart(), pl.WhiteNoise(), 0.05, "no limits"),
        (cart(state_limits=(-0.55, 0.55)), pl.WhiteNoise(), 0.05, "start alone"),
        (cart(action_limits=(-0.1, 0.1)), pl.WhiteNoise(), 0.05, "start alone"),
        (BOTH, pl.WhiteNoise(), 5, "such as 0.05"),
        (BOTH, pl.WhiteNoise(0), 0.05, "above zero"),
        (BOTH, pl.ParameterNoise(), 0.05, "enforce_limits"),
        (
            cart(G=np.eye(2) / 2, H=[0, 1], state_limits=(-inf, [1, inf])),
            pl.OUNoise(),
            0.05,
            "nothing",
        ),
    ],
)
def test_a_risk_that_cannot_be_met_is_refused(problem, noise, risk, message):
    with pytest.raises(ValueError, match=message):
        pl.scale_to_risk(problem, LQR, noise, risk)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (1.4, "a pair"),
        ((1, -1), "low below high"),
        ([[-1, 1], [-0.5, 2]], "not a pair for each state"),
        ((inf, 1), "wrong side"),
        ((np.nan, 1), "NaN"),
        (([-1, -1, -1], 1), "one per state"),
        (([-1, -1, -1], [1, 1]), "one shape"),
        ((-np.ones((30, 2)), 1), r"\(31, 2\)"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        cart(state_limits=limits)


LIMITED = CART | {"s0_mean": [0.5, 0.5], "state_limits": [[-1.4, None], [1.4, None]]}


def test_every_result_and_figure_shows_the_risk(tmp_path):
    schemes = {
        "pink": {"length": 20, "run_on": True},
        "gSDE": {"kind": "parameter", "resample_every": 1},
    }
    study = only(
        systems={"cart": LIMITED | {"action_limits": [-2, 2], "s0_cov": 0.05}},
        **dict.fromkeys(["trajectories", "cost_split", "recommendation", "audit"], True),
        **dict.fromkeys(["cost_grid", "gain_grid"], SMALL_SWEEP),
        **{key: {"schemes": schemes} for key in ("comparison", "spread", "coverage")},
    )
    results = run_jobs(tmp_path, study)
    table = xr.load_dataset(results / "audit.nc")
    assert set(table["verdict"].values) == {"pass"}
    assert "no longer describes" in table.attrs["caveats"]
    for figure, name in FIGURES.items():
        if study.get(name):
            found = xr.load_dataset(results / f"cart/{name}.nc")
            text, _ = words(import_module(f"pinklqr.figures.{figure}"), found)
            assert "Risk of meeting a limit" in text
            assert ("NO LONGER DESCRIBES" in text) == found["past_limits"].any()
            assert ("SAMPLED" in text) == (not found["risk_exact"].all())
            found["clipped_share"] = found["clipped_share"] + 0.2
            assert any(f.judge(100)[0] == "FAIL" for f in stored_risks(Evidence(found, 0)))
    grid = xr.load_dataset(results / "cart/gain_grid.nc").sel(beta=2, sigma=1)
    risk = pl.limit_risk(stored_problem(grid), grid["gain"], pl.ColoredNoise(2))
    assert grid["episode_risk"] == pytest.approx(risk.episode)


@pytest.mark.parametrize(
    "written",
    [
        "[[-1.4, -.inf], [1.4, .inf]]",
        "[[-1.4, null], [1.4, ~]]",
        "{low: [-1.4, -inf], high: [14e-1, inf]}",
        "[{file: low.csv}, [1.4, .inf]]",
    ],
)
def test_limits_as_people_write_them(tmp_path, written):
    (tmp_path / "low.csv").write_text("-1.4,-inf\n")
    study = f"systems: {{cart: {json.dumps(CART)}}}\nstate_limits: {written}"
    assert_array_equal(
        case_of(write_study(tmp_path, study)).problem.state_limits, RAILS["state_limits"]
    )


def test_limits_that_vary_by_step_go_through_a_study(tmp_path):
    walls = np.linspace(1.5, 0.9, 61)[:, None] * [1, inf]
    system = LIMITED | {"horizon": 60, "state_limits": [(-walls).tolist(), None]}
    study = json.dumps(only(systems={"cart": system}, cost_split=True, audit=True))
    results = run_jobs(tmp_path, study.replace("-Infinity", "null"))
    assert_array_equal(xr.load_dataset(results / "cart/cost_split.nc")["state_limits"][0], -walls)
    assert "0 failed, 0 inconclusive" in (results / "audit_summary.txt").read_text()


@pytest.mark.parametrize("command", ["cost", "gain"])
def test_quick_answers_show_the_risk(tmp_path, command):
    study = write_study(tmp_path, {"systems": {"cart": LIMITED}})
    loud, soft = (pinklqr(command, study, "--beta", 2, "--sigma", s).stdout for s in (3, 0.1))
    assert "of episodes fail" in soft
    assert "NO LONGER" not in soft
    assert "NO LONGER DESCRIBES THE TASK" in loud
    assert "reach 5% at σ =" in loud
