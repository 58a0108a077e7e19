"""Every result and figure shows the risk."""

import pytest
import xarray as xr
from helpers import (
    FIGURES,
    LIMITED_CART,
    SMALL_SWEEP,
    only,
    run_jobs,
    words,
)

import pinklqr as pl
from pinklqr.audit.checks.risks import stored_risks
from pinklqr.audit.evidence import Evidence
from pinklqr.io.results import stored_problem


@pytest.mark.slow
def test_every_result_and_figure_shows_the_risk(tmp_path):
    schemes = {
        "pink": {"length": 20, "run_on": True},
        "gSDE": {"kind": "parameter", "resample_every": 1},
    }
    study = only(
        systems={"cart": LIMITED_CART | {"action_limits": [-2, 2], "s0_cov": 0.05}},
        **dict.fromkeys(["trajectories", "cost_split", "recommendation", "audit"], True),
        **dict.fromkeys(["cost_grid", "gain_grid"], SMALL_SWEEP),
        **{key: {"schemes": schemes} for key in ("comparison", "spread", "coverage")},
    )
    results = run_jobs(tmp_path, study)
    table = xr.load_dataset(results / "audit.nc")
    assert set(table["verdict"].values) == {"pass"}
    assert "no longer describes" in table.attrs["caveats"]
    for figure, name in FIGURES.items():
        if study.get(name):
            dataset = xr.load_dataset(results / f"cart/{name}.nc")
            text, _ = words(figure, dataset)
            assert "Risk of meeting a limit" in text
            assert ("no longer describes" in text) == dataset["past_limits"].any()
            assert ("(sampled" in text) == (not dataset["risk_exact"].all())
            dataset["clipped_share"] = dataset["clipped_share"] + 0.2
            assert any(f.judge(100)[0] == "FAIL" for f in stored_risks(Evidence(dataset, 0)))
    grid = xr.load_dataset(results / "cart/gain_grid.nc").sel(beta=2, sigma=1)
    risk = pl.limit_risk(stored_problem(grid), grid["gain"], pl.ColoredNoise(2))
    assert grid["episode_risk"] == pytest.approx(risk.episode)
