"""The printed line, as text, in real Stable-Baselines3: `make test-training`."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from helpers import command, is_not_above
from stable_baselines3.common.env_util import make_vec_env

import pinklqr as pl
from benchmarks import pasted
from pinklqr.envs.environments import make

torch.set_num_threads(1)

ALGORITHMS = [sb3.TD3, sb3.SAC, sb3.PPO]
LATE = pl.Problem(
    [[1, 0.05], [0.75, 1]],
    [0.0075, 0.3],
    Q=1,
    R=1,
    horizon=99,
    s0_cov=1e-4 * np.eye(2),
    action_delay=1,
    state_limits=([-1, -20], [1, 20]),
    action_limits=(-1, 1),
)


@pytest.mark.parametrize("system", ["Pendulum-v1", LATE], ids=["pendulum", "delay"])
def test_the_promised_risk_holds_and_a_larger_sigma_breaks_it(system):
    line, *case = (pasted.task_case if isinstance(system, str) else pasted.plant_case)(system)
    for algorithm in ALGORITHMS:
        assert is_not_above(pasted.failures(line, algorithm, *case, 300) / 300, 0.05, 300)
    louder = line.replace("sigma=", "sigma=1.5 * ")
    assert pasted.failures(louder, sb3.TD3, *case, 100) > 15


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, sb3.DDPG, sb3.A2C])
def test_the_environment_gets_the_lines_sigma_from_the_first_step(algorithm):
    """The actor takes gradient steps of size zero, and its own σ is far from the line's."""
    applied = []

    class Noting(gym.Wrapper):
        def step(self, action):
            applied.append(action[0])
            return np.float32([1, 0, 0]), *self.env.step(action)[1:]

        def reset(self, **keys):
            return np.float32([1, 0, 0]), self.env.reset(**keys)[1]

    model = algorithm("MlpPolicy", Noting(gym.make("Pendulum-v1")), 0.0, seed=0, **small(algorithm))
    options = {"fixed_sigma": True, "horizon": 199, "action_scale": 3}
    pl.explore_with(model, pl.ColoredNoise(), **options)  # the next call replaces this one
    pl.explore_with(model, pl.WhiteNoise(0.01), **options).learn(400)
    added = np.array(applied) - model.predict(np.float32([1, 0, 0]), deterministic=True)[0]
    assert np.sqrt(np.mean(added**2)) == pytest.approx(0.03, rel=0.15)
    if algorithm is sb3.PPO:
        assert model.policy.log_std.exp().item() == pytest.approx(0.03)


def small(algorithm):
    keys = {sb3.PPO: {"n_steps": 128}, sb3.A2C: {}}.get(algorithm, {"batch_size": 4})
    return keys | {"policy_kwargs": {"net_arch": [4]}}


def test_a_ppo_model_is_judged_in_the_run_that_its_line_gives(tmp_path):
    model = sb3.PPO("MlpPolicy", "InvertedPendulum-v5", policy_kwargs={"net_arch": []})
    with torch.no_grad():
        model.policy.action_net.weight[:] = torch.tensor([[0.9, 8, 1.2, 1.5]])
        model.policy.log_std[:] = -2
    model.save(tmp_path / "ppo.zip")
    advice = pl.recommend("InvertedPendulum-v5", tmp_path / "ppo.zip", "20%", horizon=99)
    flags = "--policy", tmp_path / "ppo.zip", "--budget", "20%", "--horizon", 99
    line = command("recommend", "InvertedPendulum-v5", *flags).stdout.splitlines()[-1]
    assert line == str(advice.line)

    env = make_vec_env("InvertedPendulum-v5", 100, 0, env_kwargs={"max_episode_steps": 100})
    model = sb3.PPO.load(tmp_path / "ppo.zip", env)
    exec(line, {"pl": pl, "model": model})
    model.learn(10**9, counted := pasted.FirstEpisodes(100, 4))
    failed, judged = np.mean([each[:4] for each in counted.failed]), advice.confirmation.runs
    assert judged.termination_rate > 0.1
    assert abs(failed - judged.termination_rate) < 4 * np.hypot(judged.termination_error, 0.025)


@pytest.mark.parametrize(
    ("algorithm", "options", "words"),
    [
        (sb3.PPO, {"horizon": 30}, "episodes of 31 steps, and the environment's has 200"),
        (sb3.TD3, {"action_limits": (-1, 3)}, "clips them at"),
        (sb3.TD3, {"clips_once": True}, "TD3 bounds its policy"),
        (sb3.SAC, {"clips_once": True}, "SAC bounds its policy"),
    ],
)
def test_a_run_that_was_not_judged_is_refused(algorithm, options, words):
    model = algorithm("MlpPolicy", "Pendulum-v1")
    with pytest.raises(ValueError, match=words):
        pl.explore_with(model, pl.ColoredNoise(sigma=0.1), fixed_sigma=True, **options)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_so_is_an_episode_that_outlasts_it_under_no_declared_limit(algorithm):
    model = algorithm("MlpPolicy", pasted.Plant(LATE.but(G=0.5 * np.eye(2))))
    pl.explore_with(model, pl.recommend(LATE.but(horizon=20), budget=0.1))
    model.policy.requires_grad_(False)
    with pytest.raises(ValueError, match="has run past that"):
        model.learn(50)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_untrained_agents_line_gives_its_own_noise_and_no_warning(algorithm):
    """A fresh actor on a still observation, so that the actions show the noise alone."""
    name, applied = algorithm.__name__, []

    class Noting(gym.Wrapper):
        def step(self, action):
            applied.append(action[0] / 2)
            return np.float32([0, 0, 0]), *self.env.step(action)[1:]

        def reset(self, **keys):
            return np.float32([0, 0, 0]), self.env.reset(**keys)[1]

    def actions(explore):
        keys = {"n_steps": 2000, "batch_size": 2000} if name == "PPO" else {"gradient_steps": 0}
        env = Noting(gym.make("Pendulum-v1"))
        model = algorithm("MlpPolicy", env, 0.0, seed=0, policy_kwargs={"net_arch": [8]}, **keys)
        applied.clear()
        explore(model)
        model.learn(8000)
        return np.reshape(applied, (40, 200))[1:]

    said = command("recommend", "Pendulum-v1", "--episodes", 32).stdout.splitlines()
    (line,) = (line for line in said if line.endswith(f"# {name}"))
    a = actions(lambda model: exec(line, {"pl": pl, "model": model}))
    advice = pl.recommend("Pendulum-v1", episodes=32)
    assert np.array_equal(a, actions(lambda model: pl.explore_with(model, advice)))
    # The lag-1 correlation is 0.34 at β = 0.5 and 0.71 at β = 1, less what clipping takes.
    correlation = np.corrcoef(a[:, 1:].ravel(), a[:, :-1].ravel())[0, 1]
    assert correlation == pytest.approx(0.34 if name == "PPO" else 0.71, abs=0.07)
    steps = np.diff(a).std(axis=1)
    assert (steps.max() > 4 * steps.min()) == (name == "TD3")


def test_an_episode_of_dm_control_has_its_thousand_steps():
    model = sb3.TD3("MultiInputPolicy", make("dm_control/cartpole-balance-v0"), buffer_size=10)
    assert "1000 steps" in repr(pl.explore_with(model, pl.ColoredNoise()).action_noise)
