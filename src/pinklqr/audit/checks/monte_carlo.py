"""Checks of monte_carlo.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_sample, undecided


def checks(found: Evidence) -> Iterator[Finding]:
    check, episodes = "cost against the stored simulation", found.attrs["episodes"]
    if "cost" not in found.dataset:
        yield undecided(check, found["sample_mean"].size, "there is no exact value")
        return
    K, cost, mean, error = (
        found["K"],
        *map(found.cells, ("cost", "sample_mean", "standard_error")),
    )
    again = found.grid_costs(np.broadcast_to(K, (1, len(cost), *K.shape)))[0]
    yield agrees("cost against the plain recursion", cost, again)
    if "cross" in found.dataset:
        cross = found.exact(K, found.point_noise(len(cost) - 1))["cross"].sum()
        yield agrees("cross against the plain recursion", found.cells("cross")[-1], cross, cost[-1])
    for trusted in (True, False):
        part = found.cells("trustworthy") == trusted
        if part.any():
            yield matches_sample(check, cost[part], mean[part], error[part], episodes, trusted)
