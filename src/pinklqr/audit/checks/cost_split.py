"""Checks of cost_split.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees


def checks(found: Evidence) -> Iterator[Finding]:
    K, scheme, cost = found["K"], found.noise, float(found["cost"])
    size = np.abs(found["per_step" if found["trustworthy"] else "noise_free"]).max()
    again = found.exact(K, scheme if found["exact"] else found.quiet)
    for term in ("noise_free", "excess", "direct", "propagated", "cross", "per_step"):
        if term in found.dataset and (found["exact"] or term == "noise_free"):
            yield agrees(f"{term} against the plain recursion", found[term], again[term], size)
    yield found.cost_by_simulation("cost", cost, K, scheme, float(found["standard_error"]))
    if not found["trustworthy"]:
        return
    quiet, steps = found["noise_free"].sum(), found["noise_free"] + found["excess"]
    yield agrees("per_step against the sum of its terms", found["per_step"], steps, size)
    yield agrees("cost against the sum over steps", cost, steps.sum())
    without_direct = cost - np.sum(found.dataset.get("direct", 0))
    for name, whole in (("", cost), ("_without_direct", without_direct)):
        if f"noise_free_share{name}" in found.dataset:
            share = found[f"noise_free_share{name}"]
            yield agrees(f"noise_free_share{name} against the terms", share, quiet / float(whole))
