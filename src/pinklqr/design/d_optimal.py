"""The powers q of sinusoids with the best worst efficiency over some plants: D-optimal design.

    log efficiency_p(q) = (log det Z_p(q) − best_p) / D_p − log cost_p(q)

Few sinusoids end up with any power. So a few are weighted, by an interior-point method, and those
that the certificate then points to are added (column generation). docs/mathematics.md derives the
certificate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked
from pinklqr.exact.coverage import Frequencies

ROUNDS, NEWTON_STEPS = 100, 100


class Design(NamedTuple):
    """`power` of every sinusoid. No other has a worst efficiency over 1 + `gap` times its own.

    `weights` are the plants' multipliers in that certificate, which sum to 1.
    """

    power: Array
    gap: float
    weights: Array


class _Efficiencies(NamedTuple):
    """For P plants, at given shares of S sinusoids."""

    values: Array  # the log efficiencies, (P,)
    gradients: Array  # in the shares, (P, S)
    whitened: list[Array]  # per plant a factor of the Hessian of −log det Z / D, (S, D²)
    inverses: list[Array]  # per plant Z⁻¹


def best_design(plants: Sequence[Frequencies], bests: Array, gap: float) -> Design:
    """A design within `gap` of the best. `bests` are the coverages of efficiency 1, at cost 1."""
    bins = plants[0].length // 2 + 1
    channels, size = len(plants[0].costs) // bins, max(p.dimensions for p in plants)
    # Powers are shares of this cost, so that all are of one size.
    unit = np.mean([plant.costs / plant.costs.mean() for plant in plants], axis=0)
    costs = np.array([plant.costs / unit for plant in plants])
    offsets = np.array(
        [(p.log_unit - b) / p.dimensions for p, b in zip(plants, bests, strict=True)]
    )

    count = 4 + size // channels
    first = np.unique([np.geomspace(1, bins, count) - 1, np.linspace(0, bins - 1, count)]).round()
    new = np.unique(first.astype(int)[:, None] * channels + np.arange(channels))
    chosen, Zs = new[:0], [np.empty((0, p.dimensions, p.dimensions)) for p in plants]
    reached = 1.0
    for _ in tracked(iter(range(ROUNDS)), "rounds of the best spectrum"):
        chosen = np.concatenate([chosen, new])
        Zs = [
            np.concatenate([Z, plant.covariances(new) / unit[new, None, None]])
            for Z, plant in zip(Zs, plants, strict=True)
        ]
        shares, prices, kept = _interior_point(
            Zs, costs[:, chosen], offsets, 1e-3 * max(reached, gap / 100)
        )
        chosen, shares, Zs = chosen[kept], shares[kept], [Z[kept] for Z in Zs]

        values, _, _, inverses = _efficiencies(Zs, costs[:, chosen], offsets, shares)
        gains = [p.traces(W) / (unit * p.dimensions) for p, W in zip(plants, inverses, strict=True)]
        paid = prices @ (costs / (costs[:, chosen] @ shares)[:, None])
        promise = (prices * np.exp(values - values.min())) @ gains / paid - 1
        before, reached = reached, max(float(promise.max()), 0.0)
        new = _peaks(promise.reshape(bins, channels), chosen, gap / 2, size + 8)
        if reached <= gap:
            break
        reached = min(reached, before if len(new) else before / 10)
    else:
        raise ValueError("Rounding keeps the best spectrum from a gap that small. Allow more.")
    power = np.zeros(bins * channels)
    power[chosen] = shares / unit[chosen]
    return Design(power.reshape(bins, channels), reached, prices)


def _peaks(promise: Array, chosen: Indices, least: float, most: int) -> Indices:
    """The sinusoids not yet chosen that promise more than their neighbours in frequency."""
    promise = promise.copy()
    promise.flat[chosen] = -np.inf
    around = np.pad(promise, ((1, 1), (0, 0)), constant_values=-np.inf)
    peaks = np.flatnonzero((promise > least) & (promise >= around[:-2]) & (promise >= around[2:]))
    return peaks[np.argsort(-promise.flat[peaks])[:most]]


def _efficiencies(
    Zs: Sequence[Array], costs: Array, offsets: Array, shares: Array
) -> _Efficiencies:
    """log det Z / D − log cost + offset for each plant, where Z = Σ_i shares[i] Zs[plant][i]."""
    spent = costs @ shares
    values, gradients = offsets - np.log(spent), -costs / spent[:, None]
    factors, inverses = [], []
    for p, Z in enumerate(Zs):
        root, size = np.linalg.cholesky(np.tensordot(shares, Z, 1)), Z.shape[-1]
        inverse_root = np.linalg.inv(root)
        whitened = inverse_root @ Z @ inverse_root.T
        values[p] += 2 * np.log(np.diag(root)).mean()
        gradients[p] += np.einsum("sii->s", whitened) / size
        factors.append(whitened.reshape(len(Z), -1) / np.sqrt(size))
        inverses.append(inverse_root.T @ inverse_root)
    return _Efficiencies(values, gradients, factors, inverses)


def _interior_point(
    Zs: Sequence[Array], costs: Array, offsets: Array, tolerance: float
) -> tuple[Array, Array, Indices]:
    """Maximise t where each log efficiency − t is a slack ≥ 0, and the shares ≥ 0 sum to 1.

    It gives the shares, each plant's multiplier, and which shares are not on their way to zero.
    The curvature of −log cost is left out, which keeps every step uphill.
    """
    P, S = costs.shape
    # The shares above the slacks, and their multipliers.
    primal, dual = np.r_[np.full(S, 1 / S), np.ones(P)], np.r_[np.ones(S), np.full(P, 1 / P)]
    system = np.zeros((S + P + 2, S + P + 2))
    system[:S, -2] = system[-2, :S] = system[S:-2, -1] = system[-1, S:-2] = 1
    for _ in range(NEWTON_STEPS):
        shares, prices = primal[:S], dual[S:]
        values, gradients, whitened, _ = _efficiencies(Zs, costs, offsets, shares)
        ascent = prices @ gradients
        if max(primal @ dual, ascent.max(), prices @ values - values.min()) < tolerance:
            break
        barrier = max(0.1 * primal @ dual, tolerance / 10) / (S + P)
        system[:S, :S] = sum(price * w @ w.T for price, w in zip(prices, whitened, strict=True))
        system[:S, :S] += np.diag(dual[:S] / shares)
        system[S:-2, :S], system[:S, S:-2] = -gradients, -gradients.T
        system[S:-2, S:-2] = -np.diag(primal[S:] / prices)
        target = np.r_[ascent + barrier / shares, values - values.min() - barrier / prices, 0, 0]
        by_share, by_price, _ = np.split(np.linalg.solve(system, target), [S, S + P])
        by_primal = np.r_[by_share, barrier / prices - primal[S:] * (1 + by_price / prices)]
        by_dual = np.r_[barrier / shares - dual[:S] * (1 + by_share / shares), by_price]
        step = 1 / max(1, -np.r_[by_primal / primal, by_dual / dual].min() / 0.95)
        primal, dual = primal + step * by_primal, dual + step * by_dual
    return primal[:S], dual[S:], np.flatnonzero(primal[:S] > dual[:S] * 1e-2)
