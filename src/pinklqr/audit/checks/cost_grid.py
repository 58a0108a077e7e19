"""Checks of cost_grid.nc."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence, point_name
from pinklqr.audit.findings import Finding, agrees


def checks(found: Evidence) -> Iterator[Finding]:
    K, count = found["K"], found["cost"].size
    exact = np.ravel(found.dataset.get("exact", np.ones(count, bool)))
    error = np.ravel(found.dataset.get("standard_error", np.zeros(count)))
    quiet = found.exact(K, found.quiet)["cost"]
    yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
    total = found["noise_free"] + found["excess"]
    if not np.isnan(total).all():
        yield agrees("cost against noise-free plus excess", found["cost"], total)
    for name in ("cost", "cost_unit_variance"):
        if name not in found.dataset:
            continue
        base = found.noise if name == "cost" else found.noise.but(unit_variance=True)
        stored = found.cells(name)
        if exact.any():
            again = found.grid_costs(np.broadcast_to(K, (1, count, *K.shape)), base)[0]
            yield agrees(f"{name} against the plain recursion", stored[exact], again[exact])
        for cell in found.simulated_points(stored):
            check, scheme = f"{name} at {point_name(found, cell)}", found.point_noise(cell, base)
            yield found.cost_by_simulation(check, stored[cell], K, scheme, error[cell])
