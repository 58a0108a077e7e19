"""Gymnasium tasks, and the risk of meeting a limit."""

import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np

import pinklqr as pl
from benchmarks.measure import row, seconds, timed

TASKS = {
    "Pendulum-v1": {"s0_cov": 1e-4},
    "InvertedPendulum-v5": {"Q": 1, "R": 1},
    "InvertedDoublePendulum-v5": {},
    "Reacher-v5": {"Q": 1, "R": 1},
}


def task_to_answer():
    def command(*words):
        return timed(partial(subprocess.run, words, check=True, capture_output=True), 3)[0]

    bare = command(sys.executable, "-c", "import gymnasium; gymnasium.make('Reacher-v5')")
    study = "config/examples/tasks.yaml"
    ours = command(sys.executable, "-m", "pinklqr", "cost", study, "--system", "double_pole")
    row("a task's name to its cost: time in gymnasium.make", ours / bare, seconds(ours, bare))


def _replay(name, starts, actions):
    """The same episodes again, with nothing but the unwrapped environment's own step."""
    env = gymnasium.make(name).unwrapped
    for seed, (start, episode) in enumerate(zip(starts, actions, strict=True)):
        env.reset(seed=seed)
        if name == "Pendulum-v1":
            env.state = start
        for action in episode:
            env.step(action)


def rollouts():
    for name, settings in TASKS.items():
        # An unstable plant cannot be replayed open loop for long.
        task = pl.GymTask(name, **settings, horizon=15 if "Inverted" in name else None)
        K, noise = pl.lqr_gain(task.problem), pl.ColoredNoise(sigma=0.01)
        ours, runs = timed(partial(task.rollout, K, noise, 512))
        bare, _ = timed(partial(_replay, name, runs.states[:, 0], runs.actions))
        row(f"rollouts, {name}: time", ours / bare, seconds(ours, bare), at_most=1.3)


def risk():
    for n, m in (4, 1), (26, 6):
        problem = pl.Problem(*pl.random_plant(n, m, seed=1), 1, 1, 999, s0_mean=0)
        problem, K = problem.but(state_limits=(-1, 1)), pl.lqr_gain(problem)
        noise = pl.scale_to_risk(problem, K, pl.ColoredNoise())
        ours, found = timed(partial(pl.limit_risk, problem, K, noise))
        simulate = partial(pl.simulate, problem, K, noise, 7600, keep=0, enforce_limits=True)
        sampled, runs = timed(simulate, 1)  # that many give 5% to within a twentieth
        assert np.mean(runs.lengths < problem.steps) < found.episode + 0.01
        row(
            f"risk, {n}×{m}: times faster than sampling", sampled / ours, seconds(sampled, ours), 10
        )
