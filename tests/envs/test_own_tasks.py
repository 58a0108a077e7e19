"""Tasks as people have them: in their own modules, with odd spaces, and in their own processes."""

import json
import os
import subprocess
import sys
import time
from multiprocessing import Pool

import gymnasium as gym
import numpy as np
import psutil
import pytest
from helpers import only, pinklqr, write_study, written
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl

MODULE = """
import ctypes, pathlib
import gymnasium as gym
import numpy as np

pathlib.Path(__file__).with_name("imported").touch()
print("a greeting")

class Point(gym.Env):
    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), float)

    def __init__(self):
        ctypes.CDLL(None).printf(b"a notice from C")
        self.speed = float(pathlib.Path(__file__).with_name("speed.txt").read_text())

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.zeros(1)
        return self.x, {}

    def step(self, action):
        self.x = self.x + self.speed * action
        return self.x, float(self.x[0] > 1e3), False, False, {}

gym.register("PointGoal-v0", Point, max_episode_steps=20)
"""
COMMAND = [sys.executable, "-P", "-m", "pinklqr"]  # as the installed one, without the folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "myenv.py").write_text(MODULE)
    (tmp_path / "speed.txt").write_text("0.1")
    return tmp_path


def said(folder, *words):
    return subprocess.run([*COMMAND, *words], cwd=folder, capture_output=True, text=True)


def test_a_module_in_the_working_folder(folder):
    answer = json.loads(said(folder, "recommend", "myenv:PointGoal-v0", "--json").stdout)
    assert answer["myenv:PointGoal-v0"]["horizon"] == 19


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("PandaReach-v3", r"environment\. If a module registers it, write module:PandaReach-v3"),
        ("Hoper-v5", "Did you mean Hopper-v5"),
        ("no_such_module:Point-v0", "No module named 'no_such_module'"),
        ("myenv.py:Point-v0", "write myenv"),
        ("json:Point-v0", "not a registered"),
    ],
)
def test_a_name_that_leads_nowhere(name, words, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    with pytest.raises(ValueError, match=words):
        pl.measure(name, pl.ColoredNoise())


@pytest.mark.slow
def test_a_study_imports_only_what_the_command_names(folder):
    study = write_study(folder, {"systems": {"x": {"gymnasium": "myenv:PointGoal-v0"}}})
    np.save(weights := folder / "weights.npy", [[1.0]])
    for words in ["recommend"], ["recommend", "--policy", weights], ["cost"], ["run", "--out", "o"]:
        refused = pinklqr(*words, study, cwd=folder, check=False)
        assert "Add --import myenv" in refused.stdout + refused.stderr
    assert not (folder / "imported").exists()
    assert "No noise found any" in said(folder, "recommend", study, "--import", "myenv").stdout


@pytest.mark.workflow
def test_a_study_reruns_when_the_tasks_code_or_files_change(folder):
    systems, sweep = {"x": {"gymnasium": "PointGoal-v0"}}, {"beta": [1], "sigma": [0.3]}
    study = only(systems=systems, measurement={"sweep": sweep, "episodes": 32}, audit=True)
    words = "run", write_study(folder, study), "--out", "out", "--import", "myenv"

    def stamp():
        done = said(folder, *words)
        assert done.returncode == 0, done.stderr
        return written(folder / "out")["results/x/measurement.nc"]

    assert (first := stamp()) == stamp()
    (folder / "speed.txt").write_text("0.2")
    assert (second := stamp()) != first
    (folder / "myenv.py").write_text(MODULE.replace("1e3", "2e3"))  # no short episode shows it
    assert stamp() != second
    (folder / "myenv.py").write_text(MODULE.replace("np.zeros(1)", "np.random.rand(1)"))
    words = "run", write_study(folder, study | {"audit": False}), *words[2:]
    assert stamp() != stamp()  # its steps cannot show a change


def test_a_row_of_actions_is_as_a_vector():
    def row():
        space = gym.spaces.Box(-2, 2, (1, 1))
        return gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda a: a[0], space)

    def policy(seen):
        return -seen[None, 2:]

    runs = [pl.measure(env, pl.ColoredNoise(), policy, 8) for env in (row(), "Pendulum-v1")]
    assert_array_equal(runs[0].returns, runs[1].returns)
    assert_allclose(*(pl.GymTask(env, s0_cov=1e-4).problem.H for env in (row(), "Pendulum-v1")))


def test_a_reward_must_be_one_number():
    def rewarding(reward):
        return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), reward)

    for ask in pl.recommend, pl.GymTask:
        with pytest.raises(ValueError, match="must be one number, and Pendulum-v1 gives 2"):
            ask(rewarding(lambda r: np.array([r, 1])))
    boxed, plain = (
        pl.measure(env, pl.ColoredNoise(), episodes=2)
        for env in (rewarding(np.atleast_1d), "Pendulum-v1")
    )
    assert_array_equal(boxed.returns, plain.returns)


def _mean_return(cores):
    from pinklqr.measuring import sampler

    sampler.WORTH_PROCESSES = 0
    return pl.measure("Pendulum-v1", pl.ColoredNoise(), episodes=16, cores=cores).mean_return


@pytest.mark.slow
def test_measuring_within_a_pool():
    with Pool(1) as pool:
        assert len(set(pool.map(_mean_return, [1, 2]))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_workers_end_with_the_command(end):
    words = "recommend", "HalfCheetah-v5", "--episodes", "100000", "--cores", "2"
    parent = psutil.Popen([*COMMAND, *words], stderr=subprocess.DEVNULL)
    try:
        while sum(child.cpu_times().user > 2 for child in parent.children()) < 2:
            assert parent.poll() is None
            time.sleep(0.2)
        children = parent.children(recursive=True)
    finally:
        getattr(parent, end)()
    _, left = psutil.wait_procs(children, timeout=20)
    living = [child for child in left if child.status() != psutil.STATUS_ZOMBIE]
    for child in living:
        child.kill()
    assert not living


@pytest.mark.parametrize(
    "actuator",
    ['<pid joint="j" kp="1" ctrlrange="-1 1"/>', '<orientation joint="b" kp="1"/>'],
    ids=["pid", "orientation"],
)
def test_actuators_with_several_controls_have_no_linear_model(actuator, tmp_path):
    bodies = '<body><joint name="j"/><geom size=".1"/><body><joint name="b" type="ball"/>'
    (path := tmp_path / "arm.xml").write_text(
        f'<mujoco><worldbody>{bodies}<geom size=".1"/></body></body></worldbody>'
        f"<actuator>{actuator}</actuator></mujoco>"
    )
    env = pl.mjcf_env(path)
    assert env.action_space.shape[0] > 1
    with pytest.raises(ValueError, match="several controls"):
        pl.GymTask(env, Q=1, R=1)


def test_all_cores_are_those_of_the_quota(monkeypatch, tmp_path):
    from pinklqr.cli.launch import snakemake_command

    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda *_: 1)
    for flags, cores in (
        ([], "1"),
        (["--cores", "all"], "1"),
        (["-call"], "1"),
        (["-c", "3"], "3"),
        (["--jobscript", "x"], "1"),
    ):
        words = snakemake_command(tmp_path, tmp_path, flags, slurm=False, verbose=False)
        last = max(i for i, word in enumerate(words) if word in ("--cores", "-c"))
        assert words[last + 1] == cores
