"""Starting the workflow: the study, flags, profiles and reports."""

import sys

import numpy as np
import pytest
import xarray as xr
from helpers import (
    CART,
    ROOT,
    SMALL_SWEEP,
    only,
    pinklqr,
    python,
    write_study,
)
from snakemake.cli import get_argument_parser

import pinklqr as pl
from pinklqr.cli import launch
from pinklqr.cli.launch import PAPER, split_arguments

STUDY = {"systems": {"cart": CART | {"s0_mean": [0.5, 0.5], "horizon": 5, "noise": {"beta": 0}}}}


@pytest.mark.parametrize("by_variable", [False, True])
def test_the_users_profile_beats_ours(tmp_path, monkeypatch, by_variable):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.yaml").write_text("jobs: 7\nretries: 5\n")
    monkeypatch.setattr(launch, "find_spec", lambda name: True)
    monkeypatch.setattr(sys, "executable", "python")
    flags = [] if by_variable else ["--profile", str(tmp_path / "mine")]
    if by_variable:
        monkeypatch.setenv("SNAKEMAKE_PROFILE", str(tmp_path / "mine"))
    command = launch.snakemake_command(write_study(tmp_path, STUDY), tmp_path, flags, True, True)
    profiles = get_argument_parser().parse_args(command[4:]).profile
    parsed, _ = get_argument_parser(profiles).parse_known_args(["--executor", "local"])
    assert (int(parsed.jobs), parsed.retries, parsed.latency_wait) == (7, 5, 60)


@pytest.mark.workflow
def test_a_large_plant_in_a_file_runs(tmp_path):
    G, H = pl.random_plant(500, 2)
    np.savez(tmp_path / "plant.npz", G=0.9 * G, H=H)
    plant = {key: {"file": "plant.npz"} for key in "GH"} | {"K": np.zeros((2, 500)).tolist()}
    study = only(systems={"large": plant}, horizon=2, cost_split=True)
    pinklqr("run", write_study(tmp_path, study), "--out", tmp_path, "results/large/cost_split.nc")
    assert (xr.load_dataset(tmp_path / "results/large/cost_split.nc")["G"] == 0.9 * G).all()


def test_the_study_is_found_among_snakemakes_flags():
    assert split_arguments(["--cores", "2"]) == (PAPER, ["--cores", "2"])
    for target in ("figures/fig5_optimal_gain.png", "out/results/random/cost_grid.nc"):
        assert split_arguments([target]) == (PAPER, [target])
    assert str(split_arguments(["figures/study.yaml"])[0]) == "figures/study.yaml"
    study, flags = split_arguments(["--profile", "p.yaml", "-n", "a=1.yaml"])
    assert (study.name, flags) == ("a=1.yaml", ["--profile", "p.yaml", "-n"])


@pytest.mark.workflow
def test_awkward_paths_and_names_and_a_report(tmp_path):
    home = tmp_path / "my {odd} folder; $HOME"
    home.mkdir()
    study = only(systems={"Büro cart": CART}, cost_grid=SMALL_SWEEP, audit={"episodes": 2000})
    write_study(home, study)
    (home / "o u t").mkdir()
    (home / "o u t/report.html").write_text("mine")
    for _ in range(2):
        said = pinklqr("report", "study.yaml", "--out", "o u t", cwd=home).stderr
    assert [path.read_text() for path in home.glob("o u t/report.kept*")] == ["mine"]
    assert f"Figures are in {home}/o u t/figures" in said
    assert (home / "o u t/results/Büro cart/cost_grid.nc").exists()
    report = (home / "o u t/report.html").read_text("utf-8")
    for words in ("fig4_expected_cost.png", "audit.html", "Riccati", "data:image/png", "episodes"):
        assert words in report
    warning = "<strong>Do not use this report"
    assert warning not in report
    changed = ["--config", "horizon=31", "--report", "stale.html"]
    pinklqr("run", "study.yaml", "--out", "o u t", *changed, cwd=home)
    assert warning in (home / "o u t/stale.html").read_text("utf-8")


@pytest.mark.workflow
def test_a_study_stands_alone_under_plain_snakemake(tmp_path):
    flags = ["-s", ROOT / "Snakefile", "-d", tmp_path, "--dry-run", "--configfile"]
    planned = python("-m", "snakemake", *flags, write_study(tmp_path, STUDY)).stdout
    assert "results/cart/gain_grid.nc" in planned
    assert "double_integrator" not in planned
    refused = python("-m", "snakemake", *flags, write_study(tmp_path, "systems: {}"), check=False)
    assert refused.returncode == 1
    assert "Traceback" not in refused.stderr
    assert "study.yaml: systems:" in refused.stderr
