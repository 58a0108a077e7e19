"""A result that was made from other settings is recomputed."""

import shutil

import netCDF4
from helpers import only, run_jobs


def test_a_result_from_other_settings_is_never_drawn(everything, tmp_path):
    study = only(cost_split=True)
    results = run_jobs(tmp_path, study)
    shutil.copy(everything / "cart/cost_split.nc", results / "cart/cost_split.nc")
    run_jobs(tmp_path, study)
    with netCDF4.Dataset(results / "cart/cost_split.nc") as repaired:
        assert repaired.setting == "LQR gain, s₀ ~ N(0, I), T = 30"
