"""No number depends on how a sweep is split, or on its other points."""

import numpy as np
import pytest
import xarray as xr
from helpers import CART, SMALL_SWEEP, load, only, run_jobs


@pytest.mark.slow
def test_results_do_not_depend_on_the_split_or_the_processes(tmp_path):
    def run(name, jobs, threads):
        sections = {"gain_grid": SMALL_SWEEP, "monte_carlo": SMALL_SWEEP | {"episodes": 9000}}
        study = only(**{key: section | {"jobs": jobs} for key, section in sections.items()})
        results = run_jobs(tmp_path / name, study, threads)
        return [load(results, f"cart/{key}") for key in sections]

    whole = run("whole", 1, 1)
    for other in (run("seven", 7, 1), run("two by two", 2, 2)):
        for expected, dataset in zip(whole, other, strict=True):
            xr.testing.assert_identical(dataset, expected)


def test_adding_a_system_or_a_color_leaves_the_other_draws_alone(tmp_path):
    def run(systems, betas):
        sweep = {"sweep": {"beta": betas}}
        sampled = sweep | {"episodes": 100}
        study = only(systems=systems, spectra=sweep, trajectories=sampled, monte_carlo=sampled)
        return run_jobs(tmp_path / str(len(betas)), study)

    few, many = run({"cart": CART}, [1]), run({"a": CART, "cart": CART}, [0, 1])
    for name in ("spectra", "cart/noise", "cart/trajectories", "cart/monte_carlo"):
        shared = load(many, name).sel(beta=[1]).drop_vars(["state_cost"], errors="ignore")
        xr.testing.assert_equal(shared, load(few, name)[list(shared)])
    assert not np.isin(load(many, "a/noise")["draws"], load(many, "cart/noise")["draws"]).any()
