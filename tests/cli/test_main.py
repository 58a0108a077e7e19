"""The quick commands, as text and JSON."""

import json

import pytest
from helpers import (
    CART,
    LQR,
    command,
    pinklqr,
    python,
    write_study,
)

import pinklqr as pl
from pinklqr.cli.main import parser

STUDY = {"systems": {"cart": CART | {"s0_mean": [0.5, 0.5], "horizon": 5, "noise": {"beta": 0}}}}


def test_cost_with_flags_that_beat_the_study(tmp_path):
    command = ["cost", write_study(tmp_path, STUDY), "--beta", 1, "--sigma", 0.5, "--horizon", 30]
    answer = json.loads(pinklqr(*command, "--json").stdout)["cart"]
    assert answer["noise_free"] == pytest.approx(13.6742134)
    assert answer["excess"] == pytest.approx((51.18653947 - 13.6742134) / 4)
    assert answer["total"] == pytest.approx(answer["noise_free"] + answer["excess"])
    table = pinklqr(*command, "--verbose").stdout
    assert "model: LQR gain, s₀ = (0.5, 0.5), T = 30" in table
    assert "23.052295" in table


def test_answers_are_utf8_in_any_locale(tmp_path):
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    assert "s₀" in pinklqr("cost", write_study(tmp_path, STUDY), "--csv", env=ascii_only).stdout


def test_gain_marks_an_unstable_optimum(tmp_path):
    path = write_study(tmp_path, {"systems": {"cart": CART | {"s0_mean": 0}}})
    assert "The horizon is too short" in pinklqr("gain", path).stdout
    answer = json.loads(pinklqr("gain", path, "--json").stdout)["cart"]
    assert answer["gain"][0] == pytest.approx([-1.629, 6.267], abs=1e-3)
    assert (answer["converged"], answer["stable"]) == (True, False)


def test_an_estimate_is_never_printed_as_the_expected_cost(tmp_path):
    study = {"systems": {"big": {"random": {"states": 9}}}, "noise": {"kind": "parameter"}}
    table = pinklqr("cost", write_study(tmp_path, study), "--sigma", 0.01).stdout
    assert table.startswith("big: estimated cost")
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
        assert (said.stdout.count("is unstable"), said.stdout.count("marginal"), said.stderr) == (
            2,
            1,
            "",
        )
        answers = json.loads(command(name, path, "--json").stdout).values()
        assert [answer["stability"] for answer in answers] == ["unstable", "unstable", "marginal"]
    said = command("gain", path, "--system", "discounted").stdout
    assert "The discount" in said
    assert "horizon" not in said


def test_a_missing_argument_and_the_schema():
    assert "Missing argument" in pinklqr("cost", check=False).stderr
    assert "systems" in json.loads(pinklqr("schema").stdout)["properties"]


def test_every_command_and_option_has_its_help():
    for name, one in {"": parser(), **parser().commands}.items():
        assert one.help
        assert [p.name for p in one.params if not (p.help or "").endswith(".")] == [], name
    assert "..." not in command("--help").stdout.partition("Commands:")[2]


@pytest.mark.slow
def test_init_then_recommend(tmp_path):
    pinklqr("init", cwd=tmp_path)
    assert "already exists" in pinklqr("init", cwd=tmp_path, check=False).stderr
    said = pinklqr("recommend", "study.yaml", "--budget", "5%", "--verbose", cwd=tmp_path).stdout
    for words in ("edge of the range", "ColoredActionNoise(beta=[2.0]", "not a promise"):
        assert words in said
    answer = pinklqr("recommend", "study.yaml", "--budget", "3", "--json", cwd=tmp_path).stdout
    assert json.loads(answer)["cart"]["extra_cost"] == 3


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", ["cost", "gain", "gain --learned", "recommend", "recommend --robust"]
)
def test_a_quick_command_does_not_wait_for_xarray(tmp_path, arguments):
    limited = {"systems": {"cart": CART | {"horizon": 5, "state_limits": [-9, 9]}}}
    words = [*arguments.split(), write_study(tmp_path, limited)]
    imported = python("-X", "importtime", "-m", "pinklqr", *words).stderr.split()
    assert "numpy" in imported
    assert not {"xarray", "pandas"} & set(imported)


def test_a_command_prints_its_experiment_but_ignores_that_section(tmp_path):
    limits = {"action_limits": [-2, 2]}
    sections = {name: {"horizon": 3} for name in ("cost_split", "gain_grid", "learned_grid")}
    path = write_study(tmp_path, {"systems": {"cart": CART | limits}, **sections})
    problem = pl.Problem(**CART | limits)
    for arguments, key, dataset in [
        (["cost"], "total", pl.run("cost_split", problem)),
        (["gain"], "cost", pl.run("gain_grid", problem, sweep={})),
        (["gain", "--learned"], "cost", pl.run("learned_grid", problem, sweep={})),
    ]:
        answer = json.loads(command(*arguments, path, "--json").stdout)["cart"]
        assert answer[key] == dataset["cost"]
        assert answer["risk"]["clipped_share"] == dataset["clipped_share"] > 0


def test_hardware_and_named_states_reach_the_commands(tmp_path):
    keys = {"action_delay": 2, "actuator_lag": 0.7, "sensor_cov": 0.01}
    system = CART | keys | {"K": LQR.tolist(), "state_names": ["x", "x rate"]}
    study = write_study(tmp_path, {"systems": {"cart": system}})
    record = json.loads(command("cost", study, "--json").stdout)["cart"]
    assert record["total"] == pytest.approx(129.581110, abs=1e-6)
    assert record["setting"].endswith("delay 2, lag 0.7, sensor variance 0.01")
    assert (record["action_delay"], record["actuator_lag"]) == (2, [0.7])
    problem = pl.Problem(**CART, **keys)
    for flag, of in ("x rate", ["s2"]), ("x rate, x", "states"):
        record = json.loads(command("recommend", study, "--of", flag, "--json").stdout)["cart"]
        assert record["coverage"] == pytest.approx(pl.recommend(problem, LQR, of=of).best.coverage)
    assert "covering x at equal cost" in command("recommend", study, "--of", "x", "--robust").stdout
