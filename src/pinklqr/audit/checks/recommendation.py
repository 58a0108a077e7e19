"""The coverage of each candidate and of the curve over β, against the reference and simulation.

Each σ must also use up its tightest constraint, and the recommended β must follow from the curve.
"""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.checks.coverage import (
    check_exact_coverage,
    check_simulated_coverage,
    coverage_per_cost,
)
from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import Finding, agrees, is_lowest, undecided, within
from pinklqr.audit.reference.model_based import MOST_WORK, relative_loss
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array


def checks(evidence: Evidence) -> Iterator[Finding]:
    noises = {name: noise for _, name, noise in evidence.schemes}
    yield evidence.check_noise_free_cost()
    yield from _check_constraints(evidence)
    yield from _check_coverages(evidence, noises["best"])
    yield from _check_choice(evidence, noises["best"], noises["sufficient"])
    if "length" in evidence:
        yield from _check_lengths(evidence, noises["best"])
    if "enough_episodes" in evidence:
        yield from _check_episodes(evidence)


def _check_episodes(evidence: Evidence) -> Iterator[Finding]:
    """After `episodes_to_fit` the loss is at its target, and after `enough_episodes` no higher."""
    problem, K, target = evidence.problem, evidence["K"], evidence.attrs["fit_target"]
    (n, m), counts = problem.H.shape, evidence["episodes_to_fit"]
    for i, name, noise in evidence.schemes:
        check, enough = (
            f"{name}: episodes against finite differences",
            evidence["enough_episodes"][i],
        )
        if np.isnan(enough):
            continue
        moments = evidence.moments(K, noise)
        if n * (n + m) * len(counts) > MOST_WORK or np.isnan(moments["cost"]):
            yield undecided(check, 1, "too large to recompute")
            continue
        mean = np.hstack([moments["mean"], -moments["mean"] @ K.T])
        Z = problem.steps * moments["whole"] + mean.T @ mean
        try:
            needed = enough * relative_loss(problem, Z, enough) / target
        except ValueError:
            yield undecided(check, 1, "the reference cannot solve this Riccati equation")
            continue
        if np.isnan(counts[i]):
            yield within(check, enough, max(needed, enough), 1e-3 * enough)
        else:
            yield within(check, [counts[i], enough], needed, 1e-3 * needed)


def _check_constraints(evidence: Evidence) -> Iterator[Finding]:
    if "budget" in evidence:
        asked = str(evidence.attrs.get("budget", evidence["budget"]))
        unit = evidence.noise_free_cost / 100 if asked.endswith("%") else 1
        budget = float(asked.removesuffix("%")) * unit
        yield agrees("budget against what was asked", evidence["budget"], budget)
    if "binds" not in evidence or evidence["binds"][0] in ("sigma", "real episodes"):
        return
    shares = [evidence["excess"] / evidence["budget"]] if "budget" in evidence else []
    if risk := evidence.attrs.get("risk"):
        shares += [evidence["episode_risk"] / risk, evidence["clipped_share"] / risk]
    used = np.max(shares, axis=0)
    # A sampled search stops a little short, and the stored bound may rest on more episodes.
    sampled = evidence.get("sigma_sampled", False) | ~evidence.get("risk_exact", True)
    used = np.where(sampled, np.maximum(used, 1), used)
    yield agrees("the tightest constraint against its allowance", used, 1.0, 100)


def _check_coverages(evidence: Evidence, best: StoredNoise) -> Iterator[Finding]:
    def excess(name: str, i: int) -> Array:
        # Results of release 0.1.0 store none, since they spend the budget everywhere.
        return evidence[name][i] if name in evidence else evidence["budget"]

    measure = evidence.attrs["part"], evidence.attrs["of"]
    for i, name, noise in evidence.schemes:
        stored = {measure: evidence["coverage"][i]}
        sigma = 0.0 if "missing" in evidence.attrs else noise["sigma"]
        stated = np.nan_to_num(evidence["sigma"][i])
        yield agrees(f"{name}: sigma against its settings", stated, sigma)
        yield from check_exact_coverage(evidence, name, noise, excess("excess", i), stored)
        yield from check_simulated_coverage(evidence, name, noise, excess("excess", i), stored)
    for i in evenly_spaced(len(evidence["beta"]), 5):
        noise = best.but(beta=evidence["beta"][i], sigma=evidence["curve_sigma"][i])
        label, stored = f"curve at β = {noise['beta']:g}", {measure: evidence["curve"][i]}
        yield from check_exact_coverage(evidence, label, noise, excess("curve_excess", i), stored)


def _check_choice(
    evidence: Evidence, best: StoredNoise, sufficient: StoredNoise
) -> Iterator[Finding]:
    """The best β covers most, and the sufficient one is the first with 90% of the curve's rise."""
    coverage = evidence["coverage"]
    yield agrees("margin against the coverages", evidence["margin"], coverage[0] - coverage, 1)
    yield agrees("best_beta against its settings", evidence["best_beta"], best["beta"], 1)
    allowed = evidence.get("curve_allowed", np.ones(len(evidence["curve"]), bool))
    if allowed.any():
        betas, curve = evidence["beta"][allowed], evidence["curve"][allowed]
        yield is_lowest("best coverage against every beta", 1 - 1e-6, np.exp(coverage[0] - curve))
        enough = (curve - curve.min() >= 0.9 * np.ptp(curve)) | (evidence.attrs["outcome"] == "tie")
        stored = [evidence["sufficient_beta"], sufficient["beta"]]
        yield agrees("sufficient_beta against the curve", stored, betas[enough][0], 1)


def _check_lengths(evidence: Evidence, best: StoredNoise) -> Iterator[Finding]:
    """The best β for each buffer length. Under a budget alone, it maximises coverage per cost."""
    lengths, betas, attrs = evidence["length"], evidence["beta_by_length"], evidence.attrs
    check = "beta_by_length against best_beta"
    yield agrees(check, betas[lengths == best.length], evidence["best_beta"], 1)
    if set(evidence["binds"]) == {"budget"} and "risk" not in attrs and attrs["part"] == "noise":
        for length, beta in zip(lengths.tolist(), betas, strict=True):
            nearby = np.clip(beta + np.array([0, -0.1, 0.1]), *evidence["beta"][[0, -1]])
            values = [coverage_per_cost(evidence, best.but(beta=b, length=length)) for b in nearby]
            lead = np.exp(values[0] - np.array(values))
            yield is_lowest(f"β for {length} against its neighbours", 1 - 1e-5, lead)
