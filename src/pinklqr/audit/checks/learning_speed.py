"""Checks of learning_speed.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.coverage import exact_coverage
from pinklqr.audit.evidence import Evidence, best_gain, point_name, spread_evenly
from pinklqr.audit.findings import Finding, agrees, is_lowest
from pinklqr.audit.reference.moments import moments


def checks(found: Evidence) -> Iterator[Finding]:
    from scipy.stats import binom

    episodes, runs, quiet = found["episodes"], found["episodes"].shape[-1], found["noise_free"]
    yield from best_gain(found, "K₀", found["noise_free_gain"], found.quiet, np.array(True), quiet)
    arrived = found["arrival"][np.isfinite(episodes)]
    if len(arrived):
        some = arrived[spread_evenly(len(arrived), 200)]
        costs = moments(found.problem, some, found.quiet, np.ones(len(some)))["cost"]
        yield is_lowest("arrivals against 5% over the best cost", costs, 1.05 * quiet)
    yield agrees("never against the runs", found["never"], np.sum(episodes == np.inf, axis=-1), 1)
    outside = int(binom.ppf(0.025, runs, 0.5)) - 1
    ranks = np.moveaxis(np.sort(episodes)[..., [runs // 2, outside, -1 - outside]], -1, 0)
    stored = [found[name] for name in ("median", "low", "high")]
    yield agrees("medians and intervals against the runs", stored, ranks)
    for cell in spread_evenly(len(episodes), 3):
        scheme, label = found.point_noise(cell), point_name(found, cell)
        white = found.exact(found["K"], found.quiet.but(sigma=scheme["sigma"]))["excess"].sum()
        yield agrees(f"{label}: equal cost against white noise", found["excess"][cell, 1], white)
        stored_coverage = {("noise", "states"): found["coverage"][cell]}
        yield from exact_coverage(
            found, label, scheme, found["factor"][cell], found["excess"][cell], stored_coverage
        )
