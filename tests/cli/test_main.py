import json
import sys

import numpy as np
import pytest
import xarray as xr
from helpers import (
    CART,
    ROOT,
    SMALL_SWEEP,
    case_of,
    command,
    only,
    pinklqr,
    python,
    steps_of,
    write_study,
)
from snakemake.cli import get_argument_parser

import pinklqr as pl
from pinklqr.cli import launch
from pinklqr.cli.launch import PAPER, split_arguments

STUDY = {"systems": {"cart": CART | {"s0_mean": [0.5, 0.5], "horizon": 5, "noise": {"beta": 0}}}}


def test_cost_with_flags_that_beat_the_study(tmp_path):
    command = ["cost", write_study(tmp_path, STUDY), "--beta", 1, "--sigma", 0.5, "--horizon", 30]
    found = json.loads(pinklqr(*command, "--json").stdout)["cart"]
    assert found["noise_free"] == pytest.approx(13.6742134)
    assert found["excess"] == pytest.approx((51.18653947 - 13.6742134) / 4)
    assert found["total"] == pytest.approx(found["noise_free"] + found["excess"])
    table = pinklqr(*command).stdout
    assert "cart: LQR gain, s₀ = (0.5, 0.5), T = 30" in table
    assert "23.052295" in table


def test_answers_are_utf8_in_any_locale(tmp_path):
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    assert "s₀" in pinklqr("cost", write_study(tmp_path, STUDY), "--csv", env=ascii_only).stdout


def test_gain_marks_an_unstable_optimum(tmp_path):
    path = write_study(tmp_path, {"systems": {"cart": CART | {"s0_mean": 0}}})
    assert "The horizon is too short" in pinklqr("gain", path).stdout
    found = json.loads(pinklqr("gain", path, "--json").stdout)["cart"]
    assert found["gain"][0] == pytest.approx([-1.629, 6.267], abs=1e-3)
    assert (found["converged"], found["stable"]) == (True, False)


def test_an_estimate_is_never_printed_as_the_expected_cost(tmp_path):
    study = {"systems": {"big": {"random": {"states": 9}}}, "noise": {"kind": "parameter"}}
    table = pinklqr("cost", write_study(tmp_path, study), "--sigma", 0.01).stdout
    assert "ESTIMATE" in table
    assert "expected cost" not in table
    refused = pinklqr("cost", tmp_path / "study.yaml", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "cannot be trusted" in refused.stderr


def test_every_answer_says_when_its_loop_is_not_stable(tmp_path):
    systems = {
        "wrong sign": CART | {"K": [-0.917, -1.636]},
        "discounted": {"G": 1.2, "H": 1, "R": 100, "discount": 0.5, "noise": {"sigma": 0.01}},
        "floating": CART | {"Q": [0, 1]},
    }
    path = write_study(tmp_path, {"systems": systems})
    for name in ("cost", "recommend"):
        said = command(name, path)
        assert (said.stdout.count("UNSTABLE"), said.stdout.count("marginal"), said.stderr) == (
            2,
            1,
            "",
        )
        found = json.loads(command(name, path, "--json").stdout).values()
        assert [answer["stability"] for answer in found] == ["unstable", "unstable", "marginal"]
    said = command("gain", path, "--system", "discounted").stdout
    assert "The discount" in said
    assert "horizon" not in said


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


def test_a_missing_argument_and_the_schema():
    assert "Missing argument" in pinklqr("cost", check=False).stderr
    assert "systems" in json.loads(pinklqr("schema").stdout)["properties"]


@pytest.mark.workflow
def test_a_large_plant_in_a_file_runs(tmp_path):
    G, H = pl.random_plant(500, 2)
    np.savez(tmp_path / "plant.npz", G=0.9 * G, H=H)
    plant = {key: {"file": "plant.npz"} for key in "GH"} | {"K": np.zeros((2, 500)).tolist()}
    study = only(systems={"large": plant}, horizon=2, cost_split=True)
    pinklqr("run", write_study(tmp_path, study), "--out", tmp_path, "results/large/cost_split.nc")
    assert (xr.load_dataset(tmp_path / "results/large/cost_split.nc")["G"] == 0.9 * G).all()


def test_init_then_recommend(tmp_path):
    pinklqr("init", cwd=tmp_path)
    assert "already exists" in pinklqr("init", cwd=tmp_path, check=False).stderr
    said = pinklqr("recommend", "study.yaml", "--budget", "5%", cwd=tmp_path).stdout
    for words in ("edge of the range", "ColoredActionNoise(beta=[2.0]", "not a promise"):
        assert words in said
    found = pinklqr("recommend", "study.yaml", "--budget", "3", "--json", cwd=tmp_path).stdout
    assert json.loads(found)["cart"]["extra_cost"] == 3


@pytest.mark.parametrize(
    "arguments",
    [
        ["cost", "absent.yaml"],
        ["gain", "study.yaml", "--horizon", "1e12"],
        ["cost", "study.yaml", "--system", "x"],
    ],
)
def test_a_refusal_is_one_line(tmp_path, arguments):
    write_study(tmp_path, STUDY)
    refused = pinklqr(*arguments, cwd=tmp_path, check=False)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
    assert arguments[1] in refused.stderr


def test_the_study_is_found_among_snakemakes_flags():
    assert split_arguments(["--cores", "2"]) == (PAPER, ["--cores", "2"])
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


def test_jobs_and_resources_follow_the_size_of_the_work(tmp_path):
    small = steps_of(write_study(tmp_path, STUDY)).work
    assert len(small) == 15
    assert all(work.size.is_trivial for work in small)
    sweep = {"sweep": {name: {"start": 0, "stop": 2, "num": 601} for name in ("beta", "sigma")}}
    robot = {"robot": {"random": {"states": 26, "actions": 6}, "horizon": 1000}}
    large = steps_of(write_study(tmp_path, only(systems=robot, gain_grid=sweep))).work
    parts = [work for work in large if work.part]
    assert len(parts) == 200
    assert all(work.size.threads > 1 and not work.size.is_trivial for work in parts)


def test_a_running_buffers_offsets_count_towards_the_run_time(tmp_path):
    def seconds(run_on):
        noise = {"length": 1024, "run_on": run_on}
        spread = {"episodes": 2, "horizon": 1000, "schemes": {"pink": noise}}
        robot = {"robot": {"random": {"states": 12, "actions": 4}}}
        study = write_study(tmp_path, only(systems=robot, spread=spread))
        return case_of(study, "robot", "spread").size().seconds

    assert seconds(True) > 2 * seconds(False)
