"""The exact costs against the reference, and against the simulation stored beside them."""

from collections.abc import Iterator

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_estimate, undecided


def checks(evidence: Evidence) -> Iterator[Finding]:
    check, episodes = "cost against the stored simulation", evidence.attrs["episodes"]
    if "cost" not in evidence:
        yield undecided(check, evidence["sample_mean"].size, "there is no exact value")
        return
    costs, means, errors = map(evidence.per_point, ("cost", "sample_mean", "standard_error"))
    yield agrees("cost against the reference", costs, evidence.grid_costs(evidence["K"]))
    if "cross" in evidence:
        cross = evidence.moments(evidence["K"], evidence.noise_at(len(costs) - 1))["cross"].sum()
        yield agrees("cross against the reference", evidence["cross"].flat[-1], cross, costs[-1])
    for trusted in (True, False):
        if (part := evidence.per_point("trustworthy") == trusted).any():
            yield matches_estimate(check, costs[part], means[part], errors[part], episodes, trusted)
