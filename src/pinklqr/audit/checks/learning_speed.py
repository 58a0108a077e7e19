"""The gains at which runs arrived against their target, and the medians against the runs.

The noises' extra cost and coverage, by which they were matched, are held against the reference.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import binom

from pinklqr.audit.checks.coverage import check_exact_coverage
from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import Finding, agrees, is_lowest
from pinklqr.audit.gains import check_optimal_gain


def checks(evidence: Evidence) -> Iterator[Finding]:
    episodes, no_noise = evidence["episodes"], evidence.no_noise
    K0, best_cost = evidence["noise_free_gain"], evidence["noise_free"]
    yield from check_optimal_gain(evidence, "K₀", K0, no_noise, cost=best_cost)
    if len(arrived := evidence["arrival"][np.isfinite(episodes)]):
        costs = evidence.cost(arrived[evenly_spaced(len(arrived), 200)], no_noise)
        yield is_lowest("arrivals against 5% over the best cost", costs, 1.05 * best_cost)
    never = np.sum(episodes == np.inf, axis=-1)
    yield agrees("never against the runs", evidence["never"], never, 1)

    # The 95% confidence interval of a median lies between two order statistics.
    runs = episodes.shape[-1]
    rank = int(binom.ppf(0.025, runs, 0.5)) - 1
    reference = [np.sort(episodes)[..., i] for i in (runs // 2, rank, -1 - rank)]
    stored = [evidence[name] for name in ("median", "low", "high")]
    yield agrees("medians and intervals against the runs", stored, reference)

    for point in evenly_spaced(len(episodes), 3):
        noise, label = evidence.noise_at(point), evidence.label(point)
        excess, factors = evidence["excess"][point], evidence["factor"][point]
        white = evidence.moments(evidence["K"], no_noise.but(sigma=noise["sigma"]))
        yield agrees(f"{label}: equal cost against white noise", excess[1], white["excess"].sum())
        coverage = {("noise", "states"): evidence["coverage"][point]}
        yield from check_exact_coverage(evidence, label, noise, excess, coverage, factors)
