"""Limits on states and actions, as they are given."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import (
    CART,
    LIMITED_CART,
    cart,
    case_of,
    only,
    run_jobs,
    write_study,
)
from numpy.testing import assert_array_equal

import pinklqr as pl

NARROWING = np.linspace(3, 1, 31)


def test_limits_that_vary_by_step_change_no_gain():
    walls, noise = np.c_[NARROWING, NARROWING], pl.WhiteNoise()
    limited = cart(state_limits=(-walls, walls), action_limits=(-NARROWING, NARROWING))
    assert_array_equal(limited.action_limits[1], NARROWING[:, None])
    walled, free = (pl.pd_problem(problem, [1, 0], 0.1) for problem in (limited, cart()))
    assert_array_equal(pl.default_gain(walled), pl.default_gain(free))
    assert_array_equal(*(pl.optimal_average_gain(p, noise).gain for p in (walled, free)))


def test_a_study_of_pd_control_between_limits_that_vary_by_step(tmp_path):
    walls = np.c_[NARROWING, 9 * NARROWING]
    system = CART | {"pd": {"position": [1, 0], "dt": 0.1}, "s0_mean": [0.5, 0.5]}
    system["state_limits"] = [(-walls).tolist(), walls.tolist()]
    long_run = {"horizons": [10], "schemes": {"white": {"kind": "white"}}}
    study = only(systems={"pd": system}, cost_split=True, long_run=long_run, audit=True)
    results = run_jobs(tmp_path, study)
    assert xr.load_dataset(results / "pd/cost_split.nc")["episode_risk"] > 0
    assert set(xr.load_dataset(results / "audit.nc")["verdict"].values) == {"pass"}


inf = np.inf
RAILS = {"state_limits": ([-1.4, -inf], [1.4, inf]), "s0_cov": 0.01, "horizon": 100}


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
    system = LIMITED_CART | {"horizon": 60, "state_limits": [(-walls).tolist(), None]}
    study = json.dumps(only(systems={"cart": system}, cost_split=True, audit=True))
    results = run_jobs(tmp_path, study.replace("-Infinity", "null"))
    assert_array_equal(xr.load_dataset(results / "cart/cost_split.nc")["state_limits"][0], -walls)
    assert "0 failed, 0 inconclusive" in (results / "audit_summary.txt").read_text()


@pytest.mark.parametrize(
    ("matrix", "limits", "message"),
    [
        ([1, 0], (-1, 1), r"constraint_matrix must have shape \(1, 3\)"),
        (np.ones((2, 2, 3)), (-1, 1), "constraint_matrix must have shape"),
        ([1, 0, np.nan], (-1, 1), "finite"),
        (np.eye(3), ([-1, -1], 1), "one per constraint"),
        ([1, 0, 0], (-np.ones(31), 1), "one per constraint"),
        ([1, 0, 0], (-np.ones((31, 1)), 1), "cannot vary by step"),
        ([1, 0, 0], (1, -1), "low below high"),
        ([1, 0, 0], None, "Give both"),
        (None, (-1, 1), "Give both"),
    ],
)
def test_bad_constraints_are_refused(matrix, limits, message):
    with pytest.raises(ValueError, match=message):
        cart(constraint_matrix=matrix, constraint_limits=limits)


def test_constraints_follow_the_problem():
    problem = cart(constraint_matrix=[[1, 2, 3], [0, 0, 1]], constraint_limits=(None, [2, 5]))
    assert problem.but(horizon=5).broken_constraints(np.eye(3)).tolist() == [False, False, True]
    assert problem.has_limits
    assert not problem.without_limits().has_limits
    once = pl.pd_problem(problem, [1, 0], 0.1).but(outputs=None, mask=None)
    for given in once, once.but(constraint_matrix=once.constraint_matrix):
        twice = pl.pd_problem(given, [1, 0, 0], 0.1)
        assert twice.constraint_matrix[0].tolist() == [1, 2, 0, 0, 3]
