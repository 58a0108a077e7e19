"""The audit of sampled risks, and of failures on a real task."""

import pytest
import xarray as xr
from helpers import (
    TOPPLING,
    only,
    run_jobs,
)

import pinklqr as pl
from pinklqr.audit.checks.reality_check import against_real_episodes
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.risks import stored_risks


@pytest.mark.parametrize("noise", [{"sigma": 0.3}, {"kind": "parameter", "sigma": 1.5}])
def test_saturation_that_counts_as_failure_passes_the_audit(noise):
    problem = pl.Problem(**TOPPLING | {"G": 0.9, "s0_cov": 0.1}, saturation_fails=True)
    result = pl.run("cost_split", problem, noise=noise)
    assert 0.01 < result["episode_risk"] < 0.5
    verdicts = [f.judge(10)[0] for f in stored_risks(Evidence(result, 0, None, {}))]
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
    assert "SAMPLED" in pl.plot(toppled / "plant/recommendation.nc").caption


@pytest.mark.parametrize("name", ["episode_risk", "risk_failures", "clipped_cost"])
def test_the_audit_sees_a_wrong_sampled_number(toppled, name):
    grid = xr.load_dataset(toppled / "plant/cost_grid.nc")
    grid[name] = grid[name] / 2
    assert "FAIL" in [f.judge(100)[0] for f in stored_risks(Evidence(grid, 0, None, {}))]


def test_real_failures_do_not_excuse_themselves():
    task = pl.GymTask("Pendulum-v1", s0_cov=1e-4, horizon=40)
    result = pl.run("reality_check", task, sweep={"sigma": [0.05]}, episodes=200)

    def verdicts(dataset):
        return [f.judge(1)[0] for f in against_real_episodes(Evidence(dataset, 0, None, {}))]

    assert set(verdicts(result)) == {"pass"}
    failing, expensive = result.copy(deep=True), result.copy(deep=True)
    failing["failed"][0, :2], failing["costs"][0, :2] = True, 1000
    assert verdicts(failing)[1:] == ["FAIL", "pass"]
    expensive["costs"][0, :2] = 1000  # two huge costs, which once widened their own allowance
    assert verdicts(expensive)[1:] == ["pass", "FAIL"]
