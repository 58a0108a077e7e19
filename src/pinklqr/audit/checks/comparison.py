"""Checks of comparison.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence, amplitude, best_gain, follows, shifts, stability
from pinklqr.audit.findings import Finding, agrees


def checks(found: Evidence) -> Iterator[Finding]:
    plant, K = found.problem, found["K"]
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
        actions = added - s @ plant.loop(K)[0].T
        yield follows(f"{name}: paths against the noise added", plant, s, actions)
        if scheme.is_gaussian:
            t = np.arange(min(plant.steps, 200))
            covariance = scheme.between(plant, np.maximum.outer(t, t), np.minimum.outer(t, t), 0)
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
