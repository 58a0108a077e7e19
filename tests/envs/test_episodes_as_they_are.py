"""Tasks and policies whose episodes are not what they seem: measured rightly, or refused."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import ClipReward, NormalizeReward
from helpers import command
from tasks import Ledge, ledge_outcomes

import pinklqr as pl
from pinklqr.measuring import sampler

HOLD = [[-0.3, 0.0]]
PINK, STILL = pl.ColoredNoise(1, 0.2), pl.WhiteNoise(0)


class CrashAsTruncation(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, False, terminated or truncated, info


def test_a_crash_that_is_reported_as_truncation_counts_as_terminated():
    plain, other = (pl.measure(env, PINK, HOLD) for env in (Ledge(), CrashAsTruncation(Ledge())))
    assert 0.1 < plain.termination_rate < 0.9
    np.testing.assert_array_equal(other.terminated, plain.lengths < 60)
    advice = pl.recommend(CrashAsTruncation(Ledge()), HOLD, budget="50%", risk=0.05)
    assert advice.binds == "risk"
    assert ledge_outcomes(advice.noise, 0.3)[1] < 0.05


class Skipping(gym.Wrapper):
    def step(self, action):
        outcome = self.env.step(action)
        return outcome if any(outcome[2:4]) else self.env.step(action)


def test_a_time_limit_within_a_frame_skip_is_no_crash_although_the_first_episode_falls():
    def falling_at_first(observation):
        return np.array([-0.3 * observation[0] if observation[1] != first else 1.0])

    first = sampler.Sampler(Ledge()).probe.observations[0, 1]
    runs = pl.measure(Skipping(Ledge()), PINK.scaled(0.5), falling_at_first)
    assert 0 < runs.termination_rate < 0.5
    np.testing.assert_array_equal(runs.terminated[runs.lengths < 30], True)


class Latch:
    """It lets go for good once it has held for ten steps in all."""

    def __init__(self):
        self.calls = 0

    def __call__(self, observation):
        self.calls += 1
        return -0.3 * observation[:1] * (self.calls <= 10)


class ResettableLatch(Latch):
    def reset(self):
        self.calls = 0


def closure():
    class OfAScript(Latch):  # which is pickled whole
        def __call__(self, observation):
            return super().__call__(observation)

    latch = OfAScript()
    return lambda observation: latch(observation)


@pytest.mark.parametrize(
    "make", [ResettableLatch, lambda: ResettableLatch().__call__, Latch, closure]
)
def test_each_episode_meets_a_fresh_policy(make):
    policy = make()
    for _ in range(2):  # nor does one measurement leave it changed for the next
        runs = pl.measure(Ledge(300), STILL, policy, episodes=20)
        starts = [Ledge().reset(seed=int(seed))[0][0] for seed in runs.seeds]
        steps = 10 + np.ceil(-np.log(np.multiply(starts, 0.72**10)) / np.log(1.02))
        np.testing.assert_array_equal(runs.lengths, np.minimum(steps, 300))
        assert runs.terminated.any()


HAS_LATCHED = False


def latching_in_its_module(observation):
    global HAS_LATCHED
    HAS_LATCHED = HAS_LATCHED or bool(observation[0] < 0.1)
    return -0.3 * observation[:1]


def test_a_memory_that_no_copy_holds_is_refused():
    drawing = Latch()
    drawing.rng = np.random.default_rng()  # every copy would draw the same
    for policy in latching_in_its_module, drawing, lambda observation: drawing(observation):
        with pytest.raises(ValueError, match="memory that cannot be copied"):
            pl.measure(Ledge(), STILL, policy)


def test_a_policy_that_reads_its_task_is_not_copied_away_from_it():
    env = Ledge()
    env.reset(seed=0)
    reading = pl.measure(env, PINK, lambda _: np.array([-0.3 * env.x]))
    np.testing.assert_array_equal(reading.returns, pl.measure(Ledge(), PINK, HOLD).returns)


class Curriculum(gym.Wrapper):
    """It pays less after 50 resets."""

    def __init__(self, env, seeded=True, pay=0.5):
        super().__init__(env)
        self.resets, self.seeded, self.pay = 0, seeded, pay

    def reset(self, seed=None, options=None):
        self.resets += 1
        return self.env.reset(seed=seed if self.seeded else None)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward * (self.pay if self.resets > 50 else 1), *rest


@pytest.mark.parametrize("seeded", [True, False])
def test_a_task_that_changes_as_episodes_go_by_is_refused(seeded):
    with pytest.raises(ValueError, match="changes from one episode to the next"):
        pl.measure(Curriculum(Ledge(), seeded), PINK.scaled(0.1), HOLD)
    only_counts = pl.measure(Curriculum(Ledge(), seeded, pay=1), PINK.scaled(0.1), HOLD)
    assert only_counts.mean_return == 60


def test_so_is_one_that_counts_only_finished_episodes():
    class ByEnds(Curriculum):
        def reset(self, seed=None, options=None):
            return self.env.reset(seed=seed)

        def step(self, action):
            outcome = super().step(action)
            self.resets += outcome[3]
            return outcome

    with pytest.raises(ValueError, match="changes from one episode to the next"):
        pl.measure(ByEnds(Ledge()), PINK.scaled(0.1), HOLD)


def test_a_task_that_only_repeats_inexactly_is_measured():
    counting = Curriculum(gym.make("BipedalWalker-v3"), pay=1)
    assert pl.measure(counting, PINK, episodes=8, horizon=60).mean_length > 30


def test_a_normalised_reward_is_the_tasks_own():
    env = ClipReward(NormalizeReward(gym.make("Pendulum-v1")), -10, 10)
    own = pl.measure("Pendulum-v1", PINK, episodes=8).returns
    for _ in range(2):
        np.testing.assert_array_equal(pl.measure(env, PINK, episodes=8).returns, own)
        env.reset(seed=0)
        assert np.mean([env.step(np.zeros(1))[1] for _ in range(200)][100:]) > -1  # as it was
    np.testing.assert_allclose(pl.GymTask(env, s0_cov=1e-4).problem.Q, np.diag([1, 0.1]), atol=1e-5)


class Penalty(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, *rest = self.env.step(action)
        return observation, reward - 1000 * terminated, terminated, *rest


@pytest.mark.parametrize("seed", range(3))
def test_a_crash_that_loses_many_times_the_gain_takes_more_episodes(seed):
    with pytest.raises(ValueError, match=r"about [12]\d,\d\d\d episodes .* one failure loses"):
        pl.recommend(Penalty(Ledge(25)), HOLD, budget=1, seed=seed)


def test_a_policy_beyond_its_range_is_confirmed_under_both_ways_of_clipping():
    """A push of 5 is as good as one of 1, but clipped once it drowns the noise."""

    class Paid(Ledge):
        def step(self, action):
            observation, _, _, truncated, info = super().step(action)
            return observation, -abs(action[0] - 0.7), False, truncated, info

    advice = pl.recommend(Paid(10), lambda _: [5.0], budget=100, sigma=0.3, episodes=32)
    assert advice.confirmation.runs.mean_return == pytest.approx(-3)  # bounded, it is about −2.5


STIFF = """
<mujoco><option timestep="0.01"/>
<worldbody><body><joint name="hinge"/>
<geom size="0.02" fromto="0 0 0 0.2 0 0" type="capsule"/></body>
</worldbody><actuator><position joint="hinge" kp="5000" ctrlrange="-1 1"/></actuator></mujoco>
"""


def test_a_simulation_that_diverges_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model := tmp_path / "stiff.xml").write_text(STIFF)
    assert "simulation diverge" in str(command("recommend", model, status=1).exception)
    assert [path.name for path in tmp_path.iterdir()] == ["stiff.xml"]


def test_actions_that_are_unbounded_in_all_but_name_are_refused():
    with pytest.raises(ValueError, match="needs a finite range"):
        pl.recommend("dm_control/lqr-lqr_2_1-v0")
