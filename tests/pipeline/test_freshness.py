"""What reruns, and what survives a fault. These start Snakemake itself."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import netCDF4
import psutil
import pytest
import xarray as xr
from helpers import (
    CART,
    ROOT,
    SMALL_SWEEP,
    only,
    pinklqr,
    python,
    rewritten,
    settings_of,
    write_study,
    written,
)

from pinklqr.io.results import atomically
from pinklqr.pipeline import folder, job

pytestmark = pytest.mark.workflow

STUDY = only(cost_grid=SMALL_SWEEP, cost_split=True)
GRID, SPLIT = "results/cart/cost_grid.nc", "results/cart/cost_split.nc"
FIG4, FIG6 = (
    {f"figures/{name}.{kind}" for kind in ("png", "pdf")}
    for name in ("fig4_expected_cost", "fig6_cost_split")
)
EVERYTHING = {"results/cart/problem.nc", GRID, SPLIT} | FIG4 | FIG6


def run(out, study=STUDY, *flags, **options):
    return pinklqr("run", write_study(out.parent, study), "--out", out, *flags, **options)


def snapshot(out):
    """Every file but Snakemake's own."""
    files = (p for p in out.rglob("*") if p.is_file() and ".snakemake" not in p.parts)
    return {path: path.stat().st_mtime_ns for path in files}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "out"
    run(out)
    return out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


@pytest.fixture
def copied(finished, tmp_path):
    """Without .snakemake/, and with times on disk that say the wrong thing."""
    out = shutil.copytree(finished, tmp_path / "out", ignore=shutil.ignore_patterns(".*"))
    for path in out.glob("figures/*"):
        os.utime(path, (time.time() - 3600,) * 2)
    return out


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"seed": 1}, {"spectra", "noise", "trajectories"}),
        ({"noise": {"sigma": 0.5}}, {"noise", "trajectories", "cost_split"}),
        ({"noise": {"beta": 2}}, {"cost_split"}),
        ({"trajectories": {"paths": 5}}, {"trajectories"}),
        ({"cost_grid": {"horizon": 31}}, {"cost_grid"}),
        ({"gain_grid": {"jobs": 3}, "horizon": 30}, set()),
        ({"systems": {"cart": CART | {"K": [1, 3]}}}, {"trajectories", "cost_grid", "cost_split"}),
        ({"systems": {"other": CART, "cart": CART}}, set()),
    ],
)
def test_a_setting_reaches_exactly_the_results_that_depend_on_it(tmp_path, change, expected):
    base = {"systems": {"cart": CART}}
    before, after = (settings_of(write_study(tmp_path, study)) for study in (base, base | change))
    assert {key[0] for key in before if before[key] != after[key]} - {"audit"} == expected


@pytest.mark.parametrize("where", ["out", "copied"])
def test_only_what_depends_on_a_changed_setting_reruns(request, where):
    out = request.getfixturevalue(where)
    before = written(out)
    assert "Nothing to be done" in run(out).stderr
    run(out, STUDY, "--config", "cost_split={horizon: 50}")
    assert rewritten(out, before) == {SPLIT} | FIG6
    assert xr.load_dataset(out / SPLIT).attrs["horizon"] == 50


def test_a_stale_file_put_back_is_noticed_though_snakemake_remembers_otherwise(out, finished):
    longer = STUDY | {"cost_split": {"horizon": 50}}
    run(out, longer)
    shutil.copy(finished / SPLIT, out / SPLIT)
    os.utime(out / SPLIT, (time.time() + 3600,) * 2)  # as from a machine whose clock is ahead
    assert SPLIT in run(out, longer, "--dry-run").stderr.split("do not use:")[1]
    run(out, longer)
    assert xr.load_dataset(out / SPLIT).attrs["horizon"] == 50


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("figures/costs.py", "the whole cost", "all of it", FIG4 | FIG6),
        ("experiments/costs.py", "Cost per step", "Cost of a step", {GRID, SPLIT} | FIG4 | FIG6),
        ("experiments/gains.py", "Best constant gain", "The best gain", set()),
        ("model/loop.py", '"cross": 2', '"cross": -1', EVERYTHING),
        ("linearisation/probing.py", "import numpy", "# A comment.\nimport numpy", set()),
        ("__init__.py", '__version__ = "', '__version__ = "9', EVERYTHING),
    ],
    ids=["plot", "experiment", "another subject", "mathematics", "tasks", "upgrade"],
)
def test_edited_code_reruns_what_it_made(copied, tmp_path, file, old, new, expected):
    package = shutil.copytree(ROOT / "src/pinklqr", tmp_path / "src/pinklqr")
    (package / file).write_text((package / file).read_text("utf-8").replace(old, new), "utf-8")
    before = written(copied)
    flags = ["-s", ROOT / "Snakefile", "-d", copied, "--configfile", write_study(tmp_path, STUDY)]
    python("-m", "snakemake", "--cores", "2", *flags, env={"PYTHONPATH": str(package.parent)})
    assert rewritten(copied, before) == expected


def test_outputs_that_no_longer_belong_are_named_and_nothing_foreign_is_lost(out):
    (out / "results/notes.txt").write_text("mine")
    (out / "figures/fig6_cost_split.png").write_text("also mine")
    (out / SPLIT).write_bytes((out / SPLIT).read_bytes()[:5000])
    said = run(out, only(cost_split=True)).stderr
    assert "No longer part of this study" in said
    assert all(f"\n  {path}\n" in said and (out / path).exists() for path in {GRID} | FIG4)
    assert "notes.txt" not in said
    assert (out / "results/notes.txt").read_text() == "mine"
    assert (out / "figures/fig6_cost_split.kept1.png").read_text() == "also mine"
    assert xr.load_dataset(out / SPLIT).sizes["t"] == 31


@pytest.mark.parametrize(("typo", "flags"), [({"horizn": 50}, []), ({}, ["--config", "horizn=50"])])
def test_a_refused_study_leaves_earlier_results_untouched(out, typo, flags):
    before = written(out)
    refused = run(out, STUDY | typo, *flags, check=False)
    assert refused.returncode == 1
    assert refused.stderr.startswith(f"Error: {out.parent}/study.yaml")
    assert refused.stderr.endswith(": horizn: unknown key. Did you mean horizon?\n")
    assert refused.stderr.count("\n") == 1
    assert written(out) == before


def test_a_corrupted_number_fails_the_run_and_the_table_stays(copied):
    study = STUDY | {"audit": {"episodes": 2000}}
    run(copied, study)
    with netCDF4.Dataset(copied / GRID, "r+") as stored:
        stored["cost"][2, 2] *= 1.5
    os.utime(copied / GRID, (0, 0))
    for _ in range(2):
        failed = run(copied, study, check=False)
        assert failed.returncode == 1
        assert f"{GRID}: cost at β = 2, σ = 1 against simulation" in failed.stderr
    assert "| FAIL |" in (copied / "results/audit.md").read_text("utf-8")
    assert not (copied / "results/audit_summary.txt").exists()


def test_a_killed_run_is_finished_by_the_same_command_and_a_second_run_waits(tmp_path):
    study = only(monte_carlo={"sweep": {"beta": [1]}, "episodes": 3 * 10**6, "jobs": 3})
    out = tmp_path / "out"
    command = [sys.executable, "-m", "pinklqr", "run", write_study(tmp_path, study), "--out", out]
    with subprocess.Popen(
        [*command, "-c1", "--verbose"], stderr=subprocess.PIPE, start_new_session=True
    ) as first:
        try:
            for line in first.stderr:
                if line.startswith(b"2 of 6 steps"):
                    break
            os.killpg(first.pid, signal.SIGSTOP)
            assert "Another run is using" in run(out, study, check=False).stderr
            before = snapshot(out)
            for flag in ("-n", "--list-rules", "--summary", "--dag"):
                assert "monte_carlo" in run(out, study, flag).stdout
            assert snapshot(out) == before
        finally:
            os.killpg(first.pid, signal.SIGKILL)
    assert len(list(out.glob(".pinklqr/parts/cart/*.nc"))) == 1
    assert list(written(out)) == ["results/cart/problem.nc"]
    assert "Running 3 jobs" in run(out, study, "-c1").stderr
    found = xr.load_dataset(out / "results/cart/monte_carlo.nc")
    assert abs(found["sample_mean"] - found["cost"]) < 4 * found["standard_error"]


@pytest.mark.parametrize(
    ("whole_run", "number", "cause"),
    [(True, signal.SIGTERM, "Stopped by SIGTERM"), (False, signal.SIGKILL, "killed by SIGKILL")],
)
def test_a_signal_is_named_as_the_cause(tmp_path, whole_run, number, cause):
    study = write_study(tmp_path, only(monte_carlo={"episodes": 10**7, "jobs": 1}))
    command = [sys.executable, "-m", "pinklqr", "run", study, "--out", tmp_path, "-c1", "--quiet"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as running:
        jobs = []
        while not jobs and running.poll() is None:
            time.sleep(0.05)
            with suppress(psutil.Error):
                started = psutil.Process(running.pid).children(recursive=True)
                jobs = [p for p in started if "results/cart/monte_carlo.nc" in p.cmdline()]
        if whole_run:
            os.killpg(running.pid, number)
        else:
            jobs[0].send_signal(number)
        said = running.communicate()[1].decode()
    assert cause in said
    assert "monte_carlo cart failed.\nIt was" in said
    assert ("when memory runs out" in said) == (number == signal.SIGKILL)


def test_a_full_disk_leaves_no_half_written_file(tmp_path):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    study, out = only(cost_split=True, trajectories=True), tmp_path / "out"
    failed = run(out, study, "--keep-going", check=False, preexec_fn=fill_up)
    assert failed.returncode == 1
    assert "Is the disk full?" in failed.stderr
    before = written(out)
    assert {path for path in before if path.startswith("results")} == {
        SPLIT,
        "results/cart/problem.nc",
    }
    run(out, study)
    assert SPLIT not in rewritten(out, before)
    assert xr.load_dataset(out / "results/cart/noise.nc").sizes["episode"] == 1000


def test_a_file_is_never_seen_half_written(tmp_path):
    target = tmp_path / "result.nc"
    target.write_text("old")
    abandoned = atomically(target)  # as a kill leaves it
    abandoned.__enter__().write_text("ha")
    assert target.read_text() == "old"
    with atomically(target) as partial:
        partial.write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]


def test_one_core_and_two_give_the_same_bytes(tmp_path):
    big = {"big": {"random": {"states": 40, "actions": 3}, "horizon": 10}}
    study = only(systems=big, monte_carlo={"episodes": 5000, "jobs": 2}, cost_split=True)
    for cores in "12":
        run(tmp_path / cores, study, "--cores", cores)
    for name in ("monte_carlo", "cost_split"):
        one, two = (tmp_path / cores / f"results/big/{name}.nc" for cores in "12")
        assert one.read_bytes() == two.read_bytes()


def test_a_changed_setting_is_snakemakes_own_reason(out):
    said = run(out, STUDY | {"cost_split": {"horizon": 50}}, "-n", "-p").stdout
    for words in ("Params have changed", "costs.CostSplit.run", '"horizon": 50', "problem.nc"):
        assert words in said
    assert "rule cost_grid" not in said


def test_splitting_finished_work_differently_reruns_nothing(tmp_path):
    run(tmp_path / "out", only(monte_carlo={"episodes": 100, "jobs": 2}))
    for jobs in (2, 1, 3):
        study = only(monte_carlo={"episodes": 100, "jobs": jobs})
        assert "Nothing to be done" in run(tmp_path / "out", study, "-n").stdout


def test_damaged_outputs_are_named_and_made_again(copied, finished):
    with (copied / GRID).open("r+b") as stream:
        stream.seek(2048)
        stream.write(bytes(512))
    cut = copied / "figures/fig6_cost_split.png"
    cut.write_bytes(cut.read_bytes()[:20_000])
    assert (
        f"Damaged, or not written by pinklqr:\n  figures/{cut.name}\n  {GRID}"
        in run(copied, STUDY, "-n").stderr
    )
    assert f"{GRID} is damaged" in run(copied).stderr
    for path in (GRID, cut.relative_to(copied)):
        assert (copied / path).read_bytes() == (finished / path).read_bytes()


def test_a_figure_of_altered_numbers_says_so_without_an_audit(copied):
    with netCDF4.Dataset(copied / SPLIT, "r+") as stored:
        stored["excess"][2] = 0
    assert f"Do not use: the numbers in {SPLIT}" in run(copied).stdout


def test_deleting_all_output_leaves_foreign_files_alone(out):
    (out / "figures/fig6_cost_split.png").write_text("mine")
    run(out, STUDY, "--delete-all-output")
    assert list(written(out)) == ["figures/fig6_cost_split.png"]


def test_a_job_left_over_from_another_run_publishes_nothing(out):
    other = [
        "--settings",
        '{"seed": 5}',
        "--output",
        out / SPLIT,
        "--wanted",
        out / ".pinklqr/wanted",
    ]
    before = written(out)
    with pytest.raises(ValueError, match="changed during the run"):
        job.main(["pinklqr.experiments.paths.Spectra.run", *map(str, other)])
    assert written(out) == before


def test_a_lock_that_cannot_be_taken_says_why(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.lockf", no_locks)
    with pytest.raises(ValueError, match=r"No locks available.*POSIX locks"):
        folder.lock(tmp_path / "state/lock")
    assert not folder.lock_caveat(tmp_path)
    mount = SimpleNamespace(mountpoint=str(tmp_path.resolve()), opts="rw,localflock")
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    assert "only runs on this node" in folder.lock_caveat(tmp_path)


def test_an_altered_input_is_not_built_upon(copied):
    with netCDF4.Dataset(copied / "results/cart/problem.nc", "r+") as stored:
        stored["R"][0, 0] = 5
    assert "problem.nc fail their checksum" in run(copied, check=False).stderr


def test_a_job_that_cannot_write_its_log_is_explained(tmp_path):
    """A limit on the size of files stands in for a full disk."""
    script = (
        "import resource; from snakemake_logger_plugin_pinklqr import _why_silent as why;"
        "print(why(['x'])); resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); print(why(['x']))"
    )
    said = python("-c", script, cwd=tmp_path).stdout.splitlines()
    assert said == ["It left no message.", "Its log could not be written: File too large."]
