"""A problem's arrays reach studies, files and the audit."""

import numpy as np
import pytest
import xarray as xr
from helpers import (
    CART,
    FULL_MODEL,
    SMALL_SWEEP,
    cart,
    only,
    run_jobs,
)

from pinklqr.model.fields import ARRAYS
from pinklqr.study.system import System


@pytest.mark.slow
@pytest.mark.parametrize("noise", [{}, {"kind": "parameter", "sigma": 0.3, "resample_every": 4}])
@pytest.mark.parametrize(
    "plant", [FULL_MODEL, {"R": 0, "action_scale": 0.2}], ids=["full", "free action"]
)
def test_studies_files_and_the_audit(tmp_path, plant, noise):
    sweep = {"sweep": {"sigma": [0, 0.3]}} if noise else SMALL_SWEEP
    schemes = {"schemes": {"own": noise}}
    study = only(
        systems={"cart": CART | plant | {"s0_mean": 0.5, "discount": 0.97}},
        noise=noise,
        horizon=12,
        **dict.fromkeys(["cost_grid", "gain_grid"], sweep),
        **dict.fromkeys(["comparison", "coverage", "spread"], schemes),
        **dict.fromkeys(["trajectories", "cost_split", "recommendation", "audit"], True),
        long_run=False if noise else {"horizons": [10], "schemes": {"pink": {"length": 8}}},
    )
    results = run_jobs(tmp_path, study)
    verdicts = xr.load_dataset(results / "audit.nc")["verdict"]
    assert "FAIL" not in verdicts
    assert (verdicts == "pass").mean() > 0.95
    stored = xr.load_dataset(results / "cart/cost_split.nc")
    assert FULL_MODEL.keys() & set(stored) == FULL_MODEL.keys() & plant.keys()


def test_every_array_of_a_problem_is_in_the_table_and_has_a_key():
    arrays = {name for name, value in vars(cart()).items() if isinstance(value, np.ndarray)}
    assert arrays == set(ARRAYS) <= System.model_fields.keys()
