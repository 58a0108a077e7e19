"""The workflow as a Snakemake user meets it: its rules, as a module, and what it prints."""

import os
import pty
import re
import subprocess
import sys

import pytest
import xarray as xr
from helpers import CART, FIGURES, ROOT, only, pinklqr, python, steps_of, write_study, written

from pinklqr.experiments._study import EXPERIMENTS, read_study
from pinklqr.pipeline.plan import Plan

pytestmark = pytest.mark.workflow

STUDY = only(cost_split=True)
PARENT = """
module lqr:
    snakefile: {snakefile!r}
    config: config["lqr"]
    prefix: "noise"

rule mine:
    input: "noise/figures/fig6_cost_split.png", "noise/results/cart/monte_carlo.nc"
    output: touch("done.txt")

use rule * from lqr as lqr_*

use rule cost_split from lqr as lqr_cost_split with:
    resources: mem_mb=1234
"""


def snakemake(where, *flags, **options):
    return python("-m", "snakemake", "-d", where, *flags, **options)


def test_every_experiment_and_figure_has_a_named_rule_with_a_docstring(tmp_path):
    listed = snakemake(tmp_path, "-s", ROOT / "Snakefile", "--list-rules").stdout
    for name in [*EXPERIMENTS, *FIGURES]:
        assert re.search(rf"^{name}\b\s*\(?\w", listed, re.MULTILINE), name
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".log"]


def test_lint_speaks_only_of_environments(tmp_path):
    said = snakemake(tmp_path, "-s", ROOT / "Snakefile", "--lint", check=False).stderr
    titles = set(re.findall(r"\* (.*):", said))
    assert titles == {"Specify a conda environment or container for each rule."}


def test_parsing_builds_no_system(tmp_path, monkeypatch):
    monkeypatch.setattr("pinklqr.experiments.problem.Build.build", lambda _: pytest.fail("built"))
    assert Plan(read_study([ROOT / "config/examples/beyond.yaml"]), "").jobs


def test_as_a_module_with_the_parents_config_and_a_prefix(tmp_path):
    (tmp_path / "Snakefile").write_text(PARENT.format(snakefile=str(ROOT / "Snakefile")))
    (tmp_path / "noise/figures").mkdir(parents=True)
    (tmp_path / "noise/figures/fig6_cost_split.pdf").write_text("mine")

    def run(horizon, *flags):
        study = STUDY | {"horizon": horizon, "monte_carlo": {"episodes": 100, "jobs": 2}}
        config = write_study(tmp_path, {"other": 1, "lqr": study})
        flags = "-s", tmp_path / "Snakefile", "--scheduler", "greedy", "-c2", *flags
        done = snakemake(tmp_path, *flags, "--configfile", config)
        return done.stdout + done.stderr

    run(20)
    assert (tmp_path / "done.txt").exists()
    assert xr.load_dataset(tmp_path / "noise/results/cart/cost_split.nc").attrs["horizon"] == 20
    assert (tmp_path / "noise/figures/fig6_cost_split.kept1.pdf").read_text() == "mine"
    assert "Nothing to be done" in run(20, "-n")
    (tmp_path / ".snakemake").rename(tmp_path / "forgotten")
    assert re.search(r"rule lqr_cost_split:[^$]*mem_mb=1234", run(21, "-n"))


def test_a_parent_may_move_an_output(tmp_path):
    moved = "use rule fig6_cost_split from lqr as lqr_fig6_cost_split with:\n"
    moved += '    output: "paper/figure2.png"\n'
    (tmp_path / "Snakefile").write_text(PARENT.format(snakefile=str(ROOT / "Snakefile")) + moved)
    flags = "-s", tmp_path / "Snakefile", "--configfile", write_study(tmp_path, {"lqr": STUDY})
    planned = snakemake(tmp_path, "paper/figure2.png", "-np", *flags).stdout
    assert "pinklqr.figures.costs.fig6_cost_split" in planned


def test_a_run_is_quiet_and_needs_no_home(tmp_path):
    (tmp_path / "a file").touch()
    homeless = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "a file/home"))
    done = pinklqr("run", write_study(tmp_path, STUDY), "--out", tmp_path, env=homeless)
    assert [line.split()[0] for line in (done.stdout + done.stderr).splitlines()] == [
        "Running",
        "Results",
        "Figures",
    ]
    assert len(written(tmp_path)) == 4


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "pinklqr",
        "run",
        write_study(tmp_path, STUDY),
        "--out",
        tmp_path,
    ]
    environment, said = os.environ | {"TERM": "xterm", "COLUMNS": "120"}, b""
    with subprocess.Popen(command, stderr=theirs, env=environment):
        os.close(theirs)
        while b"Figures are in" not in said:
            said += os.read(ours, 4096)
    os.close(ours)
    assert re.search(rb"1/3 jobs, about \d+ s left: cost_split cart", said)


def test_targets_by_the_path_that_one_sees(tmp_path):
    command = "run", write_study(tmp_path, STUDY), "--out", "out", "-n"
    assert (
        "rule cost_split"
        in pinklqr(*command, "out/figures/fig6_cost_split.png", cwd=tmp_path).stdout
    )
    said = pinklqr(*command, "figures/fig5_optimal_gain.png", cwd=tmp_path, check=False).stderr
    assert said.endswith("Switch on its section, gain_grid.\n")
    assert "Traceback" not in said


def test_what_needs_the_built_system_is_refused_before_any_job(tmp_path):
    stuck = {"stuck": {"G": [[2, 0], [0, 0.5]], "H": [0, 1]}, "cart": CART}
    refused = pinklqr(
        "run", write_study(tmp_path, STUDY | {"systems": stuck}), "--out", tmp_path, check=False
    )
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "not stabilisable" in refused.stderr
    assert not written(tmp_path)


def test_an_experiment_is_only_its_declaration(tmp_path, monkeypatch):
    """Outside its own module and the paper's claims, no source file names an experiment."""
    names = "|".join(EXPERIMENTS.keys() - {"problem", "noise", "coverage", "recommendation"})
    for folder in ("study", "pipeline", "io"):
        for path in (ROOT / "src/pinklqr" / folder).rglob("*.py"):
            assert not re.search(f'"({names})"', path.read_text("utf-8")), path
    systems = {"pendulum": {"gymnasium": "Pendulum-v1", "s0_cov": 1e-4, "horizon": 30}}
    systems["whole"] = {"gymnasium": "Pendulum-v1"}
    sections = {name: {"systems": ["pendulum"]} for name in FIGURES.values()}
    study = only(systems=systems, **sections | {"training": {"systems": ["whole"]}})
    monkeypatch.setattr("pinklqr.experiments.training._libraries", str)
    guide = {"demonstrations": [[0, 1], [1, 1]], "steps": 31, "tracking_gain": 1}
    study["spectra"] = study["robust_noise"] = study["audit"] = True
    study["guidance"] = {"systems": ["pendulum"], "guide": guide, "state_limits": [-1, 1]}
    every = steps_of(write_study(tmp_path, study))
    assert {work.rule for work in every.jobs} >= FIGURES.keys()
