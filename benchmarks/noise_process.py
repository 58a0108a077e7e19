"""`NoiseProcess` beside pink-noise-rl's process, for 12 actions and a time limit of 1,000 steps."""

from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
from pink import PinkNoiseProcess

import pinklqr as pl
from benchmarks.measure import peak_bytes, row, seconds, timed

ACTIONS, STEPS = 12, 1000


def _ours(count, ends):
    env = gymnasium.Env()
    env.action_space = gymnasium.spaces.Box(-1, 1, (ACTIONS,))
    env = gymnasium.wrappers.TimeLimit(env, STEPS)
    if count > 1:
        copies = SimpleNamespace(envs=[env])
        env = SimpleNamespace(num_envs=count, action_space=env.action_space, unwrapped=copies)
    process = pl.NoiseProcess(pl.ColoredNoise(1, 0.3), env)
    for done in ends:
        process.sample()
        process.reset(done)


def _one_buffer(count, ends):
    """Their fastest use. It cannot reset one environment, so it never resets any."""
    process = PinkNoiseProcess((count, ACTIONS, STEPS), 0.3)
    for _ in ends:
        process.sample()


def _one_each(count, ends):
    processes = [PinkNoiseProcess((ACTIONS, STEPS), 0.3) for _ in range(count)]
    for done in ends:
        np.array([process.sample() for process in processes])
        for i in np.flatnonzero(done):
            processes[i].reset()


def noise_process():
    rng = np.random.default_rng(0)
    for count, steps in (1, 50 * STEPS), (64, 20 * STEPS), (4096, 2 * STEPS):
        timeouts = np.arange(1, steps + 1) % STEPS == 0
        lengths = rng.gamma(3, 20 / 3, (steps, count)).astype(int) + 1  # 20 ± 12, as Hopper's
        falls = np.zeros((lengths.sum(axis=0).max() + 1, count), bool)
        falls[lengths.cumsum(axis=0), np.arange(count)] = True
        long, short = (
            ends[:steps, 0].tolist() if count == 1 else list(ends[:steps].copy())
            for ends in (timeouts[:, None].repeat(count, axis=1), falls)
        )
        few, repeats = steps // 40, 1 if count > 64 else 5
        never = timed(partial(_one_buffer, count, long), repeats)[0]
        each = timed(partial(_one_each, count, short[:few]), 1)[0] * steps / few
        ours = [timed(partial(_ours, count, ends), repeats)[0] for ends in (long, short)]
        for label, theirs, own, target in (
            ("1,000 steps", never, ours[0], 2),
            ("20 steps", each, ours[1], 2),
            ("20 steps, theirs never reset", never, ours[1], None),
        ):
            name = f"NoiseProcess × {count}, {label}: faster"
            row(name, theirs / own, seconds(theirs / steps, own / steps), target)
        peak = max(peak_bytes(partial(_ours, count, ends[:1100])) for ends in (long, short))
        buffers = peak / (4 * count * ACTIONS * STEPS)
        row(f"NoiseProcess × {count}: buffers each", buffers, f"{peak / 1e6:.3g} MB", at_most=1.5)
