"""Episodes' observations step by step, and how far a noise moves them.

In a linear loop, D[t] = o[t] − o₀[t] from one reset has mean zero and a variance ∝ σ², where o₀ is
the path without noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.envs.coverage import GROUPS

FEWEST_RUNNING = 0.9  # of the episodes; the mean of fewer would be that of the survivors


class Departure(NamedTuple):
    """Unbiased estimates of E[D]² and Var[D], each a mean over entries, (1 + GROUPS, steps).

    The first row is the estimate. The others are pseudo-values, which give its standard error.
    """

    shift_squared: Array
    variance: Array


def padded(observations: Sequence[Array], steps: int) -> Array:
    """The first steps of each episode, (episodes, steps, n), with NaN after its end."""
    paths = np.full((len(observations), steps, observations[0].shape[1]), np.nan)
    for path, episode in zip(paths, observations, strict=True):
        path[: len(episode)] = episode[:steps]
    return paths


def mean_path(paths: Array) -> Array:
    """The mean of `padded` paths. It is NaN once too many episodes have ended."""
    running = np.isfinite(paths).sum(axis=0)
    enough = running >= FEWEST_RUNNING * len(paths)
    return np.nansum(paths, axis=0) / np.where(enough, running, np.nan)


def departure(D: Array) -> Departure:
    """From differences of `padded` paths that share their resets. It is NaN where their mean is."""
    mean, count = mean_path(D), np.isfinite(D).sum(axis=0)
    deviation, others = D - mean, np.maximum(count - 1, 1)
    # Each episode's part in the estimates. In the shift it pairs with the mean of the others, so
    # it counts twice towards the error.
    parts = (D * (mean - deviation / others), 2), (deviation**2 * count / others, 1)
    rows = []
    for part, weight in parts:
        each = part.sum(axis=-1) / (D.shape[-1] or np.nan)
        estimate = mean_path(each)
        influence = weight * np.nan_to_num(each - estimate)
        groups = [influence[group::GROUPS].mean(axis=0) for group in range(GROUPS)]
        rows.append(np.vstack([estimate, estimate + groups - np.mean(groups, axis=0)]))
    return Departure(*rows)


def sample_of_steps(observations: Sequence[Array], count: int) -> Array:
    """So many observations from all the steps, in random order, each followed by the number of its
    episode. Of fewer, the rest is NaN."""
    episodes = np.repeat(np.arange(len(observations)), list(map(len, observations)))
    steps = np.column_stack([np.concatenate(observations), episodes])
    chosen = np.random.default_rng(0).permutation(len(steps))[:count]
    return padded([steps[chosen]], count)[0]
