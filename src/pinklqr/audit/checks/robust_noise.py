"""Checks of robust_noise.nc."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinklqr.audit.coverage import efficiency, promise
from pinklqr.audit.evidence import Evidence, spread_evenly
from pinklqr.audit.findings import Finding, agrees, is_lowest
from pinklqr.audit.reference.scheme import Scheme


def checks(found: Evidence) -> Iterator[Finding]:
    results = {(d.attrs["experiment"], d.attrs.get("system")): d for d in found.study}
    color, spectrum = (json.loads(found.attrs[name]) for name in ("noise", "spectrum"))
    betas, curves, worst = found["beta"], found["curves"], found["worst"]
    yield agrees("best_beta against its settings", found["best_beta"], color["beta"], 1)
    yield agrees("power against its settings", found["power"], np.ravel(spectrum["power"]))
    yield agrees("worst against the curves", worst, curves.min(axis=0))
    yield is_lowest("best_beta against every beta", worst.max(), found["efficiency"].min())
    step, peaks = betas[1] - betas[0], betas[curves.argmax(axis=1)]
    near = np.clip(found["own_beta"], peaks - step, peaks + step)
    yield agrees("own_beta against the curves", found["own_beta"], near, 1)

    ratios = found["spectrum_efficiency"] / found["spectrum_efficiency"].min()
    gained, paid = np.zeros((2, len(found["power"])))
    for i, name in enumerate(found["system"]):
        own = replace(found, dataset=results["best_spectrum", name])
        colored, free = (Scheme(settings, own.problem.steps) for settings in (color, spectrum))
        some = spread_evenly(len(betas), 3)
        stored = [found["efficiency"][i], found["spectrum_efficiency"][i], *curves[i, some]]
        schemes = [colored, free, *(colored.but(beta=beta) for beta in betas[some])]
        again = [efficiency(own, scheme) for scheme in schemes]
        yield agrees(f"{name}: efficiencies against the plain recursion", stored, again, 1)
        gains, costs = (part.sum(axis=1) for part in promise(own, free))
        gained += found["weights"][i] * ratios[i] * gains
        paid += found["weights"][i] * costs
    yield agrees(
        "gap against every sinusoid, stepped", 1 + found["gap"], np.max(gained / paid), 100
    )
