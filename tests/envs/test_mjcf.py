"""Robots from model files: their limits against MuJoCo's own counts."""

import json

import mujoco
import numpy as np
import pytest
import robots
from helpers import command, load, only, run_jobs, settings_of, steps_of, write_study
from numpy.testing import assert_allclose

import pinklqr as pl

ONE = {"Q": 1, "R": 1, "horizon": 99}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="robot.xml"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return save


def share_that_meet_a_limit(file, task, K, noise, frame_skip=1, episodes=300):
    """By MuJoCo alone. It needs a model whose state is (qpos, qvel, act)."""
    model = mujoco.MjModel.from_xml_path(file)
    data, met = mujoco.MjData(model), 0
    for draws in pl.sample_noise(task.problem, noise, episodes, seed=3):
        mujoco.mj_resetData(model, data)
        data.qpos = task.state[: model.nq]
        for epsilon in draws:
            state = np.concatenate([data.qpos, data.qvel, data.act])
            data.ctrl = task.action - K @ (state - task.state) + epsilon
            mujoco.mj_forward(model, data)
            forces = np.abs(data.actuator_force) >= model.actuator_forcerange[:, 1]
            if data.nl or (forces & model.actuator_forcelimited.astype(bool)).any():
                met += 1
                break
            mujoco.mj_step(model, data, frame_skip)
    return met / episodes


def test_an_arm_with_servos_is_held_at_its_keyframe(saved):
    task = pl.GymTask(pl.mjcf_env(saved(robots.ARM), "home", 4), **ONE)
    assert_allclose(task.state, [-1, 1.57, 0, 0], atol=1e-6)
    elbow = 3 * 9.81 * 0.2 * np.cos(0.57)
    shoulder = elbow + 3 * 9.81 * (0.2 + 0.4) * np.cos(1)
    assert_allclose(task.action, [-1 - shoulder / 2000, 1.57 - elbow / 500], rtol=1e-6)
    assert_allclose(
        task.problem.constraint_matrix,
        [[-2000, 0, -400, 0, 2000, 0], [0, -500, 0, -100, 0, 500]],
        atol=1e-3,
    )
    assert_allclose(
        task.problem.constraint_limits,
        np.add([[-150, -28], [150, 28]], [shoulder, elbow]),
        rtol=1e-5,
    )
    given = pl.GymTask(pl.mjcf_env(saved(robots.ARM), "home", 4), **ONE, action=[-1.01, 1.56])
    assert_allclose(given.action, task.action, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "keyframe"), [(robots.ARM, "home"), (robots.TENDON, None)], ids=["arm", "tendon"]
)
def test_force_and_tendon_limits_count_in_the_risk(saved, model, keyframe):
    task = pl.GymTask(pl.mjcf_env(saved(model), keyframe, 4), **ONE)
    K = pl.lqr_gain(task.problem)
    noise = pl.scale_to_risk(task.problem, K, pl.ColoredNoise(1), risk=0.2)
    assert 0.05 < share_that_meet_a_limit(saved(model), task, K, noise, 4) < 0.27
    assert 0.05 < np.mean(task.rollout(K, noise, 300).lengths < 100) < 0.27


def test_a_motors_force_range_saturates_its_action(saved):
    problem = pl.GymTask(saved(robots.WEAK), **ONE).problem
    assert_allclose(problem.action_limits, [[-0.5], [1.5]])
    assert (problem.action_scale, problem.can_terminate) == (5, False)


def test_dry_friction_is_refused_even_if_gentle_actions_do_not_break_it(saved):
    slider = robots.ONE_SLIDER.replace("damping", "frictionloss")
    with pytest.raises(ValueError, match=r"dry friction.* a ctrlrange"):
        pl.GymTask(saved(robots.mjcf(slider, '<actuator><motor joint="x"/></actuator>')), **ONE)


def test_a_mocap_target_that_is_drawn_at_reset_is_refused(saved):
    weld = '<equality><weld body1="target" body2="cart" solref="0.5 1"/></equality>'
    bodies = (
        robots.ONE_SLIDER.replace("<body", '<body name="cart"')
        + '<body name="target" mocap="true"/>'
    )
    file = saved(
        robots.mjcf(bodies, f'{weld}<actuator><motor joint="x" ctrlrange="-1 1"/></actuator>')
    )

    def place(env):
        env.unwrapped.data.mocap_pos[0, 0] = env.np_random.normal(0, 0.1)

    with pytest.raises(ValueError, match="drawn at reset"):
        pl.GymTask(robots.Changed(pl.mjcf_env(file), place), **ONE)


def test_a_change_in_an_included_file_is_another_setting(saved, tmp_path):
    saved('<mujoco><include file="part.xml"/></mujoco>')
    study = write_study(tmp_path, only(systems={"x": {"mjcf": "robot.xml"}}, cost_split=True))
    settings = set()
    for mass in "1", "2", "1":
        saved(robots.WEAK.replace('mass="1"', f'mass="{mass}"'), "part.xml")
        settings.add(settings_of(study)["problem", "x"])
    assert len(settings) == 2


def test_the_limits_of_a_tasks_constraints_can_be_lifted(tmp_path, saved):
    saved(robots.TENDON)
    task = pl.GymTask(tmp_path / "robot.xml", **ONE, constraint_limits=(None, None))
    assert not task.problem.can_terminate


def test_a_floor_is_a_limit(saved):
    floor = '<worldbody><geom type="plane" size="9 9 1" pos="0 0 0.9" contype="1"/>'
    task = pl.GymTask(saved(robots.drone(0.0).replace("<worldbody>", floor)), **ONE)
    problem, z = task.problem, np.zeros((16, 2))
    assert_allclose(problem.state_limits[0, 2], -0.08, atol=1e-3)
    z[2:5] = np.outer([-0.03, 0.15, -0.15], [0.7, 1.1])  # a corner drops by 0.03 + 2 × 0.2 × 0.15
    assert problem.broken_constraints(z).tolist() == [False, True]


@pytest.mark.slow
def test_the_command_says_where_a_task_stops_being_linear(saved, tmp_path):
    saved(robots.drone(0.0))
    study = write_study(tmp_path, {"systems": {"drone": {"mjcf": "robot.xml", "horizon": 400}}})
    small, large = (command("cost", study, "--sigma", s, "--beta", 2).stdout for s in (0.02, 0.6))
    assert "not linear" not in small
    assert "not linear" in large
    assert "On the real task" in large


def test_a_joint_on_its_stop_is_named_with_a_state_that_works(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = saved(robots.ARM.replace('name="elbow"', 'name="elbow" range="-1.57 0"'))
    with pytest.raises(ValueError, match=r'stops: elbow.*{"elbow": -0.39\d}, and s0_cov 0'):
        pl.GymTask(file, **ONE)
    assert pl.GymTask(file, **ONE, state={"elbow": -0.392}, s0_cov=0).model_error < 0.01
    assert [path.name for path in tmp_path.iterdir()] == ["robot.xml"]


def test_the_range_of_an_activation_is_a_limit(saved):
    task = pl.GymTask(saved(robots.FILTERED), **ONE)
    assert_allclose(task.problem.state_limits[:, 2], [-0.4, 0.5])
    assert (task.rollout(np.zeros((1, 3)), pl.ColoredNoise(1, 0.5), 20).lengths < 100).all()


def test_a_ball_joints_limits_lie_within_its_cone(saved):
    limits = pl.GymTask(saved(robots.BALL), **ONE).problem.state_limits
    assert_allclose(np.linalg.norm(limits[:, :3], axis=1), 0.1)


@pytest.mark.slow
@pytest.mark.parametrize("heading", [1.0, 3.0, np.pi, -np.pi / 2])
def test_the_heading_does_not_matter(saved, heading):
    def answers(task):
        K, noise = pl.lqr_gain(task.problem), pl.ColoredNoise(1, 0.02)
        draws = pl.sample_noise(task.problem, noise, 4)
        return pl.expected_cost(task.problem, K, noise).total, *task.rollout(K, draws, 4).costs

    north, turned = (pl.GymTask(saved(robots.drone(h)), **ONE) for h in (0.0, heading))
    assert abs(turned.state[5]) == pytest.approx(abs(heading))
    assert_allclose(answers(turned), answers(north), rtol=1e-5)
    asked = pl.GymTask(saved(robots.drone(0.0)), **ONE, state={"body z turn": heading}, s0_cov=0)
    assert_allclose(asked.problem.G, turned.problem.G, atol=1e-6)


@pytest.mark.slow
def test_a_model_file_is_a_system_of_a_study(saved, tmp_path):
    saved(robots.ARM, "my arm.xml"), saved(robots.drone(np.pi), "drone.xml")
    arm = {"mjcf": {"file": "my arm.xml", "keyframe": "home", "frame_skip": 4}}
    systems = {"arm": arm, "drone": {"mjcf": "drone.xml"}}
    real = {"sweep": {"sigma": [0.001]}, "episodes": 64}
    sections = {"reality_check": real, "measurement": real | {"systems": ["drone"]}, "audit": True}
    results = run_jobs(tmp_path, only(systems=systems, horizon=49, **sections))
    assert set(load(results, "audit")["verdict"].values) <= {"pass", "inconclusive"}
    for name in systems:
        check = load(results, f"{name}/reality_check")
        assert abs(check["measured_cost"] - check["cost"]) < 4 * check["standard_error"]
    before = settings_of(tmp_path / "study.yaml")
    answer = json.loads(
        command("recommend", tmp_path / "study.yaml", "--system", "arm", "--json").stdout
    )
    assert answer["arm"]["beta_by_cost"]
    saved(robots.ARM.replace('mass="3"', 'mass="3.1"'), "my arm.xml")
    after = settings_of(tmp_path / "study.yaml")
    assert {key for key in before if before[key] != after[key]} == {("problem", "arm")}


@pytest.mark.parametrize(
    ("text", "system", "words"),
    [
        (robots.ARM, {"mjcf": "other.xml"}, "is not a file"),
        ("<mujoco><body", {"mjcf": "robot.xml"}, "MuJoCo cannot read"),
        (robots.ARM, {"mjcf": {"file": "robot.xml", "keyframe": "Home"}}, "It has up, home"),
        (robots.mjcf(robots.ONE_SLIDER, ""), {"mjcf": "robot.xml"}, "no actuator"),
        (robots.ARM, {"gymnasium": "robot.xml"}, "write `mjcf:`"),
        (robots.ARM, {"mjcf": "robot.xml", "action": [0, 0, 0]}, "one per action"),
        (
            robots.ARM.replace("28", "2"),
            {"mjcf": {"file": "robot.xml", "keyframe": "home"}, "R": 2},
            "force limit",
        ),
    ],
    ids=range(7),
)
def test_refusals(saved, tmp_path, text, system, words):
    saved(text)
    with pytest.raises(ValueError, match=words):
        steps_of(write_study(tmp_path, only(systems={"x": system}, cost_split=True)))
