"""The optimal gain and its saving at each horizon, against the reference over that horizon.

Their limit, the gain with the least cost per step, is held against the reference's steady state.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees
from pinklqr.audit.gains import (
    check_minimum,
    check_optimal_gain,
    check_saving,
    check_stability,
    cost_if_stable,
    with_neighbours,
)
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.steady_state import average_cost


def checks(evidence: Evidence) -> Iterator[Finding]:
    yield check_stability(evidence, "K*", evidence["gain"], evidence["stable"])
    for i, name, noise in evidence.schemes:
        # Colored noise that is as long as the episode has another spectrum at each horizon.
        if noise["kind"] != "colored" or noise.settings.get("length"):
            yield from _check_steady_state(evidence, i, name, noise)
    for j, horizon in enumerate(evidence["horizons"].tolist()):
        finite = evidence.at_horizon(horizon)
        for i, name, noise in finite.schemes:
            label = f"{name}: K* at T = {horizon}"
            K, cost, converged = (evidence[key][i, j] for key in ("gain", "cost", "converged"))
            yield from check_optimal_gain(finite, label, K, noise, converged, cost)
            if j == 0:
                yield finite.check_by_simulation(f"{label}: cost", cost, K, noise)
    if "saving" in evidence:  # earlier releases stored none
        yield from _check_savings(evidence)


def _check_steady_state(
    evidence: Evidence, i: int, name: str, noise: StoredNoise
) -> Iterator[Finding]:
    problem, limit = evidence.problem, evidence["long_run_gain"][i]
    distance = np.linalg.norm(evidence["gain"][i] - limit, axis=(1, 2))
    check = f"{name}: distance against the gains"
    yield agrees(check, evidence["distance"][i], distance, np.abs(limit).max())
    gains = np.array([*with_neighbours(limit), evidence["K"]])
    costs = cost_if_stable(problem, gains, partial(average_cost, problem, noise=noise))
    for what, cost in (("long_run_cost", costs[0]), ("average_cost", costs[-1])):
        yield agrees(f"{name}: {what} against the reference", evidence[what][i], cost)
    converged = evidence["long_run_converged"][i]
    yield from check_minimum(f"{name}: steady-state gain", costs[:-1], converged)


def _check_savings(evidence: Evidence) -> Iterator[Finding]:
    gains, converged = evidence["noise_free_gain"], evidence["noise_free_converged"]
    yield check_stability(evidence, "K₀", gains, evidence["noise_free_stable"])
    K0_costs = np.empty_like(evidence["cost"])
    for j, horizon in enumerate(evidence["horizons"].tolist()):
        finite, label = evidence.at_horizon(horizon), f"K₀ at T = {horizon}"
        yield from check_optimal_gain(finite, label, gains[j], finite.no_noise, converged[j])
        K0_costs[:, j] = [finite.cost(gains[j], noise) for _, _, noise in finite.schemes]
    yield from check_saving(evidence, evidence["cost"], K0_costs)
