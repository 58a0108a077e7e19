"""What every result says of itself: its problem, its estimates and its loop."""

import numpy as np
import pytest
import xarray as xr
from helpers import CART, EXTENSIONS, FIGURES, SMALL_SWEEP, load, only, run_jobs, words

import pinklqr as pl
from pinklqr.experiments._datasets import keyed_seed


def test_every_file_describes_itself(everything):
    paths = set(everything.glob("cart/*.nc")) - {everything / "cart/problem.nc"}
    assert len(paths) == 15
    for dataset in map(xr.load_dataset, paths):
        assert {"G", "H", "Q", "R", "s0_mean", "s0_cov"} <= set(dataset)
        assert {"title", "horizon", "setting", "seed", "stamp"} <= set(dataset.attrs)
        assert dataset.attrs["format_version"] == 1
        assert f"numpy {np.__version__}" in dataset.attrs["versions"]
        assert "noise" in dataset.attrs or "scheme_noise" in dataset
        for variable in dataset.variables.values():
            assert variable.attrs["long_name"]
            assert not variable.isnull().any() or "missing" in variable.attrs["long_name"]
    assert load(everything, "cart/trajectories").attrs["seed"] == str(2**100)


def test_grids_have_their_fixed_names(everything):
    costs, gains = load(everything, "cart/cost_grid"), load(everything, "cart/gain_grid")
    assert costs["cost"].dims == gains["cost"].dims == ("beta", "sigma")
    assert gains["gain"].dims == ("beta", "sigma", "action", "state")
    pink = costs.sel(beta=1, sigma=1)
    assert pink["cost"] == pytest.approx(51.18653947, rel=1e-9)
    assert pink["cost_unit_variance"] == pytest.approx(46.27427175, rel=1e-9)


def test_estimates_are_marked_in_files_figures_and_the_audit(tmp_path):
    study = only(
        systems={"big": {"random": {"states": 5, "actions": 2}, "s0_mean": 1}},
        noise={"kind": "parameter", "sigma": 0.02},
        cost_grid={"sweep": {"sigma": [0, 0.02, 0.6]}},
        comparison={
            "power": 1e-3,
            "schemes": {"white": {"kind": "white"}, "held": {"kind": "parameter"}},
        },
        **dict.fromkeys(["trajectories", "cost_split", "audit"], True),
    )
    results = run_jobs(tmp_path, study)
    assert (
        "estimated or missing in the results of big" in (results / "audit_summary.txt").read_text()
    )
    checks = load(results, "audit")
    assert (
        checks["verdict"][checks["check"] == "cost at σ = 0.02 against simulation"].item() == "pass"
    )
    grid = load(results, "big/cost_grid")
    assert grid["exact"].values.tolist() == [True, False, False]
    assert grid["trustworthy"].values.tolist() == [True, True, False]
    for name in ("cost", "excess", "standard_error"):
        assert grid[name].isnull().values.tolist() == [False, False, True]
    assert "defeat sampling" in words("fig4_expected_cost", grid)[0]
    assert load(results, "big/comparison")["exact"].values.tolist() == [True, False]
    assert "0 failed" in load(results, "audit").attrs["summary"]


@pytest.mark.slow
def test_what_sampling_cannot_vouch_for_is_missing_from_every_file(tmp_path):
    held = {"kind": "parameter", "sigma": 1}
    study = only(
        systems={"big": {"random": {"states": 5, "actions": 2}, "s0_mean": 1}, "cart": CART},
        noise=held,
        monte_carlo={"sweep": {"sigma": [1]}, "episodes": 2000},
        comparison={"systems": ["big"], "power": 1e3, "schemes": {"held": held, "pink": {}}},
        spread={"systems": ["cart"], "episodes": 2000, "schemes": {"held": held}},
        **dict.fromkeys(["trajectories", "cost_split", "audit"], True),
    )
    results = run_jobs(tmp_path, study)
    for name, variables in {
        "big/monte_carlo": ["sample_mean", "sample_std", "standard_error"],
        "big/comparison": ["sigma", "cost", "excess", "added"],
        "big/cost_split": ["cost", "excess", "per_step"],
        "big/trajectories": ["mean", "standard_error"],
        "cart/spread": ["sample_mean", "sample_variance"],
    }.items():
        dataset = load(results, name)
        assert not dataset["trustworthy"].all()
        for variable in variables:
            assert (dataset[variable].notnull() == dataset["trustworthy"]).all()


def test_every_file_and_figure_says_when_its_loop_is_not_stable(tmp_path):
    sections = {"trajectories": True, "cost_grid": SMALL_SWEEP, "cost_split": True}
    sections |= {key: EXTENSIONS[key] for key in ("comparison", "spread", "coverage")}
    systems = {"cart": CART | {"K": [-0.1, -0.1]}}
    results = run_jobs(tmp_path, only(systems=systems, recommendation=True, **sections))
    for figure, name in FIGURES.items():
        if name in (*sections, "recommendation"):
            dataset = load(results, f"cart/{name}")
            assert dataset.attrs["stability"] == "unstable"
            assert "is unstable" in words(figure, dataset)[0]


def test_rounding_in_sigma_does_not_change_the_draws():
    def seed(sigma):
        return keyed_seed(0, "purpose", "cart", pl.ColoredNoise(1, sigma))

    assert seed(2**0.5) == seed(2**0.5 * (1 + 1e-14)) != seed(1.4142)
