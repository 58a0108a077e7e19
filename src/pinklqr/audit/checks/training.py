"""The means and their intervals against the stored runs. The training itself is not repeated."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import bootstrap

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, within


def checks(evidence: Evidence) -> Iterator[Finding]:
    returns = evidence["returns"].swapaxes(2, 3)  # the runs last
    scores = np.stack([returns.mean(axis=2), returns[:, :, -1]], axis=2)
    for name, runs in ("curve", returns), ("score", scores), ("lead", scores[:, :1] - scores):
        (mean, *ends), scale = evidence[name], np.abs(returns).max()
        yield agrees(f"{name} against the runs", mean, runs.mean(axis=-1), scale)
        keys = {"axis": -1, "method": "percentile", "batch": 500, "random_state": evidence.seed}
        means = bootstrap([runs], np.mean, **keys).bootstrap_distribution
        # Other resamples put each end within a percent of the 2.5% or the 97.5% point.
        least, most = np.quantile(means, [[0.015, 0.965], [0.035, 0.985]], axis=-1)
        allowance = (most - least) / 2 + 1e-9 * scale
        yield within(f"{name}: interval against SciPy's", ends, (least + most) / 2, allowance)
