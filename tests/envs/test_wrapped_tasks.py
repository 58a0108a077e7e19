"""A model takes up what wrappers do to a task, or is refused for the true cause."""

import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box
from numpy.testing import assert_allclose
from robots import Changed

import pinklqr as pl

POLE, ONE, NEAR = "InvertedPendulum-v5", {"Q": 1, "R": 1}, {"s0_cov": 1e-4}
PARTS = "G", "H", "Q", "R", "horizon", "action_scale", "state_limits", "action_limits"


def assert_same_model(task, bare, parts=PARTS, rtol=1e-5):
    for name in parts:
        ours, theirs = getattr(task.problem, name), getattr(bare.problem, name)
        assert_allclose(ours, theirs, rtol=rtol, atol=1e-6, err_msg=name)
    assert task.problem.saturation_fails == bare.problem.saturation_fails


@pytest.fixture(scope="module")
def pole():
    return pl.GymTask(POLE, **ONE)


def cleanrl(name):
    env = wrappers.ClipAction(
        wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(gym.make(name)))
    )
    env = wrappers.NormalizeObservation(env)
    env = wrappers.TransformObservation(env, lambda o: np.clip(o, -10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda r: np.clip(r, -10, 10))


def unbounded(env):
    env.action_space = Box(-np.inf, np.inf, (1,))
    return env


def strict(env, action):
    assert env.action_space.contains(action)
    return action


def as_truncation(_, step):
    return *step[:2], False, step[2] or step[3], step[4]


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        cleanrl(POLE),
        unbounded(Changed(POLE, act=lambda _, a: np.clip(a, -3, 3))),
        Changed(POLE, outcome=as_truncation),
        wrappers.TimeLimit(gym.make(POLE), 5000),
        wrappers.FrameStackObservation(gym.make(POLE), 3),
    ],
    ids=["cleanrl", "own clipping", "truncation", "longer limit", "frames"],
)
def test_a_wrapper_that_changes_nothing_gives_the_bare_model(env, pole):
    assert_same_model(pl.GymTask(env, **ONE), pole)


@pytest.mark.slow
def test_clipping_round_the_double_pendulum_keeps_its_promise():
    name = "InvertedDoublePendulum-v5"
    task = pl.GymTask(wrappers.ClipAction(gym.make(name)), horizon=200)
    assert_same_model(task, pl.GymTask(name, horizon=200))
    advice = task.recommend()
    runs = task.rollout(pl.lqr_gain(task.problem), advice.noise, 100)
    assert np.mean(runs.lengths < 201) < 0.12


def test_a_task_that_insists_on_its_action_space(pole):
    task = pl.GymTask(Changed(POLE, act=strict), **ONE, horizon=50)
    assert_same_model(task, pole, ("G", "H", "state_limits"), 1e-4)
    assert task.rollout(np.zeros((1, 4)), pl.WhiteNoise(5), 3).lengths.max() < 51


@pytest.mark.slow
def test_a_repeated_action_shortens_the_episode_and_keeps_the_limits(pole):
    def repeat(env, action):
        total = 0
        for _ in range(4):
            observation, reward, *ends, info = env.env.step(action)
            total += reward
            if any(ends):
                break
        return observation, total, *ends, info

    own = type("Repeat", (gym.Wrapper,), {"step": repeat})(gym.make(POLE))
    for env in own, wrappers.RepeatAction(gym.make(POLE), 4):
        problem = pl.GymTask(env, **ONE).problem
        assert problem.horizon == 249
        assert_allclose(problem.state_limits, pole.problem.state_limits, rtol=1e-4)
        assert_allclose(problem.G, np.linalg.matrix_power(pole.problem.G, 4), atol=1e-6)


def test_an_end_by_truncation_is_a_failure():
    task = pl.GymTask(
        Changed(POLE, outcome=as_truncation), **ONE, horizon=99, state_limits=(None, None)
    )
    assert (
        task.rollout(pl.lqr_gain(task.problem), pl.ColoredNoise(1, 0.5), 32).lengths < 100
    ).mean() > 0.9


def test_the_horizon_is_the_length_that_episodes_really_have():
    assert (
        pl.GymTask(wrappers.TimeLimit(gym.make("Pendulum-v1"), 1000), **NEAR).problem.horizon == 199
    )
    early = Changed("Pendulum-v1", outcome=lambda env, step: (*step[:3], env.t == 70, {}))
    task = pl.GymTask(early, **NEAR)
    assert task.problem.horizon == 69
    for env, horizon, most in (
        (early, 70, 69),
        (wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1")), 500, 199),
    ):
        with pytest.raises(ValueError, match=f"Give a horizon of at most {most}"):
            pl.GymTask(env, **NEAR, horizon=horizon)
    longer = pl.GymTask("Pendulum-v1", **NEAR, horizon=500)  # an outer limit can be lifted
    assert longer.rollout(pl.lqr_gain(longer.problem), pl.WhiteNoise(0), 2).lengths.min() == 501


def test_a_clamped_state_is_a_limit_unless_the_plant_is_lost_long_before():
    hanging = pl.GymTask("Pendulum-v1", **NEAR, **ONE, state=[np.pi, 0]).problem
    assert_allclose(hanging.state_limits, [[-np.inf, -8], [np.inf, 8]])
    assert not pl.GymTask("Pendulum-v1", **NEAR).problem.can_terminate
    slow = gym.make("Pendulum-v1")
    slow.unwrapped.max_speed = 0.5
    assert_allclose(pl.GymTask(slow, **NEAR).problem.state_limits[:, 1], [-0.5, 0.5])


def test_given_state_limits_end_real_episodes():
    task = pl.GymTask("Pendulum-v1", **NEAR, state_limits=([-0.05, None], [0.05, None]))
    K, noise = pl.lqr_gain(task.problem), pl.ColoredNoise(1, 0.2)
    real, linear = (
        task.rollout(K, noise, 300),
        pl.simulate(task.problem, K, noise, 4000, enforce_limits=True),
    )
    assert 0.2 < (linear.lengths < 200).mean() < 0.9
    assert (real.lengths < 200).mean() == pytest.approx((linear.lengths < 200).mean(), abs=0.12)
    assert np.nanmax(np.abs(real.states[..., 0])) <= 0.05


def test_resets_whose_entries_depend_on_each_other():
    def tie(env):
        x, y = env.np_random.normal(0, [0.01, 0.0003])
        env.unwrapped.set_state(np.array([x, y]), np.array([x + y, 0]))

    covariance = pl.GymTask(Changed(POLE, tie), **ONE).problem.s0_cov
    assert_allclose(covariance @ [1, 1, -1, 0], 0, atol=1e-15)


def draw(name, values):
    def at_reset(env):
        getattr(env.unwrapped.model, name)[1] = env.np_random.uniform(*values)

    return at_reset


def wind(env):
    env.unwrapped.data.xfrc_applied[1, 0] = env.np_random.normal(0, 5)


def observing(function):
    return Changed(POLE, outcome=lambda env, step: (function(env, step[0]), *step[1:]))


def rate_limited(env, action):
    env.last = (last := env.last if env.t else 0) + np.clip(action - last, -0.5, 0.5)
    return env.last


def draw_a_wall(env):
    env.wall = env.np_random.uniform(0.3, 0.9)


def at_the_wall(env, step):
    return *step[:2], step[2] or abs(step[0][0]) > env.wall, *step[3:]


def draw_a_spring(env):
    env.unwrapped.model.jnt_stiffness[0] = env.np_random.uniform(1, 50)
    env.unwrapped.set_state(np.zeros(2), np.zeros(2))


def in_a_diamond(env, step):
    x, _, speed, _ = step[0]
    return *step[:2], step[2] or abs(x * speed) > 0.002, *step[3:]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (wrappers.DelayObservation(gym.make(POLE), 1), "delayed: .* 1 step before"),
        (wrappers.DelayObservation(gym.make(POLE), 3), "delayed: .* 3 steps before"),
        (observing(lambda _, o: o * [1, 1, 0, 0]), "does not tell slider rate, hinge rate"),
        (
            observing(lambda _, o: o + np.random.default_rng().normal(0, 0.02, 4)),
            "does not tell .* noisy",
        ),
        (Changed(POLE, draw("body_mass", (8, 12))), "drawn at reset"),
        (Changed(POLE, wind), "drawn at reset"),
        (
            Changed(POLE, act=lambda env, a: a * (1 if env.t < 600 else 0.5)),
            "with time, first at step 600",
        ),
        (Changed(POLE, act=lambda env, a: a + env.np_random.normal(0, 0.01)), "is random"),
        (Changed(POLE, act=lambda env, a: a + (env.np_random.random() < 0.005)), "is random"),
        (Changed(POLE, act=lambda env, _: env.past[0]), "hidden state"),
        (Changed(POLE, act=lambda env, _: np.mean(env.past, axis=0)), "hidden state"),
        (Changed(POLE, act=lambda env, _: env.past[-1 - env.t % 2]), "hidden state"),
        (Changed(POLE, outcome=in_a_diamond), "end well inside any limit"),
        (
            Changed(POLE, act=lambda env, a: a / (3 - env.t) ** 0 * (1 // (3 - env.t))),
            "raised ZeroDivisionError",
        ),
        (Changed(POLE, act=rate_limited), "hidden state"),
        (Changed(POLE, draw_a_wall, outcome=at_the_wall), "ends is random, or is drawn at reset"),
        (Changed(POLE, draw_a_spring), "drawn at reset"),
        ("MountainCarContinuous-v0", "end in success"),
    ],
)
def test_what_no_model_can_express_is_refused_for_its_cause(env, cause):
    with pytest.raises(ValueError, match=f"{cause}.* Measure it instead"):
        pl.GymTask(env, **ONE)


@pytest.mark.slow
def test_a_gain_that_sees_only_some_states_needs_no_more_of_the_observation():
    task = pl.GymTask(observing(lambda _, o: o * [1, 1, 0, 0]), **ONE, outputs=np.eye(4)[:2])
    assert task.problem.mask.shape == (1, 2)
    with pytest.raises(ValueError, match="delayed"):
        pl.GymTask(wrappers.DelayObservation(gym.make(POLE), 1), **ONE, outputs=np.eye(4))


def test_an_end_that_only_stops_the_costs_is_a_failure(pole):
    env = Changed(POLE, outcome=lambda _, s: (s[0], 0 if s[2] else -s[0] @ s[0], *s[2:]))
    assert_same_model(pl.GymTask(env, **ONE), pole)


def test_an_environment_with_no_observation_space_and_a_long_inner_limit():
    (env := Clocked()).observation_space = None
    env.step = lambda a: (
        None,
        Clocked.step(env, a - 0.2 * (env.state[2] > 60))[1],
        False,
        False,
        {},
    )
    assert pl.GymTask(gym.Wrapper(wrappers.TimeLimit(env, 25_000)), **ONE).problem.horizon == 24_999


def test_a_hidden_goal_spoils_only_the_reward():
    def goal(env):
        env.goal = env.np_random.normal(0, 0.3)

    env = Changed(
        "Pendulum-v1", goal, outcome=lambda env, s: (s[0], s[1] - (s[0][1] - env.goal) ** 2, *s[2:])
    )
    with pytest.raises(
        ValueError, match=r"reward depends on something that is drawn at reset.*Give Q and R"
    ):
        pl.GymTask(env, **NEAR)
    assert pl.GymTask(env, **NEAR, **ONE).model_error < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Swimmer-v5", ONE),
        ("Swimmer-v5", ONE | NEAR),
        ("Swimmer-v5", {}),
        ("Pendulum-v1", {}),
        ("Reacher-v5", {}),
        ("HalfCheetah-v5", {}),
    ],
)
def test_a_remedy_works_when_it_is_followed(name, settings):
    with pytest.raises(ValueError, match="Measure it instead") as refusal:
        pl.GymTask(name, **settings)
    words = str(refusal.value)
    remedy = {key: float(value) for key, value in re.findall(r"(s0_cov) (\S+)", words)}
    remedy |= ONE if "Give Q and R" in words else {}
    if remedy:
        assert pl.GymTask(name, **settings | remedy).model_error < 0.15
    assert pl.measure(name, pl.WhiteNoise(0.1), episodes=2, horizon=5).mean_length == 6


@pytest.mark.slow
def test_dm_control_has_its_state_time_limit_and_joint_ranges():
    task = pl.GymTask("dm_control/cartpole-balance-v0", **ONE)
    assert task.state_names == ["slider", "hinge_1", "slider rate", "hinge_1 rate"]
    assert task.problem.horizon == 999
    assert_allclose(task.problem.state_limits[:, 0] + task.state[0], [-1.8, 1.8])
    K, noise = pl.lqr_gain(task.problem), pl.ColoredNoise(1, 0.05)
    error = pl.cost_std(task.problem, K, noise) / np.sqrt(16)
    assert (
        abs(
            task.rollout(K, noise, 16).costs.mean() - pl.expected_cost(task.problem, K, noise).total
        )
        < 4 * error
    )


@pytest.mark.slow
def test_a_hanging_pole_is_named_as_such():
    assert "about hinge_1 = 3.14" in repr(pl.GymTask("dm_control/cartpole-swingup-v0", **ONE))
    with pytest.raises(ValueError, match="Measure it instead"):
        pl.GymTask("dm_control/cartpole-swingup-v0")


@pytest.mark.slow
def test_an_invented_cost_shows_how_far_it_moves_the_color(pole):
    advice = pole.recommend(episodes=0)
    dear = pl.GymTask(POLE, Q=1, R=100).recommend(episodes=0)
    assert advice.beta_by_cost["R × 100"] == pytest.approx(dear.beta, abs=0.2)
    centred = pl.GymTask(POLE, Q=[100, 1, 1, 1], R=1).recommend(episodes=0)
    assert advice.beta_by_cost["state 1 × 100"] == pytest.approx(centred.beta, abs=0.2)
    assert np.ptp(list(advice.beta_by_cost.values())) == pytest.approx(1.25, abs=0.1)
    assert "The cost is not the task's own" in repr(advice)
    assert not pole.recommend(pl.lqr_gain(pole.problem), episodes=0).beta_by_cost
    assert not pl.GymTask("Pendulum-v1", **NEAR).recommend(episodes=0).beta_by_cost


@pytest.mark.slow
def test_sigma_is_lowered_until_the_real_cost_is_the_models():
    env = Changed("Pendulum-v1", act=lambda _, a: a - 0.7 * (a - np.clip(a, -0.4, 0.4)))
    task, K = pl.GymTask(env, 1, 1e-3, **NEAR, state=[np.pi, 0]), [[0, 0.5]]
    advice = task.recommend(K, beta_range=(1, 2))
    assert advice.binds == "real episodes"
    assert advice.trial.failed == 0
    predicted = pl.expected_cost(task.problem, K, advice.noise).total
    assert task.rollout(K, advice.noise, 500).costs.mean() == pytest.approx(predicted, rel=0.3)


class Clocked(gym.Env):
    """A cart whose state holds a clock, with which a wind rises."""

    action_space, observation_space = Box(-1, 1, (1,)), Box(-np.inf, np.inf, (3,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.append(self.np_random.normal(0, 0.01, 2), 0)
        return self.state, {}

    def step(self, action):
        x, v, t = self.state
        self.state = np.array([x + 0.1 * v, v + 0.1 * (action[0] + 0.2 * (t > 60)), t + 1])
        return self.state, 0.0, False, False, {}


def test_what_only_whole_episodes_show_is_refused():
    with pytest.raises(ValueError, match=r"Late in whole episodes.* s3 changes with time"):
        pl.GymTask(Clocked(), **ONE, horizon=120)
    assert pl.GymTask(Clocked(), **ONE, horizon=50).left_out == ["s3"]


def test_resets_that_fill_a_joints_range_are_not_taken_for_a_gaussian():
    with pytest.raises(ValueError, match=r"would start past a limit.*s0_cov 0.0001"):
        pl.GymTask("dm_control/point_mass-easy-v0", **ONE)


def test_a_smooth_squashing_is_no_saturation():
    task = pl.GymTask(unbounded(Changed("Pendulum-v1", act=lambda _, a: 2 * np.tanh(a))), **NEAR)
    assert task.problem.action_scale == 1
    assert_allclose(task.problem.H, [[0.015], [0.3]], rtol=1e-6)


def test_sticky_actions_are_refused_and_can_be_measured():
    env = wrappers.StickyAction(gym.make("Pendulum-v1"), 0.25)
    with pytest.raises(ValueError, match=r"random|hidden state"):
        pl.GymTask(env, **NEAR)
    assert pl.measure(env, pl.WhiteNoise(0.1), episodes=2).mean_length == 200


class Tank(gym.Env):
    """A level that drains, and overflows at 0.5."""

    action_space, observation_space = Box(-1, 1, (1,)), Box(-np.inf, np.inf, (1,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.normal(0, 0.01, 1)
        return self.state, {}

    def step(self, action):
        self.state = 0.96 * self.state + 0.04 * action
        return self.state, -(self.state[0] ** 2), self.state[0] > 0.5, False, {}


def test_an_end_within_a_repeated_action_is_never_dropped():
    task = pl.GymTask(wrappers.RepeatAction(wrappers.TimeLimit(Tank(), 400), 4), **ONE)
    assert 0.4 < task.problem.state_limits[1, 0] <= 0.5
    K, noise = [0], pl.ColoredNoise(2, 0.25)
    unlimited = pl.GymTask(task.simulators[0].env, **ONE, state_limits=(None, None))
    real = np.mean(unlimited.rollout(K, noise, 400).lengths < 100)
    assert 0.05 < real < pl.limit_risk(task.problem, K, noise).episode
