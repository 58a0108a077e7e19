"""The noise that Stable-Baselines3 really applies, against ours: `make test-training`."""

import gymnasium as gym
import numpy as np
import pink
import pytest
import stable_baselines3 as sb3
import torch
from helpers import LQR, ROOT, blocks, cart, standard_errors, table_rows
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common import noise as theirs
from stable_baselines3.common.env_util import make_vec_env

import pinklqr as pl

torch.set_num_threads(1)

STEPS, COPIES, EPISODES = 12, 16, 50
LOW, HIGH = np.array([-30.0, -5.0]), np.array([30.0, 15.0])
HALF = (HIGH - LOW) / 2
SYMBOLS = {"m": 2, "s": 0.05, "b": 1.5, "L": 8, "v": -1.0, "k": 4}
NAMES = vars(theirs) | vars(pink) | vars(pl) | SYMBOLS | {"np": np}
ROWS = [
    [cell.strip("`") for cell in row] for row in table_rows("docs/schemes.md", "| where | theirs |")
]


class Recorder(gym.Env):
    """It stands still, and notes the actions that reach it."""

    action_space = gym.spaces.Box(np.float32(LOW), np.float32(HIGH))
    observation_space = gym.spaces.Box(-5, 5, (2,))
    position = np.float32([1, 2])

    def __init__(self):
        self.applied = []

    def reset(self, seed=None, options=None):
        return self.position.copy(), {}

    def step(self, action):
        self.applied.append(action.copy())
        return self.position.copy(), 0.0, False, False, {}


gym.register("Recorder-v0", Recorder, max_episode_steps=STEPS)


def still(action_scale):
    """The same as a problem. With K = 0 its action is its noise."""
    return pl.Problem(
        np.eye(2), np.zeros((2, 2)), 1, 1, STEPS - 1, Recorder.position, action_scale=action_scale
    )


def applied(algorithm, options, copies=COPIES, episodes=EPISODES, seed=0):
    """What exploration added to each action, (episodes, copies, steps, actions).

    The learning rate is zero, so that the policy's own action can be taken away.
    """
    env = make_vec_env(lambda: gym.make("Recorder-v0"), copies)
    given = options(env)
    given["policy_kwargs"] = {"net_arch": []} | given.get("policy_kwargs", {})
    if algorithm is sb3.PPO:
        given |= {"n_steps": 2 * STEPS, "n_epochs": 1, "batch_size": 2 * STEPS * copies}
    else:
        given |= {"learning_starts": 0, "train_freq": STEPS, "batch_size": 4, "buffer_size": 10**4}
    model = algorithm("MlpPolicy", env, learning_rate=0.0, seed=seed, device="cpu", **given)
    if algorithm is not sb3.PPO:
        with torch.no_grad():
            for weights in model.actor.parameters():
                weights.zero_()
            if algorithm is sb3.SAC:  # its own noise is not what is tested
                model.actor.log_std.bias.fill_(-20)
    model.learn(STEPS * copies * episodes)
    actions = np.array([one.unwrapped.applied for one in env.envs])
    own, _ = model.predict(Recorder.position, deterministic=True)
    return (actions - own).reshape(copies, episodes, STEPS, 2).swapaxes(0, 1)


def assert_is(added, noise, problem, group=1):
    """Every second moment between steps and actions, against 50,000 episodes of our own.

    Episodes that share a buffer are averaged in a `group`, so that the samples are independent.
    """
    ours = pl.simulate(problem, np.zeros((2, 2)), noise, 50_000).actions
    assert_allclose(np.mean(ours**2), pl.noise_power(problem, np.zeros((2, 2)), noise), rtol=0.03)
    ours = ours.reshape(len(ours), -1)
    flat = added.reshape(-1, group, added.shape[1], 2 * STEPS)
    products = np.einsum("agci,agcj->acij", flat, flat).reshape(-1, 2 * STEPS, 2 * STEPS) / group
    expected = ours.T @ ours / len(ours)
    assert standard_errors(expected, products).max() < 5.5  # of 300 comparisons, each skewed
    assert standard_errors(np.trace(expected), np.einsum("eii->e", products)) < 4
    assert np.trace(products.mean(axis=0)) == pytest.approx(np.trace(expected), rel=0.15)


@pytest.mark.parametrize("algorithm", [sb3.TD3, sb3.SAC])
@pytest.mark.parametrize(
    "noise",
    [
        pl.WhiteNoise([0.05, 0.1], schedule=[1, 0.3]),
        pl.ColoredNoise([0.5, 2], 0.05),
        pl.ColoredNoise(2, 0.05, length=8, run_on=True),
        pl.OUNoise(0.3),
        pl.SinusoidNoise(np.eye(7)[:, [0, 2]] + np.eye(7)[:, [3, 6]], 0.05),
        pl.GaussianNoise(0.05, spectrum=[0, 2, 0, 0]),
    ],
    ids=lambda noise: noise.label(),
)
def test_action_noise_is_applied_as_modelled(algorithm, noise):
    added = applied(algorithm, lambda env: {"action_noise": pl.action_noise(noise, env)})
    assert_is(added, noise, still(HALF))
    assert len(np.unique(added[0, :, 0], axis=0)) == COPIES
    assert standard_errors(0, np.mean(added[:, ::2] * added[:, 1::2], axis=(2, 3)).ravel()) < 4


def test_a_problems_own_units_and_one_noise_copied_by_the_library():
    noise, problem = pl.ColoredNoise(sigma=0.5), still([1, 2])
    single = pl.action_noise(noise, gym.make("Recorder-v0"), problem)
    assert single().shape == (2,)
    added = applied(sb3.TD3, lambda env: {"action_noise": single})
    assert_is(added, noise, problem)
    assert len(np.unique(added[0, :, 0], axis=0)) == COPIES


def test_the_librarys_seed_decides_the_noise_and_a_model_can_be_saved(tmp_path):
    def options(env):
        return {"action_noise": pl.action_noise(pl.ColoredNoise(sigma=0.1), env)}

    first, again, other = (applied(sb3.TD3, options, 1, 3, seed) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.isin(first, other).any()
    env = gym.make("Recorder-v0")
    sb3.TD3("MlpPolicy", env, **options(env)).save(tmp_path / "model")
    assert sb3.TD3.load(tmp_path / "model").action_noise().shape == (2,)


def test_parameter_noise_is_no_action_noise():
    with pytest.raises(ValueError, match="use_sde"):
        pl.action_noise(pl.ParameterNoise(), gym.make("Recorder-v0"))


def test_the_recommended_line():
    problem = cart(H=[[0.005, 0], [0.1, 0.1]], horizon=STEPS - 1, action_scale=[1, 2])
    advice = pl.recommend(problem, np.vstack([LQR, LQR]) / 2, "10%")

    def options(env):
        script = {"env": env}
        exec(advice.pink_noise_rl, script)
        return {"action_noise": script["action_noise"]}

    # The copies of that library's noise share their first buffer.
    assert_is(applied(sb3.TD3, options)[2:], advice.best.noise, still([1, 2]))


@pytest.mark.parametrize("algorithm", [sb3.TD3, sb3.SAC])
@pytest.mark.parametrize(
    "row", [row for row in ROWS if "ActionNoise" in row[1]], ids=lambda row: row[1][:9]
)
def test_the_tables_action_noises(algorithm, row):
    _, call, ours, scale = row
    assert scale == "Half the action range"
    added = applied(algorithm, lambda env: {"action_noise": eval(call, NAMES)})
    assert_is(added[2:], eval(ours, NAMES), still(HALF), group=2)


@pytest.mark.parametrize(
    "row", [row for row in ROWS if "log_std_init" in row[1]], ids=lambda row: row[0]
)
def test_the_tables_ppo_noises(row):
    _, keywords, ours, scale = row
    added = applied(sb3.PPO, lambda env: eval(f"dict({keywords})", NAMES))
    assert_is(added, eval(ours, NAMES), still(float(scale)))


def test_the_training_script_in_the_docs():
    (script,) = blocks(ROOT / "docs/tasks.md", "python")
    names = {}
    exec(script.replace("100_000", "300"), names)
    assert names["model"].num_timesteps == 300
