"""The audit of sampled risks."""

import pytest
import xarray as xr
from helpers import CART, SERVO, TOPPLING, cart, only, run_jobs

import pinklqr as pl
from pinklqr.audit.checks.risks import stored_risks
from pinklqr.audit.evidence import Evidence
from pinklqr.io.results import stored_problem


@pytest.mark.parametrize("noise", [{"sigma": 0.3}, {"kind": "parameter", "sigma": 1.5}])
def test_saturation_that_counts_as_failure_passes_the_audit(noise):
    problem = pl.Problem(**TOPPLING | {"G": 0.9, "s0_cov": 0.1}, saturation_fails=True)
    result = pl.run("cost_split", problem, noise=noise)
    assert 0.01 < result["episode_risk"] < 0.5
    verdicts = [f.judge(10)[0] for f in stored_risks(Evidence(result, 0))]
    assert verdicts[:2] == ["pass", "pass"]
    assert "FAIL" not in verdicts


@pytest.fixture(scope="module")
def toppled(tmp_path_factory):
    system = TOPPLING | {"state_limits": [-3, 3], "horizon": 149}
    sweep = {"sweep": {"beta": [1, 2], "sigma": [0.2, 0.55]}}
    study = only(systems={"plant": system}, cost_grid=sweep, recommendation=True, audit=True)
    return run_jobs(tmp_path_factory.mktemp("toppled"), study)


def test_sampled_risks_pass_the_audit(toppled):
    assert "0 failed, 0 inconclusive" in (toppled / "audit_summary.txt").read_text()
    assert "(sampled" in pl.plot(toppled / "plant/recommendation.nc").caption


@pytest.mark.parametrize("name", ["episode_risk", "risk_failures", "clipped_cost"])
def test_the_audit_sees_a_wrong_sampled_number(toppled, name):
    grid = xr.load_dataset(toppled / "plant/cost_grid.nc")
    grid[name] = grid[name] / 2
    assert "FAIL" in [f.judge(100)[0] for f in stored_risks(Evidence(grid, 0))]


@pytest.mark.slow
def test_a_study_with_constraints_passes_the_audit(tmp_path):
    servo = CART | SERVO | {"s0_mean": [0.5, 0.5], "s0_cov": 0.001}
    systems = {
        "servo": servo,
        "clipped": servo | {"action_limits": [-1.6, 1.6], "noise": {"sigma": 0.6}},
        "pd": servo | {"pd": {"position": [1, 0], "dt": 0.1}},
    }
    schemes = {"schemes": {"pink": {}, "gSDE": {"kind": "parameter", "sigma": 0.5}}}
    sections = dict.fromkeys(["cost_split", "recommendation", "audit"], True)
    results = run_jobs(tmp_path, only(systems=systems, comparison=schemes, **sections))
    assert "0 failed, 0 inconclusive" in (results / "audit_summary.txt").read_text()
    for name in "servo", "pd":  # without a σ of their own, they get a safe one
        assert 1e-4 < xr.load_dataset(results / name / "cost_split.nc")["episode_risk"] < 0.01


@pytest.mark.parametrize("action_limits", [None, (-1.6, 1.6)])
def test_the_audit_sees_constraints_that_were_ignored(action_limits):
    problem = cart(**SERVO, state_limits=(-9, 9), action_limits=action_limits)
    kept, ignored = (
        pl.run("cost_split", p, noise={"sigma": 0.6})
        for p in (problem, problem.but(constraint_matrix=None, constraint_limits=None))
    )
    assert stored_problem(kept).constraint_matrix.tolist() == [SERVO["constraint_matrix"]]
    assert "FAIL" not in [f.judge(100)[0] for f in stored_risks(Evidence(kept, 0))]
    ignored = ignored.assign(kept[list(SERVO)])
    assert "FAIL" in [f.judge(100)[0] for f in stored_risks(Evidence(ignored, 0))]


def test_guidance_counts_a_broken_constraint_as_touching_a_wall(tmp_path):
    guide = {"demonstrations": [[0, 1, 2], [1, 1, 1]], "steps": 31, "tracking_gain": 9}
    guidance = {"guide": guide, "episodes": 1000, "risk": 0.3, "schemes": {"pink": {}}}
    servo = CART | SERVO | {"s0_cov": 0.001, "state_limits": [-99, 99]}
    results = run_jobs(tmp_path, only(systems={"servo": servo}, guidance=guidance, audit=True))
    assert "0 failed" in (results / "audit_summary.txt").read_text()
    assert not xr.load_dataset(results / "servo/guidance.nc")["capped"].any()
