"""Loops on which second moments lose every digit in the user's own coordinates."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
import xarray as xr
from helpers import (
    SMALL_SWEEP,
    cart,
    only,
    run_jobs,
    standard_errors,
)
from numpy.testing import assert_allclose
from scipy import signal

import pinklqr as pl

NOISE = pl.GaussianNoise(autocovariance=[1, 0.375])
CONSENSUS = [[1, -1], [-1, 1]]


def companion(numerator, denominator, horizon=300, **settings):
    G, H, C, _ = signal.tf2ss(numerator, denominator)
    return pl.Problem(G, H, C.T @ C, 1, horizon, **settings)


def many_digits(problem, K):
    """The cost of each step under NOISE, by the plain recursion with 200 digits."""
    exact = np.frompyfunc(Decimal, 1, 1)
    G, H, Q, R, K, mean, cov = map(
        exact, (problem.G, problem.H, problem.Q, problem.R, K, problem.s0_mean, problem.s0_cov)
    )
    with localcontext(prec=200):
        C, W, M, X, costs = G - H @ K, Q + K.T @ R @ K, cov + np.outer(mean, mean), 0 * H, []
        for _ in range(problem.steps):
            costs.append(float(np.trace(W @ M) - 2 * np.trace(R @ K @ X) + np.trace(R)))
            M, X = C @ M @ C.T + C @ X @ H.T + H @ X.T @ C.T + H @ H.T, H * Decimal("0.375")
    return np.array(costs)


FILTERS = {
    "4th order": companion(*signal.butter(4, 0.02)),
    "6th order": companion(*signal.butter(6, 0.02), s0_mean=0),
    "8th order": companion(*signal.butter(8, 0.05)),
    "six poles at 0.97": companion([0.03**6], np.poly([0.97] * 6), s0_mean=0),
    "four poles at 0.99": companion([1e-8], np.poly([0.99] * 4), discount=1),
}
HARD = {name: (problem, np.zeros((1, problem.states))) for name, problem in FILTERS.items()} | {
    "unseen growth": (
        pl.Problem([[1, 0.3], [0.3, 1]], [1, 0], CONSENSUS, 1, 100),
        np.zeros((1, 2)),
    ),
    "long unseen growth": (
        pl.Problem([[1, 0.25], [0.25, 1]], [1, 0], CONSENSUS, 1, 600, [1, 2]),
        np.array([[0.5, -0.5]]),
    ),
    "unseen offset": (
        pl.Problem(np.eye(2), [1, 0], CONSENSUS, 1, 30, [1e8 + 1, 1e8]),
        np.array([[0.25, -0.25]]),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_costs_keep_nine_digits(name):
    problem, K = HARD[name]
    exact = many_digits(problem, K)
    cost = pl.expected_cost(problem, K, NOISE)
    assert_allclose(cost.per_step, exact, rtol=1e-9, atol=1e-12 * exact.sum())
    assert float(pl.cost_grid(problem, K, NOISE)["cost"]) == pytest.approx(exact.sum(), rel=1e-9)


@pytest.mark.parametrize("name", ["6th order", "six poles at 0.97", "unseen offset"])
def test_spread_and_covariance_against_simulation(name):
    problem, K = HARD[name]
    runs = pl.simulate(problem, K, NOISE, 5000)
    deviations = (runs.costs - runs.costs.mean()) ** 2
    assert standard_errors(pl.cost_std(problem, K, NOISE) ** 2, deviations) < 4
    last = runs.states[:, -1, 0] - pl.expected_trajectory(problem, K)[-1, 0]
    assert standard_errors(pl.covariances(problem, K, NOISE).states[-1, 0, 0], last**2) < 4


@pytest.mark.slow
@pytest.mark.parametrize("name", FILTERS)
def test_lqr_and_the_long_run(name):
    problem = FILTERS[name]
    long = pl.Problem(problem.G, problem.H, problem.Q, problem.R, 3000, s0_mean=0)
    K = pl.lqr_gain(problem)
    assert pl.average_cost(problem, K, NOISE) == pytest.approx(many_digits(long, K)[-1], rel=1e-9)
    white = pl.average_cost(problem, K, pl.WhiteNoise())
    assert pl.optimal_average_gain(problem, pl.WhiteNoise()).cost == pytest.approx(white, rel=1e-9)
    assert white < min(pl.average_cost(problem, f * K, pl.WhiteNoise()) for f in (0.99, 1.01))


@pytest.mark.parametrize("name", ["4th order", "6th order", "unseen growth", "unseen offset"])
def test_the_best_gains_cost_is_its_true_cost(name):
    problem, K = HARD[name]
    best = pl.optimal_gain(problem, NOISE)
    assert best.cost == pytest.approx(many_digits(problem, best.gain).sum(), rel=1e-9)
    assert best.converged or name not in FILTERS
    assert not best.converged or best.cost <= many_digits(problem, K).sum() * (1 + 1e-9)


def test_a_cost_that_the_last_bit_of_q_would_make_negative_is_refused():
    problem = pl.Problem([[1, 0.3], [0.3, 1]], [1, 0], [[1, -1], [-1, 1 - 1e-16]], 1, 100)
    with pytest.raises(ValueError, match="only to rounding"):
        pl.expected_cost(problem, [0, 0], NOISE)


def test_a_cost_that_no_gain_can_change_does_not_stop_the_search():
    with_runaway = pl.optimal_gain(pl.Problem(np.diag([2, 0.5]), [0, 1], 1, 1), pl.ColoredNoise())
    alone = pl.optimal_gain(pl.Problem(0.5, 1, 1, 1), pl.ColoredNoise())
    assert_allclose(with_runaway.gain, [[0, alone.gain.item()]], atol=1e-6)


def test_an_optimum_on_the_edge_of_stability_is_not_called_converged():
    best = pl.optimal_average_gain(cart(), pl.GaussianNoise(spectrum=[1, 0, 0]))
    assert best.stable
    assert not best.converged


@pytest.mark.slow
def test_a_companion_form_passes_its_audit(tmp_path):
    problem = FILTERS["6th order"]
    plant = {name: getattr(problem, name).tolist() for name in "GHQR"} | {"horizon": 100}
    grids = {"cost_grid": SMALL_SWEEP, "gain_grid": SMALL_SWEEP, "cost_split": True}
    results = run_jobs(tmp_path, only(systems={"filter": plant}, audit=True, **grids))
    assert set(xr.load_dataset(results / "audit.nc")["verdict"].values) == {"pass"}


PINK = pl.ColoredNoise()


def test_an_ill_conditioned_loop_keeps_every_part_of_the_model():
    """The offset is invisible to Q, N and Q_final, so it must change nothing."""
    seen = np.array([[1.0, -1], [-1, 1]])
    full = {"N": [0.5, -0.5], "Q_final": 3 * seen, "process_cov": [0.1, 0.2]}
    near, far = (pl.Problem(np.eye(2), [1, 0], seen, 1, 30, [x + 1, x], **full) for x in (0, 1e8))
    for work in (lambda *a: pl.expected_cost(*a).total, pl.cost_std):
        assert work(far, [0.25, -0.25], PINK) == pytest.approx(
            work(near, [0.25, -0.25], PINK), 1e-9
        )
