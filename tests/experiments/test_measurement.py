"""A task without a linear model, as a system of a study and on the command line."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray as xr
from helpers import (
    CART,
    LQR,
    cart,
    command,
    load,
    only,
    run_jobs,
    settings_of,
    steps_of,
    write_study,
)
from numpy.testing import assert_allclose
from tasks import LinearTask

import pinklqr as pl
from pinklqr.audit.verdicts import audit
from pinklqr.io.results import checksum

HOPPER = {"gymnasium": "Hopper-v5", "horizon": 60}
POLE = {"gymnasium": "InvertedPendulum-v5", "policy": "balance.npz", "horizon": 40}
GRID = {"sweep": {"beta": [0, 2], "sigma": [0.05, 0.3]}, "episodes": 32}


def balance(where, factor=1):
    K = pl.lqr_gain(pl.GymTask("InvertedPendulum-v5", Q=1, R=1).problem)
    np.savez(where / "balance.npz", weights=-factor * K)


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    balance(where := tmp_path_factory.mktemp("measured"))
    systems = {"hopper": HOPPER, "pole": POLE, "cart": CART}
    return run_jobs(where, only(systems=systems, measurement=GRID, cost_split=True, audit=True))


def test_tasks_are_measured_beside_a_linear_system_and_pass_the_audit(measured):
    files = {path.relative_to(measured).as_posix() for path in measured.glob("*/*.nc")}
    linear = {"cart/problem.nc", "cart/cost_split.nc"}
    assert files == {"hopper/measurement.nc", "pole/measurement.nc", *linear}
    assert set(load(measured, "audit")["verdict"].values) == {"pass"}
    pole = load(measured, "pole/measurement")
    assert "measured under linear weights of balance.npz, T = 40" in pole.attrs["setting"]
    assert pole["noise_free_returns"].min() == 41 > pole["no_policy_returns"].mean()
    assert pole["termination_rate"].sel(sigma=0.3).min() > 0


def test_the_split_changes_nothing(measured, tmp_path):
    balance(tmp_path)
    study = only(systems={"pole": POLE}, measurement=GRID | {"jobs": 3})
    split = load(run_jobs(tmp_path, study, threads=2), "pole/measurement")
    xr.testing.assert_equal(split, load(measured, "pole/measurement"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.assign_coords(sigma=d["sigma"] / 5), "returns at"),
        (lambda d: d.assign(loss=1.01 * d["loss"]), "loss against its samples"),
        (
            lambda d: d.assign(
                coverage=d["coverage"] + 30, coverage_groups=d["coverage_groups"] + 30
            ),
            "coverage at",
        ),
    ],
)
def test_the_audit_sees_a_wrong_result(measured, change, words):
    wrong = change(load(measured, "pole/measurement"))
    table = audit({"x": wrong.assign_attrs(checksum=checksum(wrong))}, 0)
    assert any(words in check for check in table["check"].values[table["verdict"] == "FAIL"])


def test_on_a_linear_task_the_mean_stays_put_and_the_loss_is_the_exact_one():
    problem = cart(s0_cov=0.1, action_scale=50)
    sweep = {"beta": [1], "sigma": [0.01, 0.02]}
    grid = pl.run("measurement", LinearTask(problem), policy=-LQR, sweep=sweep, episodes=1024)
    small, large = (grid.isel(beta=0, sigma=i) for i in (0, 1))
    noise = pl.ColoredNoise(1, 0.02)
    assert (
        abs(large["loss"] - pl.expected_cost(problem, LQR, noise).excess) < 4 * large["loss_error"]
    )
    assert_allclose(large["mean_path"], pl.expected_trajectory(problem, LQR, noise)[:31], atol=0.1)
    assert_allclose(large["path_std"], 2 * small["path_std"])
    assert (large["mean_shift"] <= 0.1 * large["path_std"]).all()
    # Both measures agree on Gaussian observations: entropy is half the log-determinant.
    gained = large[["entropy", "coverage"]] - small
    assert gained["entropy"].item() == pytest.approx(gained["coverage"].item() / 2, abs=0.15)


def test_experiments_that_need_a_model_skip_a_task_and_say_why(tmp_path):
    study = {"systems": {"hopper": HOPPER}, "robust_noise": True, "reality_check": True}
    plan = steps_of(write_study(tmp_path, study))
    assert {job.rule for job in plan.results} == {"spectra", "measurement"}
    (notice,) = plan.notices()
    for words in ("hopper has no linear model", "gain_grid", "robust_noise", "Contacts"):
        assert words in notice


def test_a_task_with_a_model_is_measured_only_if_asked(tmp_path):
    systems = {"double": {"gymnasium": "InvertedDoublePendulum-v5", "horizon": 20}}
    for section, rules in (
        ({}, {"problem", "cost_split"}),
        ({"measurement": True}, {"problem", "cost_split", "measurement"}),
    ):
        study = write_study(tmp_path, only(systems=systems, cost_split=True) | section)
        assert {job.rule for job in steps_of(study).results} == rules


def test_other_weights_in_the_same_file_are_another_setting(tmp_path):
    study, settings = write_study(tmp_path, only(systems={"pole": POLE})), set()
    for factor in (1, 2, 1):
        balance(tmp_path, factor)
        settings.add(settings_of(study)["measurement", "pole"])
    assert len(settings) == 2


@pytest.mark.parametrize(
    ("system", "sections", "words"),
    [
        (HOPPER | {"policy": "model.ZIP"}, {}, "a study never runs code"),
        (HOPPER | {"policy": {"file": "a.npz", "digest": "0"}}, {}, "belongs elsewhere"),
        (HOPPER | {"policy": "missing.npz"}, {}, "is not a file"),
        (HOPPER | {"policy": "a.npz", "Q": 1}, {}, "Drop Q"),
        (CART | {"policy": "a.npz"}, {}, "policy is for a task"),
        (HOPPER | {"Q": 1, "R": 1}, {}, "Contacts.* To measure the task instead, drop Q, R"),
        (HOPPER, {"measurement": False, "cost_split": True}, "no linear model.* measurement on"),
        (HOPPER, {"measurement": {"sweep": {"sigma": [0, 1]}}}, "Drop sigma 0"),
        (HOPPER, {"noise": {"kind": "parameter"}}, "must be additive"),
        (CART, {"measurement": True}, "needs a real environment"),
        ({"gymnasium": "CartPole-v1"}, {}, "found Discrete"),
    ],
)
def test_refusals(tmp_path, system, sections, words):
    with pytest.raises(ValueError, match=words):
        steps_of(write_study(tmp_path, only(systems={"x": system}, **sections)))


def test_the_command_takes_a_name_and_shows_a_sparse_goal():
    name, flags = "MountainCarContinuous-v0", ["--sigma", 0.5, "--episodes", 32, "--cores", 1]
    printed = command("recommend", name, *flags, "--verbose").stdout.splitlines()
    assert printed[2].startswith(f"{name}, measured without a policy, T = 998;")
    answer = json.loads(command("recommend", name, *flags, "--json").stdout)[name]
    white, _, pink, *_ = answer["colors"]
    assert white["best_returns"][0] < 0 < 70 < pink["best_returns"][2]
    assert f"{pink['best_returns'][0]:.3g}" in printed[6]
    noise = eval(answer["explore_with"].removeprefix("pl.explore_with(model, ")[:-1])
    assert noise == pl.ColoredNoise(answer["beta"], 0.5, length=999)


@pytest.mark.slow
def test_each_answer_of_a_study_says_whether_it_is_measured_and_for_which_policy(tmp_path):
    balance(tmp_path)
    systems = {"cart": CART, "pole": POLE, "hopper": HOPPER}
    study = write_study(
        tmp_path, {"systems": systems, "recommendation": {"budget": "30%", "episodes": 64}}
    )
    done = command("recommend", study, "--json")
    answers = json.loads(done.stdout)
    assert [answer["measured"] for answer in answers.values()] == [False, True, True]
    assert [answers[name]["policy"] for name in ("pole", "hopper")] == [
        "linear weights of balance.npz",
        "none",
    ]
    fresh = answers["pole"]["confirmation"]
    assert (
        fresh["loss"]["upper_bound"]
        <= fresh["loss"]["allowed"]
        == 0.3 * fresh["gain_over_no_policy"]
    )
    assert "hopper is measured. It has no linear model" in done.stderr
    assert "fresh episodes it loses" in command("recommend", study, "--system", "pole").stdout
    assert command("recommend", study, "--csv").stdout.count('"measured') == 5 + 3
    costs = command("cost", study, "--json")
    assert json.loads(costs.stdout).keys() == {"cart"}
    assert costs.stderr.count("Skipped") == 2


@pytest.mark.workflow
def test_an_interrupt_ends_the_workers_without_a_traceback(request):
    words = ["recommend", "HalfCheetah-v5", "--episodes", "100000", "--cores", "2"]
    process = subprocess.Popen(
        [sys.executable, "-m", "pinklqr", *words],
        stderr=subprocess.PIPE,
        # A shell that runs the tests in the background has them ignore interrupts.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    request.addfinalizer(process.kill)
    while len(workers := psutil.Process(process.pid).children()) < 3:  # with their tracker
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert not psutil.wait_procs(workers, timeout=60)[1]
