"""Where Stable-Baselines3's PPO ends on the double integrator under colored noise: `make ppo`.

The policy is linear with a fixed σ, and samples as colored-noise PPO does: from correlated noise,
with log-probabilities that take the steps for independent.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import colorednoise
import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

import pinklqr as pl

PROBLEM = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], 1, 1, horizon=30)
STEPS, COPIES, ITERATIONS, SEEDS, START, LAMBDA = PROBLEM.steps, 256, 200, 4, [0.5, 1.0], 0.95
# Each learner takes away one more difference from the one that is predicted.
LEARNERS = {
    "as usual": {"timed": False},
    "critic sees the time": {"timed": True},
    "and no clipping or normalising": {
        "timed": True,
        "clip_range": 100.0,
        "normalize_advantage": False,
        "max_grad_norm": 1e9,
    },
}


class Integrators(VecEnv):
    """Observations are the state and, for the critic alone, the time or zero."""

    def __init__(self, timed, rng):
        boxes = (gymnasium.spaces.Box(-1e6, 1e6, (size,)) for size in (3, 1))
        super().__init__(COPIES, *boxes)
        self.timed, self.rng = timed, rng

    def reset(self):
        self.s, self.t = self.rng.standard_normal((COPIES, 2)), 0
        return self._seen()

    def _seen(self):
        time = np.full(COPIES, self.timed * (4 * self.t / STEPS - 2))
        return np.column_stack([self.s, time]).astype(np.float32)

    def step_async(self, actions):
        self.a = actions

    def step_wait(self):
        cost = np.sum(self.s**2, axis=1) + self.a[:, 0] ** 2
        self.s, self.t = self.s @ PROBLEM.G.T + self.a @ PROBLEM.H.T, self.t + 1
        done = self.t == STEPS
        seen = self.reset() if done else self._seen()
        return seen, -cost / STEPS, np.full(COPIES, done), [{}] * COPIES

    def get_attr(self, attr_name, indices=None):
        return [None] * COPIES

    def _unused(self, *arguments):
        return [False]

    close = set_attr = env_method = env_is_wrapped = _unused


class Colored(BaseCallback):
    """Each rollout is one episode of each copy, with a draw of its own."""

    def __init__(self, beta, rng):
        super().__init__()
        self.beta, self.rng, self.gains = beta, rng, []

    def _on_rollout_start(self):
        policy, shape = self.model.policy, (COPIES, STEPS)
        draws = colorednoise.powerlaw_psd_gaussian(self.beta, shape, random_state=self.rng)
        noise, actions = iter(torch.tensor(draws.T[..., None]).float()), policy.action_dist
        actions.sample = lambda: actions.distribution.mean + next(noise)
        self.gains.append(-policy.action_net.weight.detach().numpy()[0, :2])

    def _on_step(self):
        return True


def trained(beta, learner, seed):
    """The mean gain over the last quarter of training."""
    torch.set_num_threads(1)
    options, rng = dict(LEARNERS[learner]), np.random.default_rng(seed)
    model = PPO(
        "MlpPolicy",
        Integrators(options.pop("timed"), rng),
        learning_rate=lambda remaining: 5e-3 * remaining,
        n_steps=STEPS,
        batch_size=STEPS * COPIES // 4,
        gamma=1.0,
        gae_lambda=LAMBDA,
        policy_kwargs={"net_arch": {"pi": [], "vf": [32, 32]}},
        seed=seed,
        device="cpu",
        **options,
    )
    linear = model.policy.action_net
    linear.weight.data = -torch.tensor([[*START, 0.0]])
    linear.weight.register_hook(lambda gradient: gradient * torch.tensor([1, 1, 0]))
    linear.bias.requires_grad = model.policy.log_std.requires_grad = False
    model.learn(ITERATIONS * STEPS * COPIES, callback := Colored(beta, rng))
    return np.mean(callback.gains[-ITERATIONS // 4 :], axis=0)


def main(workers):
    print("| β | learner | gain, ± its error | to the prediction | to K* |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(workers) as pool:
        for beta, learner in product((0, 1, 2), LEARNERS):
            found = pl.learned_gain(PROBLEM, pl.ColoredNoise(beta), gae_lambda=LAMBDA)
            marks = found.gain[0], found.optimal.gain[0]
            if learner == "as usual":
                print(
                    "| {} | predicted; K* | {:.3f}, {:.3f}; {:.3f}, {:.3f} | | |".format(
                        beta, *np.ravel(marks)
                    )
                )
            gains = np.array(
                list(pool.map(trained, [beta] * SEEDS, [learner] * SEEDS, range(SEEDS)))
            )
            mean, error = gains.mean(axis=0), np.linalg.norm(gains.std(axis=0, ddof=1)) / SEEDS**0.5
            distances = " | ".join(f"{np.linalg.norm(mean - mark):.3f}" for mark in marks)
            print(
                f"| | {learner} | {mean[0]:.3f}, {mean[1]:.3f} ± {error:.3f} | {distances} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None)
