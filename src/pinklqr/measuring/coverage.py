"""Coverage from episodes: log det Cov[o], over the observations of all steps.

Successive steps are alike, so only whole episodes are independent. The jackknife over groups of
episodes gives the error, and takes out the bias, which is larger the redder the noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, Indices

GROUPS = 32  # episode i belongs to group i mod GROUPS
DEPENDENT = 1e-9  # the share of an entry's variance that the earlier entries leave unexplained
ROUNDING = 1e-12  # variance over squared mean, as single precision leaves it in a constant


def empty_moments(entries: int) -> Array:
    """Σ xxᵀ of each group, for x = (1, o − origin): (GROUPS, 1 + n, 1 + n)."""
    return np.zeros((GROUPS, 1 + entries, 1 + entries))


def add_episode(moments: Array, number: int, deviations: Array) -> None:
    """`deviations` are o − origin, (length, n). An origin near the mean keeps the sums precise."""
    x = np.column_stack([np.ones(len(deviations)), deviations])
    moments[number % GROUPS] += x.T @ x


def covariance(sums: Array, entries: Indices) -> Array:
    """Cov[o] on these entries, (…, entries, entries), from Σ xxᵀ (…, 1 + n, 1 + n)."""
    kept = np.append(0, 1 + entries)
    second = sums[..., kept[:, None], kept] / sums[..., :1, :1]
    return second[..., 1:, 1:] - second[..., 1:, :1] * second[..., :1, 1:]


def varying_entries(samples: Sequence[Array], origin: Array) -> Indices:
    """The entries that are neither constant nor a linear function of earlier ones, in any of the
    `samples` of moments, whichever group is left out. Coverages compare only on the same entries.
    """
    entries = np.arange(len(origin))
    for moments in samples:
        C = covariance(_leaving_one_out(moments), entries)
        variance = np.diagonal(C, axis1=1, axis2=2)
        floor = DEPENDENT * variance + ROUNDING * origin[entries] ** 2
        floor += ROUNDING**2 * variance.max(initial=0)
        # Cholesky's method, passing over each column whose pivot vanishes.
        L, kept = np.zeros_like(C), np.zeros(len(entries), dtype=bool)
        for j in range(len(entries)):
            column = C[:, j:, j] - (L[:, j:, :j] @ L[:, j, :j, None])[..., 0]
            if (column[:, 0] > floor[:, j]).all():
                L[:, j:, j], kept[j] = column / np.sqrt(column[:, :1]), True
        entries = entries[kept]
    return entries


def shared_entries(samples: Sequence[Array], origin: Array, task: str) -> Indices:
    """`varying_entries`, of which a comparison needs at least one."""
    if not len(entries := varying_entries(samples, origin)):
        raise ValueError(f"No observation of {task} varies, so there is no coverage to compare.")
    return entries


def pseudo_values(moments: Array, entries: Indices) -> Array:
    """g θ − (g − 1) θ₋ᵢ for each of the g groups, where θ₋ᵢ is the coverage without group i.

    They behave as independent samples of the coverage: see `mean_and_error`.
    """
    sums = np.concatenate([moments.sum(axis=0, keepdims=True), _leaving_one_out(moments)])
    whole, *others = np.linalg.slogdet(covariance(sums, entries)).logabsdet
    return len(others) * whole - (len(others) - 1) * np.array(others)


def nearest_neighbour_entropy(first: Array, second: Array) -> float:
    """Kozachenko and Leonenko's n · mean log(distance to the nearest neighbour), up to a constant.

    Each of the points (count, n) seeks it in the other sample, which is from other episodes.
    Within one episode it would be the next step, and smooth noise would seem to cover less.
    """
    from scipy.spatial import KDTree

    distances = np.hstack([KDTree(a).query(b)[0] for a, b in ((first, second), (second, first))])
    apart = distances[distances > 0]  # episodes may share their start
    return float(first.shape[1] * np.log(apart).mean()) if len(apart) else -np.inf


def _leaving_one_out(moments: Array) -> Array:
    groups = moments[moments[:, 0, 0] > 0]
    # A sum and not a difference, so that what only one group sees leaves exactly nothing.
    return np.tensordot(1 - np.eye(len(groups)), groups, 1)


# Episodes' observations step by step, and how far a noise moves them.
#
# In a linear loop, D[t] = o[t] − o₀[t] from one reset has mean zero and a variance ∝ σ², where o₀
# is the path without noise.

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
