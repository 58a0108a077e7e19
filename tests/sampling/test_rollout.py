"""The rollout, under any environment, policy and noise."""

import numpy as np
from helpers import cart
from numpy.testing import assert_allclose

import pinklqr as pl
from pinklqr.sampling.rollout import LinearEnvironment, NoiseDraws, linear_feedback, rollout
from pinklqr.sampling.simulation import replay


class Saturating:
    """s′ = s + clip(a) from s = 4, at the cost |a|. Every episode terminates below s = 1.5."""

    max_episodes = 2

    def __init__(self, steps):
        self.steps = steps

    def reset(self, rng, episodes):
        self.s = np.full((1, episodes), 4.0)
        self.running, self.lengths = np.ones(episodes, bool), np.full(episodes, self.steps)
        return self.s

    def bounded(self, actions):
        return actions

    def step(self, actions):
        self.s = self.s + actions.clip(-1, 1)
        self.running = self.s[0] > 1.5
        return self.s, np.abs(actions[0])


def test_a_rollout_takes_any_environment_and_policy_and_stops_at_termination():
    draws = NoiseDraws(pl.WhiteNoise(), np.full((2, 10, 1), 0.5))
    steps = list(rollout(Saturating(10), lambda s: -(s**2), draws, None))
    assert [observations[0, 0] for observations, _, _ in steps] == [4, 3, 2]
    assert [actions[0, 0] for _, actions, _ in steps] == [-15.5, -8.5, -3.5]


def test_a_simulation_discounts_the_costs_of_any_environment():
    problem = pl.Problem(1, 1, 1, 1, horizon=2, discount=0.5)
    runs = replay(
        problem.system, 1, pl.WhiteNoise(), np.zeros((3, 3, 1)), keep=1, env=Saturating(3)
    )
    assert runs.states.ravel().tolist() == [4, 3, 2]
    assert runs.costs.tolist() == [4 + 3 / 2 + 2 / 4] * 3


def test_the_last_step_takes_the_final_cost():
    problem = pl.Problem(1, 1, 1, 0, horizon=2, s0_mean=8, discount=0.5, Q_final=100)
    costs = pl.simulate(problem, 0.5, pl.WhiteNoise(0), 2).costs
    assert costs.tolist() == [64 + 16 / 2 + 4 / 4 + 100 / 8] * 2


def test_each_episode_can_have_a_gain_of_its_own():
    problem, gains = cart(), np.array([[[1.0, 2.0]], [[0.3, 0.7]], [[2.0, 1.0]]])
    noise = pl.sample_noise(problem, pl.ColoredNoise(), 3)
    env, draws = LinearEnvironment(problem.system), NoiseDraws(pl.ColoredNoise(), noise)
    steps = rollout(env, linear_feedback(gains), draws, np.random.default_rng(0))
    expected = [pl.simulate(problem, K, noise).costs[i] for i, K in enumerate(gains)]
    assert_allclose(sum(costs for _, _, costs in steps), expected)
