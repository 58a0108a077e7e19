"""Python and stored results say what the command says, where the linear model does not hold."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from helpers import LQR, cart, visible_text

import pinklqr as pl


class Stiffening(gym.Env):
    """x′ = 0.9 x − 0.3 x tanh²(x) + a, with no limit that it meets."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gym.spaces.Box(-np.inf, np.inf, (1,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0.01 * self.np_random.standard_normal(1)
        return self.state, {}

    def step(self, action):
        self.state = self.state * (0.9 - 0.3 * np.tanh(self.state) ** 2) + action
        return self.state, 0.0, False, False, {}


@pytest.fixture(scope="module")
def spring():
    return pl.GymTask(Stiffening(), Q=1, R=1, horizon=50)


def test_a_cost_past_the_limits_warns_with_the_real_one():
    problem = pl.GymTask("Pendulum-v1", s0_cov=1e-4).problem
    K = pl.lqr_gain(problem)
    with pytest.warns(pl.ModelWarning, match=r"no longer describes.*real task, 200 of 200") as said:
        pl.expected_cost(problem, K, pl.ColoredNoise())
    assert said[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        pl.expected_cost(problem, K, pl.ColoredNoise(sigma=0.1))
    assert pickle.loads(pickle.dumps(problem)).real_environment is None


@pytest.mark.parametrize(
    "answer",
    [
        lambda problem, noise: pl.cost_std(problem, noise=noise, K=LQR),
        pl.optimal_gain,
        pl.learned_gain,
    ],
)
def test_so_does_any_problem_with_limits(answer):
    with pytest.warns(pl.ModelWarning, match="episodes fail"):
        answer(cart(state_limits=(-1, 1)), pl.ColoredNoise(sigma=3))


def test_a_task_that_is_not_linear_says_so_although_it_meets_no_limit(spring):
    with pytest.warns(pl.ModelWarning, match="not linear under this noise"):
        pl.expected_cost(spring.problem, 0, pl.ColoredNoise())


@pytest.mark.slow
def test_a_grid_marks_those_points(spring):
    axes = {"beta": np.linspace(0, 2, 13), "sigma": [0.001, 0.003, 1, 3]}
    stored = pl.run("cost_grid", spring, K=0, sweep=axes)
    for grid in stored, pl.cost_grid(spring.problem, 0, pl.ColoredNoise(), **axes):
        assert (grid["nonlinear"] == (grid["sigma"] >= 1)).all()
    drawn = " ".join(visible_text(pl.plot(stored)).split())
    assert "Pluses: the task is not linear" in drawn
