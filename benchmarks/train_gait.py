"""The linear policies of config/examples/gait.yaml: `python -m benchmarks.train_gait`.

Augmented Random Search, version V2-t (Mania, Guy and Recht, 2018), without exploration noise in
the actions. It takes about five minutes on one core.
"""

from pathlib import Path

import numpy as np

from pinklqr.envs.environments import make

FOLDER = Path(__file__).parents[1] / "config/examples/gait"
# The task, its iterations, and the directions that each of them tries.
TASKS = {"swimmer": ("Swimmer-v5", 150, 4), "half_cheetah": ("HalfCheetah-v5", 160, 16)}
STEPS, STEP_SIZE, PERTURBATION = 1000, 0.02, 0.03


def episode(env, gain, mean, seen):
    """Its return. The observations are added to `seen`."""
    observation, total = env.reset()[0], 0.0
    for _ in range(STEPS):  # neither task terminates
        seen.append(observation)
        observation, reward, *_ = env.step(np.clip(gain @ (observation - mean), -1, 1))
        total += reward
    return total


def train(task, iterations, count):
    env, rng = make(task), np.random.default_rng(0)
    n = len(env.reset(seed=0)[0])
    weights, mean, std = np.zeros((*env.action_space.shape, n)), np.zeros(n), np.ones(n)
    moments = np.zeros((2, n))
    for iteration in range(1, iterations + 1):
        directions, seen = rng.standard_normal((count, *weights.shape)), []
        pairs = [(weights + d, weights - d) for d in PERTURBATION * directions]
        returns = np.array([[episode(env, w / std, mean, seen) for w in pair] for pair in pairs])
        best = np.argsort(returns.max(axis=1))[count // 2 :]
        slopes = (returns[best, 0] - returns[best, 1]) / returns[best].std()
        weights += STEP_SIZE / len(best) * np.tensordot(slopes, directions[best], 1)
        moments += (np.mean([seen, np.square(seen)], axis=1) - moments) / iteration
        mean, std = moments[0].copy(), np.sqrt(moments[1] - moments[0] ** 2)
        if iteration % 10 == 0:
            print(f"{task}, iteration {iteration}: return {returns.mean():.0f}", flush=True)
    return {"weights": weights, "mean": mean, "std": std}


if __name__ == "__main__":
    for name, settings in TASKS.items():
        np.savez(FOLDER / f"{name}.npz", **train(*settings))
