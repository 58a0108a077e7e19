"""`NoiseProcess`, against covariances that are read off other libraries' generators."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import ClipAction
from helpers import cart, standard_errors
from numpy.testing import assert_allclose, assert_array_equal
from reference import buffered_covariance, colored_covariance, ou_covariance
from scipy import stats

import pinklqr as pl
from pinklqr.envs.environments import make

STEPS = 150
HALF = np.array([2, 0.5])
RAMP = np.linspace(1, 0, STEPS)


class Listener(gym.Env):
    """It notes each episode's actions. One in two ends early, if `falls`."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, falls=True, shape=(2,), dtype=np.float32):
        self.action_space = gym.spaces.Box(
            -(high := HALF.reshape(shape).astype(dtype)), high, dtype=dtype
        )
        self.episodes, self.falls = [], falls

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes.append([])
        self.end = self.np_random.integers(1, 200) if self.falls else None
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.episodes[-1].append(action)
        return np.zeros(1, np.float32), 0.0, len(self.episodes[-1]) == self.end, False, {}


def listener(steps=STEPS, **keys):
    return gym.wrappers.TimeLimit(Listener(**keys), steps)


def copies(count, mode=AutoresetMode.SAME_STEP, **keys):
    return SyncVectorEnv([lambda: listener(**keys)] * count, autoreset_mode=mode)


def whole_episodes(process, count, rounds=8):
    """(episodes, STEPS, 2), from environments that start at different steps."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(rounds):
        starts, samples = rng.integers(70, size=count), []
        for t in range(70 + STEPS):
            process.reset(starts == t)
            samples.append(process.sample())
        rows = starts[:, None] + np.arange(STEPS)
        episodes += list(np.array(samples)[rows, np.arange(count)[:, None]])
    return np.array(episodes, float) / HALF


def worst_error(paths, covariance):
    """Of the products of some steps, about the head's end among them, and of a step's changes."""
    steps = np.eye(len(covariance))
    seen = np.vstack([steps[[0, 1, 30, 63, 64, 65, 100, -1]], np.diff(steps, axis=0)[[0, 63, 64]]])
    z = paths @ seen.T
    return standard_errors(seen @ covariance @ seen.T, z[:, :, None] * z[:, None, :]).max()


@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        (pl.WhiteNoise(), np.eye(STEPS)),
        (pl.ColoredNoise(1), colored_covariance(1, STEPS)),
        (pl.ColoredNoise(2), colored_covariance(2, STEPS)),
        (pl.ColoredNoise(4), colored_covariance(4, STEPS)),
        (pl.ColoredNoise(2, length=40), buffered_covariance(2, 40, STEPS)),
        (
            pl.ColoredNoise(2, length=100, run_on=True),
            np.mean([buffered_covariance(2, 100, STEPS, offset) for offset in (0, 50)], axis=0),
        ),
        (pl.ColoredNoise(2, random_scale=(0.1, 1)), 0.214976 * colored_covariance(2, STEPS)),
        (pl.OUNoise(), ou_covariance(0.15, 0.01, STEPS)),
        (pl.WhiteNoise(schedule=[1, 0]), np.diag(RAMP**2)),
    ],
    ids=lambda value: repr(value) if isinstance(value, pl.ColoredNoise) else None,
)
def test_episodes_have_the_covariance_wherever_they_start(noise, covariance):
    paths = whole_episodes(pl.NoiseProcess(noise.scaled(0.3), copies(400), seed=0), 400) / 0.3
    assert worst_error(paths.mT.reshape(-1, STEPS), covariance) < 4.5
    assert worst_error(1.1 * paths.mT.reshape(-1, STEPS), covariance) > 4.5
    first = paths[:, 0]
    for product in first.prod(axis=1), (first[1:] * first[:-1])[:, 0]:
        assert standard_errors(0, product) < 4
    assert standard_errors(0, (first[400:] * paths[:-400, -2])[:, 0]) < 4  # its last episode


def test_white_noise_is_normal_out_to_its_tails():
    process = pl.NoiseProcess(pl.WhiteNoise(), copies(1001), seed=0)
    z = (np.array([process.sample() for _ in range(3 * STEPS)]) / HALF).ravel()
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert stats.binomtest(np.sum(abs(z) > 4), z.size, 2 * stats.norm.sf(4)).pvalue > 1e-3


def test_an_episode_keeps_its_random_scale_beyond_the_head():
    noise = pl.WhiteNoise(random_scale=(1e-3, 1))
    paths = whole_episodes(pl.NoiseProcess(noise, copies(100), seed=0), 100, 1)
    early, late = paths[:, :64].std(axis=(1, 2)), paths[:, 64:].std(axis=(1, 2))
    assert_allclose(early, late, rtol=0.4)
    assert early.max() > 100 * early.min()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_environment_receives_a_draw_from_its_first_step_to_its_last(mode):
    """The schedule silences all but an episode's first step and the last that it can have."""
    envs, noise = copies(3, mode, steps=20), pl.WhiteNoise(schedule=[1, *[0] * 18, 1])
    process = pl.NoiseProcess(noise, envs, horizon=19)
    envs.reset(seed=0)
    for _ in range(600):
        _, _, terminated, truncated, _ = envs.step(process.sample())
        process.reset(done := terminated | truncated)
        if mode == AutoresetMode.DISABLED and done.any():
            envs.reset(options={"reset_mask": done})
    episodes = [np.array(one) for env in envs.envs for one in env.unwrapped.episodes[:-1]]
    assert min(map(len, episodes)) < 20 == max(map(len, episodes))
    for actions in episodes:
        assert_array_equal(actions.all(axis=1), np.arange(len(actions)) % 19 == 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2,), (1, 2)])
def test_a_sample_has_the_action_spaces_shape_and_type(shape, dtype):
    for env in listener(shape=shape, dtype=dtype), copies(1, shape=shape, dtype=dtype):
        sample = pl.NoiseProcess(pl.ColoredNoise(sigma=1e-3), env).sample()
        assert (sample.shape, sample.dtype) == (env.action_space.shape, dtype)
        assert sample in env.action_space


def test_a_process_is_seeded_and_resumes_from_its_pickle():
    noise = pl.ColoredNoise(length=100, run_on=True, random_scale=(0.1, 1))

    def run(process, steps):
        samples = []
        for t in range(steps):
            samples.append(process.sample())
            process.reset([t % 7 == 0, t % 90 == 0, False])
        return samples

    for one in noise, noise.with_fields(length=None):
        first, same, other, fresh, fresher = (
            pl.NoiseProcess(one, copies(3), seed) for seed in (1, 1, 2, None, None)
        )
        assert_array_equal(start := run(first, 50), run(same, 50))
        assert not np.isin(start, run(other, 50)).any()
        assert not np.isin(run(fresh, 5), run(fresher, 5)).any()
        resumed = pickle.loads(pickle.dumps(first))
        assert_array_equal(run(resumed, 400), run(first, 400))
        assert_array_equal(start, run(pl.NoiseProcess(one, copies(3), 1), 50))  # they are copies


def test_the_time_limit_is_found_in_other_processes_and_in_dm_control():
    envs = AsyncVectorEnv([listener] * 2)
    wrapped = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    assert pl.NoiseProcess(pl.ColoredNoise(), wrapped).episode.steps == STEPS
    envs.close()
    env = make("dm_control/cartpole-balance-v0")
    assert pl.NoiseProcess(pl.ColoredNoise(), env).episode.steps == 1000


def test_a_recommendation_brings_its_units_and_its_horizon():
    problem = cart(horizon=30, s0_cov=0.01, state_limits=(-1, 1), action_scale=3)
    advice = pl.recommend(problem)
    process, table = pl.NoiseProcess(advice, problem, seed=0), []
    for _ in range(400):
        process.reset()
        table.append([process.sample() for _ in range(31)])
    variance = (3 * advice.line.noise.sigma) ** 2 * colored_covariance(advice.beta, 31)[0, 0]
    assert standard_errors(variance, np.mean(np.square(table), axis=(1, 2))) < 4
    with pytest.raises(ValueError, match="judged on episodes of 31 steps"):
        process.sample()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda p: p.reset([0, 2]), "not their indices"),
        (lambda p: p.reset([0, 1, 2]), "not their indices"),
        (lambda p: p.reset(True), "3 in all"),
        (lambda _: pl.NoiseProcess(pl.ParameterNoise(), listener()), "additive"),
        (lambda _: pl.NoiseProcess(pl.ColoredNoise(), Listener()), "no time limit"),
        (lambda _: pl.NoiseProcess(pl.ColoredNoise(), gym.make("CartPole-v1")), "real numbers"),
        (lambda _: pl.NoiseProcess(pl.ColoredNoise([1, 1, 1]), listener()), "one per action"),
        (lambda _: pl.NoiseProcess(pl.ColoredNoise(), listener(), horizon=9), "has 150"),
        (lambda _: pl.NoiseProcess(pl.WhiteNoise(), copies(200, steps=10**7)), "above the limit"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ValueError, match=words):
        call(pl.NoiseProcess(pl.ColoredNoise(), copies(3)))


def test_sigma_is_a_share_of_the_range_beneath_clip_action_or_is_asked_for():
    noise, clipped = pl.WhiteNoise(), gym.make_vec("Pendulum-v1", 2, "sync", wrappers=[ClipAction])
    assert pl.NoiseProcess(noise, clipped).episode.action_scale == 2
    outside = gym.wrappers.vector.ClipAction(gym.make_vec("Pendulum-v1", 2))
    with pytest.raises(ValueError, match="no bounds"):
        pl.NoiseProcess(noise, outside)
    assert pl.NoiseProcess(noise, outside, action_scale=2).episode.action_scale == 2
