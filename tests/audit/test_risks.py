"""The audit of sampled risks."""

import pytest
import xarray as xr
from helpers import TOPPLING, only, run_jobs

import pinklqr as pl
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.risks import stored_risks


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
    assert "SAMPLED" in pl.plot(toppled / "plant/recommendation.nc").caption


@pytest.mark.parametrize("name", ["episode_risk", "risk_failures", "clipped_cost"])
def test_the_audit_sees_a_wrong_sampled_number(toppled, name):
    grid = xr.load_dataset(toppled / "plant/cost_grid.nc")
    grid[name] = grid[name] / 2
    assert "FAIL" in [f.judge(100)[0] for f in stored_risks(Evidence(grid, 0))]
