"""Training TD3 or SAC from scratch with Stable-Baselines3, and the learning curve that it gives."""

import warnings
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.stable_baselines3 import explore_with, library
from pinklqr.noise import AdditiveNoise

Algorithm = Literal["TD3", "SAC"]
# The noise under test, then its rivals: the library's usual noise, and two at the same σ.
Exploration = Literal["given", "white, σ = 0.1", "white", "OU"]
EXPLORATIONS: tuple[Exploration, ...] = get_args(Exploration)

NETWORK = [64, 64]
EVALUATIONS, EPISODES = 10, 5  # in a run, evenly spaced; in an evaluation
EVALUATION_SEED = 10**6  # of the resets, the same for every run


def learning_curve(
    make_env: Callable[[], Any],
    algorithm: Algorithm,
    exploration: Exploration,
    noise: AdditiveNoise,
    steps: int,
    steps_per_update: int,
    seed: int,
) -> Array:
    """The mean return without exploration after each tenth of the steps, (EVALUATIONS,).

    All settings but the size of the networks and the rate of updates are the library's defaults.
    """
    sb3 = library("training")
    import torch

    torch.set_num_threads(1)  # a job's result must not depend on its cores
    keys = {"policy_kwargs": {"net_arch": NETWORK}, "train_freq": steps_per_update, "seed": seed}
    env = make_env()
    policy = "MultiInputPolicy" if hasattr(env.observation_space, "spaces") else "MlpPolicy"
    model = getattr(sb3, algorithm)(policy, env, device="cpu", **keys)
    _explore(model, algorithm, exploration, noise)
    tested, curve = sb3.common.vec_env.DummyVecEnv([make_env] * EPISODES), []
    due = set(evaluation_steps(steps))

    def evaluate(*_: Any) -> bool:
        if model.num_timesteps in due:
            tested.seed(EVALUATION_SEED)
            returns = sb3.common.evaluation.evaluate_policy(model, tested, EPISODES, warn=False)
            curve.append(returns[0])
        return True

    model.learn(steps, callback=evaluate)
    return np.array(curve)


def evaluation_steps(steps: int) -> list[int]:
    return [steps * (i + 1) // EVALUATIONS for i in range(EVALUATIONS)]


def _explore(model: Any, algorithm: Algorithm, how: Exploration, noise: AdditiveNoise) -> None:
    """Each as a user would write it. So SAC's white noise is its own, and `action_noise` adds."""
    theirs, ones = library("training").common.noise, np.ones(model.action_space.shape)
    if how == "given":
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that σ is SAC's
            explore_with(model, noise)
    elif how == "OU":
        model.action_noise = theirs.OrnsteinUhlenbeckActionNoise(0 * ones, noise.scale * ones)
    elif (algorithm, how) != ("SAC", "white"):
        sigma = noise.scale if how == "white" else 0.1
        model.action_noise = theirs.NormalActionNoise(0 * ones, sigma * ones)
