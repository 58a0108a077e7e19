"""The stored draws, against the covariance that their noise should have."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, matches_covariance, matches_mean


def checks(evidence: Evidence) -> Iterator[Finding]:
    problem = evidence.problem
    for point, draws in enumerate(evidence.per_point("draws")):
        noise = evidence.noise_at(point)
        check = f"draws at {evidence.label(point)} against their covariance"
        if not noise.is_additive:
            std, count = noise.std(problem), -(-problem.steps // noise.hold)
            standardised = (draws[:, :count, std > 0] / std[std > 0]).reshape(-1, 1)
            yield matches_covariance(check, standardised, np.eye(1) * std.any())
            continue
        # The mean square of ε[t] tells the scale, and that of ε[t] − ε[t−1] the color.
        t, actions = np.arange(problem.steps), range(len(problem.R))
        variance = np.array([noise.action_covariance(problem, t, t, j) for j in actions])
        lag_one = np.array([noise.action_covariance(problem, t[1:], t[:-1], j) for j in actions])
        step_variance = variance[:, 1:] + variance[:, :-1] - 2 * lag_one
        for name, samples, expected in (
            (check, draws, variance.mean()),
            (f"steps of {check}", np.diff(draws, axis=1), step_variance.mean()),
        ):
            scale = 2 * max(expected, 1e-6 * variance.mean())  # 2, to resolve an amplitude
            yield matches_mean(name, expected, np.mean(samples**2, axis=(1, 2)), scale=scale)
