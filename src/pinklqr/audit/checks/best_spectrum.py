"""The D-optimal spectrum's coverage and the rivals' efficiencies, against the reference.

Its optimality gap is held against the certificate, from every sinusoid stepped through the loop.
"""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.checks.coverage import (
    check_exact_coverage,
    check_simulated_coverage,
    covariance_and_excess,
    coverage_per_cost,
    space_indices,
)
from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import Finding, agrees, is_lowest
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array
from pinklqr.audit.reference.sinusoids import sinusoid_responses

COLORED = {"kind": "colored", "sigma": 1.0, "fmin": 0.0, "unit_variance": False, "run_on": False}


def checks(evidence: Evidence) -> Iterator[Finding]:
    noises, space = [noise for _, _, noise in evidence.schemes], evidence.attrs["of"]
    best, stored = noises[0], {("noise", space): evidence["coverage"]}
    yield agrees("power against the stored noise", evidence["power"], best["power"])
    yield from check_exact_coverage(evidence, "best", best, evidence["budget"], stored)
    yield from check_simulated_coverage(evidence, "best", best, evidence["budget"], stored)

    g, k = certificate_terms(evidence, best)
    gap, size = evidence["gap"], len(space_indices(evidence.problem, space))
    yield agrees("gap against every sinusoid, stepped", 1 + gap / size, np.max(g / k), 100)
    yield is_lowest("gap against what was asked", 1 + gap, 1 + 1e-4)

    reference = [efficiency(evidence, noise) for noise in noises]
    yield agrees("efficiency against the reference", evidence["efficiency"], reference, 1)
    chosen, colored = evenly_spaced(len(evidence["beta"]), 4), StoredNoise(COLORED, best.steps)
    reference = [efficiency(evidence, colored.but(beta=beta)) for beta in evidence["beta"][chosen]]
    yield agrees("curve against the reference", evidence["curve"][chosen], reference, 1)


def efficiency(evidence: Evidence, noise: StoredNoise) -> float:
    """The D-efficiency (det Z / det Z_best)^(1/D) in D dimensions, at equal extra cost."""
    size = len(space_indices(evidence.problem, evidence.attrs["of"]))
    shortfall = evidence["coverage"] - coverage_per_cost(evidence, noise)
    return float(evidence["budget"] * np.exp(-shortfall / size))


def certificate_terms(evidence: Evidence, noise: StoredNoise) -> tuple[Array, Array]:
    """g_i = tr(Z⁻¹ Z_i) / D and k_i = c_i / c for each sinusoid i, (frequencies, m).

    Z and c are this noise's. No spectrum is more than max_i g_i / k_i times as efficient.
    """
    problem, (Z, excess) = evidence.problem, covariance_and_excess(evidence, noise)
    indices = space_indices(problem, evidence.attrs["of"])
    weight = np.zeros(problem.stage_weight.shape)
    weight[np.ix_(indices, indices)] = np.linalg.inv(Z)
    traces, costs = sinusoid_responses(problem, evidence["K"], noise.length, weight)
    return traces / len(Z), costs / excess
