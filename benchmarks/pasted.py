"""Whether a promised risk holds in Stable-Baselines3, under the line that `recommend` prints.

The line is taken as text, the judged gain is the actor, and failures are counted in the
environment. `make pasted` writes the table and its figure to docs/.
"""

import csv
import json
import subprocess
import sys
from collections import deque
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from scipy.stats import binomtest
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

import pinklqr as pl
from benchmarks.saturation import DOCS, RISK, unstable_plant

ALGORITHMS = {"TD3": sb3.TD3, "SAC": sb3.SAC, "PPO": sb3.PPO}
EPISODES, FIRST_SEED, PLANTS = 600, 2000, 12
TASKS = {
    "Pendulum-v1": {"s0_cov": 1e-4},
    "InvertedPendulum-v5": {"Q": 1, "R": 1},
    "InvertedDoublePendulum-v5": {},
    "Reacher-v5": {"Q": 1, "R": 1},
}


class Plant(gym.Env):
    """A linear plant with a delay, which terminates outside its limits."""

    def __init__(self, problem):
        self.problem, self.start = problem, np.linalg.cholesky(problem.s0_cov)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (problem.states,), float)
        self.action_space = gym.spaces.Box(*np.float32(problem.action_limits))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start @ self.np_random.standard_normal(self.problem.states)
        self.pending = deque([np.zeros(self.problem.actions)] * self.problem.action_delay)
        return self.state, {}

    def step(self, action):
        self.pending.append(action)
        self.state = self.problem.G @ self.state + self.problem.H @ self.pending.popleft()
        low, high = self.problem.state_limits
        return self.state, 0.0, bool(((self.state < low) | (self.state > high)).any()), False, {}


class AboutEquilibrium(gym.Wrapper):
    """The real task, observed as the state's departure from the equilibrium. It also terminates
    at a joint's limit, or where Pendulum has fallen by a radian."""

    def __init__(self, task):
        super().__init__(gym.make(task.operating_point.name))
        self.task, self.is_pendulum = task, self.spec.id == "Pendulum-v1"
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, task.state.shape, float)
        self.limits = (
            np.array([[-1, -8], [1, 8]]) if self.is_pendulum else task.problem.state_limits
        )

    def reset(self, seed=None, options=None):
        self.env.reset(seed=seed)
        if self.is_pendulum:
            self.unwrapped.state = self.np_random.normal(0, 0.01, 2)
        return self.departure(), {}

    def step(self, action):
        _, reward, terminated, truncated, info = self.env.step(action)
        state, (low, high) = self.departure(), self.limits
        terminated = terminated or bool(((state < low) | (state > high)).any())
        return state, reward, terminated, truncated, info

    def departure(self):
        full = self.unwrapped.state if self.is_pendulum else self.unwrapped.state_vector()
        return full[self.task.operating_point.kept] - self.task.state


class Gain(torch.nn.Module):
    """action − K s, as the last layer of that algorithm's actor must give it."""

    def __init__(self, algorithm, K, action, space):
        super().__init__()
        self.algorithm, self.K, self.action = algorithm, torch.tensor(K), torch.tensor(action)
        self.low, self.high = torch.tensor(space.low), torch.tensor(space.high)

    def forward(self, states):
        action = (self.action - states.double() @ self.K.T).float()
        if self.algorithm is sb3.PPO:
            return action
        bounded = (2 * (action - self.low) / (self.high - self.low) - 1).clamp(-1, 1)
        return bounded.clamp(-0.999999, 0.999999).atanh() if self.algorithm is sb3.SAC else bounded


class FirstEpisodes(BaseCallback):
    """Whether each of every environment's first few episodes terminated."""

    def __init__(self, copies, each):
        super().__init__()
        self.failed, self.each = [[] for _ in range(copies)], each

    def _on_step(self):
        for i in np.flatnonzero(self.locals["dones"]):
            self.failed[i].append(not self.locals["infos"][i]["TimeLimit.truncated"])
        return min(map(len, self.failed)) < self.each


def failures(line, algorithm, make_env, K, action, episodes, copies=100):
    """How many episodes terminate while a model with that gain collects under the line."""
    env = DummyVecEnv([make_env] * copies)
    # It takes no gradient step, so the actor stays the judged one.
    idle = {"n_steps": 10**4} if algorithm is sb3.PPO else {"learning_starts": 10**9}
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": []}, seed=0, **idle)
    gain = Gain(algorithm, K, action, env.action_space)
    if algorithm is sb3.PPO:
        model.policy.action_net = gain
    else:
        model.actor.mu = gain
    exec(line, {"pl": pl, "model": model})
    counted = FirstEpisodes(copies, episodes // copies)
    model.learn(10**9, counted)
    return sum(sum(failed[: counted.each]) for failed in counted.failed)


def printed_line(system):
    with TemporaryDirectory() as folder:
        study = Path(folder, "study.json")
        study.write_text(json.dumps({"systems": {"it": system}}, default=np.ndarray.tolist))
        command = [sys.executable, "-m", "pinklqr", "recommend", study]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return printed.splitlines()[-1]


def task_case(name):
    """The line, what makes the environment, the gain and the action at the equilibrium."""
    task = pl.GymTask(name, **TASKS[name])
    line = printed_line({"gymnasium": name} | TASKS[name])
    return line, partial(AboutEquilibrium, task), pl.lqr_gain(task.problem), task.action


def plant_case(problem):
    keys = ("G", "H", "Q", "R", "horizon", "s0_cov", "state_limits", "action_limits")
    line = printed_line({key: getattr(problem, key) for key in (*keys, "action_delay")})
    K, action = pl.default_gain(problem), np.zeros(problem.actions)
    return line, lambda: gym.wrappers.TimeLimit(Plant(problem), problem.steps), K, action


def cases():
    yield from ((name, task_case(name)) for name in TASKS)
    for i in range(PLANTS):
        problem = unstable_plant(FIRST_SEED + i)[0]
        # Every third has a delay. Its start is narrower, since the gain must then be softer.
        delay = 0 if i % 3 else 1 + i % 2
        start = problem.s0_cov / (10 if delay else 1)
        problem = problem.but(horizon=min(problem.horizon, 499), action_delay=delay, s0_cov=start)
        name = f"{problem.states}×{problem.actions} plant {i + 1}{f', delay {delay}' * bool(delay)}"
        yield name, plant_case(problem)


def draw(rows, path):
    from matplotlib.figure import Figure

    figure = Figure((6.5, 5), layout="constrained")
    axes = figure.subplots()
    for offset, (algorithm, marker) in enumerate(zip(ALGORITHMS, "os^", strict=True)):
        tests = [binomtest(int(row[algorithm]), int(row["episodes"])) for row in rows]
        shares = 100 * np.array([test.statistic for test in tests])
        errors = np.abs(100 * np.array([test.proportion_ci() for test in tests]).T - shares)
        places = np.arange(len(rows)) + 0.25 * (offset - 1)
        axes.errorbar(shares, places, xerr=errors, fmt=marker, markersize=4, label=algorithm)
    axes.axvline(100 * RISK, color="black", linestyle="--", label="promised at most")
    axes.set_yticks(range(len(rows)), [row["system"] for row in rows])
    axes.set(xlabel="episodes that fail (%), with 95% intervals", ylim=(len(rows) - 0.4, -0.6))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = []
    for name, (line, *case) in cases():
        counts = {key: failures(line, each, *case, EPISODES) for key, each in ALGORITHMS.items()}
        rows.append({"system": name, "episodes": EPISODES, **counts, "line": line})
        print(rows[-1], flush=True)
    with (DOCS / "data/pasted.csv").open("w", newline="", encoding="utf-8") as stream:
        table = csv.DictWriter(stream, rows[0], lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
    draw(rows, DOCS / "images/pasted.png")
