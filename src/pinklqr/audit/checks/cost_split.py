"""Each term of the cost against the reference, and the total against its terms and simulation."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees

TERMS = "noise_free", "excess", "direct", "propagated", "cross", "per_step"


def checks(evidence: Evidence) -> Iterator[Finding]:
    K, noise, cost, is_exact = evidence["K"], evidence.noise, evidence["cost"], evidence["exact"]
    scale = np.abs(evidence["per_step" if evidence["trustworthy"] else "noise_free"]).max()
    reference = evidence.moments(K, noise if is_exact else evidence.no_noise)
    for term in TERMS if is_exact else ["noise_free"]:
        if term in evidence:
            yield agrees(f"{term} against the reference", evidence[term], reference[term], scale)
    yield evidence.check_by_simulation("cost", cost, K, noise, float(evidence["standard_error"]))
    if not evidence["trustworthy"]:
        return
    per_step = evidence["noise_free"] + evidence["excess"]
    yield agrees("per_step against the sum of its terms", evidence["per_step"], per_step, scale)
    yield agrees("cost against the sum over steps", cost, per_step.sum())
    for name, total in (
        ("noise_free_share", cost),
        ("noise_free_share_without_direct", cost - evidence.get("direct", 0).sum()),
    ):
        if name in evidence:
            share = evidence["noise_free"].sum() / total
            yield agrees(f"{name} against the terms", evidence[name], share)
