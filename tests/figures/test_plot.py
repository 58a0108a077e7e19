"""What `plot` accepts."""

import json

import pytest
import xarray as xr
from helpers import only, run_jobs

import pinklqr as pl


def test_a_file_whose_numbers_were_changed_is_not_plotted(tmp_path):
    path = run_jobs(tmp_path, only(cost_split=True)) / "cart/cost_split.nc"
    changed = xr.load_dataset(path)
    assert json.loads(changed.attrs["settings"])["horizon"] == 30
    changed["per_step"] *= 2
    changed.to_netcdf(path)
    with pytest.raises(ValueError, match="checksum"):
        pl.plot(path)
