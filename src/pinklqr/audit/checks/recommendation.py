"""Checks of recommendation.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.audit.coverage import coverage_per_cost, exact_coverage, simulated_coverage
from pinklqr.audit.evidence import Evidence, spread_evenly
from pinklqr.audit.findings import Finding, agrees, is_lowest
from pinklqr.audit.reference.scheme import Scheme


def checks(found: Evidence) -> Iterator[Finding]:
    measure, data = (found.attrs["part"], found.attrs["of"]), found.dataset
    beta, curve, schemes = found["beta"], found["curve"], {n: s for _, n, s in found.schemes()}
    quiet = found.exact(found["K"], found.quiet)["cost"]
    yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
    if "budget" in data:
        asked = str(found.attrs.get("budget", found["budget"]))
        amount = float(asked.removesuffix("%")) * (quiet / 100 if asked.endswith("%") else 1)
        yield agrees("budget against what was asked", found["budget"], amount)
    # Results of release 0.1.0 spend the budget everywhere.
    excess, curve_excess = (
        np.broadcast_to(found[name if name in data else "budget"], found[like].shape)
        for name, like in (("excess", "coverage"), ("curve_excess", "curve"))
    )
    for i, name, scheme in found.schemes():
        stored = {measure: found["coverage"][i]}
        yield agrees(f"{name}: sigma against its settings", found["sigma"][i], scheme["sigma"])
        yield from exact_coverage(found, name, scheme, np.ones(1), excess[i], stored)
        yield from simulated_coverage(found, name, scheme, float(excess[i]), stored)
    for j in spread_evenly(len(beta), 5):
        scheme = schemes["best"].but(beta=beta[j], sigma=found["curve_sigma"][j])
        label, stored = f"curve at β = {beta[j]:g}", {measure: curve[j]}
        yield from exact_coverage(found, label, scheme, np.ones(1), curve_excess[j], stored)
    if "binds" in data and found["binds"][0] not in ("sigma", "real episodes"):
        used, sampled = (
            _used(found),
            found["sigma_sampled"] | ~np.asarray(data.get("risk_exact", True)),
        )
        # A sampled search stops a little short, and the stored bound may rest on more episodes.
        used = np.where(sampled, np.maximum(used, 1), used)
        yield agrees("the tightest constraint against its allowance", used, 1.0, 100)

    best = found["coverage"][0]
    yield agrees("margin against the coverages", found["margin"], best - found["coverage"], 1)
    yield agrees("best_beta against its settings", found["best_beta"], schemes["best"]["beta"], 1)
    allowed = np.broadcast_to(data.get("curve_allowed", True), curve.shape)
    if allowed.any():
        beta, curve = beta[allowed], curve[allowed]
        yield is_lowest("best coverage against every beta", 1 - 1e-6, np.exp(best - curve))
        enough = curve - curve.min() >= 0.9 * np.ptp(curve)
        first = beta[enough | (found.attrs["outcome"] == "tie")][0]
        sufficient = [found["sufficient_beta"], schemes["sufficient"]["beta"]]
        yield agrees("sufficient_beta against the curve", sufficient, first, 1)
    if "length" in data:
        yield from _by_length(found, schemes["best"], measure)


def _used(found: Evidence) -> Array:
    """Each scheme's largest share of a budget or risk."""
    shares = [found["excess"] / found["budget"]] if "budget" in found.dataset else []
    if "risk" in found.attrs:
        shares += [found[name] / found.attrs["risk"] for name in ("episode_risk", "clipped_share")]
    return np.max(shares, axis=0)


def _by_length(found: Evidence, best: Scheme, measure: tuple[str, str]) -> Iterator[Finding]:
    """Under a budget alone, coverage per cost says which β is best."""
    own = found["beta_by_length"][found["length"] == best.length]
    yield agrees("beta_by_length against best_beta", own, found["best_beta"], 1)
    if set(found["binds"]) == {"budget"} and "risk" not in found.attrs and measure[0] == "noise":
        for length, beta in zip(found["length"].tolist(), found["beta_by_length"], strict=True):
            tries = np.clip(beta + np.array([0, -0.1, 0.1]), *found["beta"][[0, -1]])
            per_cost = [coverage_per_cost(found, best.but(beta=b, length=length)) for b in tries]
            yield is_lowest(
                f"β for {length} against its neighbours",
                1 - 1e-5,
                np.exp(per_cost[0] - np.array(per_cost)),
            )
