"""The experiment that holds a task's model to its real episodes."""

import pytest
import xarray as xr
from helpers import (
    only,
    run_jobs,
    steps_of,
    write_study,
)
from numpy.testing import assert_allclose

import pinklqr as pl
from pinklqr.audit.verdicts import audit
from pinklqr.io.results import checksum


def test_the_reality_check_includes_the_recommendation():
    task = pl.GymTask("Pendulum-v1", s0_cov=1e-4, horizon=20)
    result, advice = pl.run("reality_check", task, episodes=2), task.recommend(episodes=0)
    assert result.sel(beta=advice.beta, sigma=result.recommended_sigma)["episode_risk"] < 0.0501
    assert result.recommended_sigma == pytest.approx(advice.sigma, rel=1e-3)


ONE, NEAR = {"Q": 1, "R": 1}, {"s0_cov": 1e-4}


@pytest.mark.slow
def test_the_reality_check(tmp_path):
    pendulum = {"gymnasium": "Pendulum-v1", "horizon": 60} | NEAR
    systems = {"plain": pendulum, "pd": pendulum | ONE | {"pd": {"position": [1, 0], "dt": 0.05}}}
    check = {"sweep": {"sigma": [0.05, 2]}, "episodes": 200}
    whole, split = (
        run_jobs(
            tmp_path / str(n),
            only(systems=systems, reality_check=check | {"jobs": n}, audit=n == 1),
        )
        for n in (1, 3)
    )
    assert "0 failed, 0 inconclusive" in (whole / "audit_summary.txt").read_text()
    result = xr.load_dataset(whole / "plain/reality_check.nc")
    xr.testing.assert_identical(result, xr.load_dataset(split / "plain/reality_check.nc"))
    assert_allclose(result["R"], 0.001)
    assert "its reward" in result.attrs["task_summary"]
    assert result["past_limits"].values.tolist() == [False, True]

    for name in ("costs", "measured_cost", "measured_std", "standard_error"):
        result[name].values[...] *= 1.3
    result["lengths"].values[0, :40], result["ended_early"].values[0] = 9, 0.2
    result["failed"].values[0, :40] = True
    table = audit({"file": result.assign_attrs(checksum=checksum(result))}, 0, 2000)
    assert table["check"][table["verdict"] == "FAIL"].values.tolist() == [
        "real failures against the predicted risk",
        "cost at σ = 0.05 against the real one",
    ]


def test_the_reality_check_needs_a_task(tmp_path):
    with pytest.raises(ValueError, match="needs a real environment"):
        steps_of(write_study(tmp_path, only(reality_check=True)))
