"""The examples in the README and the docs."""

import doctest
import re
import shlex

import colorednoise
import numpy as np
import pink
import pytest
from helpers import CART, LQR, ROOT, cart, jobs_of, only, pinklqr, run_jobs, write_study
from scipy.io import savemat

import pinklqr as pl
from pinklqr.study import schema
from pinklqr.study.reading import read_study
from pinklqr.study.resolve import system_case

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("pycon")
def test_python_sessions(page):
    outcome = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pages_with("yaml")
def test_studies(page, tmp_path):
    savemat(tmp_path / "plant.mat", {"R": 1.0})
    for study in blocks(page, "yaml"):
        assert jobs_of(write_study(tmp_path, study))


def test_the_walk_through_prints_what_it_shows(tmp_path):
    page = ROOT / "docs/your-system.md"
    write_study(tmp_path, blocks(page, "yaml")[0])
    (session,) = blocks(page, "console")
    for step in session.split("$ pinklqr ")[1:]:
        command, printed = step.split("\n", 1)
        assert pinklqr(*shlex.split(command), cwd=tmp_path).stdout == printed


def test_the_script_that_recomputes_a_cell(tmp_path, monkeypatch):
    systems = {"double_integrator": CART | {"s0_mean": [0.5, 0.5]}}
    run_jobs(tmp_path, only(systems=systems, cost_grid=True))
    monkeypatch.chdir(tmp_path)
    (script,) = blocks(ROOT / "docs/results.md", "python")
    names = {}
    exec(script, names)
    assert names["cost"] == pytest.approx(13.6742134 + (51.18653947 - 13.6742134) / 4)


def test_every_key_and_function_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    keys = {key for model in vars(schema).values() for key in getattr(model, "model_fields", ())}
    names = keys | {name for name in pl.__all__ if name.islower() or name.endswith("Noise")}
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def table_rows(page, header):
    lines = (ROOT / page).read_text("utf-8").split(header)[1].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_the_calls_in_the_table_of_libraries_run():
    names = vars(pl) | vars(pink) | vars(colorednoise) | {"np": np}
    names |= {"m": 2, "s": 0.1, "b": 1, "L": 16, "v": -1, "k": 4, "P": 8, "f": 0.1}
    rows = table_rows("docs/schemes.md", "| where | theirs |")
    assert len(rows) == 10
    for _, theirs, ours, _ in rows:
        assert pl.noise_power(cart(), LQR, eval(ours.strip("`"), names)) > 0
        if "Process" in theirs or "powerlaw" in theirs:  # the others need PyTorch
            eval(theirs.strip("`"), names)


def test_the_best_colors_are_as_stated():
    study = read_study([ROOT / "config/examples/beyond.yaml"])
    rows = table_rows("docs/beyond.md", "| system | covering |")
    assert len(rows) == 8
    for system, of, *stated in rows:
        case = system_case(study, system)
        own, long = (
            pl.recommend(p, case.K, of=of) for p in (case.problem, case.problem.but(horizon=999))
        )
        found = [
            case.problem.horizon,
            own.beta,
            long.beta,
            *map(long.spread_ratio, long.margins.values()),
        ]
        assert found == pytest.approx(list(map(float, stated)), abs=0.0051)
