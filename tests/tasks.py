"""Small environments whose answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box


class LinearTask(gym.Env):
    """A problem's plant and cost, written out plainly. Its actions range over ±`reach`."""

    def __init__(self, problem, reach=50.0):
        self.G, self.H, self.Q, self.R = problem.G, problem.H, problem.Q, problem.R
        self.mean, self.root = problem.s0_mean, np.linalg.cholesky(problem.s0_cov)
        self.steps = problem.steps
        self.observation_space = Box(-np.inf, np.inf, (problem.states,), float)
        self.action_space = Box(-reach, reach, (problem.actions,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.state = 0, self.mean + self.root @ self.np_random.standard_normal(len(self.G))
        return self.state, {}

    def step(self, action):
        s, self.t = self.state, self.t + 1
        self.state = self.G @ s + self.H @ action
        reward = -(s @ self.Q @ s + action @ self.R @ action)
        return self.state, reward, False, self.t == self.steps, {}


class Ledge(gym.Env):
    """x′ = 1.02 x + a, which pays 1 a step until |x| passes 1. A second entry only follows a."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,), float), Box(-1, 1, (1,), float)

    def __init__(self, steps=60):
        self.steps = self._max_episode_steps = steps

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, (self.x, self.y) = 0, self.np_random.uniform(0.4, 0.6, 2)
        return np.array([self.x, self.y]), {}

    def step(self, action):
        assert abs(action[0]) <= 1
        self.t, self.x, self.y = self.t + 1, 1.02 * self.x + action[0], 0.5 * self.y + action[0]
        return np.array([self.x, self.y]), 1.0, abs(self.x) > 1, self.t == self.steps, {}


def ledge_outcomes(noise, gain, episodes=40_000, steps=60):
    """The mean return and the share of terminations of `Ledge` under a = −gain · x + ε."""
    from colorednoise import powerlaw_psd_gaussian

    rng = np.random.default_rng(5)
    draws = noise.sigma * powerlaw_psd_gaussian(noise.beta, (episodes, steps), random_state=rng)
    x, running, total = rng.uniform(0.4, 0.6, episodes), np.ones(episodes, bool), 0
    for epsilon in draws.T:
        x, total = 1.02 * x + np.clip(epsilon - gain * x, -1, 1), total + running.mean()
        running &= np.abs(x) <= 1
    return total, 1 - running.mean()
