"""Each K* against its neighbours and K₀, and its cost against the reference and simulation."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees
from pinklqr.audit.gains import (
    check_minimum,
    check_saving,
    check_shifts,
    check_stability,
    with_neighbours,
)


def checks(evidence: Evidence) -> Iterator[Finding]:
    gains, costs = evidence.per_point("gain"), evidence.per_point("cost")
    K0 = np.broadcast_to(evidence["noise_free_gain"], gains.shape)
    reference = evidence.grid_costs(np.array([*with_neighbours(gains), K0]))
    yield agrees("cost against that of the stored gain", costs, reference[0])
    yield from check_minimum("gain", reference[:-1], evidence["converged"])
    yield from check_saving(evidence, reference[0], reference[-1])
    yield from check_shifts(evidence)
    stability = evidence["stable"], evidence["spectral_radius"]
    yield check_stability(evidence, "K*", evidence["gain"], *stability)
    for point in evidence.points_to_simulate(costs):
        what, noise = f"cost at {evidence.label(point)}", evidence.noise_at(point)
        yield evidence.check_by_simulation(what, costs[point], gains[point], noise)
