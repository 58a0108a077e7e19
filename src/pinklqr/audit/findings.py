"""The ways to compare a stored value with the evidence, and the verdict that follows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.reference.problem import Array

FALSE_ALARM = 1e-4  # the chance that a correct run fails, over all its sampled comparisons
TOLERANCE = 1e-8  # relative, between two exact values
RESOLUTION = 0.25  # a sampled check that would miss a relative error this large decides nothing
FEWEST_EPISODES = 500  # below this, a skewed cost's sample mean is too far from normal

PASS, FAIL, INCONCLUSIVE = "pass", "FAIL", "inconclusive"


@dataclass(frozen=True)
class Finding:
    """The worst of a check's comparisons."""

    check: str
    comparisons: int
    stored: float
    evidence: float
    deviation: float  # in standard errors if there are `episodes`, and otherwise relative
    episodes: int = 0
    relative_error: float = 0.0  # the unit of `deviation`, over the size of what was compared
    tolerance: float = TOLERANCE  # on a relative deviation
    doubt: str = ""  # why there can be no verdict

    @property
    def unit(self) -> str:
        if self.episodes:
            return "standard errors"
        return "allowances" if self.tolerance == 1 else "relative"

    def judge(self, sampled_comparisons: int) -> tuple[str, float, str]:
        """The verdict, the threshold on `deviation` (Bonferroni's if sampled), and a reason."""
        from scipy.special import stdtrit

        threshold = self.tolerance
        if self.episodes:
            threshold = -float(stdtrit(self.episodes - 1, FALSE_ALARM / 2 / sampled_comparisons))
        if self.doubt:
            return INCONCLUSIVE, threshold, self.doubt
        if 0 < self.episodes < FEWEST_EPISODES:
            return INCONCLUSIVE, threshold, f"only {self.episodes} episodes"
        if not self.deviation <= threshold:
            return FAIL, threshold, ""
        if threshold * self.relative_error > RESOLUTION:
            return INCONCLUSIVE, threshold, "too few episodes to see an error of 25%"
        return PASS, threshold, ""


def undecided(check: str, comparisons: int, doubt: str) -> Finding:
    return Finding(check, comparisons, np.nan, np.nan, np.nan, doubt=doubt)


def agrees(check: str, stored: ArrayLike, evidence: ArrayLike, scale: ArrayLike = 0.0) -> Finding:
    """|stored − evidence| ≤ TOLERANCE × max(|evidence|, scale), for two exact values."""
    difference = np.where(np.equal(stored, evidence), 0, np.abs(np.subtract(stored, evidence)))
    deviation = _ratio(difference, np.maximum(np.abs(evidence), scale))
    return _worst_known(check, stored, evidence, deviation)


def is_lowest(check: str, stored: ArrayLike, rivals: ArrayLike) -> Finding:
    """stored − rivals ≤ TOLERANCE × |stored|."""
    lead = np.maximum(np.subtract(stored, rivals), 0)
    return _worst_known(check, stored, rivals, _ratio(lead, np.abs(stored)))


def within(check: str, stored: ArrayLike, evidence: ArrayLike, allowance: ArrayLike) -> Finding:
    """|stored − evidence| ≤ allowance, for a value that is only approximate."""
    deviation = _ratio(np.abs(np.subtract(stored, evidence)), allowance)
    return replace(_worst(check, stored, evidence, deviation), tolerance=1.0)


def bounds_failures(check: str, bound: ArrayLike, failed: Array) -> Finding:
    """One-sided binomial tests of P(failure) ≤ bound on the episodes `failed` (…, episodes).

    Their level leaves room for a hundred of them.
    """
    from scipy.stats import binom

    most = binom.isf(FALSE_ALARM / 100, failed.shape[-1], bound) + 0.5
    deviation = _ratio(failed.sum(axis=-1), most)
    return replace(_worst(check, bound, failed.mean(axis=-1), deviation), tolerance=1.0)


def same_distribution(check: str, stored: ArrayLike, fresh: ArrayLike) -> Finding:
    """Kolmogorov and Smirnov's test of two samples, at the level of `bounds_failures`."""
    from scipy.stats import ks_2samp

    first, second = np.asarray(stored, float), np.asarray(fresh, float)
    unit = np.abs(first).max() or 1.0  # rounding alone must not part two constants
    distance = ks_2samp((first / unit).round(6), (second / unit).round(6), method="asymp").statistic
    most = np.sqrt(np.log(200 / FALSE_ALARM) / 2 * (1 / len(first) + 1 / len(second)))
    return Finding(check, 1, first.mean(), second.mean(), distance / most, tolerance=1.0)


def matches_estimate(
    check: str,
    stored: ArrayLike,
    estimate: ArrayLike,
    error: ArrayLike,
    episodes: int,
    trusted: bool = True,
    scale: ArrayLike | None = None,
) -> Finding:
    """A t-test against an estimate with this standard error.

    The error must be small against `scale`, by default the estimate, for the test to pass.
    """
    if not trusted:
        return undecided(check, np.size(estimate), "rare unstable draws defeat sampling")
    scale = np.abs(estimate) if scale is None else scale
    # A sample without variance, as at σ = 0, is still only good to rounding.
    error = np.maximum(error, TOLERANCE / 10 * np.asarray(scale))
    worst = _worst(check, stored, estimate, _ratio(np.abs(np.subtract(stored, estimate)), error))
    return replace(worst, episodes=episodes, relative_error=float(np.max(_ratio(error, scale))))


def matches_mean(
    check: str,
    stored: ArrayLike,
    samples: Array,
    trusted: bool = True,
    scale: float | None = None,
    stored_error: float = 0.0,
) -> Finding:
    """A t-test against the samples' mean. A stored estimate has the standard error given."""
    error = np.hypot(samples.std(ddof=1) / np.sqrt(len(samples)), stored_error)
    return matches_estimate(check, stored, samples.mean(), error, len(samples), trusted, scale)


def matches_covariance(check: str, samples: Array, covariance: Array) -> Finding:
    """A χ² test of the sum of squares of Gaussian samples (count, size), once whitened."""
    from scipy.special import chdtr, ndtri

    values, vectors = np.linalg.eigh(covariance)
    if not values[-1]:
        return agrees(check, samples, 0.0, 1.0)
    kept = values > 1e-9 * values[-1]
    chi_square = np.sum((samples @ vectors[:, kept]) ** 2 / values[kept])
    freedom = kept.sum() * len(samples)
    amplitude, deviation = np.sqrt(chi_square / freedom), abs(ndtri(chdtr(freedom, chi_square)))
    # The deviation is normal, which is Student's t for very many episodes.
    return Finding(check, 1, amplitude, 1.0, deviation, 10**6, 1 / np.sqrt(2 * freedom))


def two_proportion_error(share: float, episodes: float, events: Array) -> float:
    """The standard error between a share of so many episodes and the share of fresh `events`.

    Two successes and two failures are added to the pool, so that it is never zero.
    """
    pooled = (share * episodes + events.sum() + 2) / (episodes + len(events) + 4)
    return float(np.sqrt(pooled * (1 - pooled) * (1 / episodes + 1 / len(events))))


def _worst(check: str, stored: ArrayLike, evidence: ArrayLike, deviation: ArrayLike) -> Finding:
    deviation = np.nan_to_num(np.asarray(deviation, float), nan=np.inf, posinf=np.inf)
    rows = np.stack(np.broadcast_arrays(stored, evidence, deviation), axis=-1).reshape(-1, 3)
    return Finding(check, len(rows), *rows[rows[:, 2].argmax()].tolist())


def _worst_known(
    check: str, stored: ArrayLike, evidence: ArrayLike, deviation: ArrayLike
) -> Finding:
    """The reference gives NaN where it would take too long, and that is left out."""
    columns = np.broadcast_arrays(stored, evidence, deviation)
    known = ~np.isnan(columns[1])
    if not known.any():
        return undecided(check, known.size, "too large to recompute")
    return _worst(check, *(column[known] for column in columns))


def _ratio(difference: ArrayLike, scale: ArrayLike) -> Array:
    with np.errstate(all="ignore"):
        return np.where(np.equal(difference, 0), 0.0, np.divide(difference, scale))
