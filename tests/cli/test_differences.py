"""The differences between two output folders."""

import json
import shutil

import netCDF4
import pytest
from helpers import CART, ROOT, SMALL_SWEEP, command, only, run_jobs

import pinklqr as pl


def results(where, **changes):
    study = only(cost_grid=SMALL_SWEEP, recommendation=True) | changes
    return run_jobs(where, study).parent


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return results(tmp_path_factory.mktemp("old"))


def differences(old, new, *flags, status=1):
    changes = json.loads(command("diff", old, new, "--json", *flags, status=status).stdout)
    return {(one["file"], one["kind"], one["name"]): one for one in changes}


def test_diff_finds_nothing_between_two_runs(old, tmp_path):
    assert "Nothing differs" in command("diff", old, results(tmp_path) / "results").stdout


def test_diff_names_the_setting_and_measures_the_change(old, tmp_path):
    new, file = results(tmp_path, systems={"cart": CART | {"Q": [1, 1.001]}}), "cart/cost_grid.nc"
    changes = differences(old, new)
    Q, cost = changes[file, "setting", "Q"], changes[file, "number", "cost"]
    assert (Q["old"], Q["new"], Q["differing"], Q["size"]) == (1, 1.001, 1, 4)
    quiet = [pl.Problem(**CART | {"Q": [1, q]}) for q in (1, 1.001)]
    a, b = (pl.expected_cost(p, pl.lqr_gain(p), pl.WhiteNoise(0)).total for p in quiet)
    assert [cost["old"], cost["new"], cost["relative"]] == pytest.approx([a, b, 1 - a / b])
    assert "sigma = 0.0" in cost["at"]
    assert differences(old, new, "--tolerance", 0.01, status=0) == {}
    assert "setting Q: 1 → 1.001" in command("diff", old, new, status=1).stdout


def test_diff_compares_the_cells_that_two_grids_share(old, tmp_path):
    grid = {"sweep": {"beta": [0, 2, 3], "sigma": [0, 0.5, 1]}}
    new = results(tmp_path, cost_grid=grid, recommendation={"episodes": 5}, cost_split=True)
    changes = differences(old, new)
    assert changes.keys() == {
        ("cart/cost_grid.nc", "axis", "beta"),
        ("cart/cost_split.nc", "file", ""),
        ("cart/recommendation.nc", "setting", "episodes"),
    }
    assert changes["cart/cost_grid.nc", "axis", "beta"]["new"] == "[0.0, 2.0, 3.0]"


def test_diff_of_another_plant_horizon_and_noise(old, tmp_path):
    systems = {"cart": {"random": {"states": 3, "actions": 2}}}
    new = results(tmp_path, systems=systems, horizon=9, noise={"length": 5})
    changes = {(kind, name) for _, kind, name in differences(old, new)}
    assert {("axis", "state"), ("setting", "horizon"), ("setting", "noise.length")} <= changes


def test_diff_matches_states_by_position(old, tmp_path):
    new = results(tmp_path, systems={"cart": CART | {"state_names": ["s2", "s1"]}})
    changes = differences(old, new)
    assert {kind for file, kind, _ in changes if file != "cart/problem.nc"} == {"axis"}
    assert changes["cart/cost_grid.nc", "axis", "state"]["new"] == "[s2, s1]"


def test_diff_exits_with_two_on_trouble(old, tmp_path):
    assert "no results" in command("diff", old, tmp_path, status=2).stderr
    new = shutil.copytree(old, tmp_path / "new")
    with netCDF4.Dataset(new / "results/cart/cost_grid.nc", "a") as changed:
        changed["cost"][0, 0] = 1
    assert "checksum" in command("diff", old, new, status=2).stderr
    (new / "results/cart/cost_grid.nc").write_text("cut short")
    assert "damaged" in command("diff", old, new, status=2).stderr


def test_diff_reads_released_results():
    assert differences(*[ROOT / "tests/released/v1"] * 2, status=0) == {}
