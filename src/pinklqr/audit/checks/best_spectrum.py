"""Checks of best_spectrum.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.coverage import efficiency, exact_coverage, promise, simulated_coverage
from pinklqr.audit.evidence import Evidence, spread_evenly
from pinklqr.audit.findings import Finding, agrees, is_lowest


def checks(found: Evidence) -> Iterator[Finding]:
    schemes, budget = [scheme for *_, scheme in found.schemes()], found["budget"]
    best, measure = schemes[0], ("noise", found.attrs["of"])
    coverage = found["coverage"]
    yield agrees("power against the stored noise", found["power"], best["power"])
    yield from exact_coverage(found, "best", best, np.ones(1), budget, {measure: coverage})
    yield from simulated_coverage(found, "best", best, float(budget), {measure: float(coverage)})

    gains, costs = promise(found, best)
    size = (
        len(found.problem.G)
        - found.problem.memory
        + len(found.problem.R) * (found.attrs["of"] != "states")
    )
    # The certificate, as the factor on the efficiency that is still to be had.
    certificate = np.max(gains / costs), 1 + found["gap"] / size
    yield agrees("gap against every sinusoid, stepped", *certificate[::-1], 100)
    yield is_lowest("gap against what was asked", 1 + found["gap"], 1 + 1e-4)

    again = [efficiency(found, scheme) for scheme in schemes]
    yield agrees("efficiency against the plain recursion", found["efficiency"], again, 1)
    some = spread_evenly(len(found["beta"]), 4)
    again = [efficiency(found, found.colored(beta)) for beta in found["beta"][some]]
    yield agrees("curve against the plain recursion", found["curve"][some], again, 1)
