"""The costs over the grid against the reference, and at up to three points against simulation."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees


def checks(evidence: Evidence) -> Iterator[Finding]:
    K, points = evidence["K"], evidence["cost"].size
    is_exact = evidence.get("exact", np.ones(points, bool)).ravel()
    errors = evidence.get("standard_error", np.zeros(points)).ravel()
    yield evidence.check_noise_free_cost()
    total = evidence["noise_free"] + evidence["excess"]
    if not np.isnan(total).all():
        yield agrees("cost against noise-free plus excess", evidence["cost"], total)
    for name, changes in {"cost": {}, "cost_unit_variance": {"unit_variance": True}}.items():
        if name not in evidence:
            continue
        costs = evidence.per_point(name)
        if is_exact.any():
            reference = evidence.grid_costs(K, **changes)
            yield agrees(f"{name} against the reference", costs[is_exact], reference[is_exact])
        for point in evidence.points_to_simulate(costs):
            what = f"{name} at {evidence.label(point)}"
            noise = evidence.noise_at(point).but(**changes)
            yield evidence.check_by_simulation(what, costs[point], K, noise, errors[point])
