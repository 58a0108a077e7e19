"""Checks of coverage.nc."""

from collections.abc import Iterator

from pinklqr.audit.coverage import exact_coverage, simulated_coverage
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees


def checks(found: Evidence) -> Iterator[Finding]:
    quiet = found.exact(found["K"], found.quiet)["cost"]
    yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
    measures = [(str(part), str(space)) for part in found["part"] for space in found["space"]]
    levels = len(found["excess"])
    for i, name, scheme in found.schemes():
        stored = dict(zip(measures, found["coverage"][i].reshape(levels, -1).T, strict=True))
        factors = found["sigma_factor"][i]
        yield from exact_coverage(found, name, scheme, factors, found["excess"], stored)
        for level in [levels // 2] if scheme.is_additive else [0, levels // 2]:
            at_level = {measure: values[level] for measure, values in stored.items()}
            label, excess = f"{name} at {found['excess'][level]:.4g}", found["excess"][level]
            yield from simulated_coverage(
                found, label, scheme.scaled(factors[level]), excess, at_level
            )
