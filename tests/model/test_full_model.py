"""A cross term, a final cost, process noise, a singular R, and noise with a mixing matrix."""

import tracemalloc

import control
import numpy as np
import pytest
import reference
import xarray as xr
from helpers import (
    CART,
    LQR,
    SMALL_SWEEP,
    Turning,
    cart,
    copies,
    only,
    random_problem,
    run_jobs,
    standard_errors,
)
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import pinklqr as pl
from pinklqr.exact.pairs import between_steps
from pinklqr.model.fields import FIELDS
from pinklqr.model.loop import ClosedLoop
from pinklqr.study.system import System

PINK = pl.ColoredNoise()
FULL = {"N": [0.5, 0.2], "Q_final": 10, "process_cov": 0.01}


@pytest.mark.parametrize(
    ("settings", "mean", "std"),
    [
        ({"N": [0.5, 0.2]}, 43.52375505, 11.78391831),
        ({"Q_final": 10}, 54.13919259, 14.86109457),
        ({"process_cov": 0.01}, 59.49013578, 18.71928140),
        (FULL | {"discount": 0.9}, 16.30053175, 5.676456869),
    ],
)
def test_reference_values(settings, mean, std):
    problem = cart(**settings)
    assert pl.expected_cost(problem, LQR, PINK).total == pytest.approx(mean, rel=1e-9)
    assert float(pl.cost_grid(problem, LQR, PINK)["cost"]) == pytest.approx(mean, rel=1e-9)
    assert pl.cost_std(problem, LQR, PINK) == pytest.approx(std, rel=1e-9)


def test_lqr_reference_values():
    assert_allclose(pl.lqr_gain(cart(N=[0.5, 0.2])), [[0.93971271, 1.37092138]], rtol=1e-8)
    assert_allclose(pl.lqr_gain(cart(R=0)), [[200 / 21, 220 / 21]], rtol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_lqr_against_python_control(seed):
    p, _ = random_problem(seed, 5, 3, full=True, discount=1)
    assert_allclose(pl.lqr_gain(p), control.dlqr(p.G, p.H, p.Q, p.R, p.N)[0], atol=1e-9)


@pytest.mark.parametrize(
    "problem", [cart(R=0, Q=[1, 0], H=[0, 0.1]), random_problem(0, 4, 3)[0].but(R=[1, 0, 0])]
)
def test_a_singular_r_is_the_limit_of_a_small_one(problem):
    nearly = problem.but(R=problem.R + 1e-14 * np.eye(problem.actions))
    assert_allclose(pl.lqr_gain(problem), pl.lqr_gain(nearly), rtol=1e-6, atol=1e-9)
    best = pl.optimal_gain(problem, PINK)
    assert best.converged
    assert best.cost == pytest.approx(pl.optimal_gain(nearly, PINK).cost, rel=1e-8)


def test_free_actions_that_do_the_same_have_no_single_lqr_gain():
    with pytest.raises(ValueError, match="no single LQR gain"):
        pl.lqr_gain(pl.Problem(1, [1, 1], 1, 0))


@pytest.mark.parametrize("model", [pl.ColoredNoise, Turning])
@pytest.mark.parametrize("seed", range(8))
def test_against_the_dense_quadratic_form(seed, model):
    problem, K = random_problem(seed, full=True, horizon=11)
    length = [5, 12, 20, 7][seed % 4]
    noise = model(2, length=length, run_on=seed > 3, schedule=[1, 0.3])
    mixing = noise.mixing(problem)
    mixing = mixing if mixing.ndim == 3 else mixing[:, None, None] * np.eye(problem.actions)
    offsets = sorted({episode * 12 % length for episode in range(length)}) if noise.run_on else [0]
    cases = [
        [s**2 * reference.buffered_covariance(2, length, 12, o) for s in problem.action_scale]
        for o in offsets
    ]
    steps, variances = zip(
        *(reference.dense_cost(problem, K, c, mixing) for c in cases), strict=True
    )
    assert_allclose(pl.expected_cost(problem, K, noise).per_step, np.mean(steps, axis=0), rtol=1e-9)
    assert float(pl.cost_grid(problem, K, noise)["cost"]) == pytest.approx(
        np.sum(steps) / len(steps)
    )
    variance = np.mean(variances) + np.var(np.sum(steps, axis=1))
    assert pl.cost_std(problem, K, noise) == pytest.approx(np.sqrt(variance), rel=1e-9)

    maps = np.array([np.vstack(pair) for pair in reference.episode_maps(problem, K, mixing)])
    Sigma, n = reference.sources(problem, np.mean(cases, axis=0)), problem.states
    joint = maps @ Sigma @ maps.mT
    assert_allclose(pl.covariances(problem, K, noise).joint, joint, atol=1e-10 * joint.max())
    expected = np.linalg.slogdet(joint.mean(axis=0)[:n, :n])[1]
    assert pl.coverage(problem, K, noise, part="whole") == pytest.approx(expected)

    maps[:, n:] += K @ maps[:, :n]  # from the action to its noise
    found = between_steps(ClosedLoop.of(problem, K), noise.covariance_over(problem).dense()[None])
    (u, t), expected = np.tril_indices(12), maps[:, None] @ Sigma @ maps.mT
    assert_allclose(found[0, u, :, t], expected[u, t], atol=1e-10 * expected.max())


def test_mixed_noise_against_its_own_simulation():
    problem, K = random_problem(1, 3, 2, full=True, horizon=15)
    costs = pl.simulate(problem, K, Turning(), 20_000, keep=0).costs
    assert standard_errors(pl.expected_cost(problem, K, Turning()).total, costs) < 4


def test_process_noise_belongs_to_the_noise_free_cost():
    plain, shaken = (pl.expected_cost(cart(process_cov=w), LQR, PINK) for w in (0, 0.01))
    assert shaken.excess == pytest.approx(plain.excess, rel=1e-12)
    assert shaken.noise_free > plain.noise_free


@pytest.mark.parametrize("noise", [PINK, pl.ParameterNoise(0.3, 4), pl.ParameterNoise(0.3, 1)])
def test_the_best_gain(noise):
    problem = cart(**FULL, horizon=12, discount=0.95)
    rival = minimize(lambda K: pl.expected_cost(problem, K, noise).total, [1, 1])
    best = pl.optimal_gain(problem, noise)
    assert best.converged
    assert best.cost == pytest.approx(rival.fun, rel=1e-9)


@pytest.mark.parametrize(
    "noise", [pl.ColoredNoise(length=8), pl.ParameterNoise(0.5, 1), pl.ParameterNoise(0.5, 4)]
)
def test_the_long_run_is_the_limit_of_long_horizons(noise):
    settled = pl.expected_cost(cart(**FULL, horizon=800), LQR, noise).per_step[-9:-1].mean()
    assert pl.average_cost(cart(**FULL), LQR, noise) == pytest.approx(settled, rel=1e-9)


def test_the_best_long_run_gain_under_white_and_process_noise_is_lqr():
    problem = cart(**FULL)
    assert_allclose(
        pl.optimal_average_gain(problem, pl.WhiteNoise()).gain, pl.lqr_gain(problem), 1e-7
    )
    assert_allclose(
        pl.default_gain(problem.but(outputs=2 * np.eye(2))), pl.lqr_gain(problem) / 2, 1e-6
    )


@pytest.mark.parametrize("start", [0, 0.5])
@pytest.mark.parametrize("hold", [4, None])
def test_an_estimate(hold, start):
    small, noise = cart(**FULL, s0_mean=start, discount=0.97), pl.ParameterNoise(0.15, hold)
    with pytest.warns(pl.EstimateWarning):
        found = pl.expected_cost(*copies(small, LQR, 6), noise)
    exact = 6 * pl.expected_cost(small, LQR, noise).excess
    assert abs(found.excess - exact) < 4 * found.standard_error < exact / 4


def test_an_ill_conditioned_loop_keeps_every_part_of_the_model():
    """The offset is invisible to Q, N and Q_final, so it must change nothing."""
    seen = np.array([[1.0, -1], [-1, 1]])
    full = {"N": [0.5, -0.5], "Q_final": 3 * seen, "process_cov": [0.1, 0.2]}
    near, far = (pl.Problem(np.eye(2), [1, 0], seen, 1, 30, [x + 1, x], **full) for x in (0, 1e8))
    for work in (lambda *a: pl.expected_cost(*a).total, pl.cost_std):
        assert work(far, [0.25, -0.25], PINK) == pytest.approx(
            work(near, [0.25, -0.25], PINK), 1e-9
        )


@pytest.mark.parametrize("noise", [{}, {"kind": "parameter", "sigma": 0.3, "resample_every": 4}])
@pytest.mark.parametrize(
    "plant", [FULL, {"R": 0, "action_scale": 0.2}], ids=["full", "free action"]
)
def test_studies_files_and_the_audit(tmp_path, plant, noise):
    sweep = {"sweep": {"sigma": [0, 0.3]}} if noise else SMALL_SWEEP
    schemes = {"schemes": {"own": noise}}
    study = only(
        systems={"cart": CART | plant | {"s0_mean": 0.5, "discount": 0.97}},
        noise=noise,
        horizon=12,
        **dict.fromkeys(["cost_grid", "gain_grid"], sweep),
        **dict.fromkeys(["comparison", "coverage", "spread"], schemes),
        **dict.fromkeys(["trajectories", "cost_split", "recommendation", "audit"], True),
        long_run=False if noise else {"horizons": [10], "schemes": {"pink": {"length": 8}}},
    )
    results = run_jobs(tmp_path, study)
    verdicts = xr.load_dataset(results / "audit.nc")["verdict"]
    assert "FAIL" not in verdicts
    assert (verdicts == "pass").mean() > 0.95
    stored = xr.load_dataset(results / "cart/cost_split.nc")
    assert FULL.keys() & set(stored) == FULL.keys() & plant.keys()


def test_every_array_of_a_problem_is_in_the_table_and_has_a_key():
    arrays = {name for name, value in vars(cart()).items() if isinstance(value, np.ndarray)}
    assert arrays == {*FIELDS, "state_limits", "action_limits"} <= System.model_fields.keys()


@pytest.mark.parametrize(
    "K", [LQR, [[0, 0]], [[-0.02, 0.1]]], ids=["stable", "marginal", "unstable"]
)
@pytest.mark.parametrize("noise", [pl.ColoredNoise(2), pl.OUNoise(), pl.ColoredNoise(length=700)])
def test_a_long_schedule_keeps_the_digits_of_every_step(K, noise):
    problem, noise = cart(horizon=5000), noise.with_fields(schedule=[1, 0.1, 2])
    Sigma, C, H = noise.covariance_over(problem).matrix(), problem.G - problem.H @ K, problem.H
    h, S, expected = np.zeros((5001, 2)), np.zeros((2, 2)), []
    for t in range(5001):
        h[t] = C @ h[t - 1] if t else H[:, 0]
        X = (Sigma[t, :t] @ h[:t][::-1])[:, None]
        expected.append(np.trace(S) + (K @ S @ np.transpose(K) - 2 * (K @ X)).item() + Sigma[t, t])
        S = C @ S @ C.T + C @ X @ H.T + H @ X.T @ C.T + Sigma[t, t] * H @ H.T
    assert_allclose(pl.expected_cost(problem, K, noise).terms["excess"], expected, rtol=1e-9)
    assert float(pl.cost_grid(problem, K, noise)["excess"]) == pytest.approx(
        sum(expected), rel=1e-9
    )


def test_a_schedule_needs_little_more_memory():
    def peak(noise):
        tracemalloc.start()
        pl.expected_cost(cart(horizon=100_000), LQR, noise)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(pl.ColoredNoise(schedule=[1, 0])) < 3 * peak(PINK)
