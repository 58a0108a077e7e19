"""Checks of the risks that a result carries where its problem has limits."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.evidence import Evidence, point_name, spread_evenly
from pinklqr.audit.findings import (
    FALSE_ALARM,
    Finding,
    agrees,
    matches_sample,
    undecided,
    within,
)
from pinklqr.audit.reference import risk as plain
from pinklqr.audit.reference.problem import Array
from pinklqr.audit.reference.scheme import Scheme

MOST_CELLS = 3
FIRST_SAMPLE, MISS = 1000, 0.001  # of a sampled bound, as docs/mathematics.md has them
# Real episodes are judged up to this risk. Their cost may miss by the larger of the other two.
DESCRIBED, COST_SHARE, STANDARD_ERRORS = 0.0501, 0.05, 4


def stored_risks(found: Evidence) -> Iterator[Finding]:
    """Where the risk is neither nil nor certain, if there are such cells."""
    if "episode_risk" not in found.dataset:
        return
    episode, cost = found["episode_risk"].ravel(), found["clipped_cost"].ravel()
    telling = np.flatnonzero((episode > 1e-3) & (episode < 1))
    cells = telling[spread_evenly(len(telling), MOST_CELLS - 1)] if len(telling) else telling
    for cell in sorted({*cells, *np.flatnonzero(np.isfinite(cost))[-1:], len(episode) - 1}):
        label, K, scheme = _case(found, cell)
        yield from _linear_loop(found, cell, label, K, scheme)
        yield from _clipped_loop(found, cell, label, K, scheme)


def _linear_loop(
    found: Evidence, cell: int, label: str, K: Array, scheme: Scheme
) -> Iterator[Finding]:
    """The share of clipped steps and, where it is exact, the bound."""
    episode, clipped, exact, sampled = (
        found[name].ravel()[cell]
        for name in ("episode_risk", "clipped_share", "risk_exact", "risk_episodes")
    )
    plant, check = found.problem, f"risk of {label} against"
    (low, high), n = plant.limits(), len(plant.G)
    has_walls = np.isfinite([low[:, :n], high[:, :n]]).any()
    can_fail = plant.saturation_fails or has_walls or plain.can_diverge(plant, K)
    if plain.is_within_reach(plant, scheme):
        leaving, saturating, share = plain.risk(plant, K, scheme)
        bound = min(leaving + saturating, 1) if can_fail else 0
        again = [bound if exact else min(bound, episode), share]
        yield agrees(f"{check} the linear map", [episode, clipped], again, 1)
        return
    # Noise that is not Gaussian has its clipped steps counted in the clipped loop.
    is_counted = not scheme.is_additive or scheme.is_constrained
    paths = found.simulate(K, scheme, keep=True, clip=is_counted)[0].paths
    outside = ~((low < paths) & (paths < high)) & np.isfinite([low, high]).any(axis=0)
    shares, count = outside[..., n:].sum(axis=2), len(paths)
    stored, means = [clipped], [np.minimum(shares.mean(axis=0), 1).mean()]
    # A sample without one rare event has no spread, so the stored chance supplies it.
    variances = [max(shares.mean(axis=1).var(), clipped / 10)]
    if exact and can_fail:
        crossings = np.sum(np.diff(outside, axis=1, prepend=False) & outside, axis=(1, 2))
        # A large bound is cut off at 1 for some offsets of a buffer, and then lies below the mean.
        cut_off = episode > 0.2 and episode < crossings.mean()
        stored.append(episode)
        means.append(max(np.mean(crossings > 0), episode) if cut_off else crossings.mean())
        variances.append(max(np.var(crossings > 0 if cut_off else crossings), min(episode, 0.25)))
    error = np.sqrt((np.array(variances) + 4 / count) * (1 / count + is_counted / max(sampled, 1)))
    yield matches_sample(f"{check} simulation", stored, means, error, count, scale=1)


def _clipped_loop(
    found: Evidence, cell: int, label: str, K: Array, scheme: Scheme
) -> Iterator[Finding]:
    """Fresh episodes keep to the bound, and agree with any that were sampled for it."""
    from scipy.stats import binom

    names = "episode_risk risk_exact risk_failures risk_episodes clipped_cost clipped_cost_error"
    bound, exact, failures, episodes, cost, error = (found[k].ravel()[cell] for k in names.split())
    costs, failed = _clipped_episodes(found, K, scheme)
    count = len(failed)
    yield _keeps_to(f"risk of {label} against clipped episodes", bound, failed.sum(), count)
    if episodes:
        pooled = (failures + failed.sum() + 2) / (episodes + count + 4)
        chance = np.sqrt(pooled * (1 - pooled) * (1 / episodes + 1 / count))
        check = f"failures of {label} against clipped episodes"
        yield matches_sample(check, failures / episodes, failed.mean(), chance, count, scale=1)
    if not exact and episodes == FIRST_SAMPLE:
        level = binom.cdf(failures, episodes, bound) if failures < episodes else MISS * bound
        yield agrees(f"bound of {label} against its binomial tail", level, MISS, 1)
    if np.isfinite(cost) and np.sum(~failed) > 1:
        others = costs[~failed]
        error = np.hypot(error, others.std(ddof=1) / np.sqrt(len(others)))
        check = f"clipped cost of {label} against clipped episodes"
        yield matches_sample(check, cost, others.mean(), error, len(others))


def _clipped_episodes(found: Evidence, K: Array, scheme: Scheme) -> tuple[Array, Array]:
    """Their costs, and whether they failed."""
    costs, paths = found.simulate(K, scheme, keep=True, clip=True)[0]
    return costs, plain.failed(found.problem, K, paths)


def _keeps_to(check: str, bound: ArrayLike, failures: ArrayLike, episodes: int) -> Finding:
    """One-sided binomial tests, at a level that leaves room for a hundred of them."""
    from scipy.stats import binom

    most = binom.isf(FALSE_ALARM / 100, episodes, bound) + 0.5
    return within(check, bound, np.divide(failures, episodes), failures, most)


def against_real_episodes(found: Evidence) -> Iterator[Finding]:
    """Failures are judged against the predicted risk, and the cost on the other episodes.

    Every allowance comes from the model. A sample's own error would grow with its failures.
    """
    costs, failed, lengths = map(found.cells, ("costs", "failed", "lengths"))
    ended = lengths <= found.attrs["horizon"]
    yield agrees("failures against early ends", failed | ended, 1.0 * failed, 1)
    bound, clipped = (
        found.cells(name) if name in found.dataset else np.zeros(len(costs))
        for name in ("episode_risk", "clipped_share")
    )
    if (held := bound < 1).any():
        sides = bound[held], failed[held].sum(axis=1), failed.shape[1]
        yield _keeps_to("real failures against the predicted risk", *sides)
    described = np.flatnonzero((np.maximum(bound, clipped) <= DESCRIBED) & ~failed.all(axis=1))
    if not len(described):
        yield undecided("cost against the real environment", 1, "no risk is within 5%")
    for cell in described.tolist():
        predicted, std = (found.cells(name)[cell] for name in ("cost", "cost_std"))
        real, error = costs[cell, ~failed[cell]], 0.0
        if bound[cell] > 1e-3 or clipped[cell] > 1e-5:  # the limits then change the prediction
            model, fails = _clipped_episodes(found, found["K"], found.point_noise(cell))
            predicted, std = model[~fails].mean(), model[~fails].std()
            error = std / np.sqrt(np.sum(~fails))
        error = np.hypot(error, std / np.sqrt(len(real)))
        allowed = max(COST_SHARE * predicted, STANDARD_ERRORS * error)
        check = f"cost at {point_name(found, cell)} against the real one"
        finding = within(check, predicted, real.mean(), abs(real.mean() - predicted), allowed)
        yield replace(finding, coarseness=allowed / (predicted or 1))


def _case(found: Evidence, cell: int) -> tuple[str, Array, Scheme]:
    if "scheme_noise" not in found.dataset:
        K = found["K"] if "K" in found.dataset else found.cells("gain")[cell]
        return point_name(found, cell), K, found.point_noise(cell)
    schemes = list(found.schemes())
    factors = np.ravel(found.dataset.get("sigma_factor", np.ones(len(schemes))))
    _, name, scheme = schemes[cell * len(schemes) // len(factors)]
    return name, found["K"], scheme.scaled(factors[cell])
