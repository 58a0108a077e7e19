"""Checks of what a noise costs under one gain."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_estimate, matches_mean, undecided


def check_cost_grid(evidence: Evidence) -> Iterator[Finding]:
    """The costs against the reference, and at up to three grid points against simulation."""
    K, points = evidence["K"], evidence["cost"].size
    is_exact = evidence.get("exact", np.ones(points, bool)).ravel()
    errors = evidence.get("standard_error", np.zeros(points)).ravel()
    yield evidence.check_noise_free_cost()
    total = evidence["noise_free"] + evidence["excess"]
    if not np.isnan(total).all():
        yield agrees("cost against noise-free plus excess", evidence["cost"], total)
    for name, changes in {"cost": {}, "cost_unit_variance": {"unit_variance": True}}.items():
        if name not in evidence:
            continue
        costs = evidence.per_point(name)
        if is_exact.any():
            reference = evidence.grid_costs(K, **changes)
            yield agrees(f"{name} against the reference", costs[is_exact], reference[is_exact])
        for point in evidence.points_to_simulate(costs):
            what = f"{name} at {evidence.label(point)}"
            noise = evidence.noise_at(point).but(**changes)
            yield evidence.check_by_simulation(what, costs[point], K, noise, errors[point])


TERMS = "noise_free", "excess", "direct", "propagated", "cross", "per_step"


def check_cost_split(evidence: Evidence) -> Iterator[Finding]:
    """Each term against the reference, and the total against its terms and simulation."""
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


def check_monte_carlo(evidence: Evidence) -> Iterator[Finding]:
    """The exact costs against the reference, and against the simulation stored beside them."""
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


def check_spread(evidence: Evidence) -> Iterator[Finding]:
    """The cost's mean, variance and histogram, against the reference and two simulations.

    One simulation is stored and one is fresh. The episodes that it takes to tell two schemes apart
    are held against the sample size of a two-sided z-test.
    """
    K, episodes = evidence["K"], evidence.attrs["episodes"]
    costs, variances = evidence["cost"], evidence["cost_std"] ** 2
    for i, name, noise in evidence.schemes:
        yield agrees(f"{name}: cost against the reference", costs[i], evidence.cost(K, noise))
        variance_scale = variances[i] + 1e-12 * costs[i] ** 2
        for what, exact, estimate, error, scale in (
            ("cost", costs[i], "sample_mean", "standard_error", costs[i]),
            ("variance", variances[i], "sample_variance", "variance_error", variance_scale),
        ):
            check = f"{name}: {what} against the stored simulation"
            sample = evidence[estimate][i], evidence[error][i], episodes, evidence["trustworthy"][i]
            yield matches_estimate(check, exact, *sample, scale)

        fresh, _, trusted = evidence.simulate(K, noise)
        squares = (fresh - fresh.mean()) ** 2
        trusted &= noise.is_additive or squares.max() < 0.02 * squares.sum()
        check = f"{name}: variance against simulation"
        yield matches_mean(check, variances[i], squares, trusted, variance_scale)

        edges = evidence["edges"]
        stored_cdf = np.cumsum(evidence["density"][i] * np.diff(edges))[:-1]
        fresh_cdf = np.mean(fresh < edges[1:-1, None], axis=1)
        # The arcsine of its root gives a proportion the same standard error at every level.
        stored, sampled = np.arcsin(np.sqrt(np.clip([stored_cdf, fresh_cdf], 0, 1)))
        error, count = np.sqrt(1 / episodes + 1 / len(fresh)) / 2, min(len(fresh), episodes)
        check = f"{name}: histogram against simulation"
        yield matches_estimate(check, stored, sampled, error, count, scale=1)

    z = ndtri((1 + evidence.attrs["confidence"]) / 2) + ndtri(evidence.attrs["power"])
    gap = np.abs(costs[:, None] - costs)
    needed = np.ceil(np.maximum(2, z**2 * (variances[:, None] + variances) / gap**2))
    needed[gap <= 1e-12 * np.maximum.outer(costs, costs)] = np.inf
    yield agrees("episodes_needed against its formula", evidence["episodes_needed"], needed)
