"""The best spectrum, and efficiency against it."""

import numpy as np
import pytest
import reference
import xarray as xr
from helpers import (
    LQR,
    cart,
    only,
    random_problem,
    run_jobs,
)
from numpy.testing import assert_allclose

import pinklqr as pl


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
    by_color = [pl.efficiency(cart(), LQR, pl.ColoredNoise(beta, 7), of) for beta in (0, 1, 2)]
    assert_allclose(by_color, efficiencies, atol=6e-5)
    assert pl.efficiency(cart(), LQR, best.noise, of) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(8))
def test_the_certificate_against_the_dense_episode(seed):
    problem, K = random_problem(seed, 1 + seed // 2, 1 + seed % 3, True, horizon=14 + seed)
    of, size = [("states", problem.states), ("states_and_actions", sum(problem.H.shape))][seed % 2]
    best = pl.best_spectrum(problem, K, budget=3, of=of)
    costs, covariances = reference.dense_sinusoids(problem, K, size)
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
