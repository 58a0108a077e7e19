"""Coverage and the extra cost paid for it, against the reference and simulation.

Coverage is the log-determinant of a time-averaged covariance. A measure says of what: the `whole`
path or the part that the `noise` drove, and the states alone, with the actions, or some by name.
"""

import json
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_estimate, matches_mean, undecided
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem

Measure = tuple[str, str]  # the part, and the space


def checks(evidence: Evidence) -> Iterator[Finding]:
    yield evidence.check_noise_free_cost()
    measures = [(str(part), str(space)) for part in evidence["part"] for space in evidence["space"]]
    excess, levels = evidence["excess"], len(evidence["excess"])
    for i, name, noise in evidence.schemes:
        stored = dict(zip(measures, evidence["coverage"][i].reshape(levels, -1).T, strict=True))
        factors = evidence["sigma_factor"][i]
        yield from check_exact_coverage(evidence, name, noise, excess, stored, factors)
        for level in [levels // 2] if noise.is_additive else [0, levels // 2]:
            label, scaled = f"{name} at {excess[level]:.4g}", noise.scaled(factors[level])
            at_level = {measure: values[level] for measure, values in stored.items()}
            yield from check_simulated_coverage(evidence, label, scaled, excess[level], at_level)


def space_indices(problem: StoredProblem, space: str) -> Array:
    """The entries of (s, a) that count. The controller's memory never does."""
    if space.startswith("["):
        return np.array([problem.state_names.index(name) for name in json.loads(space)])
    n, m = problem.H.shape
    return np.r_[: n - problem.memory, n : n + m * (space != "states")]


def check_exact_coverage(
    evidence: Evidence,
    label: str,
    noise: StoredNoise,
    excess: Array,
    stored: Mapping[Measure, Array],
    factors: ArrayLike = (1.0,),
) -> Iterator[Finding]:
    """`excess` and each stored coverage have a value for each of the `factors` on σ."""
    reference = evidence.moments(evidence["K"], noise, factors)
    check = f"{label}: extra cost against the reference"
    yield agrees(check, excess, reference["excess"].sum(axis=1), 1e-4 * reference["cost"])
    if not noise.is_additive:
        return
    for (part, space), values in stored.items():
        known, indices = ~np.isnan(np.ravel(values)), space_indices(evidence.problem, space)
        check = f"{label}: coverage of {space} ({part}) against the reference"
        covariance = reference[part][np.ix_(known, indices, indices)]
        if not known.any() or np.isnan(covariance).any():
            yield undecided(check, 1, "it is singular, or too large to recompute")
            continue
        # The log-determinant loses digits in proportion to the correlation's condition number.
        std = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        condition = np.linalg.cond(covariance / std[:, None] / std[..., None])
        log_det = np.linalg.slogdet(covariance).logabsdet
        yield agrees(check, np.ravel(values)[known], log_det, 1 + 1e-4 * condition)


def check_simulated_coverage(
    evidence: Evidence,
    label: str,
    noise: StoredNoise,
    excess: Array,
    stored: Mapping[Measure, Array],
) -> Iterator[Finding]:
    costs, whole, trusted = evidence.simulate(evidence["K"], noise, keep_paths=True)
    noise_free = evidence.simulate(evidence["K"], noise, keep_paths=True, noise_off=True).paths
    cost = evidence["noise_free"] + excess
    yield matches_mean(f"{label}: cost against simulation", cost, costs, trusted)
    for (part, space), value in stored.items():
        check = f"{label}: coverage of {space} ({part}) against simulation"
        paths = whole - noise_free if part == "noise" else whole
        paths = paths[..., space_indices(evidence.problem, space)]
        episodes, steps, size = paths.shape
        if np.isnan(value) or episodes < 10 * size**2:
            reason = "the covariance is singular" if np.isnan(value) else "too few episodes"
            yield undecided(check, 1, reason)
            continue
        # A QR factor keeps the small directions that forming the covariance would lose.
        whitened, root = np.linalg.qr((paths - paths.mean(axis=0)).reshape(-1, size))
        log_det = np.log(np.diag(root) ** 2 / (steps * (episodes - 1))).sum()
        # The delta method: log det S moves by tr(S⁻¹ ΔS), which is one number per episode.
        influence = episodes * np.sum(whitened.reshape(episodes, -1) ** 2, axis=1)
        error = influence.std(ddof=1) / np.sqrt(episodes)
        yield matches_estimate(check, value, log_det, error, episodes, trusted, scale=size)


def covariance_and_excess(evidence: Evidence, noise: StoredNoise) -> tuple[Array, Array]:
    """The covariance Z that the noise drives in the result's space, and its extra cost c."""
    reference = evidence.moments(evidence["K"], noise)
    indices = space_indices(evidence.problem, evidence.attrs["of"])
    return reference["noise"][np.ix_(indices, indices)], reference["excess"].sum()


def coverage_per_cost(evidence: Evidence, noise: StoredNoise) -> float:
    """log det (Z / c): the coverage at the σ that adds 1 to the cost."""
    Z, excess = covariance_and_excess(evidence, noise)
    return float(np.linalg.slogdet(Z / excess).logabsdet)
