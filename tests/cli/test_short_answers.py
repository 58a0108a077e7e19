"""Without --verbose: the answer first, a line to paste last, and every doubt in between."""

import json
import re
import sys
from abc import ABC
from types import SimpleNamespace
from unittest.mock import MagicMock

import gymnasium as gym
import numpy as np
import pytest
from helpers import CART, LQR, cart, command, pinklqr, write_study
from numpy.testing import assert_allclose

import pinklqr as pl

GIVEN_CART = CART | {"horizon": 30, "s0_cov": 0.1}
TWO_ACTIONS = GIVEN_CART | {"H": [[0.005, 0], [0.1, 0.1]], "action_scale": [1, 2]}
PENDULUM = {"gymnasium": "Pendulum-v1", "s0_cov": 1e-4, "horizon": 30}
SHORT_PENDULUM = gym.make("Pendulum-v1", max_episode_steps=31)


def said(tmp_path, system, name, *flags):
    study = write_study(tmp_path, {"systems": {"x": system}})
    return command(name, study, *flags).stdout.splitlines()


@pytest.fixture
def pasted(monkeypatch):
    """Runs a line on a stand-in for TD3, and gives the `action_noise` that it sets."""

    library = MagicMock()
    monkeypatch.setattr("pinklqr.envs.stable_baselines3._family", lambda model: "TD3")
    library.common.noise.ActionNoise = type("ActionNoise", (ABC,), {})
    monkeypatch.setitem(sys.modules, "stable_baselines3", library)
    monkeypatch.setitem(sys.modules, "stable_baselines3.common", library.common)
    for name in ("evaluation", "noise"):
        module = getattr(library.common, name)
        monkeypatch.setitem(sys.modules, f"stable_baselines3.common.{name}", module)

    def run(line, env, **names):
        model = SimpleNamespace(get_env=lambda: env, action_space=env.action_space)
        exec(line, {"pl": pl, "model": model} | names)
        return model.action_noise

    return run


def plant(low, high, steps):
    env = gym.Env()
    env.action_space = gym.spaces.Box(np.float32(low), np.float32(high))
    return gym.wrappers.TimeLimit(env, steps)


@pytest.mark.parametrize(
    ("system", "flags", "env"),
    [
        (GIVEN_CART, [], plant([-5], [15], 31)),
        (GIVEN_CART, [], plant([-5], [15], 20)),
        (GIVEN_CART | {"action_scale": 3}, ["--length", 8], plant([-3], [3], 31)),
        (GIVEN_CART, ["--length", 100, "--sigma", 0.12345], plant([-3], [3], 31)),
        (TWO_ACTIONS, [], plant([-30, -5], [30, 15], 31)),
        (PENDULUM, ["--episodes", 0], SHORT_PENDULUM),
        (PENDULUM | {"action_scale": 0.5}, ["--episodes", 0], SHORT_PENDULUM),
    ],
)
def test_the_line_to_paste_makes_the_recommended_noise(tmp_path, pasted, system, flags, env):
    first, *_, line = said(tmp_path, system, "recommend", *flags)
    answer = json.loads(said(tmp_path, system, "recommend", *flags, "--json")[0])["x"]
    beta, sigma = map(float, re.match(r"x: β = (\S+), σ = (\S+) ", first).groups())
    assert beta == answer["beta"]
    assert 0.99 < sigma / answer["sigma"] <= 1

    made, steps = pasted(line, env), answer["horizon"] + 1
    half = (env.action_space.high - env.action_space.low) / 2  # by which the library multiplies
    ratio = made.noise.amplitude(made.episode) * half / answer["plant_sigma"]
    assert ((ratio > 0.99) & (ratio < 1 + 1e-6)).all()

    # Over the problem's horizon its draws have the answer's covariance, whatever the time limit.
    wanted = pl.ColoredNoise(beta, length=answer["buffer"], run_on=True)
    theirs = wanted.draw(
        SimpleNamespace(steps=steps, action_scale=np.ones(len(half))),
        np.random.default_rng(0),
        20_000,
    )
    ours = made.noise.draw(made.episode, np.random.default_rng(1), 20_000)[:, :steps]
    ours = ours * half / answer["plant_sigma"]
    covariance = np.cov(theirs[..., -1].T)
    assert_allclose(np.cov(ours[..., -1].T), covariance, atol=0.08 * covariance.max())


def test_the_line_spends_the_budget_and_no_more(tmp_path, pasted):
    made = pasted(said(tmp_path, GIVEN_CART, "recommend")[-1], plant([-5], [15], 31))
    cost = pl.expected_cost(pl.Problem(**GIVEN_CART), LQR, made.noise)
    assert 0.098 < cost.excess / cost.noise_free <= 0.1


def test_a_measured_answer_and_its_line(pasted):
    lines = command("recommend", "Pendulum-v1", "--episodes", 32, "--cores", 1).stdout.splitlines()
    made = pasted(lines[-1], gym.make("Pendulum-v1"))
    assert lines[0].startswith("Pendulum-v1: β = 1, σ drawn for each episode from 0.1 to 1 of half")
    assert made.noise == pl.ColoredNoise(1, length=200, random_scale=(0.1, 1))
    assert (made.episode.steps, *made.episode.action_scale) == (200, 1)
    assert len(lines) <= 12


def test_one_color_for_all_has_no_column_twice(tmp_path, pasted):
    study = write_study(tmp_path, {"systems": {"a": GIVEN_CART, "b": GIVEN_CART | {"R": 10}}})
    lines = command("recommend", study, "--robust").stdout.splitlines()
    assert lines[0].startswith("one color for all: β = 2,")
    assert re.split(" {2,}", lines[3].strip()) == ["own best β", "β = 2", "white", "pink"]
    made = pasted(lines[-1], plant([-1], [1], 31), sigma=0.2)
    assert made.noise == pl.robust_noise([cart(), cart(R=10)]).noise.with_fields(sigma=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["recommend", "cost", "gain", "gain --learned"])
def test_an_ordinary_answer_is_short_and_verbose_ends_alike(tmp_path, words):
    system = GIVEN_CART | {
        "horizon": 999
    }  # a short one adds a line on the edge, and one on OU noise
    short, long = (said(tmp_path, system, *words.split(), *more) for more in ([], ["--verbose"]))
    assert len(short) <= 11
    assert len(short) < len(long)
    assert not re.search(r"[1-9]\d{4}", " ".join(short[:-1]).replace(".", ""))
    assert "import" not in "".join(short)
    assert words == "cost" or short[-1] == long[-1]


def test_the_spread_is_relative_to_the_best(tmp_path):
    best, white = (line.split()[-1] for line in said(tmp_path, GIVEN_CART, "recommend")[4:6])
    advice = pl.recommend(cart(), LQR)
    spread = np.exp((advice.rivals["white"].coverage - advice.best.coverage) / 4)
    assert (best, white) == ("1.00", f"{spread:.2f}")


@pytest.mark.parametrize("flags", [[], ["--learned"]])
def test_the_gain_to_paste_is_the_answer(tmp_path, flags):
    exec(said(tmp_path, TWO_ACTIONS, "gain", *flags)[-1], script := {})
    answer = json.loads(said(tmp_path, TWO_ACTIONS, "gain", *flags, "--json")[0])["x"]
    assert_allclose(script["K"], answer["gain"], rtol=1e-7)


@pytest.mark.parametrize(
    ("system", "flags", "words"),
    [
        ({}, [], "edge of the range"),
        ({}, ["--beta-range", 1.99, 2], "It is a tie"),
        ({"K": [0, -1e-4]}, [], "unstable: its spectral radius is 1.00001"),
        ({"action_limits": [-1, 1]}, ["--sigma", 5], "No color keeps to the constraints"),
        ({"action_limits": [-1, 1]}, ["--sigma", 5], "no longer describes the task"),
    ],
)
def test_doubts_stay_in_the_short_form_and_are_calm(tmp_path, system, flags, words):
    text = "\n".join(said(tmp_path, GIVEN_CART | system, "recommend", *flags))
    assert words in text
    assert not re.search("[A-Z]{4}", text)


def test_discrete_matrices_given_as_continuous_are_questioned(tmp_path):
    plant = {"continuous": {"A": GIVEN_CART["G"], "B": GIVEN_CART["H"], "dt": 0.1}}
    with pytest.warns(UserWarning, match="If A is discrete"):
        said(tmp_path, plant, "cost")


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        ({"G": [[0, 1], [9.81, 0]], "H": [0, 1]}, "3.13-fold .* continuous time"),
        ({"continuous": {"A": [[0, 1], [1, 0]], "B": [0, 1], "dt": 10}}, "not a rate in hertz"),
    ],
)
def test_a_plant_that_grows_too_fast_to_be_sampled_is_questioned(tmp_path, plant, words):
    with pytest.warns(UserWarning, match=words):
        said(tmp_path, plant, "cost")


def test_python_shows_what_the_command_prints(tmp_path):
    first, *rest = said(tmp_path, GIVEN_CART, "recommend")
    shown = repr(pl.recommend(pl.Problem(**GIVEN_CART))).splitlines()
    assert shown == [first.replace("x:", "Recommendation:"), *rest]


def test_a_system_may_have_any_name_in_json(tmp_path):
    study = write_study(tmp_path, {"systems": {"_a": GIVEN_CART, "systems": GIVEN_CART}})
    for answers in (
        json.loads(command("cost", study, "--json").stdout),
        json.loads(command("recommend", study, "--robust", "--json").stdout)["systems"],
    ):
        assert list(answers) == ["_a", "systems"]
        assert not [key for answer in answers.values() for key in answer if key[0] == "_"]


def test_one_of_a_thing_is_singular():
    assert repr(pl.Problem(1, 1, 1, 1)).startswith("Problem(1 state, 1 action,")


@pytest.mark.slow
def test_dm_control_adds_nothing_to_an_answer_on_two_cores():
    said = pinklqr("recommend", "dm_control/cartpole-swingup-v0", "--json", "--cores", 2)
    assert (len(json.loads(said.stdout)), said.stderr) == (1, "")
