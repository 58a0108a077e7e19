"""The examples in the README and the docs."""

import doctest
import re
import shlex

import pytest
from helpers import CART, ROOT, jobs_of, only, pinklqr, run_jobs, write_study
from scipy.io import savemat

import pinklqr as pl
from pinklqr.study import schema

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
