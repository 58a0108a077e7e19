"""The library's rows at the paper's size. Each checks that both sides give the same answer."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

import pinklqr as pl
from benchmarks import baselines
from benchmarks.measure import peak_bytes, row, seconds, timed

PLANT = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1)
START = pl.Problem(PLANT.G, PLANT.H, 1, 1, s0_mean=[0.5, 0.5])
LQR, PINK = pl.lqr_gain(PLANT), pl.ColoredNoise()
BETAS, SIGMAS = np.linspace(0, 2, 41), np.linspace(0, 1, 41)


def _gain_grid():
    return timed(lambda: pl.gain_grid(PLANT, PINK, beta=BETAS, sigma=SIGMAS), 20)


def gains_against_scipy():
    ours, grid = _gain_grid()
    sample = [(i, j) for i in range(2, 41, 6) for j in range(2, 41, 6)]
    theirs, found = timed(
        lambda: [baselines.scipy_gain(PLANT, LQR, BETAS[i], SIGMAS[j]) for i, j in sample], 3
    )
    for cell, (gain, cost) in zip(sample, found, strict=True):
        assert_allclose(grid["gain"][cell], gain, atol=1e-4)
        assert_allclose(grid["cost"][cell], cost, rtol=1e-9)
    theirs *= grid["cost"].size / len(sample)
    row("41×41 gains: times faster than SciPy", theirs / ours, seconds(theirs, ours), at_least=250)


def gains_against_jax():
    ours, grid = _gain_grid()
    r = np.array([s**2 * baselines.autocovariance(b, 31) for b in BETAS for s in SIGMAS])
    solve = baselines.jax_solver(PLANT, LQR)
    first, _ = timed(lambda: solve(r), 1)
    warm, (gains, costs) = timed(lambda: solve(r))
    assert_allclose(grid["gain"].values.reshape(-1, 2), gains, atol=1e-5)
    assert_allclose(grid["cost"].values.ravel(), costs, rtol=1e-9)
    row("41×41 gains: times faster than JAX's first call", first / ours, seconds(first, ours), 10)
    row("41×41 gains: times faster than JAX warm", warm / ours, seconds(warm, ours), 1)


def cost_grid():
    problem = replace(START, horizon=1000)
    axes = {"beta": np.linspace(0, 2, 201), "sigma": np.linspace(0, 1, 201)}
    one, cost = timed(lambda: pl.expected_cost(problem, LQR, PINK), 50)
    whole, grid = timed(lambda: pl.cost_grid(problem, LQR, PINK, **axes), 50)
    assert_allclose(grid["cost"].sel(beta=1, sigma=1), cost.total, rtol=1e-9)
    row(
        "201×201 costs, T = 1,000: time in single costs",
        whole / one,
        seconds(whole, one),
        at_most=20,
    )


def long_horizon():
    def cost(horizon):
        return lambda: pl.expected_cost(replace(START, horizon=horizon), LQR, PINK).total

    problem = replace(START, horizon=10**5)
    theirs, expected = timed(
        lambda: baselines.recursion_cost(problem, LQR, baselines.autocovariance(1, 10**5 + 1)), 3
    )
    ours, found = timed(cost(10**5), 10)
    assert_allclose(found, expected, rtol=1e-9)
    row("T = 10⁵: times faster than the recursion", theirs / ours, seconds(theirs, ours), 30)
    longer, found = timed(cost(10**6))
    problem = replace(START, horizon=10**6)
    expected = baselines.recursion_cost(problem, LQR, baselines.autocovariance(1, 10**6 + 1))
    assert_allclose(found, expected, rtol=1e-9)
    row("T from 10⁵ to 10⁶: time", longer / ours, seconds(longer, ours), at_most=15)
    small, large = peak_bytes(cost(10**5)), peak_bytes(cost(10**6))
    detail = f"{large / 1e6:.0f} MB / {small / 1e6:.0f} MB"
    row("T from 10⁵ to 10⁶: memory", large / small, detail, at_most=11)


def episodes():
    count = 10**6
    theirs, expected = timed(lambda: baselines.episode_costs(START, LQR, 1, count, 0), 3)
    ours, runs = timed(lambda: pl.simulate(START, LQR, PINK, count, keep=0), 3)
    assert abs(runs.costs.mean() - expected.mean()) < 4 * expected.std() * np.sqrt(2 / count)
    row("10⁶ episodes: times faster than colorednoise", theirs / ours, seconds(theirs, ours), 2)
    normals, _ = timed(lambda: np.random.default_rng(0).standard_normal((count, 31)), 3)
    row("10⁶ episodes: time in draws of the normals alone", ours / normals, seconds(ours, normals))


def start_up():
    def python(code):
        return lambda: subprocess.check_output([sys.executable, "-c", code], text=True)

    ours, printed = timed(
        python(
            "import pinklqr as pl\n"
            "p = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1, s0_mean=[0.5, 0.5])\n"
            "print(pl.expected_cost(p, pl.lqr_gain(p), pl.ColoredNoise()).total)"
        ),
        10,
    )
    expected = baselines.recursion_cost(START, LQR, baselines.autocovariance(1, 31))
    assert_allclose(float(printed), expected, rtol=1e-9)
    theirs, _ = timed(python("import scipy.linalg"), 10)
    row(
        "import and one cost: time in SciPy imports",
        ours / theirs,
        seconds(ours, theirs),
        at_most=1.5,
    )
