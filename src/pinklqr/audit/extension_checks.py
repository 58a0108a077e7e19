"""Checks of the results that go beyond the paper."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pinklqr.audit.evidence import (
    Evidence,
    among_stable,
    amplitude,
    best_gain,
    is_minimum,
    shifts,
    spread_evenly,
    stability,
    with_neighbours,
)
from pinklqr.audit.findings import (
    Finding,
    agrees,
    is_lowest,
    matches_mean,
    matches_sample,
)
from pinklqr.audit.plain.moments import long_run_cost
from pinklqr.audit.volumes import exact_coverage, simulated_coverage


def comparison(found: Evidence) -> Iterator[Finding]:
    plant, K = found.plant, found["K"]
    quiet, size = found.exact(K, found.quiet), np.abs(found["noise_free_path"]).max()
    check = "noise-free path against the plain recursion"
    yield agrees(check, found["noise_free_path"], quiet["mean"], size)
    yield from shifts(found)
    for i, name, scheme in found.schemes():
        cost, error = found["cost"][i], found["standard_error"][i]
        yield found.cost_by_simulation(f"{name}: cost", cost, K, scheme, error)
        if not found["trustworthy"][i]:
            continue
        yield agrees(
            f"{name}: sigma against its settings", found["sigma"][i], np.max(scheme["sigma"])
        )
        check = f"{name}: excess against cost less noise-free"
        yield agrees(check, found["excess"][i], cost - quiet["cost"], cost)

        s, added = found["paths"][i], found["added"][i]
        following = (s @ plant.loop(K)[1].T + added @ plant.H.T)[:, :-1]
        check = f"{name}: paths against the noise added"
        yield agrees(check, s[:, 1:], following, 100 * np.abs(s).max())
        if scheme.is_gaussian:
            covariance = scheme.matrix(min(plant.steps, 200))[0] * scheme.std(plant)[0] ** 2
            check = f"{name}: noise added against its covariance"
            yield amplitude(check, added[:, :200, 0], covariance)
        if not found["exact"][i]:
            continue

        again = found.exact(K, scheme)
        shift = (again["mean"] - quiet["mean"])[:, : len(plant.G) - plant.memory]
        for what, stored, value, scale in (
            ("cost", cost, again["cost"], 0),
            ("power", found.attrs["power"], again["power"], 0),
            ("expected trajectory", found["expected"][i], again["mean"], size),
            ("path_shift", found["path_shift"][i], np.sqrt(np.vecdot(shift, shift)), size),
        ):
            yield agrees(f"{name}: {what} against the plain recursion", stored, value, scale)
        best, best_cost = found["gain"][i], found["optimal_cost"][i]
        yield from best_gain(found, f"{name}: K*", best, scheme, found["converged"][i], best_cost)
        yield found.cost_by_simulation(f"{name}: cost of K*", best_cost, best, scheme)
        yield stability(found, f"{name}: K*", best, found["stable"][i], found["spectral_radius"][i])


def long_run(found: Evidence) -> Iterator[Finding]:
    plant, limit = found.plant, found["long_run_gain"]
    distance = np.sqrt(np.sum((found["gain"] - limit[:, None]) ** 2, axis=(2, 3)))
    yield agrees("distance against the gains", found["distance"], distance, np.abs(limit).max())
    yield stability(found, "K*", found["gain"], found["stable"])
    for i, name, scheme in found.schemes():
        gains = np.concatenate([with_neighbours(limit[i]), found["K"][None]])
        costs = among_stable(plant, gains, partial(long_run_cost, plant, scheme=scheme))
        for what, cost in (("long_run_cost", costs[0]), ("average_cost", costs[-1])):
            yield agrees(f"{name}: {what} against the plain steady state", found[what][i], cost)
        yield from is_minimum(f"{name}: long-run gain", costs[:-1], found["long_run_converged"][i])
        for j, horizon in enumerate(found["horizons"].tolist()):
            finite, check = replace(scheme, steps=horizon + 1), f"{name}: K* at T = {horizon}"
            K, cost = found["gain"][i, j], found["cost"][i, j]
            yield from best_gain(found, check, K, finite, found["converged"][i, j], cost)
            if j == 0:
                yield found.cost_by_simulation(f"{check}: cost", cost, K, finite)


def spread(found: Evidence) -> Iterator[Finding]:
    from scipy.special import ndtri

    K, episodes, cost, std = found["K"], found.attrs["episodes"], found["cost"], found["cost_std"]
    for i, name, scheme in found.schemes():
        yield agrees(
            f"{name}: cost against the plain recursion", cost[i], found.exact(K, scheme)["cost"]
        )
        trusted, floor = bool(found["trustworthy"][i]), 1e-12 * cost[i] ** 2
        for what, exact, mean, error, scale in (
            ("cost", cost[i], "sample_mean", "standard_error", cost[i]),
            ("variance", std[i] ** 2, "sample_variance", "variance_error", std[i] ** 2 + floor),
        ):
            check = f"{name}: {what} against the stored simulation"
            sample = found[mean][i], found[error][i], episodes
            yield matches_sample(check, exact, *sample, trusted, scale)

        (costs, _), trusted = found.simulate(K, scheme)
        squares = (costs - costs.mean()) ** 2
        trusted &= scheme.is_additive or squares.max() < 0.02 * squares.sum()
        check = f"{name}: variance against simulation"
        yield matches_mean(check, std[i] ** 2, squares, trusted, std[i] ** 2 + floor)
        # The arcsine of its root gives a share the same error at every level.
        edges, count = found["edges"], len(costs)
        below = np.cumsum(found["density"][i] * np.diff(edges))[:-1]
        sampled = np.mean(costs < edges[1:-1, None], axis=1)
        angles = np.arcsin(np.sqrt(np.clip([below, sampled], 0, 1)))
        error = np.sqrt(1 / episodes + 1 / count) / 2
        check = f"{name}: histogram against simulation"
        yield matches_sample(check, angles[0], angles[1], error, min(count, episodes), scale=1)

    z = ndtri((1 + found.attrs["confidence"]) / 2) + ndtri(found.attrs["power"])
    gap = np.abs(cost[:, None] - cost)
    needed = np.maximum(2, z**2 * (std[:, None] ** 2 + std**2) / gap**2)
    needed[gap <= 1e-12 * np.maximum.outer(cost, cost)] = np.inf
    yield agrees("episodes_needed against its formula", found["episodes_needed"], np.ceil(needed))


def coverage(found: Evidence) -> Iterator[Finding]:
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


def recommendation(found: Evidence) -> Iterator[Finding]:
    measure, budget = (found.attrs["part"], found.attrs["of"]), found["budget"]
    beta, curve, schemes = found["beta"], found["curve"], {n: s for _, n, s in found.schemes()}
    quiet = found.exact(found["K"], found.quiet)["cost"]
    yield agrees("noise-free cost against the plain recursion", found["noise_free"], quiet)
    asked = str(found.attrs.get("budget", budget))
    amount = float(asked.removesuffix("%")) * (quiet / 100 if asked.endswith("%") else 1)
    yield agrees("budget against what was asked", budget, amount)
    for i, name, scheme in found.schemes():
        stored = found["coverage"][i]
        yield agrees(f"{name}: sigma against its settings", found["sigma"][i], scheme["sigma"])
        yield from exact_coverage(found, name, scheme, np.ones(1), budget, {measure: stored})
        yield from simulated_coverage(found, name, scheme, float(budget), {measure: stored})
    for j in spread_evenly(len(beta), 5):
        scheme = schemes["best"].but(beta=beta[j], sigma=found["curve_sigma"][j])
        label = f"curve at β = {beta[j]:g}"
        yield from exact_coverage(found, label, scheme, np.ones(1), budget, {measure: curve[j]})

    best = found["coverage"][0]
    yield agrees("margin against the coverages", found["margin"], best - found["coverage"], 1)
    yield is_lowest("best coverage against every beta searched", 1 - 1e-6, np.exp(best - curve))
    yield agrees("best_beta against its settings", found["best_beta"], schemes["best"]["beta"], 1)
    enough = (curve - curve.min() >= 0.9 * np.ptp(curve)) | (found.attrs["outcome"] == "tie")
    sufficient = [found["sufficient_beta"], schemes["sufficient"]["beta"]]
    yield agrees("sufficient_beta against the curve", sufficient, beta[enough][0], 1)
