"""Measuring on any task: the rollouts, the command, and the search under a trained policy."""

import subprocess
import sys
from functools import partial
from itertools import pairwise

import gymnasium
import numpy as np
from colorednoise import powerlaw_psd_gaussian

import pinklqr as pl
from benchmarks.measure import row, seconds, timed
from pinklqr.envs.environments import make

PINK = pl.ColoredNoise(1, 0.1)
GAIT = "HalfCheetah-v5", "config/examples/gait/half_cheetah.npz"


def _bare_loop(name, episodes, policy=None):
    """What a user would write. It returns the number of steps."""
    env, steps = make(name), 0
    space, limit = env.action_space, env.spec.max_episode_steps or 1000
    is_dict = isinstance(env.observation_space, gymnasium.spaces.Dict)
    for seed in range(episodes):
        noise = (
            0.1 * space.high * powerlaw_psd_gaussian(1, (*space.shape, limit), random_state=seed).T
        )
        noise = noise if policy else noise.clip(space.low, space.high).astype(space.dtype)
        (observation, _), total, seen = env.reset(seed=seed), 0.0, []
        for action in noise:
            seen.append(np.hstack([*observation.values()]) if is_dict else observation)
            if policy:
                action = policy(observation).clip(space.low, space.high) + action
                action = action.clip(space.low, space.high)
            observation, reward, terminated, truncated, _ = env.step(action)
            total += reward
            if terminated or truncated:
                break
        steps += len(np.array(seen))
    return steps


def _network(inputs, outputs):
    """Two hidden layers of 256, as SAC's actor has."""
    rng, sizes = np.random.default_rng(0), (inputs, 256, 256, outputs)
    layers = [np.float32(rng.normal(0, a**-0.5, (a, b))) for a, b in pairwise(sizes)]

    def forward(x):
        for weights in layers:
            x = np.tanh(np.float32(x) @ weights)
        return x

    return forward


def measured_rollouts():
    cases = {
        "MountainCarContinuous-v0": (400, None),
        "Pendulum-v1": (600, None),
        "HalfCheetah-v5": (64, None),
        "Hopper-v5": (600, None),
        "Ant-v5": (24, None),
        "BipedalWalker-v3": (32, None),
        "dm_control/walker-run-v0": (48, None),
        "HalfCheetah-v5, a network": (32, _network(17, 6)),
    }
    for label, (episodes, network) in cases.items():
        name, policy = label.split(",")[0], network and pl.Policy(network, batched=True)
        ours, runs = timed(partial(pl.measure, name, PINK, policy, episodes, cores=1), 2)
        bare, steps = timed(partial(_bare_loop, name, episodes, network), 2)
        ratio = ours / runs.lengths.sum() / (bare / steps)
        row(f"measure, {label}: time a step", ratio, seconds(ours, bare), at_most=1.15)
    for name, episodes in ("HalfCheetah-v5", 400), ("Hopper-v5", 3000):
        work = partial(pl.measure, name, PINK, None, episodes)
        one, two = (timed(partial(work, cores=cores), 1)[0] for cores in (1, 2))
        row(f"measure, {name}: times faster on two cores", one / two, seconds(one, two), 1.7)


def untrained_agent():
    tasks = "cartpole-swingup", "walker-run", "manipulator-bring_ball", "humanoid-run", "dog-run"
    for name in "HalfCheetah-v5", "BipedalWalker-v3", *(f"dm_control/{t}-v0" for t in tasks):
        words = [sys.executable, "-m", "pinklqr", "recommend", name, "--cores", "2"]
        took, _ = timed(partial(subprocess.run, words, check=True, capture_output=True), 1)
        row(f"recommend {name}: share of 15 s", took / 15, seconds(took), at_most=1)


def search_against_grid():
    """The grid has as many episodes at each point as confirm the search's choice, and so knows the
    loss there as precisely. Its steps are extrapolated from 16 episodes a point."""
    pole = pl.GymTask("InvertedPendulum-v5", Q=1, R=1).problem
    for name, policy in GAIT, ("InvertedPendulum-v5", -pl.lqr_gain(pole)):
        searches = [pl.recommend(name, policy, seed=seed, horizon=199) for seed in range(3)]
        grid = [
            pl.ColoredNoise(b, s) for b in np.linspace(0, 2, 5) for s in np.geomspace(0.01, 0.5, 8)
        ]
        lengths = [
            pl.measure(name, n, policy, 16, horizon=199).mean_length
            for n in [PINK.scaled(0), *grid]
        ]
        theirs = sum(lengths) * len(searches[0].confirmation.runs.returns)
        ours = np.mean([search.steps for search in searches])
        sigmas = ", ".join(f"{search.sigma:g}" for search in searches)
        row(
            f"recommend, {name}: share of a 5 × 8 grid's steps",
            ours / theirs,
            f"σ = {sigmas}",
            at_most=0.2,
        )
