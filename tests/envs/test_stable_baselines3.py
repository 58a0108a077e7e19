"""Stable-Baselines3's own noise and actions, against ours: `make test-training`."""

import json
import pickle
import zipfile
from base64 import b64encode
from importlib import import_module

import cloudpickle
import gymnasium as gym
import numpy as np
import pink
import pytest
import stable_baselines3 as sb3
import torch
from helpers import (
    CART,
    LQR,
    ROOT,
    blocks,
    cart,
    command,
    load,
    only,
    python,
    run_jobs,
    standard_errors,
    table_rows,
    write_study,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import colored_covariance
from stable_baselines3.common import noise as theirs
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

import pinklqr as pl
from pinklqr.policies.policy import Policy

torch.set_num_threads(1)

STEPS, COPIES, EPISODES = 12, 16, 50
LOW, HIGH = np.array([-30.0, -5.0]), np.array([30.0, 15.0])
HALF = (HIGH - LOW) / 2
SYMBOLS = {"m": 2, "s": 0.05, "b": 1.5, "L": 8, "v": -1.0, "k": 4}
NAMES = vars(theirs) | vars(pink) | vars(pl) | SYMBOLS | {"np": np}
ROWS = [
    [cell.strip("`") for cell in row] for row in table_rows("docs/training.md", "| where | theirs")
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
def test_action_noise_is_applied_as_modelled(noise):
    added = applied(sb3.TD3, lambda env: {"action_noise": pl.action_noise(noise, env)})
    assert_is(added, noise, still(HALF))
    assert len(np.unique(added[0, :, 0], axis=0)) == COPIES
    assert standard_errors(0, np.mean(added[:, ::2] * added[:, 1::2], axis=(2, 3)).ravel()) < 4


def test_a_random_scale_is_one_factor_for_each_episode_of_each_environment():
    constant = pl.GaussianNoise(1.0, covariance=np.ones((STEPS, STEPS)), random_scale=(1e-4, 1e-2))
    added = applied(sb3.TD3, lambda env: {"action_noise": pl.action_noise(constant, env)})
    assert np.ptp(added, axis=2).max() < 1e-5
    # Two actions share the factor, so the logs of their sizes covary by Var[ln f].
    logs = np.log(np.abs(added[:, :, 0]).reshape(-1, 2) + 1e-9)
    products = (logs - logs.mean(axis=0)).prod(axis=1)
    assert standard_errors(np.log(100) ** 2 / 12, products) < 4 < standard_errors(0.0, products)
    with pytest.raises(ValueError, match="Drop random_scale"):
        pl.explore_with(sb3.PPO("MlpPolicy", gym.make("Recorder-v0")), constant, fixed_sigma=True)


def test_sacs_own_sample_drowns_an_action_noise():
    def correlation(algorithm):
        noise = pl.ColoredNoise(beta=2, sigma=0.1)
        added = applied(algorithm, lambda env: {"action_noise": pl.action_noise(noise, env)})
        return np.mean(added[:, :, 1:] * added[:, :, :-1] / HALF**2) / np.mean((added / HALF) ** 2)

    assert correlation(sb3.SAC) < 0.05 < 0.7 < correlation(sb3.TD3)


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


def test_the_commands_last_line(tmp_path):
    keys = {"H": [[0.005, 0], [0.1, 0.1]], "horizon": STEPS - 1, "action_scale": [1, 2]}
    keys["s0_cov"] = 0.1
    study = write_study(tmp_path, {"systems": {"cart": CART | keys}})
    line = command("recommend", study).stdout.splitlines()[-1]

    def options(env):
        model = eval(line, {"pl": pl, "model": sb3.TD3("MlpPolicy", env, buffer_size=1)})
        return {"action_noise": model.action_noise}

    advice = pl.recommend(pl.Problem(**CART | keys))
    assert_is(applied(sb3.TD3, options), advice.noise, still([1, 2]))


@pytest.mark.parametrize("algorithm", [sb3.TD3, sb3.DDPG])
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


@pytest.mark.parametrize("page", ["README.md", "docs/training.md"])
def test_the_training_scripts_in_the_docs(page):
    (script,) = blocks(ROOT / page, "python")
    names = {}
    exec(script.replace("100_000", "300"), names)
    assert names["model"].num_timesteps == 300


@pytest.mark.parametrize("vectorised", [DummyVecEnv, SubprocVecEnv])
def test_the_time_limit_of_an_unregistered_environment(vectorised):
    env = vectorised([lambda: gym.wrappers.TimeLimit(gym.make("Pendulum-v1").unwrapped, 7)])
    assert pl.action_noise(pl.ColoredNoise(length=50), env).episode.steps == 7
    env.close()
    env = make_vec_env(lambda: gym.wrappers.TimeLimit(Recorder(), 7), 2)
    assert pl.action_noise(pl.WhiteNoise(), env).base_noise.episode.steps == 7


@pytest.mark.parametrize("env", [Recorder(), DummyVecEnv([Recorder])])
def test_without_a_time_limit_a_draw_has_the_noises_length(env):
    assert pl.action_noise(pl.ColoredNoise(length=50), env).episode.steps == 50
    with pytest.raises(ValueError, match=r"no time limit.*length="):
        pl.action_noise(pl.ColoredNoise(), env)


class Wanderer(gym.Env):
    """Its observations are far from normalised, and its actions from [−1, 1]."""

    action_space = Recorder.action_space

    def __init__(self, keyed=False, dtype=np.float64):
        entries = {"a": gym.spaces.Box(2, 9, (2,), dtype), "b": gym.spaces.Box(-9, 0, (1,), dtype)}
        self.observation_space = gym.spaces.Dict(entries) if keyed else entries["a"]
        self.observation_space.seed(0)

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def trained(algorithm, env, normalise=None, **options):
    keyed = isinstance(env.observation_space, gym.spaces.Dict)
    env = DummyVecEnv([lambda: env])
    if algorithm is sb3.PPO:
        options |= {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
    elif algorithm is not sb3.A2C:
        options |= {"learning_starts": 12, "batch_size": 4, "buffer_size": 50}
    env = env if normalise is None else VecNormalize(env, **normalise)
    kind, layers = "MultiInputPolicy" if keyed else "MlpPolicy", {"net_arch": [32]}
    return algorithm(kind, env, policy_kwargs=layers, seed=0, device="cpu", **options).learn(16)


def assert_acts_as(policy, model, env, seen=lambda observation: observation):
    """Against `predict`, through the model's own VecNormalize."""
    batch = [env.reset()[0] for _ in range(5)]
    normalise = getattr(model.get_vec_normalize_env(), "normalize_obs", lambda given: given)
    expected = [model.predict(normalise(seen(one)), deterministic=True)[0] for one in batch]
    act = pickle.loads(cloudpickle.dumps(policy)).on(env.observation_space, env.action_space)
    assert_allclose(act(batch), expected, rtol=1e-4, atol=1e-5)
    assert_allclose(act(batch[:1]), expected[:1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("normalise", [None, {"clip_obs": 1.0}])
@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("algorithm", [sb3.PPO, sb3.A2C, sb3.SAC, sb3.TD3, sb3.DDPG])
def test_a_model_acts_as_it_predicts(tmp_path, algorithm, keyed, normalise):
    env = Wanderer(keyed)
    model, path, statistics = trained(algorithm, env, normalise), tmp_path / "model.zip", None
    model.save(path)
    if normalise:
        model.env.save(statistics := tmp_path / "vecnormalize.pkl")
        with pytest.raises(ValueError, match=r"--vec-normalize.*vec_normalize="):
            Policy(path)
    before = pickle.dumps(model.env.obs_rms if normalise else None), torch.get_rng_state()
    for policy in (Policy(model), Policy(path, statistics)):
        assert_acts_as(policy, model, env)
    assert (
        policy.name
        == f"model.zip ({algorithm.__name__}{', with vecnormalize.pkl' * bool(normalise)})"
    )
    assert before[0] == pickle.dumps(model.env.obs_rms if normalise else None)
    assert torch.equal(before[1], torch.get_rng_state())


@pytest.mark.parametrize("algorithm", [sb3.PPO, sb3.SAC])
def test_gsde_some_keys_normalised_and_a_flattened_task(algorithm):
    env = Wanderer(keyed=True)
    model = trained(algorithm, env, {"norm_obs_keys": ["b"]}, use_sde=True)
    assert_acts_as(Policy(model), model, env)
    flat = gym.wrappers.FlattenObservation(env)
    model = trained(algorithm, flat, {})
    assert_acts_as(Policy(model), model, env, flat.observation)


@pytest.mark.parametrize("algorithm", [sb3.PPO, sb3.SAC])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("normalise", [None, {}, {"norm_obs": False}])
def test_missing_statistics_are_noticed(tmp_path, algorithm, dtype, normalise):
    env, path = Wanderer(dtype=dtype), tmp_path / "model.zip"
    model = trained(algorithm, env, normalise)
    model.save(path)
    cannot_tell = normalise and (algorithm, dtype) == (sb3.PPO, np.float32)
    if normalise == {} or cannot_tell:
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            Policy(path)
    if normalise != {}:
        assert_acts_as(Policy(path, False if cannot_tell else None), model, env)


def test_statistics_beside_a_model_are_mentioned_and_not_read(tmp_path):
    trained(sb3.SAC, Wanderer(dtype=np.float32)).save(tmp_path / "model.zip")
    (tmp_path / "vec_normalize.pkl").write_text("no pickle")
    with pytest.raises(ValueError, match="may need the statistics"):
        Policy(tmp_path / "model.zip")


def resaved(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["data"] = json.dumps(json.loads(members["data"]) | changes)
    with zipfile.ZipFile(path := path.with_name("changed.zip"), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_saved_model_needs_only_its_policy(tmp_path):
    env, path = Wanderer(), tmp_path / "model.zip"
    model = trained(sb3.TD3, env)
    model.save(path)
    lost = {":serialized:": b64encode(b"cno_such_module\nThing\n.").decode()}
    assert_acts_as(Policy(resaved(path, action_noise=lost, lr_schedule=lost)), model, env)
    other = {":serialized:": b64encode(pickle.dumps(sb3.dqn.MlpPolicy)).decode()}
    for changes, words in [
        ({"policy_class": lost}, "no_such_module.*Install it"),
        ({"policy_class": other}, "not of PPO, A2C"),
        ({"policy_kwargs": {"net_arch": [3]}}, "cannot be rebuilt"),
    ]:
        with pytest.raises(ValueError, match=words):
            Policy(resaved(path, **changes))


def test_what_does_not_fit_is_refused(tmp_path):
    env, keyed, damaged = Wanderer(), Wanderer(keyed=True), tmp_path / "damaged.zip"
    model = trained(sb3.PPO, env)
    damaged.write_text("no archive")
    other = VecNormalize(DummyVecEnv([lambda: keyed]))
    spaces = env.observation_space, env.action_space
    for attempt, words in [
        (lambda: Policy(model).on(keyed.observation_space, spaces[1]), r"shape \(2,\)"),
        (lambda: Policy(model).on(spaces[0], gym.spaces.Box(-1, 1, (2,))), "acts in"),
        (lambda: Policy(model, other).on(*spaces), "saved with it"),
        (lambda: Policy(model, damaged), "not a readable VecNormalize"),
        (lambda: Policy(model, tmp_path / "missing.pkl"), "not a file"),
        (lambda: Policy(model, model.env), "in place of a VecNormalize"),
        (lambda: Policy(damaged), "not a readable Stable-Baselines3 model"),
        (lambda: Policy(sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=9)), "must be a Box"),
        (lambda: Policy(model.policy), "torch module"),
        (lambda: Policy(model.predict).on(*spaces)([env.reset()[0]]), "only the actions"),
    ]:
        with pytest.raises(ValueError, match=words):
            attempt()


def test_a_policy_works_in_a_fresh_process(tmp_path):
    env = Wanderer()
    policy, batch = Policy(trained(sb3.SAC, env, {})), [env.reset()[0]]
    spaces = env.observation_space, env.action_space
    (tmp_path / "job").write_bytes(cloudpickle.dumps(lambda: policy.on(*spaces)(batch)))
    code = f"import pickle; print(*pickle.load(open({str(tmp_path / 'job')!r}, 'rb'))()[0])"
    assert_allclose(np.float64(python("-c", code).stdout.split()), policy.on(*spaces)(batch)[0])


class Exported(torch.nn.Module):
    """As the library's guide exports PPO's policy and SAC's actor."""

    def __init__(self, network, deterministic=True):
        super().__init__()
        self.network, self.deterministic = network, deterministic

    def forward(self, observation):
        return self.network(observation, deterministic=self.deterministic)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("keyed", [False, True])
def test_an_exported_ppo_model(tmp_path, monkeypatch, keyed, dynamo):
    # The new exporter cannot trace the checks of a distribution's arguments.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    env, path = Wanderer(keyed), tmp_path / "model.onnx"
    model = trained(sb3.PPO, env, {})
    example = {"a": torch.ones(1, 2), "b": torch.ones(1, 1)} if keyed else torch.ones(1, 2)
    names = list(example) if keyed and not dynamo else None
    network = Exported(model.policy).eval()
    torch.onnx.export(
        network, (), path, kwargs={"observation": example}, input_names=names, dynamo=dynamo
    )
    assert path.with_suffix(".onnx.data").exists() == dynamo
    assert_acts_as(Policy(path, model.env), model, env)
    assert Policy(path, model.env).digest != Policy(path).digest


def test_an_exported_sac_actor(tmp_path):
    env, path = Wanderer(), tmp_path / "actor.onnx"
    model = trained(sb3.SAC, env)
    torch.onnx.export(Exported(model.actor), torch.ones(1, 2), path, dynamo=False)
    with pytest.raises(ValueError, match="ends in tanh"):
        Policy(path).on(env.observation_space, env.action_space)
    act = Policy(path).on(env.observation_space, gym.spaces.Box(-1, 1, (2,)))
    expected, _ = model.predict(observation := env.reset()[0], deterministic=True)
    assert_allclose(LOW + HALF * (act([observation])[0] + 1), expected, atol=1e-4)
    torch.onnx.export(Exported(model.actor, False), torch.ones(1, 2), path, dynamo=False)
    with pytest.raises(ValueError, match="random numbers"):
        Policy(path)


def test_a_saved_model_keeps_our_noise_and_loads_without_pinklqr(tmp_path):
    env = gym.make("Pendulum-v1")
    noise = pl.action_noise(pl.ColoredNoise(2, 0.1), env)
    sb3.TD3("MlpPolicy", env, action_noise=noise, buffer_size=10).save(path := tmp_path / "model")
    assert repr(sb3.TD3.load(path).action_noise) == repr(noise)
    code = (
        "import sys; sys.modules['pinklqr'] = None; from stable_baselines3 import TD3; "
        "print(TD3.load(sys.argv[1]).predict([1, 0, 0])[0].shape)"
    )
    done = python("-c", code, path)
    assert done.stdout == "(1,)\n"
    assert "needs pinklqr" in done.stderr


class Ending(Recorder):
    """Its episodes end after so many steps, which differ between copies."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def reset(self, seed=None, options=None):
        self.t = 0
        return super().reset()

    def step(self, action):
        self.t += 1
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, self.t == self.steps, truncated, info


def standard_samples(model, actions):
    """z in a = mean + std · z, from the actions that reached the environment."""
    seen = torch.tensor(Recorder.position[None])
    if isinstance(model, sb3.SAC):
        mean, log_std, _ = model.actor.get_action_dist_params(seen)
        actions = np.arctanh((actions - LOW) / HALF - 1)
    else:
        mean, log_std = model.policy.get_distribution(seen).mode(), model.policy.log_std
    return (actions - mean.detach().numpy()) / log_std.exp().detach().numpy()


def frozen(algorithm, env, **keys):
    """Default settings, gradient steps included, but a small network that does not move."""
    keys |= {"n_steps": 8 * STEPS, "n_epochs": 1} if algorithm is sb3.PPO else {"batch_size": 4}
    return algorithm("MlpPolicy", env, 0.0, policy_kwargs={"net_arch": [4]}, seed=0, **keys)


@pytest.mark.parametrize("algorithm", [sb3.SAC, sb3.PPO, sb3.TD3, sb3.DDPG])
def test_explore_with_gives_the_environment_our_noise(algorithm):
    """Evaluation samples in between, and gradient steps do too."""
    env = make_vec_env(lambda: gym.make("Recorder-v0"), COPIES)
    samples = algorithm in (sb3.SAC, sb3.PPO)
    noise = pl.ColoredNoise([1, 2], 1 if samples else 0.05)
    model = pl.explore_with(frozen(algorithm, env), noise)
    if algorithm is sb3.SAC:  # so that no tanh rounds to 1, from where z cannot be recovered
        model.actor.log_std.bias.data -= 1
    seen = torch.tensor(Recorder.position[None])
    model.learn(96 * STEPS * COPIES, lambda *_: [model.predict(seen[0]), model.policy(seen)])
    actions = np.reshape([copy.unwrapped.applied for copy in env.envs], (COPIES, -1, STEPS, 2))
    actions = actions[:, 1:]  # the first episode holds the steps before learning_starts
    if samples:
        z = standard_samples(model, actions)
    else:
        z = (actions - model.predict(Recorder.position)[0]) / HALF
    for channel, beta in enumerate([1, 2]):
        paths = z[..., channel] / noise.sigma
        products = (paths[..., :, None] * paths[..., None, :]).reshape(-1, STEPS, STEPS)
        assert standard_errors(colored_covariance(beta, STEPS), products).max() < 4.5
        between_copies, between_episodes = paths[::2] * paths[1::2], paths[:, 1:] * paths[:, :-1]
        for independent in between_copies, between_episodes:
            assert standard_errors(0, independent.mean(axis=-1).ravel()) < 4


@pytest.mark.parametrize("algorithm", [sb3.SAC, sb3.PPO])
def test_each_episode_starts_a_draw_and_sigma_is_the_policys(algorithm):
    """The schedule silences all but an episode's first step."""
    env = DummyVecEnv([lambda k=k: gym.wrappers.TimeLimit(Ending(k), STEPS) for k in (5, 7)])
    model = frozen(algorithm, env, **{} if algorithm is sb3.PPO else {"learning_starts": 0})
    with pytest.warns(UserWarning, match="σ is the policy's own"):
        pl.explore_with(model, pl.WhiteNoise(1e-6, schedule=[1] + [0] * (STEPS - 1)))
    for _ in range(2):  # the second call resets the environments in the middle of an episode
        for copy in env.envs:
            copy.unwrapped.applied.clear()
        model.learn(2 * 8 * STEPS)
        for copy, steps in zip(env.envs, (5, 7), strict=True):
            z = standard_samples(model, np.array(copy.unwrapped.applied))
            assert_array_equal(abs(z).max(axis=1) > 1e-3, np.arange(len(z)) % steps == 0)


@pytest.mark.parametrize("algorithm", [sb3.SAC, sb3.PPO, sb3.TD3])
def test_a_model_that_explores_is_saved_without_pinklqr(algorithm, tmp_path):
    model = pl.explore_with(frozen(algorithm, gym.make("Pendulum-v1")), pl.ColoredNoise())
    pl.explore_with(model, pl.ColoredNoise(2))
    model.learn(120, lambda *_: model.num_timesteps != 50 or not model.save(tmp_path / "model"))
    script = (
        "import sys; sys.modules['pinklqr'] = None; import gymnasium, stable_baselines3 as sb3; "
        f"sb3.{algorithm.__name__}.load('model', gymnasium.make('Pendulum-v1')).learn(10)"
    )
    python("-c", script, cwd=tmp_path)


def test_what_explore_with_refuses():
    pink_noise = pl.ColoredNoise()
    for model, noise, message in [
        (sb3.PPO("MlpPolicy", "CartPole-v1"), pink_noise, "vector of real numbers"),
        (sb3.DQN("MlpPolicy", "CartPole-v1"), pink_noise, "vector of real numbers"),
        (sb3.PPO("MlpPolicy", "Pendulum-v1", use_sde=True), pink_noise, "use_sde=False"),
        (sb3.PPO("MlpPolicy", "Pendulum-v1"), pl.ParameterNoise(), "additive"),
        (gym.make("Pendulum-v1"), pink_noise, "one of Stable-Baselines3"),
    ]:
        with pytest.raises(ValueError, match=message):
            pl.explore_with(model, noise)


def test_training_runs_are_audited_and_do_not_depend_on_the_split(tmp_path):
    section = {"seeds": 2, "timesteps": 200, "updates": 10}
    study = only(systems={"swing": {"gymnasium": "Pendulum-v1"}}, measurement=False, audit=True)
    whole, split = (
        run_jobs(tmp_path / str(jobs), study | {"training": section | {"jobs": jobs}})
        for jobs in (1, 3)
    )
    returns = load(whole, "swing/training")["returns"]
    assert returns.shape == (2, 4, 2, 10)
    assert len(np.unique(returns[..., -1])) == 16
    assert_array_equal(returns, load(split, "swing/training")["returns"])
    assert set(load(whole, "audit")["verdict"].values) == {"pass"}


@pytest.mark.parametrize(
    "name", ["sbx.PPO", "sbx.SAC", "sbx.TQC", "sb3_contrib.ARS", "sbx.TD3", "sb3_contrib.TQC"]
)
def test_other_libraries_models_get_the_noise_or_are_refused(name):
    library, algorithm = name.split(".")
    model = getattr(import_module(library), algorithm)("MlpPolicy", env := gym.make("Recorder-v0"))
    noise = pl.ColoredNoise(sigma=0.01)
    if name not in ("sbx.TD3", "sb3_contrib.TQC"):
        with pytest.raises(ValueError, match=f"{name} does not choose its actions"):
            pl.explore_with(model, noise)
        return
    pl.explore_with(model, noise, fixed_sigma=True).learn(2 * STEPS)
    added = env.unwrapped.applied - model.predict(Recorder.position, deterministic=True)[0]
    assert 0 < np.abs(added / HALF).max() < 0.1


def test_an_export_of_squashed_gsde_is_refused(tmp_path):
    env = gym.make("Pendulum-v1")
    model = sb3.PPO("MlpPolicy", env, use_sde=True, policy_kwargs={"squash_output": True})
    torch.onnx.export(Exported(model.policy), torch.ones(1, 3), tmp_path / "a.onnx", dynamo=False)
    with pytest.raises(ValueError, match="ends in tanh"):
        pl.measure(env, pl.ColoredNoise(), tmp_path / "a.onnx")


class Aiming(gym.Env):
    """It pays for an action near its observation less 1, which is far from normalised."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-1, 1, (1,))
    _max_episode_steps = 5

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.seen = 0, np.float32(1 + self.np_random.uniform(-0.8, 0.8, 1))
        return self.seen, {}

    def step(self, action):
        self.t += 1
        return self.seen, -float(abs(self.seen - 1 - action)[0]), False, self.t == 5, {}


@pytest.mark.parametrize("normalised", [True, False])
def test_statistics_that_a_file_cannot_tell_of_are_found_or_asked_for(tmp_path, normalised):
    env = make_vec_env(Aiming, seed=0)
    env = VecNormalize(env, norm_reward=False) if normalised else env
    keys = {"gamma": 0, "ent_coef": 0.001, "batch_size": 64, "policy_kwargs": {"net_arch": [32]}}
    model, path = sb3.SAC("MlpPolicy", env, 0.01, seed=0, **keys), tmp_path / "Aiming-v0.zip"
    model.learn(20).save(path)
    with pytest.raises(ValueError, match="neither do the returns"):
        pl.measure(Aiming(), pl.WhiteNoise(0), path)
    model.learn(1000).save(path)
    if normalised:
        with pytest.raises(ValueError, match=r"may have been trained under .* in training"):
            pl.measure(Aiming(), pl.WhiteNoise(0), path)
        (tmp_path / "Aiming-v0").mkdir()
        env.save(tmp_path / "Aiming-v0/vecnormalize.pkl")
    expected = pl.measure(Aiming(), pl.WhiteNoise(0), model).returns
    assert_allclose(pl.measure(Aiming(), pl.WhiteNoise(0), path).returns, expected)


@pytest.mark.parametrize("algorithm", ["ppo", "td3", "sac", "tqc"])
def test_an_agent_of_rl_zoo_acts_as_under_the_gym_that_saved_it(algorithm):
    (path,) = ROOT.glob(f"tests/envs/zoo/{algorithm}/*/*.zip")
    env, policy = gym.make("Pendulum-v1"), Policy(path)
    seen = list(np.float32([[1, 0, 0], [0, -1, 2], [-0.6, 0.8, -5]]))
    saved = json.loads(path.with_name("actions.json").read_text())
    assert_allclose(policy.on(env.observation_space, env.action_space)(seen), saved, atol=1e-6)
    assert ("vecnormalize" in policy.name) == (algorithm in ("ppo", "tqc"))
    assert pl.measure(env, pl.ColoredNoise(), policy, 2).mean_length == 200  # it asks nothing
    refused = command("recommend", "Pendulum-v1", "--policy", path.parent, status=1)
    assert "not clearly above" in str(refused.exception)  # it has hardly been trained


def test_a_study_does_not_load_a_folder_of_rl_zoo(tmp_path):
    system = {"gymnasium": "Pendulum-v1", "policy": str(ROOT / "tests/envs/zoo/td3/Pendulum-v0_1")}
    refused = command("recommend", write_study(tmp_path, {"systems": {"x": system}}), status=1)
    assert "is not a file" in str(refused.exception)


def test_a_recurrent_model_is_refused_with_a_remedy_that_works(tmp_path):
    from sb3_contrib import RecurrentPPO

    model = RecurrentPPO("MlpLstmPolicy", "Pendulum-v1", policy_kwargs={"lstm_hidden_size": 4})
    model.save(tmp_path / "model")
    for source in model, tmp_path / "model.zip":
        with pytest.raises(ValueError, match="is recurrent"):
            Policy(source)

    class Remembering:
        def reset(self):
            self.state = None

        def __call__(self, seen):
            action, self.state = model.predict(seen, self.state, deterministic=True)
            return action

    (policy := Remembering()).reset()
    assert pl.measure("Pendulum-v1", pl.ColoredNoise(), policy, 2, horizon=9).mean_length == 10


def test_frames_that_are_stacked_after_they_are_normalised():
    normalised = VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    stacked = VecFrameStack(normalised, 3)
    model = sb3.PPO("MlpPolicy", stacked, n_steps=64, n_epochs=1).learn(64)
    normalised.training, raw = False, []
    for _ in range(3):
        seen = stacked.step(np.ones((1, 1)))[0]
        raw.append(normalised.get_original_obs()[0])
    env = gym.wrappers.FrameStackObservation(gym.make("Pendulum-v1"), 3)
    flat = gym.wrappers.FlattenObservation(env)
    for policy, task in (Policy(model), flat), (Policy(model, normalised), env):
        stack = np.reshape(raw, task.observation_space.shape)
        ours = policy.on(task.observation_space, task.action_space)([stack])
        assert_allclose(ours, model.predict(seen, deterministic=True)[0], atol=1e-6)
    with pytest.raises(ValueError, match="statistics have shape"):  # it may be another task's file
        Policy(model, normalised).on(flat.observation_space, flat.action_space)


@pytest.mark.parametrize("algorithm", [sb3.SAC, sb3.PPO, sb3.TD3])
def test_the_noise_follows_a_seed_that_is_set_later(algorithm):
    def actions(earlier):
        model = frozen(algorithm, env := gym.make("Recorder-v0"))
        model.set_random_seed(earlier)
        pl.explore_with(model, pl.ColoredNoise(sigma=0.1), fixed_sigma=True).set_random_seed(3)
        model.learn(2 * STEPS)
        return env.unwrapped.applied - model.predict(Recorder.position, deterministic=True)[0]

    assert_allclose(actions(1), actions(2), atol=1e-4)


def test_action_noise_on_gymnasiums_vector_and_on_a_row_of_actions():
    noise = pl.action_noise(pl.ColoredNoise(), gym.make_vec("Pendulum-v1", 3))
    assert (noise().shape, noise.base_noise.episode.steps) == ((3, 1), 200)

    def row():
        space = gym.spaces.Box(np.float32([LOW]), np.float32([HIGH]))
        return gym.wrappers.TransformAction(gym.make("Recorder-v0"), np.ravel, space)

    for algorithm in sb3.TD3, sb3.SAC, sb3.PPO:
        model = frozen(algorithm, env := DummyVecEnv([row] * 3))
        pl.explore_with(model, pl.WhiteNoise(0.01), fixed_sigma=True).learn(30 * STEPS)
        added = (
            env.envs[0].unwrapped.applied - model.predict(Recorder.position, None, None, True)[0]
        )
        assert_allclose(added.std(axis=0) / HALF, 0.01, rtol=0.3)
        assert pl.measure(row(), pl.WhiteNoise(0.01), model, 2).mean_length == STEPS


def test_the_manuals_own_loop_gives_the_environments_our_covariance():
    """Its actor stands still here, so that the rest of each action is the noise."""
    loop, on_policy, _ = blocks(ROOT / "docs/own-loop.md", "python")
    for old, new in [
        ('gym.make_vec("Pendulum-v1", 4)', 'gym.make_vec("Recorder-v0", 64, "sync")'),
        (
            "steps, learning_starts, learning_rate = 10_000, 250, 1e-3",
            "steps, learning_starts, learning_rate = 520, 500, 0",
        ),
        ("beta=1, random_scale", "beta=1, sigma=0.1, random_scale"),
    ]:
        assert old in loop
        loop = loop.replace(old, new)
    exec(loop, script := {})
    applied = np.array([env.unwrapped.applied for env in script["envs"].envs])
    still = script["actor"](torch.tensor(Recorder.position)).detach().numpy()
    paths = ((applied - (LOW + HIGH) / 2) / HALF - still).reshape(-1, STEPS, 2)[..., 0] / 0.1
    products = paths[:, :, None] * paths[:, None]
    assert standard_errors(0.214976 * colored_covariance(1, STEPS), products).max() < 4.5

    script |= {"mean": torch.zeros(64, 2), "std": torch.full((2,), 0.5)}
    exec(on_policy, script)
    assert script["action"].std().item() == pytest.approx(0.5, rel=0.3)
    assert script["log_probability"].shape == (64,)
