"""The library's rows at a robot's size. Each checks its answer against the baseline."""

from dataclasses import replace
from functools import partial
from itertools import product
from math import gcd

import numpy as np
from numpy.testing import assert_allclose

import pinklqr as pl
from benchmarks import baselines
from benchmarks.library import BETAS, PINK, PLANT, SIGMAS
from benchmarks.measure import peak_bytes, row, seconds, timed
from benchmarks.plants import chain_of_masses, quadrotor


def _robot(states, actions, horizon):
    problem = pl.Problem(*pl.random_plant(states, actions, seed=0), 1, 1, horizon, s0_cov=1)
    return problem, pl.lqr_gain(problem)


def robots_against_jax():
    for states, actions, target in (26, 6, 10), (50, 10, 15):
        problem, lqr = _robot(states, actions, 1000)
        ours, best = timed(partial(pl.optimal_gain, problem, PINK), 3)
        r = baselines.autocovariance(1, problem.steps)
        theirs, cost = timed(baselines.jax_bfgs(problem, lqr, r), 1)
        assert best.converged
        assert_allclose(best.cost, cost, rtol=1e-9)
        name = f"{states}×{actions} gain, T = 1,000: times faster than JAX warm"
        row(name, theirs / ours, seconds(theirs, ours), target)


def gain_grid():
    problem, lqr = _robot(12, 4, 200)
    ours, grid = timed(lambda: pl.gain_grid(problem, PINK, beta=BETAS, sigma=SIGMAS), 1)
    sample = [(i, j) for i in (6, 20, 34) for j in (6, 20, 34)]
    lags = [SIGMAS[j] ** 2 * baselines.autocovariance(BETAS[i], problem.steps) for i, j in sample]
    with np.errstate(all="ignore"):
        theirs, costs = timed(lambda: [baselines.adjoint_gain(problem, lqr, r) for r in lags], 1)
    assert_allclose([grid["cost"][cell] for cell in sample], costs, rtol=1e-9)
    theirs *= grid["cost"].size / len(sample)
    row("41×41 gains, 12×4: times faster than NumPy", theirs / ours, seconds(theirs, ours), 10)


def spread():
    small, lqr = _robot(12, 4, 20)
    form, r = baselines.quadratic_form(small, lqr), baselines.autocovariance(1, 32)
    mean, square = np.mean([baselines.offset_moments(small, form, r, i) for i in range(32)], axis=0)
    found = pl.cost_std(small, lqr, pl.ColoredNoise(length=32, run_on=True))
    assert_allclose(found**2, square - mean**2, rtol=1e-9)

    problem, noise = replace(small, horizon=1000), pl.ColoredNoise(length=1024, run_on=True)
    ours, _ = timed(lambda: pl.cost_std(problem, lqr, noise), 2)
    form, r = baselines.quadratic_form(problem, lqr), baselines.autocovariance(1, 1024)
    theirs, _ = timed(lambda: baselines.offset_moments(problem, form, r, 500), 2)
    theirs *= 1024 // gcd(1024, problem.steps)
    row("spread, running buffer: times faster than NumPy", theirs / ours, seconds(theirs, ours), 50)


def schedule():
    problem, lqr = _robot(12, 4, 4095)
    faded, level = replace(PINK, schedule=[1, 0.1]), replace(PINK, schedule=[1, 1])
    for name, work, cost in [
        ("cost", partial(pl.expected_cost, problem, lqr), "total"),
        ("gain", partial(pl.optimal_gain, problem), "cost"),
    ]:
        (plain, found), (scheduled, _) = (timed(partial(work, noise), 3) for noise in (PINK, faded))
        assert_allclose(getattr(work(level), cost), getattr(found, cost), rtol=1e-9)
        detail = seconds(scheduled, plain)
        row(f"a schedule, 12×4 {name}: time", scheduled / plain, detail, at_most=3)
        memory = peak_bytes(partial(work, faded)) / peak_bytes(partial(work, PINK))
        row(f"a schedule, 12×4 {name}: memory", memory, "", at_most=3)


def delay():
    plants = {f"random {seed}": pl.random_plant(12, 4, seed) for seed in range(6)}
    plants |= {"chain of masses": chain_of_masses(6, 4, 0.02), "quadrotor": quadrotor(0.01)}
    for (name, plant), horizon in product(plants.items(), (30, 200, 999)):
        ideal = pl.Problem(*plant, 1, 1, horizon)
        problems = ideal, ideal.but(action_delay=10)
        costs = (partial(pl.expected_cost, p, pl.default_gain(p), PINK) for p in problems)
        plain, late = (timed(cost, 9)[0] for cost in costs)
        label = f"a delay of 10, {name}, T = {horizon}"
        row(f"{label}: cost", late / plain, seconds(late, plain), at_most=5)
        (plain, _), (late, best) = (timed(partial(pl.optimal_gain, p, PINK), 2) for p in problems)
        states, r = problems[1].system, baselines.autocovariance(1, ideal.steps)
        assert_allclose(best.cost, baselines.recursion_cost(states, best.gain @ states.outputs, r))
        row(f"{label}: gain", late / plain, seconds(late, plain), at_most=10)


def recommendation():
    problem, lqr = _robot(50, 10, 999)
    ours, advice = timed(lambda: pl.recommend(problem, lqr, "10%"), 3)
    r = advice.sigma**2 * baselines.autocovariance(advice.beta, problem.steps)
    one, cost = timed(lambda: baselines.recursion_cost(problem, lqr, r))
    assert_allclose(cost, 1.1 * baselines.recursion_cost(problem, lqr, 0 * r), rtol=1e-9)
    row("recommend, 50×10: time in single NumPy costs", ours / one, seconds(ours, one))


def parameter_gain():
    problem = replace(PLANT, horizon=300)
    ours, best = timed(lambda: pl.optimal_gain(problem, pl.ParameterNoise(0.1)), 3)
    one, cost = timed(lambda: baselines.quadrature_cost(problem, best.gain, 0.1), 1)
    assert_allclose(best.cost, cost, rtol=1e-9)
    row("gain, parameter noise: times faster than one NumPy cost", one / ours, seconds(one, ours))
