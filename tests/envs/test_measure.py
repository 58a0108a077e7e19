"""`measure` against exact answers, plain loops and published values."""

import threading
import warnings
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from helpers import LQR, cart, standard_errors
from numpy.testing import assert_allclose, assert_array_equal
from tasks import Ledge, LinearTask, ledge_outcomes

import pinklqr as pl
from pinklqr.envs.environments import make
from pinklqr.measuring import sampler

PINK, STILL = pl.ColoredNoise(1, 0.3), pl.WhiteNoise(0)
LINEAR = cart(s0_mean=0, s0_cov=1, action_scale=50)


def assert_same(first, second):
    for name in ("returns", "lengths", "terminated", "coverage", "coverage_error"):
        assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise", [pl.ColoredNoise(2, 0.02), pl.OUNoise(0.05), pl.WhiteNoise(0.04, schedule=[1, 0])]
)
def test_a_linear_task_has_the_exact_cost_and_coverage(noise):
    runs = pl.measure(LinearTask(LINEAR), noise, -LQR, episodes=3000)
    assert (
        abs(runs.mean_return + pl.expected_cost(LINEAR, LQR, noise).total) < 4 * runs.return_error
    )
    assert runs.returns.std() == pytest.approx(pl.cost_std(LINEAR, LQR, noise), rel=0.1)
    exact = pl.coverage(LINEAR, LQR, noise, part="whole")
    assert abs(runs.coverage - exact) < 4 * runs.coverage_error < 0.2
    assert (runs.lengths == 31).all()
    assert not runs.terminated.any()


@pytest.mark.slow
def test_the_error_of_coverage_is_honest_on_few_episodes_of_red_noise():
    noise, env = pl.ColoredNoise(2, 0.04), LinearTask(LINEAR)
    samples = [pl.measure(env, noise, -LQR, 12, seed) for seed in range(300)]
    coverages, errors = np.array([(runs.coverage, runs.coverage_error) for runs in samples]).T
    assert standard_errors(pl.coverage(LINEAR, LQR, noise, part="whole"), coverages) < 4
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(coverages.std(), rel=0.15)


def test_terminations_and_lengths_agree_with_a_separate_simulation():
    noise = pl.ColoredNoise(1, 0.15)
    runs = pl.measure(Ledge(), noise, lambda o: -0.3 * o[:1], episodes=2000)
    total, share = ledge_outcomes(noise, 0.3)
    assert 0.1 < share < 0.9
    assert abs(runs.termination_rate - share) < 4 * runs.termination_error
    assert abs(runs.mean_length - total) < 4 * runs.length_error
    assert_array_equal(runs.returns, runs.lengths)
    assert pl.measure(Ledge(), STILL, [[-0.3, 0]]).termination_error > 0.01  # though none does


def test_noise_alone_reaches_the_flag_as_often_as_the_equations_say():
    pink, white = (
        pl.measure("MountainCarContinuous-v0", pl.ColoredNoise(beta, 0.5), episodes=256, cores=1)
        for beta in (1, 0)
    )
    assert abs(pink.termination_rate - 0.39) < 4 * pink.termination_error
    assert white.termination_rate == 0
    assert pink.returns.max() > 80


class Echo(gym.Env):
    """It observes the last action, beside entries that add nothing."""

    action_space = spaces.Box(np.float32([0, -4]), np.float32([1, 0.4]))
    observation_space = spaces.Box(-np.inf, np.inf, (5,), np.float32)

    def reset(self, seed=None, options=None):
        self.seen = np.float32([0, 0, 0.1, 0, 1e6])
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.seen[[0, 1, 3]] = *action, action[0] - 3 * action[1]  # in place, as some tasks do
        return self.seen, 0.0, False, False, {}


def test_the_policy_is_clipped_before_the_noise_is_added_as_a_share_of_half_the_range():
    def actions(policy):
        runs = pl.measure(Echo(), pl.WhiteNoise(0.1), policy, 50, horizon=100, keep=50)
        assert runs.entries.tolist() == [0, 1]
        return np.array(runs.observations)[:, 1:, :2].reshape(-1, 2)

    idle, pushed = actions(None), actions(lambda _: np.array([9.0, -9.0]))
    assert_allclose(idle.mean(axis=0), [0.5, -1.8], atol=0.01)
    assert_allclose(idle.std(axis=0), [0.05, 0.22], rtol=0.05)
    expected = np.clip(idle - [0.5, -1.8] + [1, -4], [0, -4], [1, 0.4])
    assert_allclose(pushed, expected, atol=1e-6)


def test_coverage_is_that_of_the_pooled_observations():
    runs = pl.measure("Hopper-v5", PINK, episodes=64, keep=64)

    def log_det(episodes):
        return np.linalg.slogdet(np.cov(np.vstack(episodes).T, bias=True))[1]

    kept = runs.observations
    others = [log_det([o for i, o in enumerate(kept) if i % 32 != group]) for group in range(32)]
    assert runs.coverage == pytest.approx(32 * log_det(kept) - 31 * np.mean(others), abs=1e-6)
    assert [len(episode) for episode in kept] == runs.lengths.tolist()


@pytest.mark.parametrize(
    ("name", "steps", "entries"),
    [
        ("dm_control/cartpole-swingup-v0", 1000, 5),
        ("LunarLanderContinuous-v3", None, 8),
        ("Reacher-v5", 50, 10),
    ],
)
def test_tasks_work_by_name_and_leave_no_file(name, steps, entries, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = pl.measure(name, PINK, episodes=12, seed=2**70, cores=1)
    make("HalfCheetah-v5")  # MuJoCo has a notice about its model
    assert len(runs.entries) == entries
    assert (runs.lengths == steps).all() if steps else runs.terminated.all()
    assert len(set(runs.returns)) == 12
    assert not list(tmp_path.iterdir())


def test_a_policy_gets_a_dict_as_the_task_gives_it():
    env, seen = make("dm_control/pendulum-swingup-v0"), []

    def damping(observation):
        seen.append(observation)
        return -observation["velocity"]

    runs = pl.measure(env, STILL, damping, 2, horizon=5, keep=1)
    assert seen[0].keys() == {"orientation", "velocity"}
    assert_same(runs, pl.measure(env, STILL, [[0, 0, -1]], 2, horizon=5))


def test_a_network_is_called_on_batches():
    sizes = []
    network = pl.Policy(lambda batch: sizes.append(len(batch)) or -batch @ LQR.T, batched=True)
    pl.measure(LinearTask(LINEAR), STILL, network, 16, cores=1)
    assert sizes.count(8) == 2 * 31


def test_a_network_whose_rounding_depends_on_the_batch_still_gets_batches():
    weights = np.random.default_rng(0).normal(size=(17, 6))
    network = pl.Policy(lambda batch: batch @ weights + 1e-7 * len(batch), batched=True)
    assert sampler.Sampler("HalfCheetah-v5", network).recipe


def test_an_image_is_thinned_out():
    image = spaces.Box(0, 255, (40, 40, 3), np.uint8)
    env = wrappers.TransformObservation(
        Ledge(), lambda o: np.full(image.shape, 100 + 50 * o[0], "u1"), image
    )
    assert len(pl.measure(env, PINK, episodes=8).entries) == 1


def heavy_hopper():
    env = gym.make("Hopper-v5")
    env.unwrapped.model.body_mass[1] *= 3
    return env


@pytest.mark.slow
@pytest.mark.parametrize("task", [heavy_hopper, lambda: "BipedalWalker-v3"])
def test_no_number_depends_on_the_cores_or_on_the_episodes_before(task, monkeypatch):
    alone = pl.measure(task(), PINK, episodes=28, horizon=150, cores=1)
    monkeypatch.setattr(sampler, "WORTH_PROCESSES", -1)
    with monkeypatch.context() as patch:
        patch.setattr(sampler.Sampler, "run_block", None)  # so that the workers do it all
        assert_same(pl.measure(task(), PINK, episodes=28, horizon=150, cores=2), alone)
    fewer = pl.measure(task(), PINK, episodes=11, horizon=150, cores=1)
    assert_array_equal(fewer.returns, alone.returns[:11])


def test_copies_keep_a_change_to_the_model_and_an_environment_without_copies_gives_the_same():
    locked = heavy_hopper()
    locked.lock = threading.Lock()
    assert sampler.Sampler(heavy_hopper()).recipe
    assert not sampler.Sampler(locked).recipe
    runs = pl.measure(heavy_hopper(), PINK, episodes=20)
    assert_same(runs, pl.measure(locked, PINK, episodes=20))
    assert runs.mean_return != pl.measure("Hopper-v5", PINK, episodes=20).mean_return


def test_a_change_that_other_processes_cannot_see_keeps_the_work_here(monkeypatch):
    from gymnasium.envs.classic_control import pendulum

    monkeypatch.setattr(pendulum, "angle_normalize", lambda angle: 0.0)
    alone = pl.measure("Pendulum-v1", PINK, episodes=16, cores=1)
    monkeypatch.setattr(sampler, "WORTH_PROCESSES", -1)
    assert_same(pl.measure("Pendulum-v1", PINK, episodes=16, cores=2), alone)


def test_a_task_with_a_generator_of_its_own_gives_independent_episodes():
    class Unseeded(Ledge):
        def __init__(self):
            super().__init__()
            self.rng = np.random.default_rng(0)

        def reset(self, seed=None, options=None):
            return super().reset(int(self.rng.integers(10**9)))

    runs = pl.measure(Unseeded(), STILL, episodes=24, keep=24)
    assert len({episode[0, 0] for episode in runs.observations}) == 24


def test_a_normalising_stack_is_measured_in_fixed_units_and_left_as_it_was():
    env = wrappers.ClipAction(gym.make("Pendulum-v1"))
    env = wrappers.NormalizeReward(normalised := wrappers.NormalizeObservation(env))
    normalised.obs_rms.var[:] = 4
    with warnings.catch_warnings(action="ignore"):
        runs, bare = (pl.measure(task, PINK, episodes=16) for task in (env, "Pendulum-v1"))
    assert runs.coverage == pytest.approx(bare.coverage - 3 * np.log(4), abs=1e-4)
    assert_array_equal(normalised.obs_rms.var, 4)
    assert normalised.update_running_mean


class Faulty(Ledge):
    def __init__(self, fault):
        super().__init__(steps=100)
        self.fault = fault

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        outcome = {"observation": observation, "reward": reward, "truncated": truncated}
        outcome |= self.fault() if self.t >= 70 else {}
        return outcome["observation"], outcome["reward"], False, outcome["truncated"], info


def unbounded():
    env = Ledge()
    env.action_space = spaces.Box(-np.inf, np.inf, (1,))
    return env


@pytest.mark.parametrize(
    ("env", "policy", "words"),
    [
        (Faulty(lambda: 1 / 0), None, r"Faulty raised ZeroDivisionError.* at step 69.*seed=\d"),
        (Faulty(lambda: {"reward": np.nan}), None, "a reward that is nan at step 69"),
        (
            Faulty(lambda: {"observation": [0, np.inf]}),
            None,
            "an observation that is inf at step 70",
        ),
        (Faulty(lambda: {"observation": [np.nan, 0]}), [[-1, 0]], "an observation that is nan"),
        (Ledge(), lambda _: np.array([np.nan]), "policy give an action that is not finite"),
        (Ledge(), lambda o: o[5], "policy raise IndexError"),
        (Echo(), None, "20,000 steps without ending. Give the horizon"),
        (Ledge(steps=None), None, "declares no time limit. Give the horizon"),
        (unbounded(), None, "finite range for each action"),
        ("CartPole-v1", None, r"real numbers, a Box; found Discrete\(2\)"),
        ("Hoper-v5", None, "Did you mean Hopper-v5"),
        (gym.make_vec("Pendulum-v1", 2), None, "not a vector of them"),
    ],
)
def test_refusals(env, policy, words):
    with pytest.raises(ValueError, match=words):
        pl.measure(env, PINK, policy, episodes=8)


def test_a_truncation_that_is_no_time_limit_does_not_cut_longer_episodes():
    class Fenced(Ledge):
        def step(self, action):
            observation, reward, outside, _, info = super().step(action)
            return observation, reward, False, outside, info

    with pytest.raises(ValueError, match=r"ran past \d+ steps.* Give the horizon"):
        pl.measure(Fenced(None), STILL)
    assert 26 < pl.measure(Fenced(None), STILL, horizon=99).mean_length < 47


def test_parameter_noise_is_refused():
    with pytest.raises(ValueError, match="must be additive"):
        pl.measure(Ledge(), pl.ParameterNoise())


class Shared(Ledge):
    """Its state lives in one simulator outside it, as PyBullet's does."""

    world: ClassVar = {}
    x = property(lambda self: self.world["x"], lambda self, x: self.world.update(x=x))


class Connected(Ledge):
    closed: ClassVar = []

    def __del__(self):
        self.closed.append(self.steps)


def test_a_simulator_outside_the_environment_is_neither_shared_nor_closed():
    assert_same(pl.measure(Shared(), PINK, episodes=16), pl.measure(Ledge(), PINK, episodes=16))
    pl.measure(env := Connected(), PINK, episodes=16)
    assert not env.closed


def test_a_generator_that_acts_only_late_in_an_episode_is_not_copied():
    env = Faulty(None)
    env.rng = np.random.default_rng(0)
    env.fault = lambda: {"reward": env.rng.random()}
    assert not sampler.Sampler(env).recipe


def test_the_state_beside_an_image_counts():
    space = spaces.Dict(
        a=spaces.Box(0, 255, (64, 64, 3), "u1"), b=Ledge.observation_space, c=spaces.Discrete(1)
    )
    env = wrappers.TransformObservation(
        Ledge(), lambda o: {"a": np.zeros((64, 64, 3), "u1"), "b": o, "c": 0}, space
    )
    assert pl.measure(env, PINK).coverage == pytest.approx(pl.measure(Ledge(), PINK).coverage)


def test_the_noise_is_as_long_as_episodes_really_are():
    halved = Ledge(steps=30)
    halved._max_episode_steps, halved.step = (
        60,
        lambda a: (*Ledge.step(halved, a)[:2], False, halved.t == 30, {}),
    )
    repeated = wrappers.RepeatAction(gym.make("InvertedPendulum-v5"), 4)
    for env, horizon, steps in (repeated, None, 250), (halved, None, 30), (halved, 999, 30):
        assert sampler.Sampler(env, horizon=horizon).episode.steps == steps


def test_a_reward_may_be_an_array_of_one_number():
    env = wrappers.TransformReward(Ledge(), lambda reward: np.array([reward]))
    assert_same(pl.measure(env, PINK, episodes=8), pl.measure(Ledge(), PINK, episodes=8))
