"""Checks of gain_grid.nc."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import (
    Evidence,
    is_minimum,
    point_name,
    shifts,
    stability,
    with_neighbours,
)
from pinklqr.audit.findings import Finding, agrees, is_lowest


def checks(found: Evidence) -> Iterator[Finding]:
    gains, cost = found.cells("gain"), found.cells("cost")
    quiet = np.broadcast_to(found["noise_free_gain"], (1, *gains.shape))
    again = found.grid_costs(np.concatenate([with_neighbours(gains), quiet]))
    own, unadapted = again[0], again[-1]
    yield agrees("cost against that of the stored gain", cost, own)
    yield from is_minimum("gain", again[:-1], found.cells("converged"))
    yield is_lowest("gain against K₀", own, unadapted)
    yield agrees(
        "cost of K₀ against the plain recursion", found.cells("noise_free_gain_cost"), unadapted
    )
    saving = (unadapted - own) / np.where(unadapted == 0, 1, unadapted)
    yield agrees("saving against the plain recursion", found.cells("saving"), saving, 1)
    yield from shifts(found)
    yield stability(found, "K*", found["gain"], found["stable"], found["spectral_radius"])
    for cell in found.simulated_points(cost):
        check = f"cost at {point_name(found, cell)}"
        yield found.cost_by_simulation(check, cost[cell], gains[cell], found.point_noise(cell))
