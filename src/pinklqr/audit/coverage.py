"""Checks of coverage: the log-determinant of a covariance, and the cost paid for it."""

from collections.abc import Iterator, Mapping

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_mean, matches_sample, undecided
from pinklqr.audit.reference.moments import moments
from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.scheme import Scheme
from pinklqr.audit.reference.sinusoids import each_sinusoid

Measure = tuple[str, str]  # the part, and the space


def _entries(plant: StoredProblem, space: str) -> Array:
    n, m = plant.H.shape
    return np.r_[: n - plant.memory, n : n + m * (space != "states")]


def exact_coverage(
    found: Evidence,
    label: str,
    scheme: Scheme,
    factors: Array,
    excess: Array,
    stored: Mapping[Measure, Array],
) -> Iterator[Finding]:
    """At each of the `factors` on σ."""
    again = moments(found.problem, np.array([found["K"]] * len(factors)), scheme, factors)
    check = f"{label}: extra cost against the plain recursion"
    yield agrees(check, excess, again["excess"].sum(axis=1), 1e-4 * again["cost"])
    for (part, space), values in stored.items() if scheme.is_additive else ():
        known, entries = ~np.isnan(np.ravel(values)), _entries(found.problem, space)
        check = f"{label}: coverage of {space} ({part}) against the plain recursion"
        covariance = again[part][known][:, entries[:, None], entries]
        if not known.any() or np.isnan(covariance).any():
            yield undecided(check, 1, "it is singular, or too large to recompute")
            continue
        spread = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        # A thin direction has fewer digits.
        thinness = np.linalg.cond(covariance / spread[:, None] / spread[..., None])
        log_det = np.linalg.slogdet(covariance).logabsdet
        yield agrees(check, np.ravel(values)[known], log_det, 1 + 1e-4 * thinness)


def simulated_coverage(
    found: Evidence, label: str, scheme: Scheme, excess: float, stored: Mapping[Measure, float]
) -> Iterator[Finding]:
    runs, trusted = found.simulate(found["K"], scheme, keep=True)
    quiet, _ = found.simulate(found["K"], found.quiet, keep=True, like=scheme)
    cost = float(found["noise_free"]) + excess
    yield matches_mean(f"{label}: cost against simulation", cost, runs.costs, trusted)
    for (part, space), value in stored.items():
        check = f"{label}: coverage of {space} ({part}) against simulation"
        paths = runs.paths - quiet.paths if part == "noise" else runs.paths
        paths = paths[..., _entries(found.problem, space)]
        episodes, steps, size = paths.shape
        if np.isnan(value) or episodes < 10 * size**2:
            reason = "the covariance is singular" if np.isnan(value) else "too few episodes"
            yield undecided(check, 1, reason)
            continue
        # A QR factor keeps the small directions that forming the covariance would lose.
        whitened, root = np.linalg.qr((paths - paths.mean(axis=0)).reshape(-1, size))
        log_det = np.log(np.diag(root) ** 2 / (steps * (episodes - 1))).sum()
        # To first order, log det moves by tr(S⁻¹ ΔS): one number per episode.
        influence = episodes * np.sum(whitened.reshape(episodes, -1) ** 2, axis=1)
        error = influence.std(ddof=1) / np.sqrt(episodes)
        yield matches_sample(check, value, log_det, error, episodes, trusted, scale=size)


def coverage_per_cost(found: Evidence, scheme: Scheme) -> float:
    """Of the noise-driven part, at the σ that adds 1 to the cost."""
    again, entries = found.exact(found["K"], scheme), _entries(found.problem, found.attrs["of"])
    covariance = again["noise"][entries[:, None], entries] / again["excess"].sum()
    return float(np.linalg.slogdet(covariance).logabsdet)


def efficiency(found: Evidence, scheme: Scheme) -> float:
    """Against the best spectrum that this file holds."""
    size = len(_entries(found.problem, found.attrs["of"]))
    shortfall = found["coverage"] - coverage_per_cost(found, scheme)
    return float(found["budget"] * np.exp(-shortfall / size))


def promise(found: Evidence, scheme: Scheme) -> tuple[Array, Array]:
    """For each sinusoid of a buffer like this one's, (frequencies, actions): tr(Z⁻¹ Z_i) / D and
    cost_i / cost, where Z and the cost are this scheme's. Their ratio is the certificate's."""
    again, entries = found.exact(found["K"], scheme), _entries(found.problem, found.attrs["of"])
    weight = np.zeros_like(again["noise"])
    weight[entries[:, None], entries] = np.linalg.inv(again["noise"][entries[:, None], entries])
    traces, costs = each_sinusoid(found.problem, found["K"], scheme.length, weight)
    return traces / len(entries), costs / again["excess"].sum()
