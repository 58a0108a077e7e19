"""Checks of guidance.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence, follows
from pinklqr.audit.findings import Finding, agrees, matches_sample
from pinklqr.audit.guides import under_constraints, without_constraints


def checks(found: Evidence) -> Iterator[Finding]:
    from scipy.stats import binom

    episodes, risk, schemes = found.attrs["episodes"], found.attrs["risk"], [*found.schemes()]
    error = np.sqrt(2 * risk * (1 - risk) / episodes)
    touched = np.where(found["capped"], np.maximum(found["touched"], risk), found["touched"])
    check = "touched against the risk asked for"
    yield matches_sample(check, risk, touched, error, episodes, scale=1)
    tail = binom.cdf(np.round(found["touched"] * episodes), episodes, found["touched_bound"])
    yield agrees("touched_bound against its binomial tail", tail, 0.001, 1)
    for i, name, scheme in schemes:
        paths = found["paths"][i], found["actions"][i]
        yield follows(f"{name}: paths against their actions", found.problem, *paths)
        sigma = np.max(scheme["sigma"])
        yield agrees(f"{name}: sigma against its settings", found["sigma"][i], sigma)
        if scheme.is_constrained:
            yield from under_constraints(found, i, name, scheme)
        else:
            yield from without_constraints(found, i, name, scheme, schemes[-1][2]["guide"])
