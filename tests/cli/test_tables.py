"""Quick answers as CSV and LaTeX."""

import csv
import json

import pytest
from helpers import CART, LQR, cart, command, write_study

import pinklqr as pl
from pinklqr.answers.tables import as_latex

NAMES = {"state_names": ["=SUM(A1)", '50% "a_b", \\input{x}'], "action_names": ["[θ] & $1"]}


@pytest.fixture
def study(tmp_path):
    systems = {
        "1e5": CART | NAMES | {"s0_mean": [0.5, 0.5]},
        "tight": CART | {"s0_cov": 1, "action_limits": [-5, 5]},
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
    rows, data = both("recommend", study, "--horizon", 30)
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
