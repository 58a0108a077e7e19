"""The σ at which a measured loss uses up its allowance, from a few noisy rounds of episodes.

An episode's usage is its loss over the allowance. Near the σ* at which its mean is `target`,

    E[usage] = target · (σ / σ*)^p        Var[usage] = dispersion · E[usage]

A linear loop has p = 2, and one that starts to fall a much larger p, so p is left open.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array

LOWEST_SIGMA, HIGHEST_SIGMA = 1e-4, 1.0  # as shares of half the action range
POWERS = np.array([1, 1.5, 2, 2.5, 3, 4, 6, 9])
SATURATION = 6.0  # times the target: beyond it, a loss says only that σ is too large
MISFIT = 0.25  # of the power law to √usage, per unit of log σ away from σ*
CONFIDENCE_Z = 2.0  # for one side at 95%, with room for the skew that rare falls give
MARGIN_Z = 0.75  # further below the allowance, so that a confirmation seldom fails


class Usage(NamedTuple):
    """Of one allowance at one σ, by each episode. `worst` is that of an episode that fails."""

    sigma: float
    episodes: Array
    worst: float
    allowance_error: float = 0.0  # relative

    @property
    def mean(self) -> float:
        return float(self.episodes.mean())

    @property
    def error(self) -> float:
        """Two unseen failures are allowed for, so that a sample without any is not certain."""
        count = len(self.episodes)
        variance = self.episodes.var(ddof=1) / count + 2 * (self.worst / count) ** 2
        return float(np.sqrt(variance + (self.mean * self.allowance_error) ** 2))

    @property
    def upper_bound(self) -> float:
        return self.mean + CONFIDENCE_Z * self.error


class SigmaFit(NamedTuple):
    sigma: float
    log_error: float


def dispersion(rounds: Sequence[Usage]) -> float:
    """Var[usage] / E[usage], from the rounds that are not far over the allowance."""
    near = [r.episodes for r in rounds if r.mean < SATURATION] or [r.episodes for r in rounds]
    variance = sum(len(usage) * usage.var(ddof=1) for usage in near)
    return float(variance / sum(len(usage) * max(usage.mean(), 0.5) for usage in near))


def confirmable_usage(dispersion: float, worst: float, episodes: int) -> float:
    """The mean usage u whose upper bound will most likely be below 1 on so many fresh episodes:

    u + z √(dispersion · u / episodes + 2 (worst / episodes)²) = 1
    """
    u = np.linspace(0.05, 1, 96)
    error = np.sqrt(dispersion * u / episodes + 2 * (worst / episodes) ** 2)
    return float(np.interp(1, u + (CONFIDENCE_Z + MARGIN_Z) * error, u))


def fit_sigma(rounds: Sequence[Usage], target: float, dispersion: float) -> SigmaFit:
    """The posterior mean and standard deviation of log σ*, under flat priors on it and on p.

    It fits √usage, whose variance does not depend on its mean. It goes at most a factor of three
    beyond the σ that were tried.
    """
    tried = np.log([r.sigma for r in rounds])
    roots = np.sqrt(np.clip([r.mean / target for r in rounds], 0, SATURATION))
    counts = np.array([len(r.episodes) for r in rounds])
    grid = np.linspace(tried.min() - np.log(3), tried.max() + np.log(3), 1000)
    offsets = tried - grid[:, None]
    predicted = np.minimum(np.exp(POWERS[:, None, None] * offsets / 2), np.sqrt(SATURATION))
    variance = dispersion / target / (4 * counts) + (MISFIT * offsets) ** 2 + 1e-4
    log_likelihood = -0.5 * np.sum((roots - predicted) ** 2 / variance + np.log(variance), axis=-1)
    posterior = np.exp(log_likelihood - log_likelihood.max()).sum(axis=0)
    mean = np.average(grid, weights=posterior)
    error = np.sqrt(np.average((grid - mean) ** 2, weights=posterior))
    return SigmaFit(float(np.clip(np.exp(mean), LOWEST_SIGMA, HIGHEST_SIGMA)), float(error))
