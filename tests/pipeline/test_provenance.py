"""Which code counts towards a job's stamp."""

import shutil
import sys
from pathlib import Path

import pytest
from helpers import CART, ROOT, SMALL_SWEEP, only, python, run_jobs

from pinklqr.pipeline import job, provenance
from pinklqr.pipeline.provenance import PACKAGE, code_files

FINGERPRINTS = """
from pinklqr.pipeline.provenance import fingerprint
for function, settings in {!r}:
    print(fingerprint("pinklqr." + function, settings))
"""
JOBS = {
    "spectra": ("experiments.paths.Spectra.run", "{}"),
    "noise": ("experiments.paths.Draws.run", "{}"),
    "figure": ("figures.paths.fig1_noise_sequences", "{}"),
    "matrices": ("experiments.problem.Build.run", '{"G": 1}'),
    "task": ("experiments.problem.Build.run", '{"gymnasium": "Pendulum-v1"}'),
}


def test_the_code_of_tasks_counts_only_for_tasks(tmp_path):
    package = shutil.copytree(ROOT / "src/pinklqr", tmp_path / "pinklqr")

    def fingerprints():
        code = FINGERPRINTS.format(list(JOBS.values()))
        return python("-c", code, env={"PYTHONPATH": str(tmp_path)}).stdout.split()

    before = fingerprints()
    of_tasks = [path for name in provenance.TASKS for path in package.glob(f"{name}/**/*.py")]
    for path in of_tasks:
        path.write_bytes(path.read_bytes() + b"# a comment\n")
    pairs = zip(JOBS, before, fingerprints(), strict=True)
    assert [name for name, old, new in pairs if old != new] == ["task"]
    assert code_files("pinklqr.experiments.problem.Build.run", True) > {
        PACKAGE / path.relative_to(package) for path in of_tasks
    }


@pytest.mark.parametrize(
    "statement",
    [
        "from .used import f",
        "from . import used",
        "from ..layer.used import *",
        "from .. import f",
        "import os, pinklqr.layer.used as u",
        "import pinklqr",
        "from pinklqr import f",
        "from pinklqr.layer import \\\n    used",
        "from pinklqr.layer import (  # (a remark)\n    used,\n)",
        "def g():\n    try: pass\n    except OSError: from .used import f",
    ],
)
def test_every_way_to_import_a_module_is_followed(tmp_path, monkeypatch, statement):
    package = tmp_path / "pinklqr"
    sources = {"layer/user.py": statement, "__init__.py": "from pinklqr.layer.used import f"}
    for name in (*sources, "layer/used.py", "layer/unused.py", provenance.RUNNING):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(sources.get(name, ""))
    monkeypatch.setattr(provenance, "PACKAGE", package)
    found = {path.name for path in code_files("pinklqr.layer.user.run", False)}
    assert found & {"used.py", "unused.py"} == {"used.py"}


def test_the_commands_text_counts_for_no_result_but_the_stored_line_does():
    files = code_files("pinklqr.experiments.choosing.Recommend.run", False)
    assert files & {*PACKAGE.glob("answers/*.py")} == {PACKAGE / "answers/line.py"}


def test_all_code_that_a_job_calls_counts_towards_its_stamp(tmp_path, monkeypatch):
    """The profiler sees what really runs, whatever the imports say."""
    run, called = job.main, {}

    def profiled(arguments):
        files = called[arguments[0]] = set()

        def note(frame, event, _):
            if event == "call" and frame.f_code.co_name != "<module>":
                files.add(frame.f_code.co_filename)

        sys.setprofile(note)
        try:
            run(arguments)
        finally:
            sys.setprofile(None)

    monkeypatch.setattr(job, "main", profiled)
    sections = dict.fromkeys(["cost_split", "recommendation"], True) | {"spectra": {"draws": 10}}
    sections |= {"cost_grid": SMALL_SWEEP, "trajectories": {"episodes": 10, "paths": 2}}
    run_jobs(tmp_path, only(systems={"cart": CART | {"horizon": 5}}, **sections))
    assert len(called) == 7
    for function, files in called.items():
        ours = {Path(file) for file in files if Path(file).is_relative_to(PACKAGE)}
        unseen = ours - code_files(function, False)
        assert {path.name for path in unseen} <= {"provenance.py", "_sizes.py"}, function
