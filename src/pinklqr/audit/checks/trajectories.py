"""The paths against the stored noise; their expectation against the reference and their mean."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_covariance, matches_estimate, undecided
from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.simulation import action


def checks(evidence: Evidence) -> Iterator[Finding]:
    problem, K, episodes = evidence.problem, evidence["K"], evidence.attrs["episodes"]
    stored_draws = evidence.about("noise", evidence.attrs["system"]).per_point("draws")
    for point, paths in enumerate(evidence.per_point("paths")):
        noise, at = evidence.noise_at(point), f"at {evidence.label(point)}"
        draws = stored_draws[point, : len(paths)]
        actions = [action(problem, K, noise, draws, t, paths[:, t]) for t in range(problem.steps)]
        check = f"paths {at} against the stored noise"
        yield check_dynamics(check, problem, paths, np.stack(actions, axis=1))
        if "expected" not in evidence:
            yield undecided(f"mean {at}", 1, "there is no exact trajectory for this noise")
            continue

        names = "expected", "mean", "standard_error", "trustworthy"
        expected, mean, error, trusted = (evidence.per_point(name)[point] for name in names)
        reference = evidence.moments(K, evidence.no_noise if noise.is_additive else noise)["mean"]
        scale = 100 * np.abs(expected).max(axis=0) + 1e-4 * np.abs(expected).max()
        yield agrees(f"exact trajectory {at} against the reference", expected, reference, scale)
        scale = np.max(np.hypot(mean, error * np.sqrt(episodes)), axis=0)
        check = f"exact trajectory {at} against the sample mean"
        yield matches_estimate(check, expected, mean, error, episodes, trusted, scale)


def check_dynamics(check: str, problem: StoredProblem, states: Array, actions: Array) -> Finding:
    """On paths (count, T+1, …), the residual s[t+1] − G s[t] − H a[t] must be process noise."""
    predicted = (states @ problem.G.T + actions @ problem.H.T)[:, :-1]
    if not problem.process_cov.any():
        return agrees(check, states[:, 1:], predicted, 100 * np.abs(states).max())
    residuals = (states[:, 1:] - predicted).reshape(-1, len(problem.G))
    return matches_covariance(check, residuals, problem.process_cov)
