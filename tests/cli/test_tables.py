"""Quick answers as CSV and LaTeX, and the differences between two output folders."""

import csv
import json
import shutil

import netCDF4
import pytest
from helpers import CART, LQR, ROOT, SMALL_SWEEP, cart, command, only, run_jobs, write_study

import pinklqr as pl
from pinklqr.cli.tables import as_latex

NAMES = {"state_names": ["=SUM(A1)", '50% "a_b", \\input{x}'], "action_names": ["[θ] & $1"]}


@pytest.fixture
def study(tmp_path):
    systems = {
        "1e5": CART | NAMES | {"s0_mean": [0.5, 0.5]},
        "tight": CART | {"action_limits": [-5, 5]},
    }
    return write_study(tmp_path, {"systems": systems})


def table(*arguments):
    printed = command(*arguments, "--csv").stdout.splitlines()
    return list(csv.DictReader(printed, quoting=csv.QUOTE_NONNUMERIC))


def test_csv_has_every_digit_and_keeps_names_as_text(study):
    first, second = table("cost", study, "--sigma", 3)
    assert first["system"] == "1e5"
    assert first["total"] == pl.expected_cost(cart(), LQR, pl.ColoredNoise(sigma=3)).total
    assert (first["note"], first["early_end"], second["note"]) == ("", "", "past its limits")
    assert "sigma 3.0" in first["setting"]
    rows = table("gain", study, "--system", "1e5", "--horizon", 5)
    assert [row["input"] for row in rows] == ["'=SUM(A1)", NAMES["state_names"][1]]
    best = pl.optimal_gain(cart(horizon=5), pl.ColoredNoise())
    assert [row["gain"] for row in rows] == best.gain[0].tolist()
    assert rows[0]["note"] == "unstable loop"


def test_each_answer_has_the_numbers_of_its_json(study):
    def both(*arguments):
        return table(*arguments), json.loads(command(*arguments, "--json").stdout)

    rows, data = both("gain", study, "--learned")
    assert [row["learned"] for row in rows[2:]] == data["tight"]["gain"][0]
    assert [row["optimal"] for row in rows[2:]] == data["tight"]["optimal"]["gain"][0]
    rows, data = both("recommend", study)
    assert [row["scheme"] for row in rows[:4]] == ["best", "white", "pink", "ou"]
    assert (rows[0]["beta"], rows[0]["note"]) == (2, "edge of the range")
    assert rows[5]["sigma"] == data["tight"]["rivals"]["white"]["sigma"]
    rows, data = both("recommend", study, "--robust")
    assert min(row["efficiency"] for row in rows) == data["efficiency"]


def test_latex_escapes_names(study):
    lines = command("gain", study, "--latex", "--system", "1e5").stdout.splitlines()
    assert lines[0].startswith("% 1e5: s₀ = (0.5, 0.5), T = 30")
    assert lines[1] == r"\begin{tabular}{lllrrr}"
    assert lines[6].startswith(
        r'1e5 & {[}$\theta$] \& \$1 & 50\% "a\_b", \textbackslash{}input\{x\} & $'
    )
    assert r"\times 10^{-7}$" in command("cost", study, "--latex", "--sigma", 1e-4).stdout
    assert "Choose one" in str(command("cost", study, "--latex", "--csv", status=1).exception)


def test_latex_spells_numbers_that_are_not_finite():
    row = {"system": "cart", "setting": ""} | {k: float(k) for k in ("inf", "-inf", "nan")}
    assert as_latex([row]).splitlines()[5] == r"cart & $\infty$ & $-\infty$ & NaN \\"


def results(where, **changes):
    study = only(cost_grid=SMALL_SWEEP, recommendation=True) | changes
    return run_jobs(where, study).parent


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return results(tmp_path_factory.mktemp("old"))


def differences(old, new, *flags, status=1):
    found = json.loads(command("diff", old, new, "--json", *flags, status=status).stdout)
    return {(one["file"], one["kind"], one["name"]): one for one in found}


def test_diff_finds_nothing_between_two_runs(old, tmp_path):
    assert "Nothing differs" in command("diff", old, results(tmp_path) / "results").stdout


def test_diff_names_the_setting_and_measures_the_change(old, tmp_path):
    new, file = results(tmp_path, systems={"cart": CART | {"Q": [1, 1.001]}}), "cart/cost_grid.nc"
    found = differences(old, new)
    Q, cost = found[file, "setting", "Q"], found[file, "number", "cost"]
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
    found = differences(old, new)
    assert found.keys() == {
        ("cart/cost_grid.nc", "axis", "beta"),
        ("cart/cost_split.nc", "file", ""),
        ("cart/recommendation.nc", "setting", "episodes"),
    }
    assert found["cart/cost_grid.nc", "axis", "beta"]["new"] == "[0.0, 2.0, 3.0]"


def test_diff_of_another_plant_horizon_and_noise(old, tmp_path):
    systems = {"cart": {"random": {"states": 3, "actions": 2}}}
    new = results(tmp_path, systems=systems, horizon=9, noise={"length": 5})
    found = {(kind, name) for _, kind, name in differences(old, new)}
    assert {("axis", "state"), ("setting", "horizon"), ("setting", "noise.length")} <= found


def test_diff_matches_states_by_position(old, tmp_path):
    new = results(tmp_path, systems={"cart": CART | {"state_names": ["s2", "s1"]}})
    found = differences(old, new)
    assert {kind for file, kind, _ in found if file != "cart/problem.nc"} == {"axis"}
    assert found["cart/cost_grid.nc", "axis", "state"]["new"] == "[s2, s1]"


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
