"""Episodes' observations step by step, and how far a noise moves them.

In a linear loop, D[t] = o[t] − o₀[t] from one reset has mean zero and a variance ∝ σ², where o₀ is
the path without noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array

FEWEST_RUNNING = 0.9  # of the episodes; the mean of fewer would be that of the survivors


class Departure(NamedTuple):
    """E[o], an unbiased estimate of E[D]², and Var[D], each (steps, n)."""

    mean: Array
    shift_squared: Array
    variance: Array


def padded(observations: Sequence[Array], steps: int) -> Array:
    """The first steps of each episode, (episodes, steps, n), with NaN after its end."""
    paths = np.full((len(observations), steps, observations[0].shape[1]), np.nan)
    for path, episode in zip(paths, observations, strict=True):
        path[: len(episode)] = episode[:steps]
    return paths


def departure(paths: Array, noise_free: Array) -> Departure:
    """From `padded` paths that share their resets. It is NaN once too many episodes have ended."""
    D = paths - noise_free
    running = np.isfinite(D[..., 0]).sum(axis=0)
    known = running >= FEWEST_RUNNING * len(D)
    mean, shift, variance = np.full((3, *D.shape[1:]), np.nan)
    mean[known], shift[known] = np.nanmean(paths[:, known], axis=0), np.nanmean(D[:, known], axis=0)
    variance[known] = np.nanvar(D[:, known], axis=0, ddof=1)
    return Departure(mean, shift**2 - variance / np.maximum(running, 1)[:, None], variance)


def sample_of_steps(observations: Sequence[Array], count: int) -> Array:
    """So many observations from all the steps, in random order. Of fewer, the rest is NaN."""
    steps = np.concatenate(observations)
    chosen = np.random.default_rng(0).permutation(len(steps))[:count]
    return padded([steps[chosen]], count)[0]
