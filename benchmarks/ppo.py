"""Where Stable-Baselines3's PPO ends under colored noise, beside the prediction: `make ppo`.

The policy is linear with a fixed σ. Its critic is a network, and γ, λ, clipping and the
normalisation of advantages are the library's defaults.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

import pinklqr as pl

PLANTS = {
    "Double integrator": pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1, horizon=30),
    # A damped mass on a spring, whose force builds up with a time constant of two steps.
    "Spring with a slow force": pl.Problem(
        [[0.98, 0.19, 0.02], [-0.19, 0.94, 0.15], [0, 0, 0.6]], [0, 0.04, 0.4], 1, 1, horizon=40
    ),
}
ROWS = [(plant, "network") for plant in PLANTS] + [("Spring with a slow force", "quadratic")]
COPIES, ITERATIONS, SEEDS = 256, 200, 4


class LinearPlants(VecEnv):
    """Copies of a problem. Each episode is truncated, as at a Gymnasium task's time limit."""

    def __init__(self, problem, rng):
        super().__init__(COPIES, *(gymnasium.spaces.Box(-1e6, 1e6, (d,)) for d in problem.H.shape))
        self.problem, self.rng = problem, rng

    def reset(self):
        self.s, self.t = self.rng.standard_normal((COPIES, self.problem.states)), 0
        return self.s.astype(np.float32)

    def step_async(self, actions):
        self.a = actions

    def step_wait(self):
        reward = -(np.sum(self.s**2, axis=1) + np.sum(self.a**2, axis=1)) / self.problem.steps
        self.s, self.t = self.s @ self.problem.G.T + self.a @ self.problem.H.T, self.t + 1
        seen = self.s.astype(np.float32)
        if self.t < self.problem.steps:
            return seen, reward, np.full(COPIES, False), [{}] * COPIES
        infos = [{"TimeLimit.truncated": True, "terminal_observation": last} for last in seen]
        return self.reset(), reward, np.full(COPIES, True), infos

    def get_attr(self, attr_name, indices=None):
        return [None] * COPIES

    def _unused(self, *arguments):
        return [False]

    close = set_attr = env_method = env_is_wrapped = _unused


class Gains(BaseCallback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_rollout_start(self):
        self.seen.append(-self.model.policy.action_net.weight.detach().numpy()[0])

    def _on_step(self):
        return True


class Monomials(torch.nn.Module):
    """In place of the critic's 32 hidden units, so that it is the quadratic that we predict for."""

    def forward(self, s):
        i, j = torch.triu_indices(s.shape[1], s.shape[1])
        features = torch.cat([s, s[:, i] * s[:, j]], dim=1)
        return torch.nn.functional.pad(features, (0, 32 - features.shape[1]))


def trained(plant, critic, beta, seed):
    """The mean gain over the last quarter of training, from half the LQR gain."""
    torch.set_num_threads(1)
    problem = PLANTS[plant]
    model = PPO(
        "MlpPolicy",
        LinearPlants(problem, np.random.default_rng(seed)),
        learning_rate=lambda remaining: 5e-3 * remaining,
        n_steps=problem.steps,
        batch_size=problem.steps * COPIES // 4,
        policy_kwargs={"net_arch": {"pi": [], "vf": [32, 32]}},
        seed=seed,
        device="cpu",
    )
    linear = model.policy.action_net
    linear.weight.data = torch.tensor(-pl.lqr_gain(problem) / 2).float()
    linear.bias.requires_grad = model.policy.log_std.requires_grad = False
    if critic == "quadratic":
        model.policy.mlp_extractor.value_net = Monomials()
    pl.explore_with(model, pl.ColoredNoise(beta), problem)
    model.learn(ITERATIONS * problem.steps * COPIES, gains := Gains())
    return np.mean(gains.seen[-ITERATIONS // 4 :], axis=0)


def main(workers):
    print("| plant | critic | β | K* | predicted | PPO | its error | to predicted | to K* |")
    print("|---" * 9 + "|")
    with ProcessPoolExecutor(workers) as pool:
        for (plant, critic), beta in product(ROWS, (0, 1, 2)):
            learned = pl.learned_gain(PLANTS[plant], pl.ColoredNoise(beta))
            runs = np.array(list(pool.map(partial(trained, plant, critic, beta), range(SEEDS))))
            best, predicted, mean = learned.optimal.gain[0], learned.gain[0], runs.mean(axis=0)
            error = runs.std(axis=0, ddof=1) / SEEDS**0.5
            cells = [", ".join(f"{entry:.2f}" for entry in K) for K in (best, predicted, mean)]
            cells += [f"{np.linalg.norm(d):.3f}" for d in (error, mean - predicted, mean - best)]
            print(f"| {plant} | {critic} | {beta} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None)
