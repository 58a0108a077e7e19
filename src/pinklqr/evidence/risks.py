"""Checks of the risks that a result carries where its problem has limits."""

from collections.abc import Iterator

import numpy as np

from pinklqr.evidence.findings import Finding, agrees, matches_sample
from pinklqr.evidence.plain import risk as plain
from pinklqr.evidence.plain.plant import Array
from pinklqr.evidence.plain.scheme import Scheme
from pinklqr.evidence.result import Evidence, cell_name, spread_evenly

MOST_CELLS = 3
SAMPLED_EPISODES = 2500  # behind a risk that is not exact


def stored_risks(found: Evidence) -> Iterator[Finding]:
    """Where the risk is neither nil nor certain, if there are such cells."""
    if "episode_risk" not in found.dataset:
        return
    episode, clipped, exact = (
        found[name].ravel() for name in ("episode_risk", "clipped_share", "risk_exact")
    )
    telling = np.flatnonzero((episode > 1e-3) & (episode < 1))
    cells = telling[spread_evenly(len(telling), MOST_CELLS - 1)] if len(telling) else telling
    for cell in sorted({*cells, len(episode) - 1}):
        label, K, scheme = _case(found, cell)
        yield from one_risk(found, label, K, scheme, episode[cell], clipped[cell], exact[cell])


def one_risk(
    found: Evidence,
    label: str,
    K: Array,
    scheme: Scheme,
    episode: float,
    clipped: float,
    exact: bool = True,
) -> Iterator[Finding]:
    plant, check = found.plant, f"risk of {label} against"
    if plain.is_within_reach(plant, scheme):
        crossings, share = plain.risk(plant, K, scheme)
        yield agrees(f"{check} the linear map", [episode, clipped], [min(crossings, 1), share], 1)
        return
    (low, high), n = plant.limits(), len(plant.G)
    paths = found.simulate(K, scheme, keep=True)[0].paths
    outside, count = (paths < low) | (paths > high), len(paths)
    before = np.pad(outside[:, :-1, :n], ((0, 0), (1, 0), (0, 0)))
    crossings = np.sum(outside[..., :n] & ~before, axis=(1, 2))
    left, shares = crossings > 0, outside[..., n:].sum(axis=2).mean(axis=1)
    # A large bound is cut off at 1 for some offsets of a buffer, and then lies between the two.
    if not exact or (episode > 0.2 and episode < crossings.mean()):
        leaving, variance = max(left.mean(), episode * exact), left.var()
    else:
        leaving, variance = crossings.mean(), crossings.var()
    means = [leaving, min(shares.mean(), 1)]
    # A sample without one rare event has no spread, so the stored chance supplies it.
    variances = np.maximum([variance, shares.var()], [min(episode, 0.25), clipped / 10]) + 4 / count
    error = np.sqrt(variances * (1 / count + (not exact) / SAMPLED_EPISODES))
    yield matches_sample(f"{check} simulation", [episode, clipped], means, error, count, scale=1)


def _case(found: Evidence, cell: int) -> tuple[str, Array, Scheme]:
    if "scheme_noise" not in found.dataset:
        K = found["K"] if "K" in found.dataset else found.cells("gain")[cell]
        return cell_name(found, cell), K, found.cell_noise(cell)
    schemes = list(found.schemes())
    factors = np.ravel(found.dataset.get("sigma_factor", np.ones(len(schemes))))
    _, name, scheme = schemes[cell * len(schemes) // len(factors)]
    return name, found["K"], scheme.scaled(factors[cell])
