"""The examples in the README and the docs."""

import doctest
import re
import shlex
import shutil

import colorednoise
import numpy as np
import pink
import pytest
from helpers import (
    CART,
    LQR,
    ROOT,
    blocks,
    cart,
    command,
    only,
    pinklqr,
    run_jobs,
    steps_of,
    table_rows,
    write_study,
)
from ruamel.yaml import YAML
from scipy.io import savemat

import pinklqr as pl

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
    savemat(tmp_path / "plant.mat", {"A": [[0, 1], [0, 0]], "B": [[0], [1]], "R": 1.0})
    for study in blocks(page, "yaml"):
        assert steps_of(write_study(tmp_path, study))


@pytest.mark.slow
@pages_with("console")
def test_commands_print_what_is_shown(page, tmp_path):
    for study in blocks(page, "yaml")[:1]:
        write_study(tmp_path, study)
    shutil.copytree(ROOT / "config", tmp_path / "config")
    (session,) = blocks(page, "console")
    for step in session.split("$ pinklqr ")[1:]:
        words, printed = step.split("\n", 1)
        assert pinklqr(*shlex.split(words), cwd=tmp_path).stdout == printed


def test_the_script_that_recomputes_a_cell(tmp_path, monkeypatch):
    systems = {"double_integrator": CART | {"s0_mean": [0.5, 0.5]}}
    run_jobs(tmp_path, only(systems=systems, cost_grid=True, gain_grid=True))
    monkeypatch.chdir(tmp_path)
    (script,) = blocks(ROOT / "docs/results.md", "python")
    names = {}
    exec(script, names)
    assert names["cost"] == pytest.approx(13.6742134 + (51.18653947 - 13.6742134) / 4)
    for file in ("cost_grid.nc", "gain_grid.nc"):
        exec(script.replace("cost_grid.nc", file), names)
        assert names["cost"] == pytest.approx(names["stored"]["cost"].item(), rel=1e-9)


def test_the_readme_trains_with_the_line_that_it_prints():
    (session,), (script,) = (blocks(PAGES[0], language) for language in ("console", "python"))
    assert session.splitlines()[-1] in script.splitlines()


def test_the_matlab_study_takes_discrete_matrices_too(tmp_path):
    (study,) = blocks(ROOT / "docs/hardware.md", "yaml")
    discrete = re.sub(r"# ([GH]:)", r"\1", study.replace("continuous:", "#"))
    answers = []
    for text, A, B in (
        (study, [[0, 1], [0, 0]], [[0], [1]]),
        (discrete, [[1, 0.02], [0, 1]], [[0.0002], [0.02]]),
    ):
        savemat(tmp_path / "plant.mat", {"A": A, "B": B})
        answers.append(command("recommend", write_study(tmp_path, text)).stdout)
    assert answers[0] == answers[1]
    assert "delay" in answers[0]


@pytest.mark.workflow
def test_figure_5_at_another_horizon(tmp_path, monkeypatch):
    page, names = ROOT / "docs/paper.md", {}
    pinklqr(*shlex.split(blocks(page, "sh")[0].split("pinklqr ")[1]), cwd=tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(blocks(page, "python")[0], names)
    exec(blocks(page, "console")[0].splitlines()[-1], names)
    np.testing.assert_allclose(names["point"]["gain"], names["K"], rtol=1e-6)
    assert (tmp_path / "runs/T100/figures/fig5_optimal_gain.png").exists()


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md", "results/README.md"])
def test_links_outside_the_site_lead_somewhere(name):
    page = ROOT / name
    for path, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.workflow
def test_the_experiment_in_the_developers_guide_runs(tmp_path):
    for name in ("src", "workflow", "profiles"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    page = ROOT / "docs/development.md"
    paths = re.findall(r"`(src/pinklqr/[\w/]+.py)`", page.read_text("utf-8"))
    for path, code in zip(paths, blocks(page, "python"), strict=True):
        (tmp_path / path).write_text(code, "utf-8")
    with (tmp_path / "workflow/rules/beyond.smk").open("a", encoding="utf-8") as rules:
        rules.write(f"\n\n{blocks(page, 'snakemake')[0]}")
    study = write_study(tmp_path, only(state_spread={"part": "noise"}, audit=True))
    said = pinklqr("run", study, "--out", tmp_path, env={"PYTHONPATH": str(tmp_path / "src")})
    assert "5 checks passed, 0 failed" in said.stderr
    assert (tmp_path / "figures/spread_over_time.png").exists()


def test_the_calls_in_the_table_of_libraries_run():
    names = vars(pl) | vars(pink) | vars(colorednoise) | {"np": np}
    names |= {"m": 2, "s": 0.1, "b": 1, "L": 16, "v": -1, "k": 4, "P": 8, "f": 0.1}
    rows = table_rows("docs/training.md", "| where | theirs |")
    assert len(rows) == 10
    for _, theirs, ours, _ in rows:
        assert pl.noise_power(cart(), LQR, eval(ours.strip("`"), names)) > 0
        if "Process" in theirs or "powerlaw" in theirs:  # the others need PyTorch
            eval(theirs.strip("`"), names)


def test_the_citation_is_for_this_version():
    assert YAML(typ="safe").load(ROOT / "CITATION.cff")["version"] == pl.__version__


@pytest.mark.parametrize("page", ["mathematics.md", "development.md"])
def test_the_files_that_a_page_names_exist(page):
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / page).read_text("utf-8"))
    files = [
        f"/{path.as_posix()}" for top in ("src", "tests") for path in (ROOT / top).rglob("*.py")
    ]
    missing = [name for name in names if not any(file.endswith(f"/{name}") for file in files)]
    worked_example = {"states.py"}
    assert {name.rpartition("/")[2] for name in missing} <= worked_example


def test_the_table_for_a_robot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs/own-loop.md", "python")[-1], {})
    assert len(np.unique(np.loadtxt("noise.csv"))) == 200
