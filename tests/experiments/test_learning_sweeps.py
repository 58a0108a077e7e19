"""The sweeps of the learned gain and of the speed of learning."""

import numpy as np
import pytest
import xarray as xr
from helpers import (
    LQR,
    only,
    run_jobs,
    steps_of,
    write_study,
)
from numpy.testing import assert_array_equal


@pytest.mark.slow
def test_sweeps_do_not_depend_on_their_split(tmp_path):
    def run(jobs):
        grid = {"sweep": {"beta": [0, 2], "sigma": [0.3, 1]}, "jobs": jobs}
        speed = {
            "sweep": {"beta": [2]},
            "batches": [8, 32],
            "runs": 8,
            "episodes": 64,
            "jobs": jobs,
        }
        results = run_jobs(tmp_path / str(jobs), only(learned_grid=grid, learning_speed=speed))
        return [
            xr.load_dataset(results / f"cart/{name}.nc")
            for name in ("learned_grid", "learning_speed")
        ]

    whole = run(1)
    for expected, result in zip(whole, run(4), strict=True):
        xr.testing.assert_identical(result, expected)
    assert whole[1]["never"].any()
    assert_array_equal(whole[1]["never"] >= 4, np.isinf(whole[1]["median"]))
    with pytest.raises(ValueError, match="already within 5%"):
        steps_of(write_study(tmp_path, only(learning_speed={"start": LQR.tolist()})))
