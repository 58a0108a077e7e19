"""The cost's mean, variance and histogram, against the reference and two simulations.

One simulation is stored and one is fresh. The episodes that it takes to tell two schemes apart
are held against the sample size of a two-sided z-test.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_estimate, matches_mean


def checks(evidence: Evidence) -> Iterator[Finding]:
    K, episodes = evidence["K"], evidence.attrs["episodes"]
    costs, variances = evidence["cost"], evidence["cost_std"] ** 2
    for i, name, noise in evidence.schemes:
        yield agrees(f"{name}: cost against the reference", costs[i], evidence.cost(K, noise))
        variance_scale = variances[i] + 1e-12 * costs[i] ** 2
        for what, exact, estimate, error, scale in (
            ("cost", costs[i], "sample_mean", "standard_error", costs[i]),
            ("variance", variances[i], "sample_variance", "variance_error", variance_scale),
        ):
            check = f"{name}: {what} against the stored simulation"
            sample = evidence[estimate][i], evidence[error][i], episodes, evidence["trustworthy"][i]
            yield matches_estimate(check, exact, *sample, scale)

        fresh, _, trusted = evidence.simulate(K, noise)
        squares = (fresh - fresh.mean()) ** 2
        trusted &= noise.is_additive or squares.max() < 0.02 * squares.sum()
        check = f"{name}: variance against simulation"
        yield matches_mean(check, variances[i], squares, trusted, variance_scale)

        edges = evidence["edges"]
        stored_cdf = np.cumsum(evidence["density"][i] * np.diff(edges))[:-1]
        fresh_cdf = np.mean(fresh < edges[1:-1, None], axis=1)
        # The arcsine of its root gives a proportion the same standard error at every level.
        stored, sampled = np.arcsin(np.sqrt(np.clip([stored_cdf, fresh_cdf], 0, 1)))
        error, count = np.sqrt(1 / episodes + 1 / len(fresh)) / 2, min(len(fresh), episodes)
        check = f"{name}: histogram against simulation"
        yield matches_estimate(check, stored, sampled, error, count, scale=1)

    z = ndtri((1 + evidence.attrs["confidence"]) / 2) + ndtri(evidence.attrs["power"])
    gap = np.abs(costs[:, None] - costs)
    needed = np.ceil(np.maximum(2, z**2 * (variances[:, None] + variances) / gap**2))
    needed[gap <= 1e-12 * np.maximum.outer(costs, costs)] = np.inf
    yield agrees("episodes_needed against its formula", evidence["episodes_needed"], needed)
