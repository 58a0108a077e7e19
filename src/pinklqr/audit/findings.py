"""What a check found, and the verdict that follows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

FALSE_ALARM = 1e-4  # the chance that a correct run fails, over all its sampled comparisons
TOLERANCE = 1e-8  # relative, between two exact routes
RESOLUTION = 0.25  # a sampled check that would miss a relative error this large decides nothing
FEWEST_EPISODES = 500  # below this, a skewed cost's sample mean is too far from normal

PASS, FAIL, INCONCLUSIVE = "pass", "FAIL", "inconclusive"
HEAVY_TAILS = "rare unstable draws defeat sampling"


@dataclass(frozen=True)
class Finding:
    """The worst of a check's comparisons.

    `deviation` is in standard errors if `episodes` is above zero, and relative otherwise.
    `coarseness` is the standard error relative to what was compared. With a `doubt`, no verdict.
    """

    check: str
    comparisons: int
    stored: float
    evidence: float
    deviation: float
    episodes: int = 0
    coarseness: float = 0.0
    doubt: str = ""
    allowed: float = TOLERANCE  # if it is relative

    def judge(self, sampled_comparisons: int) -> tuple[str, float, str]:
        """The verdict, the threshold on `deviation` (Bonferroni's if sampled), and a reason."""
        from scipy.special import stdtrit

        threshold = self.allowed
        if self.episodes:
            threshold = -float(stdtrit(self.episodes - 1, FALSE_ALARM / 2 / sampled_comparisons))
        if self.doubt:
            return INCONCLUSIVE, threshold, self.doubt
        if 0 < self.episodes < FEWEST_EPISODES:
            return INCONCLUSIVE, threshold, f"only {self.episodes} episodes"
        if not self.deviation <= threshold:
            return FAIL, threshold, ""
        if threshold * self.coarseness > RESOLUTION:
            return INCONCLUSIVE, threshold, "too few episodes to see an error of 25%"
        return PASS, threshold, ""


def _worst(check: str, stored: ArrayLike, evidence: ArrayLike, deviation: ArrayLike) -> Finding:
    columns = [array.ravel() for array in np.broadcast_arrays(stored, evidence, deviation)]
    columns[2] = np.nan_to_num(columns[2].astype(float), nan=np.inf, posinf=np.inf)
    worst = columns[2].argmax()
    value, rival, distance = (float(column[worst]) for column in columns)
    return Finding(check, len(columns[2]), value, rival, distance)


def _ratio(difference: ArrayLike, scale: ArrayLike) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(np.equal(difference, 0), 0.0, np.divide(difference, scale))


def _where_known(
    check: str, stored: ArrayLike, evidence: ArrayLike, deviation: ArrayLike
) -> Finding:
    """Evidence is NaN where it would have taken too long."""
    columns = np.broadcast_arrays(stored, evidence, deviation)
    known = ~np.isnan(columns[1])
    if not known.any():
        return undecided(check, known.size, "too large to recompute")
    return _worst(check, *(column[known] for column in columns))


def agrees(check: str, stored: ArrayLike, evidence: ArrayLike, scale: ArrayLike = 0.0) -> Finding:
    """Two exact values, relative to the larger of `evidence` and `scale`."""
    difference = np.where(np.equal(stored, evidence), 0, np.abs(np.subtract(stored, evidence)))
    deviation = _ratio(difference, np.maximum(np.abs(evidence), scale))
    return _where_known(check, stored, evidence, deviation)


def is_lowest(check: str, stored: ArrayLike, rivals: ArrayLike) -> Finding:
    lead = np.maximum(np.subtract(stored, rivals), 0)
    return _where_known(check, stored, rivals, _ratio(lead, np.abs(stored)))


def matches_mean(
    check: str,
    stored: float,
    samples: NDArray[np.floating],
    trustworthy: bool,
    scale: float | None = None,
) -> Finding:
    error = samples.std(ddof=1) / np.sqrt(len(samples))
    return matches_sample(check, stored, samples.mean(), error, len(samples), trustworthy, scale)


def matches_sample(
    check: str,
    stored: ArrayLike,
    mean: ArrayLike,
    error: ArrayLike,
    episodes: int,
    trustworthy: bool = True,
    scale: ArrayLike | None = None,
) -> Finding:
    """An exact value and a sample mean. `scale` is the size that errors are set against."""
    scale = np.abs(mean) if scale is None else scale
    # A sample with no spread, as at σ = 0, is still only good to rounding.
    error = np.maximum(error, TOLERANCE / 10 * np.asarray(scale))
    if not trustworthy:
        return undecided(check, np.size(mean), HEAVY_TAILS)
    found = _worst(check, stored, mean, _ratio(np.abs(np.subtract(stored, mean)), error))
    coarseness = float(np.max(_ratio(error, scale)))
    return replace(found, episodes=episodes, coarseness=coarseness)


def undecided(check: str, comparisons: int, doubt: str) -> Finding:
    return Finding(check, comparisons, np.nan, np.nan, np.nan, doubt=doubt)


def within(
    check: str, stored: ArrayLike, evidence: ArrayLike, difference: ArrayLike, allowed: ArrayLike
) -> Finding:
    """For a model, which is not exact: the difference as a share of what is allowed."""
    return replace(_worst(check, stored, evidence, _ratio(difference, allowed)), allowed=1.0)
