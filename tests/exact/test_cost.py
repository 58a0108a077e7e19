from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import reference
from helpers import LQR, cart, random_problem, standard_errors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_discrete_are

import pinklqr as pl

PINK = pl.ColoredNoise()


@pytest.mark.parametrize(
    ("settings", "noise", "mean", "std"),
    [
        ({}, pl.ColoredNoise(sigma=0), 13.6742134, 0),
        ({}, pl.WhiteNoise(1), 49.32845985, 9.171964348),
        ({}, pl.ColoredNoise(0), 50.51693473, 9.477231277),
        ({}, PINK, 51.18653947, 13.67411284),
        ({}, pl.ColoredNoise(2), 52.34605829, 23.4967902),
        ({}, pl.ColoredNoise(1, unit_variance=True), 46.27427175, 11.88812624),
        ({}, pl.ColoredNoise(2, unit_variance=True), 43.05190907, 17.85945058),
        ({"horizon": 31}, PINK, 52.62229316, 14.05401174),
        ({}, pl.ColoredNoise(length=1024), 41.07021464, 15.98689794),
        ({}, pl.ColoredNoise(length=8), 59.03212679, 12.96635866),
        ({}, pl.ColoredNoise(fmin=0.1), 50.56573175, 10.42292111),
        ({"horizon": 31}, pl.ColoredNoise(length=1024, run_on=True), 42.27516614, None),
        ({"discount": 0.9}, PINK, 18.75603321, 5.715725687),
        ({}, pl.OUNoise(1), 15.95506104, 2.10224954),
        ({}, pl.ParameterNoise(1), 1032.41298, None),
        ({}, pl.ParameterNoise(1, resample_every=4), 24.69024721, None),
        ({}, pl.ParameterNoise(1, resample_every=1), 23.11878545, None),
    ],
)
def test_reference_values(settings, noise, mean, std):
    assert pl.expected_cost(cart(**settings), LQR, noise).total == pytest.approx(mean, rel=1e-9)
    if std is not None:
        assert pl.cost_std(cart(**settings), LQR, noise) == pytest.approx(std, rel=1e-9)


def test_the_split_of_figure_6():
    cost = pl.expected_cost(cart(s0_mean=[10, 10], horizon=120), LQR, PINK)
    terms = cost.noise_free, cost.direct, cost.propagated + cost.cross
    assert_allclose(terms, [5571.650212577, 133.92770839, 16.086707126], rtol=1e-9)
    assert cost.excess == pytest.approx(cost.direct + cost.propagated + cost.cross)
    assert cost.total == pytest.approx(cost.per_step.sum())


def test_a_scalar_problem_solved_by_hand():
    """s1 = s0/2 + ε0, with a0 = −s0/2 + ε0 and a1 = −s1/2 + ε1, and Cov[ε0, ε1] = ½."""
    problem = pl.Problem(1, 1, 1, 1, horizon=1, s0_mean=2)
    cost = pl.expected_cost(problem, 0.5, pl.GaussianNoise(autocovariance=[1, 0.5]))
    assert (cost.noise_free, cost.direct, cost.propagated, cost.cross) == (6.25, 2, 1.25, -0.5)


@pytest.mark.parametrize("seed", range(25))
def test_random_systems_against_the_dense_quadratic_form(seed):
    problem, K = random_problem(seed)
    rng = np.random.default_rng(seed)
    betas, sigmas = rng.uniform(-1, 3, problem.actions), rng.uniform(0, 2, problem.actions)
    length = rng.integers(2, 70)
    covariances = [
        scale**2 * reference.buffered_covariance(beta, length, problem.steps)
        for beta, scale in zip(betas, sigmas * problem.action_scale, strict=True)
    ]
    per_step, variance = reference.dense_cost(problem, K, covariances)
    noise = pl.ColoredNoise(betas, sigmas, length)
    assert_allclose(pl.expected_cost(problem, K, noise).per_step, per_step, rtol=1e-9)
    assert pl.cost_std(problem, K, noise) == pytest.approx(np.sqrt(variance), rel=1e-9)


def test_the_papers_triple_sum_with_one_beta_and_a_sigma_per_action():
    problem, K = random_problem(3, 4, 3, horizon=12, discount=1, action_scale=1)
    covariances = [sigma**2 * reference.colored_covariance(1, 13) for sigma in (0.1, 1, 2)]
    total = pl.expected_cost(problem, K, pl.ColoredNoise(1, [0.1, 1, 2])).total
    assert total == pytest.approx(reference.papers_cost(problem, K, covariances), rel=1e-9)


@pytest.mark.parametrize("K", [LQR, [[1, 3]], [[4, 0.5]], [[-0.2, 1]]])
@pytest.mark.parametrize("beta", [1, 2])
def test_simulation_confirms_the_cost_and_rejects_the_misprint(K, beta):
    problem, noise, K = cart(s0_cov=0.1), pl.ColoredNoise(beta), np.array(K)
    costs = pl.simulate(problem, K, noise, 50_000, keep=0).costs
    printed = reference.papers_cost(problem, K, [reference.colored_covariance(beta, 31)], +1)
    assert standard_errors(pl.expected_cost(problem, K, noise).total, costs) < 4
    assert standard_errors(printed, costs) > 4


@pytest.mark.parametrize("seed", range(5))
def test_under_lqr_color_matters_only_through_the_last_state(seed):
    p, _ = random_problem(seed, discount=1, horizon=20)
    K, P = pl.lqr_gain(p), solve_discrete_are(p.G, p.H, p.Q, p.R)
    noise, longer = pl.ColoredNoise(2, length=40, unit_variance=True), replace(p, horizon=21)
    mean = pl.expected_trajectory(longer, K)[-1]
    last = np.trace(P @ pl.covariances(longer, K, noise).states[-1]) + mean @ P @ mean
    per_step = np.diag(p.R + p.H.T @ P @ p.H) @ p.action_scale**2
    identity = np.trace(P @ p.s0_moment) + 21 * per_step - last
    assert pl.expected_cost(p, K, noise).total == pytest.approx(identity, rel=1e-9)


def test_a_very_long_random_walk_solved_by_hand():
    """s[t] is the sum of t unit normals, so step t costs t + 1."""
    cost = pl.expected_cost(pl.Problem(1, 1, 1, 1, 100_000, s0_mean=0), 0, pl.WhiteNoise())
    assert_array_equal(cost.per_step, np.arange(1, 100_002))


def test_every_step_of_an_unstable_badly_scaled_loop_against_exact_fractions():
    problem = pl.Problem([[1.25, 2**20], [0, 0.5]], [1, 2**-20], [1, 2**40], 1, 300, [1, 0])
    K, noise = np.array([[-0.125, 2**10]]), pl.GaussianNoise(autocovariance=[1, 0.375])
    G, H, Q, gain = (np.vectorize(Fraction)(a) for a in (problem.G, problem.H, problem.Q, K))
    C, M, X, exact = G - H @ gain, np.array([[1, 0], [0, 0]], dtype=object), 0 * H, []
    for _ in range(problem.steps):
        exact.append(float(np.trace((Q + gain.T @ gain) @ M) - 2 * (gain @ X)[0, 0] + 1))
        M, X = C @ M @ C.T + C @ X @ H.T + H @ X.T @ C.T + H @ H.T, H * Fraction(3, 8)
    assert exact[-1] > 1e70
    assert_allclose(pl.expected_cost(problem, K, noise).per_step, exact, rtol=1e-9)
    assert float(pl.cost_grid(problem, K, noise)["cost"]) == pytest.approx(sum(exact), rel=1e-9)


@pytest.mark.parametrize(
    "work",
    [
        pl.expected_cost,
        pl.cost_grid,
        pl.cost_std,
        pl.simulate,
        pl.covariances,
        pl.expected_trajectory,
    ],
)
def test_overflow_is_said_plainly(work):
    with pytest.raises(ValueError, match="overflows within the horizon"):
        work(pl.Problem(10, 1, 1, 1, horizon=400, s0_mean=1), 0, PINK)


@pytest.mark.parametrize(
    ("noise", "axes"),
    [
        (PINK, {"sigma": [0, 0.3], "beta": [2, -1, 0.5]}),
        (pl.ColoredNoise(sigma=[1, 2], run_on=True), {"length": [4, 9, 100], "fmin": [0, 0.3]}),
        (pl.OUNoise(), {"theta": [0, 1, 50], "sigma": [0.5], "dt": [0.01, 0.03]}),
        (pl.WhiteNoise(schedule=[1, 0]), {"sigma": [1, 2]}),
        (pl.ParameterNoise(), {"resample_every": [1, 3], "sigma": [0, 0.1]}),
    ],
)
def test_grids_hold_what_single_calls_give(noise, axes):
    problem, K = random_problem(2, 2, 2, horizon=11)
    costs, gains = pl.cost_grid(problem, K, noise, **axes), pl.gain_grid(problem, noise, **axes)
    assert costs["cost"].dims == tuple(axes)
    assert gains["gain"].dims == (*axes, "action", "state")
    for index in np.ndindex(costs["cost"].shape):
        model = replace(noise, **{k: v[i] for (k, v), i in zip(axes.items(), index, strict=True)})
        best = pl.optimal_gain(problem, model)
        assert_allclose(costs["cost"][index], pl.expected_cost(problem, K, model).total, rtol=1e-9)
        assert_allclose(gains["cost"][index], pl.expected_cost(problem, best.gain, model).total)
        assert_allclose(gains["gain"][index], best.gain, atol=1e-6)


def test_grid_axes_can_be_selected_and_do_not_repeat():
    grid = pl.cost_grid(cart(), LQR, PINK, beta=np.linspace(0, 2, 41), sigma=[1, 1.0, 1 / 3])
    assert_array_equal(grid["sigma"], [1, 1 / 3])
    expected = pl.expected_cost(cart(), LQR, pl.ColoredNoise(0.3)).total
    assert grid["cost"].sel(beta=0.3, sigma=1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("noise", "axes", "message"),
    [
        (pl.ColoredNoise(sigma=[1]), {"sigma": [1, 2]}, "several values"),
        (pl.WhiteNoise(), {"beta": [1]}, "no beta"),
        (PINK, {"sigma": [-1, 1]}, "sigma"),
        (PINK, {"beta": range(10**4), "sigma": range(10**5)}, "limit of 10,000,000"),
    ],
)
def test_bad_grids_are_refused(noise, axes, message):
    with pytest.raises(ValueError, match=message):
        pl.cost_grid(cart(), LQR, noise, **axes)
