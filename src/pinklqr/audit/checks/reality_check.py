"""Checks of reality_check.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_mean
from pinklqr.audit.risks import against_real_episodes


def checks(found: Evidence) -> Iterator[Finding]:
    K, episodes = found["K"], found.attrs["episodes"]
    cost, std, costs = map(found.cells, ("cost", "cost_std", "costs"))
    again = found.grid_costs(np.broadcast_to(K, (1, len(cost), *K.shape)))[0]
    yield agrees("cost against the plain recursion", cost, again)
    (linear, _), trusted = found.simulate(K, found.point_noise(len(cost) - 1))
    squares, scale = (linear - linear.mean()) ** 2, std[-1] ** 2 + 1e-12 * cost[-1] ** 2
    yield matches_mean("variance against simulation", std[-1] ** 2, squares, trusted, scale)

    mean, spread = costs.mean(axis=1), costs.std(axis=1, ddof=1)
    ended = np.mean(found.cells("lengths") <= found.attrs["horizon"], axis=1)
    names = ("measured_cost", "measured_std", "standard_error", "ended_early")
    summaries = [mean, spread, spread / np.sqrt(episodes), ended]
    yield agrees("summaries against the episodes", list(map(found.cells, names)), summaries)

    yield from against_real_episodes(found)
