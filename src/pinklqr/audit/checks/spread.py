"""Checks of spread.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_mean, matches_sample


def checks(found: Evidence) -> Iterator[Finding]:
    from scipy.special import ndtri

    K, episodes, cost, std = (
        found["K"],
        found.attrs["episodes"],
        found["cost"],
        found["cost_std"],
    )
    for i, name, scheme in found.schemes():
        yield agrees(
            f"{name}: cost against the plain recursion", cost[i], found.exact(K, scheme)["cost"]
        )
        trusted, floor = bool(found["trustworthy"][i]), 1e-12 * cost[i] ** 2
        for what, exact, mean, error, scale in (
            ("cost", cost[i], "sample_mean", "standard_error", cost[i]),
            ("variance", std[i] ** 2, "sample_variance", "variance_error", std[i] ** 2 + floor),
        ):
            check = f"{name}: {what} against the stored simulation"
            sample = found[mean][i], found[error][i], episodes
            yield matches_sample(check, exact, *sample, trusted, scale)

        (costs, _), trusted = found.simulate(K, scheme)
        squares = (costs - costs.mean()) ** 2
        trusted &= scheme.is_additive or squares.max() < 0.02 * squares.sum()
        check = f"{name}: variance against simulation"
        yield matches_mean(check, std[i] ** 2, squares, trusted, std[i] ** 2 + floor)
        # The arcsine of its root gives a share the same error at every level.
        edges, count = found["edges"], len(costs)
        below = np.cumsum(found["density"][i] * np.diff(edges))[:-1]
        sampled = np.mean(costs < edges[1:-1, None], axis=1)
        angles = np.arcsin(np.sqrt(np.clip([below, sampled], 0, 1)))
        error = np.sqrt(1 / episodes + 1 / count) / 2
        check = f"{name}: histogram against simulation"
        yield matches_sample(check, angles[0], angles[1], error, min(count, episodes), scale=1)

    z = ndtri((1 + found.attrs["confidence"]) / 2) + ndtri(found.attrs["power"])
    gap = np.abs(cost[:, None] - cost)
    needed = np.maximum(2, z**2 * (std[:, None] ** 2 + std**2) / gap**2)
    needed[gap <= 1e-12 * np.maximum.outer(cost, cost)] = np.inf
    yield agrees("episodes_needed against its formula", found["episodes_needed"], np.ceil(needed))
