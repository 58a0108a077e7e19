"""Checks of long_run.nc."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pinklqr.audit.evidence import (
    Evidence,
    among_stable,
    best_gain,
    is_minimum,
    stability,
    with_neighbours,
)
from pinklqr.audit.findings import Finding, agrees, is_lowest
from pinklqr.audit.reference.moments import long_run_cost
from pinklqr.audit.reference.scheme import Scheme


def checks(found: Evidence) -> Iterator[Finding]:
    yield stability(found, "K*", found["gain"], found["stable"])
    horizons = found["horizons"].tolist()
    for i, name, scheme in found.schemes():
        if scheme["kind"] != "colored" or scheme.settings.get("length"):
            yield from _audit_limit(found, i, name, scheme)
        for j, horizon in enumerate(horizons):
            finite, check = replace(scheme, steps=horizon + 1), f"{name}: K* at T = {horizon}"
            K, cost = found["gain"][i, j], found["cost"][i, j]
            yield from best_gain(found, check, K, finite, found["converged"][i, j], cost)
            if j == 0:
                yield found.cost_by_simulation(f"{check}: cost", cost, K, finite)
    if "saving" in found.dataset:  # earlier releases stored none
        yield from _audit_saving(found)


def _audit_limit(found: Evidence, i: int, name: str, scheme: Scheme) -> Iterator[Finding]:
    plant, limit = found.problem, found["long_run_gain"][i]
    distance, size = np.sqrt(np.sum((found["gain"][i] - limit) ** 2, axis=(1, 2))), abs(limit).max()
    yield agrees(f"{name}: distance against the gains", found["distance"][i], distance, size)
    gains = np.concatenate([with_neighbours(limit), found["K"][None]])
    costs = among_stable(plant, gains, partial(long_run_cost, plant, scheme=scheme))
    for what, cost in (("long_run_cost", costs[0]), ("average_cost", costs[-1])):
        yield agrees(f"{name}: {what} against the plain steady state", found[what][i], cost)
    yield from is_minimum(f"{name}: long-run gain", costs[:-1], found["long_run_converged"][i])


def _audit_saving(found: Evidence) -> Iterator[Finding]:
    """The cost of K* has a check of its own."""
    gains, cost = found["noise_free_gain"], found["cost"]
    yield stability(found, "K₀", gains, found["noise_free_stable"])
    unadapted = np.empty_like(cost)
    for j, horizon in enumerate(found["horizons"].tolist()):
        quiet, converged = replace(found.quiet, steps=horizon + 1), found["noise_free_converged"][j]
        yield from best_gain(found, f"K₀ at T = {horizon}", gains[j], quiet, converged, None)
        for i, _, scheme in found.schemes():
            unadapted[i, j] = found.exact(gains[j], replace(scheme, steps=horizon + 1))["cost"]
    yield agrees("cost of K₀ against the plain recursion", found["noise_free_gain_cost"], unadapted)
    yield is_lowest("K* against K₀", cost, unadapted)
    saving = (unadapted - cost) / np.where(unadapted == 0, 1, unadapted)
    yield agrees("saving against the plain recursion", found["saving"], saving, 1)
