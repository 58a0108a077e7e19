"""Gymnasium tasks: their models against the physics and against real episodes."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.mujoco import MujocoEnv
from helpers import standard_errors
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl
from pinklqr.linearisation.real_environment import real_and_modelled

inf = np.inf
ONE, NEAR = {"Q": 1, "R": 1}, {"s0_cov": 1e-4}
PINK = pl.ColoredNoise(sigma=0.02)
DRONE = """
<mujoco>
  <option timestep="0.01" integrator="RK4"/>
  <worldbody>
    <body pos="0 0 1">
      <freejoint name="body"/>
      <geom type="box" size="0.2 0.2 0.02" mass="1"/>
      <site name="a" pos="0.2 0 0"/> <site name="b" pos="0 0.2 0"/>
      <site name="c" pos="-0.2 0 0"/> <site name="d" pos="0 -0.2 0"/>
    </body>
  </worldbody>
  <actuator>
    <motor site="a" gear="0 0 1 0 0 0.1" ctrlrange="0 6"/>
    <motor site="b" gear="0 0 1 0 0 -0.1" ctrlrange="0 6"/>
    <motor site="c" gear="0 0 1 0 0 0.1" ctrlrange="0 6"/>
    <motor site="d" gear="0 0 1 0 0 -0.1" ctrlrange="0 6"/>
  </actuator>
</mujoco>
"""


class Drone(MujocoEnv):
    def __init__(self, path):
        super().__init__(str(path), 2, gym.spaces.Box(-inf, inf, (13,)))

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        return self.state_vector(), 1.0, self.data.qpos[2] < 0.3, False, {}

    def reset_model(self):
        self.set_state(self.init_qpos, self.np_random.normal(0, 0.01, 6))
        return self.state_vector()


class Puck(gym.Env):
    """A mass against a steady wind, with its state under a name of its own."""

    action_space = gym.spaces.Box(-1, 3, (1,))
    observation_space = gym.spaces.Box(-inf, inf, (3,))

    def __init__(self, force=lambda x, v, rng: -0.5, reward=lambda x, v, a, goal: -((x - 2) ** 2)):
        self.force, self.reward = force, reward

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.hidden = np.array([1.9, 0, 2]) + self.np_random.normal(0, 0.1, 3)
        return self.hidden, {}

    def step(self, action):
        x, v, goal = self.hidden
        a = np.clip(action[0], -1, 3)
        self.hidden = np.array(
            [x + 0.1 * v, v + 0.1 * (a + self.force(x, v, self.np_random)), goal]
        )
        ended = not 1 < self.hidden[0] < 2.5 or self.hidden[1] > 4
        return self.hidden, self.reward(x, v, a, goal), ended, False, {}


ACCESS = {
    "get_state": lambda env: env.hidden,
    "set_state": lambda env, state: setattr(env, "hidden", state),
    "horizon": 60,
}


def agrees_with_real_episodes(task, noise, K=None, episodes=64):
    problem, K = task.problem, pl.default_gain(task.problem) if K is None else K
    runs, cost = task.rollout(K, noise, episodes), pl.expected_cost(problem, K, noise).total
    assert pl.limit_risk(problem.but(saturation_fails=False), K, noise).worst < 0.01
    assert abs(runs.costs.mean() - cost) < 4 * pl.cost_std(problem, K, noise) / np.sqrt(episodes)
    # The same starts and noise through the linear model leave no room for chance.
    C = problem.G - problem.H @ problem.system.state_gain(K)
    added = pl.sample_noise(problem, noise, 32)
    real = task.rollout(K, added, 32).states
    linear = real.copy()
    for t in range(problem.horizon):
        linear[:, t + 1] = linear[:, t] @ C.T + added[:, t] @ problem.H.T
    # The median, since a tenth of the double pendulum's starts lie too far out.
    misses = np.linalg.norm(linear - real, axis=(1, 2)) / np.linalg.norm(real, axis=(1, 2))
    assert np.median(misses) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Pendulum-v1", NEAR),
        ("Pendulum-v1", NEAR | ONE | {"state": [0.2, 0], "discount": 0.95, "Q_final": 100}),
        ("InvertedPendulum-v5", ONE | {"horizon": 100}),
        ("InvertedDoublePendulum-v5", {"horizon": 100}),
        ("Reacher-v5", ONE | {"state": {"joint1": 1.5}, "s0_mean": [0.1, 0, 0, 0]}),
    ],
)
def test_a_model_predicts_its_real_environment(name, settings):
    agrees_with_real_episodes(pl.GymTask(name, **settings), PINK)


@pytest.mark.parametrize("angle", [0, 0.2])
def test_the_pendulum_against_its_equations(angle):
    task = pl.GymTask("Pendulum-v1", **NEAR, **(ONE | {"state": [angle, 0]} if angle else {}))
    problem, pull = task.problem, 15 * np.cos(angle) * 0.05
    assert_allclose(problem.G, [[1 + 0.05 * pull, 0.05], [pull, 1]], rtol=1e-9)
    assert_allclose(problem.H, [[0.0075], [0.15]], rtol=1e-9)
    assert_allclose([*task.state, *task.action], [angle, 0, -5 * np.sin(angle)], atol=1e-9)
    assert_allclose(problem.action_limits.ravel(), [-2, 2] - task.action)
    assert (problem.horizon, problem.action_scale) == (199, 2)
    assert_allclose(
        problem.joint_weight, np.diag([1, 1, 1] if angle else [1, 0.1, 0.001]), atol=1e-9
    )


@pytest.mark.slow
def test_the_inverted_pendulum_leans_and_has_its_limits():
    task = pl.GymTask("InvertedPendulum-v5", **ONE)
    problem = task.problem
    assert_allclose(task.state, [0, -0.001 / 0.6, 0, 0], atol=1e-7)
    assert task.state_names == ["slider", "hinge", "slider rate", "hinge rate"]
    assert_allclose(
        problem.state_limits + task.state, [[-1], [1]] * np.array([1, 0.2, inf, inf]), rtol=1e-5
    )
    assert_allclose(problem.s0_cov, np.eye(4) * 0.02**2 / 12, rtol=0.04)
    assert_allclose(problem.s0_mean, -task.state)
    assert (problem.horizon, problem.action_scale) == (999, 3)

    short = pl.GymTask("InvertedPendulum-v5", **ONE, horizon=150)
    K, loud = pl.lqr_gain(problem), pl.WhiteNoise(0.3)
    runs, risk = short.rollout(K, loud, 200), pl.limit_risk(short.problem, K, loud)
    assert 0.1 < risk.episode < 0.5
    assert np.mean(runs.lengths < 151) == pytest.approx(risk.episode, abs=4 * 0.035)
    assert np.nanmax(np.abs(runs.actions)) == pytest.approx(3)
    assert_array_equal(np.isfinite(runs.states[..., 0]).sum(axis=1), runs.lengths)


def test_the_double_pendulum_has_a_cross_term_and_ends_where_its_tip_sinks():
    problem = pl.GymTask("InvertedDoublePendulum-v5").problem
    assert problem.N.any()
    ends = [1, np.arccos(1 / 1.2), np.arccos(0.4 / 0.6), inf, inf, inf]
    assert_allclose(problem.state_limits, np.outer([-1, 1], ends), rtol=2e-3)
    z = np.zeros((7, 2000))
    z[1:3] = np.random.default_rng(0).uniform(-1, 1, (2, 2000)) * np.array(ends)[1:3, None]
    tip, broken = 0.6 * (np.cos(z[1]) + np.cos(z[1] + z[2])), problem.broken_constraints(z)
    assert tip[~broken].min() > 0.93
    assert tip[broken].max() < 1.03


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [1, 8, 15])
def test_a_transient_that_is_slightly_nonlinear_is_accepted_if_its_cost_is_right(horizon):
    task = pl.GymTask("InvertedDoublePendulum-v5", horizon=horizon)
    K = pl.lqr_gain(task.problem)
    cost = pl.expected_cost(task.problem, K, PINK).total
    assert task.rollout(K, PINK, 1000).costs.mean() == pytest.approx(cost, rel=0.15)


def test_a_target_is_left_out_and_named():
    task = pl.GymTask("Reacher-v5", **ONE)
    assert task.left_out == ["target_x", "target_y", "target_x rate", "target_y rate"]
    assert task.problem.H.shape == (4, 2)
    assert "target_x" in repr(task)


def test_the_user_can_override_each_setting():
    given = {"horizon": 9, "s0_mean": 0.01, "action_scale": 1, "action_limits": (-1, 1)}
    task = pl.GymTask("Reacher-v5", 2, 3, state_limits=(-4, 4), state_names="abcd", **given)
    expected = pl.Problem(task.problem.G, task.problem.H, 2, 3, state_limits=(-4, 4), **given)
    for name in (*given, "s0_cov", "state_limits", "Q", "R"):
        assert_array_equal(getattr(task.problem, name), getattr(expected, name))
    assert task.state_names == list("abcd")
    runs = task.rollout(np.zeros((2, 4)), PINK, 3)
    assert_allclose(runs.states[:, 0], 0.01)


def test_a_floating_base(tmp_path):
    (tmp_path / "drone.xml").write_text(DRONE)
    task = pl.GymTask(Drone(tmp_path / "drone.xml"), **ONE, horizon=60)
    assert task.problem.H.shape == (12, 4)
    assert task.state_names[2:4] == ["body z", "body x turn"]
    assert_allclose(task.action, 9.81 / 4, rtol=1e-7)
    assert task.problem.state_limits[0, 2] == pytest.approx(-0.7, rel=1e-5)
    agrees_with_real_episodes(task, PINK, episodes=16)


def test_a_users_own_environment():
    task = pl.GymTask(Puck(), **ACCESS)
    assert_allclose([*task.state, *task.action], [2, 0, 0.5], atol=1e-7)  # the reward's peak
    assert_allclose(task.problem.state_limits, [[-1, -inf], [0.5, 4]], rtol=1e-5)
    assert_allclose(task.problem.s0_mean, [-0.1, 0], atol=0.005)
    assert task.left_out == ["s3"]
    agrees_with_real_episodes(task, PINK, K=[[1, 2]])


def test_wrappers_and_changes_to_a_model_count():
    env = gym.wrappers.RescaleAction(
        gym.make("InvertedPendulum-v5", max_episode_steps=50), np.float32(-1), np.float32(1)
    )
    unwrapped = pl.GymTask("InvertedPendulum-v5", **ONE).problem
    assert_allclose(pl.GymTask(env, **ONE).problem.H, 3 * unwrapped.H, rtol=1e-6)
    env.unwrapped.model.actuator_gear[0, 0] *= 2
    task = pl.GymTask(env, **ONE)
    assert_allclose(task.problem.H, 6 * unwrapped.H, rtol=1e-6)
    agrees_with_real_episodes(task, PINK, episodes=16)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pendulum-v1", {}, "resets lie too far"),
        ("Pendulum-v1", {"s0_cov": 4}, "start lies too far"),
        ("Pendulum-v1", NEAR | ONE | {"state": [1, 0]}, "more than the action range"),
        ("Pendulum-v1", NEAR | {"Q": 1}, "both Q and R"),
        ("Pendulum-v1", {"state": [0, 0, 0]}, "s1, s2"),
        ("InvertedPendulum-v5", {}, "constant.*Give Q and R"),
        ("InvertedPendulum-v5", {"state": {"pole": 0}}, "It has slider, hinge"),
        ("Reacher-v5", {}, "Give Q and R"),
        ("Hopper-v5", ONE, "no equilibrium.*Contacts"),
        ("Ant-v5", ONE, "no equilibrium.*Contacts"),
        ("Pusher-v5", ONE, "no meaningful derivative.*Contacts"),
        ("CartPole-v1", ONE, "a Box"),
        ("InvertedPendulum", ONE, "Did you mean InvertedPendulum-v5"),
        (Puck(), {"horizon": 9}, "get_state"),
        (Puck(), ACCESS | {"horizon": None}, "no time limit"),
        (Puck(force=lambda x, v, rng: rng.normal()), ACCESS, "step is random"),
        (Puck(force=lambda x, v, rng: -5), ACCESS, "no equilibrium"),
        (Puck(force=lambda x, v, rng: -abs(v)), ACCESS, "kink"),
        (Puck(reward=lambda x, v, a, goal: -abs(x - 2)), ACCESS, "Give Q and R"),
        (Puck(reward=lambda x, v, a, goal: v**2 - (x - 2) ** 2), ACCESS, "does not peak"),
        (Puck(reward=lambda x, v, a, goal: -(a**2) - (x - 2) ** 2), ACCESS, "does not peak"),
        (
            Puck(reward=lambda x, v, a, goal: -((x - goal) ** 2)),
            ACCESS,
            "reward depends on s3, drawn at reset",
        ),
    ],
)
def test_what_a_linear_model_cannot_describe_is_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        pl.GymTask(env, **settings)


HARDWARE = {"action_delay": 2, "actuator_lag": 0.5, "sensor_cov": 1e-5}


def test_rollouts_apply_delay_lag_and_sensor_noise():
    """A plain loop replays the commanded actions, and the reward's cost is moved onto those."""
    task = pl.GymTask("Pendulum-v1", horizon=40, **NEAR, **HARDWARE)
    K, eps = pl.default_gain(task.problem), pl.sample_noise(task.problem, PINK, 40)
    runs = task.rollout(K, eps, None)
    assert_allclose(runs.actions, eps - (runs.states + runs.sensor_noise) @ K.T, atol=1e-12)
    assert runs.sensor_noise.var(axis=(0, 1)) == pytest.approx([1e-5] * 2, rel=0.15)
    env, u, cost = gym.make("Pendulum-v1").unwrapped, np.zeros(1), 0
    env.state = runs.states[-1, 0]
    for t, (s, a) in enumerate(zip(runs.states[-1], runs.actions[-1], strict=True)):
        assert_allclose(env.state, s, atol=1e-7)
        u = (u + (runs.actions[-1, t - 2] if t >= 2 else 0)) / 2
        cost += 0.001 * (a @ a - u @ u) - env.step(u)[1]
    assert runs.costs[-1] == pytest.approx(cost, rel=1e-5)


@pytest.mark.parametrize("pd", [False, True])
def test_the_models_twin_of_a_real_episode_has_its_sensor_noise(pd):
    task = pl.GymTask("Pendulum-v1", **ONE, horizon=40, **NEAR, **HARDWARE | {"action_delay": 1})
    task.problem = pl.pd_problem(task.problem, [1, 0], 0.05) if pd else task.problem
    K = pl.default_gain(task.problem)
    real, modelled = real_and_modelled(task._real_environment(), K, PINK.scaled(0.1), 300, 0)
    assert_allclose(real.costs, modelled.costs, rtol=0.01)
    exact = pl.expected_cost(task.problem, K, PINK.scaled(0.1)).total
    assert standard_errors(exact, real.costs) < 4


def test_a_tasks_own_names_say_what_is_covered():
    task = pl.GymTask("Pendulum-v1", horizon=20, **NEAR)
    assert task.recommend(episodes=0, of=task.state_names[1:]).dimensions == 1
