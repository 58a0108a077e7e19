"""Where a task's linearisation does not hold."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import is_not_above

import pinklqr as pl


@pytest.mark.slow
def test_saturation_counts_as_failure_where_the_task_is_then_far_from_linear():
    task = pl.GymTask("InvertedDoublePendulum-v5", horizon=299, clips_once=True)
    gain, noise = pl.lqr_gain(task.problem), pl.ColoredNoise(0, 0.22)
    terminated = np.mean(task.rollout(gain, noise, 64).lengths < 300)
    trusting = task.problem.but(saturation_fails=False)
    assert 10 * pl.limit_risk(trusting, gain, noise).episode < terminated
    assert pl.limit_risk(task.problem, gain, noise).episode > terminated
    assert not pl.GymTask("InvertedPendulum-v5", Q=1, R=1).problem.saturation_fails


class Pole(gym.Env):
    """It ends only when the pole is nearly flat, so saturation decides whether it falls."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), float)

    def __init__(self, force):
        self.force = force

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.normal(0, 0.01, 2)
        return self.state, {}

    def step(self, action):
        angle, rate = self.state
        rate = rate + 0.02 * (10 * np.sin(angle) - self.force * action[0] * np.cos(angle))
        self.state = np.array([angle + 0.02 * rate, rate])
        return self.state, 1.0, abs(self.state[0]) > 1.4, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(("force", "is_flagged"), [(1, False), (4, True), (7, True)])
def test_an_actuator_that_loses_authority_as_the_plant_falls_keeps_its_promise(force, is_flagged):
    task = pl.GymTask(Pole(force), Q=1, R=1, horizon=299)
    gain = pl.lqr_gain(task.problem)
    noise = pl.scale_to_risk(task.problem, gain, pl.ColoredNoise(), clipped_share=0.9)
    assert task.problem.saturation_fails == is_flagged
    assert is_not_above(np.mean(task.rollout(gain, noise, 600).lengths < 300), 0.05, 600)
