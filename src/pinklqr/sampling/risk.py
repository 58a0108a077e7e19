"""The risk of meeting a limit, counted, for noise under which the state is not Gaussian."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.model.problem import Problem
from pinklqr.model.risk import Risk
from pinklqr.noise import Noise
from pinklqr.sampling.simulation import BLOCK_NUMBERS, simulate

EPISODES = 2500  # a share then has a standard error of one point at most


def sampled_risk(problem: Problem, K: ArrayLike, noise: Noise) -> Risk:
    """With fixed seeds, and without clipping, as the exact risk is."""
    (low, high), n = problem.box, problem.states
    batches = np.array_split(
        range(EPISODES), min(EPISODES, 1 + EPISODES * low.size // BLOCK_NUMBERS)
    )
    counts, left = np.zeros(low.shape), 0
    for seed, batch in enumerate(batches):
        runs = simulate(problem, K, noise, len(batch), seed)
        paths = np.dstack([runs.states, runs.actions])
        beyond = (paths < low) | (paths > high)
        counts += beyond.sum(axis=0)
        left += int(beyond[..., :n].any(axis=(1, 2)).sum())
    return Risk(counts[:, :n] / EPISODES, counts[:, n:] / EPISODES, left / EPISODES, exact=False)
