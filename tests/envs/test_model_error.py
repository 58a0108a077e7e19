"""Where a task's linearisation does not hold."""

import numpy as np

import pinklqr as pl


def test_saturation_counts_as_failure_where_the_task_is_then_far_from_linear():
    task = pl.GymTask("InvertedDoublePendulum-v5", horizon=299)
    gain, noise = pl.lqr_gain(task.problem), pl.ColoredNoise(0, 0.22)
    terminated = np.mean(task.rollout(gain, noise, 64).lengths < 300)
    trusting = task.problem.but(saturation_fails=False)
    assert 10 * pl.limit_risk(trusting, gain, noise).episode < terminated
    assert pl.limit_risk(task.problem, gain, noise).episode > terminated
    assert not pl.GymTask("InvertedPendulum-v5", Q=1, R=1).problem.saturation_fails
