"""The robust color against the stored curves, and those against the reference on each system.

The robust spectrum's gap is held against the certificate over systems p and sinusoids i:

    1 + gap = max_i  Σ_p w_p (e_p / min e) g_pi / Σ_p w_p k_pi
"""

import json
from collections.abc import Iterator

import numpy as np

from pinklqr.audit.checks.best_spectrum import certificate_terms, efficiency
from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import Finding, agrees, is_lowest
from pinklqr.audit.reference.noise import StoredNoise


def checks(evidence: Evidence) -> Iterator[Finding]:
    color, spectrum = (json.loads(evidence.attrs[name]) for name in ("noise", "spectrum"))
    betas, curves, worst = evidence["beta"], evidence["curves"], evidence["worst"]
    yield agrees("best_beta against its settings", evidence["best_beta"], color["beta"], 1)
    yield agrees("power against its settings", evidence["power"], np.ravel(spectrum["power"]))
    yield agrees("worst against the curves", worst, curves.min(axis=0))
    yield is_lowest("best_beta against every beta", worst.max(), evidence["efficiency"].min())
    step, peaks = betas[1] - betas[0], betas[curves.argmax(axis=1)]
    near_peaks = np.clip(evidence["own_beta"], peaks - step, peaks + step)
    yield agrees("own_beta against the curves", evidence["own_beta"], near_peaks, 1)

    e, w = evidence["spectrum_efficiency"], evidence["weights"]
    chosen = evenly_spaced(len(betas), 3)
    numerator, denominator = np.zeros((2, len(evidence["power"])))
    for p, name in enumerate(evidence["system"]):
        system = evidence.about("best_spectrum", name)
        colored, sinusoids = (StoredNoise(s, system.problem.steps) for s in (color, spectrum))
        noises = [colored, sinusoids, *(colored.but(beta=beta) for beta in betas[chosen])]
        stored = [evidence["efficiency"][p], e[p], *curves[p, chosen]]
        reference = [efficiency(system, noise) for noise in noises]
        yield agrees(f"{name}: efficiencies against the reference", stored, reference, 1)
        g, k = certificate_terms(system, sinusoids)
        numerator += w[p] * e[p] / e.min() * g.sum(axis=1)
        denominator += w[p] * k.sum(axis=1)
    certificate = np.max(numerator / denominator)
    yield agrees("gap against every sinusoid, stepped", 1 + evidence["gap"], certificate, 100)
