from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    CART,
    FULL_MODEL,
    cart,
    random_problem,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import pinklqr as pl
from benchmarks.plants import arm
from pinklqr.optimise import gain

PINK = pl.ColoredNoise()


@pytest.mark.parametrize(
    ("noise", "K", "cost"),
    [
        (pl.ColoredNoise(sigma=0), [0.83970, 1.61321], 35.10239346),
        (pl.ColoredNoise(0), [0.80230, 1.53609], 71.84549359),
        (pl.ColoredNoise(1), [0.96609, 2.27321], 70.79085956),
        (pl.ColoredNoise(2), [1.16846, 3.07680], 65.0949729),
    ],
)
def test_reference_values(noise, K, cost):
    best = pl.optimal_gain(pl.Problem(**CART), noise)
    assert_allclose(best.gain, [K], atol=6e-6)
    assert best.cost == pytest.approx(cost, rel=1e-9)
    assert best.converged
    assert best.stable


def test_an_unstable_optimum_is_found_and_marked():
    best = pl.optimal_gain(cart(s0_mean=0), PINK)
    assert_allclose(best.gain, [[-1.629, 6.267]], atol=6e-4)
    assert best.spectral_radius == pytest.approx(1.025, abs=5e-4)
    assert not best.stable


@pytest.mark.parametrize("seed", range(6))
def test_no_general_minimiser_does_better(seed):
    problem, K = random_problem(seed, 1 + seed % 3, 1 + seed % 2, horizon=15)
    best = pl.optimal_gain(problem, PINK)
    rival = minimize(lambda k: pl.expected_cost(problem, k.reshape(K.shape), PINK).total, K.ravel())
    assert best.converged
    assert best.cost <= rival.fun * (1 + 1e-12)
    assert best.cost == pytest.approx(pl.expected_cost(problem, best.gain, PINK).total, rel=1e-9)


def test_the_guard_escapes_the_minimum_that_lqr_leads_to(monkeypatch):
    """A cheap action and a dear one can share the work in two ways."""
    problem = pl.Problem(*pl.random_plant(3, 2, seed=1), Q=1, R=[1e-3, 1e2])
    guarded = pl.optimal_gain(problem, pl.ColoredNoise(2))
    monkeypatch.setattr(gain, "starting_gains", lambda problem: pl.lqr_gain(problem)[None])
    trapped = pl.optimal_gain(problem, pl.ColoredNoise(2))
    assert guarded.converged
    assert trapped.converged
    assert guarded.cost < 0.95 * trapped.cost


@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_does_not_depend_on_units(seed):
    p, _ = random_problem(seed, horizon=30)
    rng = np.random.default_rng(seed)
    d, e = 10.0 ** rng.integers(-4, 5, p.states), 10.0 ** rng.integers(-3, 4, p.actions)
    other = replace(
        p,
        G=d[:, None] * p.G / d,
        H=d[:, None] * p.H / e,
        Q=1e-8 * p.Q / np.outer(d, d),
        R=1e-8 * p.R / np.outer(e, e),
        s0_mean=d * p.s0_mean,
        s0_cov=p.s0_cov * np.outer(d, d),
        action_scale=p.action_scale * e,
    )
    assert_allclose(pl.lqr_gain(other) * d / e[:, None], pl.lqr_gain(p), atol=1e-9)
    first, second = pl.optimal_gain(p, PINK), pl.optimal_gain(other, PINK)
    assert second.converged
    assert second.cost == pytest.approx(1e-8 * first.cost, rel=1e-9)
    assert_allclose(second.gain * d / e[:, None], first.gain, atol=1e-5)


@pytest.mark.parametrize(
    ("states", "actions", "horizon"),
    [(1, 1, 30), (2, 1, 30), (3, 2, 90), (6, 2, 20), (5, 5, 12), (2, 1, 600), (7, 5, 300)],
)
@pytest.mark.parametrize(
    "noise", [PINK, pl.ColoredNoise(length=8, schedule=[1, 0.5]), pl.OUNoise()]
)
def test_a_cell_has_the_same_bits_in_any_grid(states, actions, horizon, noise):
    problem, _ = random_problem(1, states, actions, horizon=horizon)
    axis = "theta" if isinstance(noise, pl.OUNoise) else "beta"
    whole = pl.gain_grid(problem, noise, **{axis: [0, 1, 2]}, sigma=[0, 0.3, 0.4, 1])
    for cell in {axis: [1], "sigma": [0.3]}, {axis: [2], "sigma": [0, 1]}:
        piece = pl.gain_grid(problem, noise, **cell)
        for name in ("gain", "cost", "gain_shift"):
            assert_array_equal(piece[name], whole[name].sel(cell))


@pytest.mark.parametrize("noise", [PINK, pl.ParameterNoise(0.2, 2)])
@pytest.mark.parametrize(
    "problem",
    [
        pl.pd_problem(cart(horizon=12), [1, 0], 0.1),
        random_problem(4, 3, 2, horizon=9, outputs=[[1, 0, 1], [0, 1, 0]], mask=np.eye(2))[0],
    ],
)
def test_the_best_structured_gain(problem, noise):
    best, free = pl.optimal_gain(problem, noise), problem.mask == 1

    def cost(entries):
        K = np.zeros(free.shape)
        K[free] = entries
        return pl.expected_cost(problem, K, noise).total

    rival = minimize(cost, np.full(2, 0.1))
    assert best.converged
    assert not best.gain[~free].any()
    assert_allclose(best.gain[free], rival.x, atol=1e-3)
    assert best.cost == pytest.approx(rival.fun, rel=1e-8)


@pytest.mark.parametrize("noise", [PINK, pl.ParameterNoise(0.3, 4), pl.ParameterNoise(0.3, 1)])
def test_the_best_gain(noise):
    problem = cart(**FULL_MODEL, horizon=12, discount=0.95)
    rival = minimize(lambda K: pl.expected_cost(problem, K, noise).total, [1, 1])
    best = pl.optimal_gain(problem, noise)
    assert best.converged
    assert best.cost == pytest.approx(rival.fun, rel=1e-9)


@pytest.mark.parametrize("beta", [0, 1, 2])
def test_it_may_pay_to_let_one_of_several_growing_modes_go(beta):
    """An upright arm over one second. A search from a stable gain ends at twice the cost."""
    problem = pl.Problem(*arm(5, 0.01), 1, 1, 100, s0_cov=0.01)
    noise = pl.ColoredNoise(beta, 0.3, length=32)
    best = pl.optimal_gain(problem, noise)
    assert not best.stable
    assert best.cost < pl.expected_cost(problem, pl.lqr_gain(problem), noise).total / 2
