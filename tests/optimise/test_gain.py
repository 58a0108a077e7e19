from dataclasses import replace

import numpy as np
import pytest
from helpers import CART, LQR, Turning, cart, random_problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import pinklqr as pl
from pinklqr.exact.episode_sums import EpisodeSums
from pinklqr.exact.families import evaluator
from pinklqr.exact.forced_response import evaluate_steady_state
from pinklqr.model.loop import ClosedLoop, Evaluation
from pinklqr.noise.grid import single
from pinklqr.optimise import gain
from pinklqr.optimise import minimize as search

PINK = pl.ColoredNoise()


def objective(problem, K, noise):
    """The cost and its gradient, as the optimiser gets them."""
    (batch,) = evaluator(problem, noise).objectives(single(noise))
    found = batch.at(np.zeros(1, int), np.ones(1), False)(K[None], np.zeros(1, int))
    return found.cost[0] + batch.fixed_cost[0], found.gradient[0]


def finite_differences(cost, K):
    steps = 1e-6 * np.eye(K.size).reshape(-1, *K.shape)
    return np.reshape([(cost(K + step) - cost(K - step)) / 2e-6 for step in steps], K.shape)


@pytest.mark.parametrize(
    ("noise", "best", "cost"),
    [
        (pl.ColoredNoise(sigma=0), [0.83970, 1.61321], 35.10239346),
        (pl.ColoredNoise(0), [0.80230, 1.53609], 71.84549359),
        (pl.ColoredNoise(1), [0.96609, 2.27321], 70.79085956),
        (pl.ColoredNoise(2), [1.16846, 3.07680], 65.0949729),
    ],
)
def test_reference_values(noise, best, cost):
    found = pl.optimal_gain(pl.Problem(**CART), noise)
    assert_allclose(found.gain, [best], atol=6e-6)
    assert found.cost == pytest.approx(cost, rel=1e-9)
    assert found.converged
    assert found.stable


def test_an_unstable_optimum_is_found_and_marked():
    found = pl.optimal_gain(cart(s0_mean=0), PINK)
    assert_allclose(found.gain, [[-1.629, 6.267]], atol=6e-4)
    assert found.spectral_radius == pytest.approx(1.025, abs=5e-4)
    assert not found.stable


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "noise",
    [
        PINK,
        pl.ColoredNoise(2, length=6),
        pl.ColoredNoise(length=9, run_on=True),
        pl.OUNoise(theta=3),
        pl.ColoredNoise(schedule=[1, 0.2]),
        pl.WhiteNoise(),
        Turning(length=9, run_on=True),
    ],
)
def test_additive_gradients_agree_with_finite_differences(seed, noise):
    problem, K = random_problem(seed, full=seed % 2, **({"horizon": 700} if seed > 1 else {}))
    cost, found = objective(problem, K, noise)
    assert cost == pytest.approx(pl.expected_cost(problem, K, noise).total, rel=1e-11)
    expected = finite_differences(lambda K: pl.expected_cost(problem, K, noise).total, K)
    assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("model", [pl.GaussianNoise, pl.OUNoise, Turning])
def test_an_episode_far_longer_than_the_loops_memory(model):
    problem, _ = random_problem(3, 3, 2, full=True, horizon=400, discount=0.995)
    K, root = pl.lqr_gain(problem), np.random.default_rng(0).normal(size=(401, 5))
    assert EpisodeSums(ClosedLoop.of(problem, K)).tail < 80
    own = {"covariance": root @ root.T} if model is pl.GaussianNoise else {}
    noise = model(sigma=[1, 2], schedule=[1, 0.2], **own)
    cost, found = objective(problem, K, noise)
    assert cost == pytest.approx(pl.expected_cost(problem, K, noise).total, rel=1e-11)
    expected = finite_differences(lambda K: pl.expected_cost(problem, K, noise).total, K)
    assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("hold", [1, 3, None])
def test_multiplicative_gradients_agree_with_finite_differences(hold, full):
    problem, K = random_problem(5, 2, 2, full, horizon=13, discount=0.9)
    noise = pl.ParameterNoise([[0.1, 0], [0.3, 0.2]], hold)
    expected = finite_differences(lambda K: pl.expected_cost(problem, K, noise).total, K)
    cost, found = objective(problem, K, noise)
    assert cost == pytest.approx(pl.expected_cost(problem, K, noise).total, rel=1e-11)
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("noise", [pl.WhiteNoise(), pl.ColoredNoise(length=9), pl.OUNoise(1, 9)])
def test_long_run_gradients_agree_with_finite_differences(noise):
    problem, _ = random_problem(5, 3, 2, full=True, discount=1)
    K = 0.9 * pl.lqr_gain(problem)
    found = evaluate_steady_state(
        ClosedLoop.of(problem, K), noise.steady_state(problem, 10**4)
    ).gradient[0]
    assert_allclose(
        found, finite_differences(lambda K: pl.average_cost(problem, K, noise), K), 1e-5
    )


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
@pytest.mark.parametrize("noise", [PINK, pl.ColoredNoise(length=8, schedule=[1, 0.5])])
def test_a_cell_has_the_same_bits_in_any_grid(states, actions, horizon, noise):
    problem, _ = random_problem(1, states, actions, horizon=horizon)
    whole = pl.gain_grid(problem, noise, beta=[0, 1, 2], sigma=[0, 0.3, 0.4, 1])
    for beta, sigma in ((1, [0.3]), (2, [0, 1])):
        piece = pl.gain_grid(problem, noise, beta=[beta], sigma=sigma)
        for name in ("gain", "cost", "gain_shift"):
            assert_array_equal(piece[name], whole[name].sel(beta=[beta], sigma=sigma))


def test_a_symmetric_search_leaves_a_saddle_point():
    """Where both entries are equal the least cost is 1. Off that line it is 3/4."""

    def cost_of(K, _):
        u, v = K[:, 0, 0] + K[:, 1, 0] - 1, K[:, 0, 0] - K[:, 1, 0]
        cost, by_v = 1 + u**2 - v**2 + v**4, 4 * v**3 - 2 * v
        gradient = np.stack([2 * u + by_v, 2 * u - by_v], axis=1)[..., None]
        ones = np.ones((len(K), 1, 1))
        return Evaluation(cost, cost, gradient, ones * np.eye(2), ones)

    found = search.minimize(cost_of, search.Starts.fresh(np.zeros((1, 2, 1)), 1), np.ones((2, 1)))
    assert found.cost == pytest.approx(0.75)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("pinklqr.optimise.minimize.ITERATIONS", 2)
    found = pl.optimal_gain(cart(), pl.ColoredNoise(2))
    assert (found.converged, found.status) == (False, "iteration limit")


def test_pd_control_is_the_finite_difference_law():
    problem = pl.pd_problem(cart(), position=[1, 0], dt=0.1)
    assert pl.expected_cost(problem, LQR, PINK).total == pytest.approx(55.06042170, rel=1e-9)
    runs = pl.simulate(pl.pd_problem(cart(s0_cov=1), [1, 0], 0.1), [2, 3], pl.WhiteNoise(0), 5)
    error = -runs.states[..., 0]
    law = 2 * error + 3 * np.diff(error, prepend=error[:, :1]) / 0.1
    assert_allclose(runs.actions[..., 0], law, atol=1e-12)
    with pytest.raises(ValueError, match="structured gain"):
        pl.lqr_gain(problem)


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
