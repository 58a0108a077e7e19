"""Result files and their figures, with the jobs run in this process."""

import shutil
from importlib import import_module

import netCDF4
import numpy as np
import pytest
import xarray as xr
from helpers import CART, EXTENSIONS, FIGURES, ROOT, SMALL_SWEEP, load, only, run_jobs, words
from matplotlib.text import Text
from ruamel.yaml import YAML

import pinklqr as pl
from pinklqr.figures import fig3_trajectories, fig4_expected_cost, fig5_optimal_gain
from pinklqr.figures._fonts import fonts_for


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


def test_the_stored_noise_drives_the_trajectories(everything):
    found = load(everything, "cart/trajectories")
    G, H, K, s = (found[name].values for name in ("G", "H", "K", "paths"))
    noise = load(everything, "cart/noise")["draws"].values[:, :30, :-1]
    np.testing.assert_allclose(s[:, :, 1:], s[:, :, :-1] @ (G - H @ K).T + noise @ H.T, atol=1e-12)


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
    assert "defeat sampling" in words(fig4_expected_cost, grid)[0]
    assert load(results, "big/comparison")["exact"].values.tolist() == [True, False]
    assert "0 failed" in load(results, "audit").attrs["summary"]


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
        found = load(results, name)
        assert not found["trustworthy"].all()
        for variable in variables:
            assert (found[variable].notnull() == found["trustworthy"]).all()


def test_every_file_and_figure_says_when_its_loop_is_not_stable(tmp_path):
    sections = {"trajectories": True, "cost_grid": SMALL_SWEEP, "cost_split": True}
    sections |= {key: EXTENSIONS[key] for key in ("comparison", "spread", "coverage")}
    systems = {"cart": CART | {"K": [-0.1, -0.1]}}
    results = run_jobs(tmp_path, only(systems=systems, recommendation=True, **sections))
    for figure, name in FIGURES.items():
        if name in (*sections, "recommendation"):
            found = load(results, f"cart/{name}")
            assert found.attrs["stability"] == "unstable"
            assert "UNSTABLE" in words(import_module(f"pinklqr.figures.{figure}"), found)[0]


def test_a_name_that_no_font_can_show_is_reported(everything):
    found = load(everything, "cart/cost_split")
    assert fonts_for([found]) == (["DejaVu Sans"], [])
    families, illegible = fonts_for([found.assign_attrs(system="倒立摆")])
    assert (illegible == ["倒立摆"]) == (len(families) == 1)


def test_singular_coverage_is_a_message_in_the_file(tmp_path):
    twins = {"twins": {"G": [[0.5, 0], [0, 0.5]], "H": [1, 3]}}
    results = run_jobs(
        tmp_path, only(systems=twins, coverage={"schemes": {"pink": {}}}, audit=True)
    )
    found = load(results, "twins/coverage")
    assert "singular" in found.attrs["message"]
    assert found["singular"].sel(part="noise").all()
    assert not found["singular"].sel(part="whole").any()


def test_users_names_stay_text_in_figures(everything):
    _, figure = words(fig3_trajectories, load(everything, "cart/trajectories"))
    labels = [text for text in figure.findobj(Text) if text.get_text() == "$x_1$"]
    assert labels
    assert not any(label.get_parse_math() for label in labels)


def test_figures_mark_unstable_and_unconverged_optima(everything):
    grid = load(everything, "cart/gain_grid")
    grid["stable"][:], grid["converged"][:] = True, True
    assert "unstable" not in words(fig5_optimal_gain, grid)[0]
    grid["stable"][0, 0] = grid["converged"][1, 1] = False
    text, figure = words(fig5_optimal_gain, grid)
    assert "loop is not stable" in text
    assert "1 of 9 grid points did not converge" in text
    marks = {line.get_marker(): line.get_xydata().tolist() for line in figure.axes[0].lines}
    assert marks == {"o": [[0, 0]], "X": [[1, 0.5]]}


@pytest.mark.workflow
@pytest.mark.parametrize("width", [3.2, 7.2])
def test_every_result_is_laid_out_within_its_page(everything, task, width):
    for path in [*everything.rglob("*.nc"), *task.rglob("*.nc")]:
        figure = pl.plot(path, width=width)
        figure.draw_without_rendering()
        box, (wide, high) = figure.get_tightbbox(), figure.get_size_inches()
        assert max(-box.x0, -box.y0, box.x1 - wide, box.y1 - high) < 0.02, path.name


def test_figures_at_extreme_sizes(tmp_path):
    systems = {f"{n} by {m}": {"random": {"states": n, "actions": m}} for n, m in ((1, 1), (26, 6))}
    single = {"sweep": {"beta": [1], "sigma": [0.01, 0.012]}}
    study = only(systems=systems, horizon=4, cost_grid=single, gain_grid=single, trajectories=True)
    results = run_jobs(tmp_path, study)
    text, figure = words(
        fig5_optimal_gain, *(load(results, f"{name}/gain_grid") for name in systems)
    )
    assert len(figure.axes) == 1 + 3
    assert "β = 1" in text


def test_results_do_not_depend_on_the_split_or_the_processes(tmp_path):
    def run(name, jobs, threads):
        sections = {"gain_grid": SMALL_SWEEP, "monte_carlo": SMALL_SWEEP | {"episodes": 9000}}
        study = only(**{key: section | {"jobs": jobs} for key, section in sections.items()})
        results = run_jobs(tmp_path / name, study, threads)
        return [load(results, f"cart/{key}") for key in sections]

    whole = run("whole", 1, 1)
    for other in (run("seven", 7, 1), run("two by two", 2, 2)):
        for expected, found in zip(whole, other, strict=True):
            xr.testing.assert_identical(found, expected)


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


def test_a_result_from_other_settings_is_never_drawn(everything, tmp_path):
    study = only(cost_split=True)
    results = run_jobs(tmp_path, study)
    shutil.copy(everything / "cart/cost_split.nc", results / "cart/cost_split.nc")
    run_jobs(tmp_path, study)
    with netCDF4.Dataset(results / "cart/cost_split.nc") as repaired:
        assert repaired.setting == "LQR gain, s₀ ~ N(0, I), T = 30"


@pytest.mark.parametrize("name", ["oscillator", "cart_pole", "quadrotor", "fig5_text"])
def test_examples_run_on_small_grids(tmp_path, name):
    study = YAML(typ="safe").load(ROOT / f"config/examples/{name}.yaml")
    grids = {key: SMALL_SWEEP for key in ("cost_grid", "gain_grid") if study.get(key, True)}
    results = run_jobs(tmp_path, study | grids | {"spectra": False, "audit": {"episodes": 4000}})
    assert set(load(results, "audit")["verdict"].values) == {"pass"}
    (gains,) = map(xr.load_dataset, results.glob("*/gain_grid.nc"))
    assert gains["converged"].all()
