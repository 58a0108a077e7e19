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
        draws, v = (
            stored_draws[point, : len(paths)],
            evidence.sensor_noise[evidence.index_of(point)],
        )
        y = problem.measured(paths, v)
        actions = [action(K, noise, draws, t, y[:, t]) for t in range(problem.steps)]
        check = f"paths {at} against the stored noise"
        yield check_dynamics(check, problem, paths, np.stack(actions, axis=1), v)
        yield from check_sensor_noise(f"paths {at}", problem, paths, v)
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


def check_dynamics(
    check: str, problem: StoredProblem, states: Array, actions: Array, v: Array
) -> Finding:
    """On paths (count, T+1, …), the residual s[t+1] − G s[t] − H u[t] must be process noise."""
    predicted = states @ problem.G.T + problem.applied(actions) @ problem.H.T
    predicted = problem.with_stored_noise(predicted, v)[:, :-1]
    if not problem.process_cov.any():
        return agrees(check, states[:, 1:], predicted, 100 * np.abs(states).max())
    residuals = (states[:, 1:] - predicted).reshape(-1, len(problem.G))
    return matches_covariance(check, residuals, problem.process_cov)


def check_sensor_noise(
    label: str, problem: StoredProblem, states: Array, v: Array
) -> Iterator[Finding]:
    """On paths (count, T+1, …), v has its covariance, and PD control stores what it measured."""
    if not problem.sensors:
        return
    check = f"{label}: sensor noise against its covariance"
    yield matches_covariance(check, v.reshape(-1, problem.sensors), problem.sensor_cov)
    if p := problem.memory:
        previous = np.maximum(np.arange(problem.steps) - 1, 0)
        positions = problem.measured(states, v)[:, previous, :p]
        check = f"{label}: stored position against the measured one"
        yield agrees(check, states[..., -p:], positions, 100 * np.abs(states).max())
