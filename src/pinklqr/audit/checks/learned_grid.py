"""Checks of learned_grid.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence, best_gain, point_name, shifts, stability
from pinklqr.audit.findings import Finding, agrees
from pinklqr.audit.fixed_points import fixed_point_checks


def checks(found: Evidence) -> Iterator[Finding]:
    gains, best, cost = map(found.cells, ("gain", "optimal_gain", "cost"))
    quiet = np.broadcast_to(found["noise_free_gain"], gains.shape)
    again = found.grid_costs(np.array([gains, best, quiet]))
    stored = list(map(found.cells, ("cost", "optimal_cost", "noise_free_gain_cost")))
    yield agrees("costs against the plain recursion", stored, again)
    yield agrees("regret against those", found.cells("regret"), again[0] / again[1] - 1, 1)
    yield from shifts(found)
    yield stability(
        found, "the learned gain", found["gain"], found["stable"], found["spectral_radius"]
    )
    for cell in found.simulated_points(cost):
        label, scheme = f"at {point_name(found, cell)}", found.point_noise(cell)
        flags = (found.cells(name)[cell] for name in ("converged", "attracts"))
        yield from fixed_point_checks(
            found, f"gain {label}", gains[cell], scheme, found.attrs["baseline"], *flags
        )
        yield from best_gain(
            found,
            f"K* {label}",
            best[cell],
            scheme,
            found.cells("optimal_converged")[cell],
            None,
        )
        names = ("cost_without_noise", "optimal_cost_without_noise")
        off = [found.exact(K[cell], found.quiet)["cost"] for K in (gains, best)]
        yield agrees(f"costs without noise {label}", [found.cells(n)[cell] for n in names], off)
