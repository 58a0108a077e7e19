"""The long run, the spread, coverage and the recommendation."""

import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from helpers import CART, LQR, cart, random_problem, standard_errors
from numpy.testing import assert_allclose
from pink import ColoredNoiseProcess
from scipy.linalg import block_diag

import pinklqr as pl

PINK_32 = pl.ColoredNoise(length=32)


def test_long_run_reference_values():
    assert pl.average_cost(cart(), LQR, pl.WhiteNoise(1)) == pytest.approx(1.18902423, rel=1e-9)
    assert pl.average_cost(cart(), LQR, PINK_32) == pytest.approx(1.372922691, rel=1e-9)
    assert pl.average_cost(cart(), [1, 3], PINK_32) == pytest.approx(1.112929547, rel=1e-9)
    best = pl.optimal_average_gain(cart(), PINK_32)
    assert_allclose(best.gain, [[1.70775, 6.38456]], atol=6e-6)
    assert best.cost == pytest.approx(0.976785132, rel=1e-9)
    assert best.converged
    assert best.stable


@pytest.mark.parametrize(
    "noise",
    [
        PINK_32,
        pl.ColoredNoise([0, 2], [1, 2], length=32, run_on=True),
        pl.OUNoise(),
        pl.GaussianNoise(spectrum=[3, 1, 0]),
        pl.GaussianNoise(autocovariance=[1, 0.4]),
    ],
)
def test_average_cost_is_the_limit_of_long_horizons(noise):
    problem, _ = random_problem(1, 3, 2, horizon=32 * 500 - 1, discount=1)
    K = 0.8 * pl.lqr_gain(problem)
    settled = pl.expected_cost(problem, K, noise).per_step[-32:].mean()
    assert pl.average_cost(problem, K, noise) == pytest.approx(settled, rel=1e-9)


def test_the_best_gain_approaches_the_long_run_gain():
    limit = pl.optimal_average_gain(cart(), PINK_32).gain
    gaps = [
        abs(pl.optimal_gain(cart(horizon=T), PINK_32).gain - limit).max() for T in (320, 32_000)
    ]
    assert gaps[1] < gaps[0] / 50


def test_a_draw_that_lasts_the_episode_has_a_saving_at_each_horizon_and_no_limit():
    schemes = {"episode": pl.ColoredNoise(), "buffer": PINK_32}
    found = pl.run("long_run", cart(), horizons=[10, 50], schemes=schemes)
    for name, noise in schemes.items():
        grids = [pl.gain_grid(cart(horizon=T), noise, sigma=[1]) for T in (10, 50)]
        assert_allclose(found["saving"].sel(scheme=name), [g["saving"].item() for g in grids])
    assert found["steady"].values.tolist() == [False, True]
    for name in ("long_run_gain", "long_run_cost", "average_cost", "distance"):
        assert (found[name].notnull() == found["steady"]).all()
    assert "converge" not in pl.plot(found).caption
    with pytest.raises(ValueError, match="length 3"):
        pl.run("long_run", cart(), horizons=[2, 50], schemes={"a": pl.ColoredNoise(fmin=0.4)})


@pytest.mark.parametrize("seed", range(4))
def test_white_noise_returns_the_lqr_gain_in_the_long_run(seed):
    problem, _ = random_problem(seed, discount=1)
    best = pl.optimal_average_gain(problem, pl.WhiteNoise(0.3))
    assert_allclose(best.gain, pl.lqr_gain(problem), rtol=1e-12)


@pytest.mark.parametrize(
    ("K", "noise", "message"),
    [
        (LQR, pl.ColoredNoise(), "stated length"),
        (LQR, pl.WhiteNoise(schedule=[1, 0]), "no steady state"),
        (LQR, pl.OUNoise(theta=0), "no steady state"),
        (LQR, pl.GaussianNoise(covariance=np.eye(31)), "no steady state"),
        (LQR, pl.ParameterNoise(0.1), "no steady state"),
        ([0, 0], pl.WhiteNoise(), "spectral radius 1"),
    ],
)
def test_no_steady_state_is_refused(K, noise, message):
    with pytest.raises(ValueError, match=message):
        pl.average_cost(cart(), K, noise)


@pytest.mark.parametrize(("hold", "critical"), [(1, 0.75**0.5), (2, (13.5**0.5 / 6 - 0.25) ** 0.5)])
def test_parameter_noise_costs_nothing_in_the_long_run_until_it_destabilises(hold, critical):
    """With C = ½, E[(C − Δ)²] = ¼ + σ² and E[(C − Δ)⁴] = 1/16 + 1.5 σ² + 3 σ⁴ reach 1 there."""
    problem = pl.Problem(0.5, 1, 1, 1)
    assert pl.average_cost(problem, 0, pl.ParameterNoise(0.999 * critical, hold)) == 0
    with pytest.raises(ValueError, match="no steady state"):
        pl.average_cost(problem, 0, pl.ParameterNoise(1.001 * critical, hold))


def test_the_spread_of_a_running_buffer_follows_the_law_of_total_variance():
    problem, K = random_problem(3, 2, 2, horizon=11, action_scale=1)
    parts = [
        reference.dense_cost(problem, K, [reference.buffered_covariance(2, 20, 12, offset)] * 2)
        for offset in range(0, 20, 4)
    ]
    variance = np.mean([v for _, v in parts]) + np.var([per_step.sum() for per_step, _ in parts])
    found = pl.cost_std(problem, K, pl.ColoredNoise(2, length=20, run_on=True))
    assert found == pytest.approx(np.sqrt(variance), rel=1e-9)


def test_the_spread_of_a_robot_sized_problem_fits_in_memory():
    problem, _ = random_problem(0, 12, 4, horizon=1000, discount=1)
    K = pl.lqr_gain(problem)
    tracemalloc.start()
    std = pl.cost_std(problem, K, pl.ColoredNoise())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9
    costs = pl.simulate(problem, K, pl.ColoredNoise(), 3000, keep=0).costs
    assert standard_errors(std**2, (costs - costs.mean()) ** 2) < 4


def test_the_stated_number_of_episodes_has_the_stated_power():
    pair = [pl.ColoredNoise(beta, unit_variance=True) for beta in (0, 1)]
    count = pl.episodes_to_distinguish(cart(), LQR, *pair, confidence=0.95, power=0.8)
    a, b = (
        pl.simulate(cart(), LQR, noise, 1000 * count, seed, keep=0).costs.reshape(1000, count)
        for seed, noise in enumerate(pair)
    )
    z = (a.mean(axis=1) - b.mean(axis=1)) / np.sqrt((a.var(axis=1) + b.var(axis=1)) / (count - 1))
    assert standard_errors(0.8, np.abs(z) > 1.96) < 4
    assert pl.episodes_to_distinguish(cart(), LQR, pair[0], pair[0]) == np.inf


@pytest.mark.parametrize("part", ["noise", "whole"])
def test_coverage_against_the_episodes_linear_map(part):
    problem, K = random_problem(4, 3, 2, horizon=9, action_scale=1)
    start = problem.s0_cov * (part == "whole")
    Sigma = block_diag(start, *[reference.colored_covariance(1, 10)] * 2)
    maps = np.array([np.vstack(pair) for pair in reference.episode_maps(problem, K)])
    joint = maps @ Sigma @ maps.mT
    assert_allclose(pl.covariances(problem, K, pl.ColoredNoise(), part).joint, joint, atol=1e-10)
    for of, size in (("states", 3), ("states_and_actions", 5)):
        expected = np.linalg.slogdet(joint.mean(axis=0)[:size, :size])[1]
        assert pl.coverage(problem, K, pl.ColoredNoise(), of, part) == pytest.approx(expected)


def test_a_singular_covariance_gets_a_message():
    # Two identical states with one input move together, and their difference is never explored.
    twins = pl.Problem(0.5 * np.eye(2), [1, 3], 1, 1)
    for problem, noise in ((twins, pl.ColoredNoise()), (cart(), pl.WhiteNoise(0))):
        with pytest.raises(ValueError, match="singular"):
            pl.coverage(problem, [0.1, 0.1], noise)
    assert np.isfinite(pl.coverage(twins, [0.1, 0.1], pl.ColoredNoise(), part="whole"))


@pytest.mark.parametrize("length", [None, 14])
def test_the_printed_line_spends_the_budget_under_pink_noise_rls_own_generator(length, monkeypatch):
    problem, K = random_problem(2, 3, 2, horizon=20, discount=1)
    found = pl.recommend(problem, K, "10%", length=length)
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
    exec(found.pink_noise_rl, script)
    noise = np.stack([c.sample(21 * 10_000).reshape(-1, 21) for c in script["action_noise"]], -1)
    at_rest = replace(problem, s0_mean=0, s0_cov=0)
    runs = pl.simulate(at_rest, K, noise * [3, 0.25])  # Stable-Baselines3 maps [−1, 1] to the box
    assert found.budget == pytest.approx(0.1 * pl.expected_cost(problem, K, PINK_32).noise_free)
    assert standard_errors(found.budget, runs.costs.reshape(-1, 10).mean(axis=1)) < 4
    states = runs.states.reshape(10, -1, 3)
    coverages = np.linalg.slogdet(states.mT @ states / states.shape[1])[1]
    assert standard_errors(found.best.coverage, coverages) < 4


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


def test_a_controllers_memory_is_no_dimension_of_coverage():
    problem = pl.pd_problem(cart(), [1, 0], 0.1)
    K = pl.optimal_gain(problem, pl.ColoredNoise()).gain
    found = pl.recommend(problem, K)
    assert found.spread_ratio(found.margins["white"]) == pytest.approx(2.79, abs=0.005)
    joint = pl.covariances(problem, K, PINK_32, "noise").joint.mean(axis=0)
    for of, entries in (("states", [0, 1]), ("states_and_actions", [0, 1, 3])):
        expected = np.linalg.slogdet(joint[np.ix_(entries, entries)])[1]
        assert pl.coverage(problem, K, PINK_32, of) == pytest.approx(expected)


def test_coverage_of_an_unstable_loop_names_the_instability():
    with pytest.raises(ValueError, match="loop is unstable"):
        pl.coverage(cart(horizon=200), -LQR, PINK_32)
    with pytest.raises(ValueError, match="loop is unstable"):
        pl.recommend(cart(horizon=200), -LQR)


@pytest.mark.parametrize(
    ("actions", "horizon", "noise", "arrays"),
    [
        (17, 1023, pl.ColoredNoise(schedule=[1, 0]), 8 * 1024**2),
        (10, 30, pl.ColoredNoise(np.linspace(0, 2, 10), length=2**20), 8 * 2**20),
    ],
)
def test_memory_does_not_grow_with_the_number_of_actions(actions, horizon, noise, arrays):
    problem, K = random_problem(0, 3, actions, horizon=horizon)
    tracemalloc.start()
    pl.expected_cost(problem, K, noise)
    pl.simulate(problem, K, noise, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * arrays
