"""The risks that a result carries where its problem has limits, at up to four grid points.

The bound on failure and the share of saturated steps are held against the episode as one linear
map or, where that has no formula, against counted crossings. Fresh clipped episodes must then keep
to the bound, and agree with the sampled failures and the clipped cost.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import (
    Finding,
    agrees,
    bounds_failures,
    matches_estimate,
    matches_mean,
    two_proportion_error,
)
from pinklqr.audit.reference import risk as reference
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array

# A sampled bound is Clopper and Pearson's at 99.9%, first taken after 1,000 episodes.
FIRST_SAMPLE, TAIL_PROBABILITY = 1000, 0.001
# What a result says where it sampled no clipped episodes. Release 0.2.0 did not store these.
UNSAMPLED = {
    "risk_episodes": 0,
    "risk_failures": 0,
    "clipped_cost": np.nan,
    "clipped_cost_error": np.nan,
}


def stored_risks(evidence: Evidence) -> Iterator[Finding]:
    if "episode_risk" not in evidence:
        return
    bounds, costs = _stored(evidence, "episode_risk"), _stored(evidence, "clipped_cost")
    uncertain = np.flatnonzero((bounds > 1e-3) & (bounds < 1))
    points = uncertain[evenly_spaced(len(uncertain), 2)]
    for point in sorted({*points, *np.flatnonzero(np.isfinite(costs))[-1:], len(bounds) - 1}):
        case = _case(evidence, point)
        yield _check_linear_loop(evidence, point, *case)
        yield from _check_clipped_loop(evidence, point, *case)


def clipped_episodes(
    evidence: Evidence, K: Array, noise: StoredNoise
) -> Iterator[tuple[Array, Array]]:
    """The costs of fresh clipped episodes, and whether they failed: under a bounded policy, if the
    risk is to hold for one, and then clipped only once."""
    once = replace(evidence, dataset=evidence.dataset.assign_attrs(clips_once=1))
    for loop in [evidence] * (evidence.problem.bounds_policy and noise.is_additive) + [once]:
        costs, paths, sensor_noise = loop.run_episodes(K, noise, keep_paths=True, clip=True)
        yield costs, reference.failed(loop.problem, K, paths, sensor_noise)


def _stored(evidence: Evidence, name: str) -> Array:
    """One of the risk's variables, with its grid flattened."""
    if name in UNSAMPLED and "risk_episodes" not in evidence:
        return np.full(evidence["episode_risk"].size, UNSAMPLED[name])
    return evidence[name].ravel()


def _case(evidence: Evidence, point: int) -> tuple[str, Array, StoredNoise]:
    """The label, gain and noise behind an entry of the risks, of a sweep or of named schemes."""
    if "scheme_noise" not in evidence:
        K = evidence["K"] if "K" in evidence else evidence.per_point("gain")[point]
        return evidence.label(point), K, evidence.noise_at(point)
    schemes = evidence.schemes
    factors = evidence.get("sigma_factor", np.ones(len(schemes))).ravel()
    _, name, noise = schemes[point * len(schemes) // len(factors)]
    return name, evidence["K"], noise.scaled(factors[point])


def _check_linear_loop(
    evidence: Evidence, point: int, label: str, K: Array, noise: StoredNoise
) -> Finding:
    """The share of saturated steps and, where it is exact, the bound."""
    names = "episode_risk", "clipped_share", "risk_exact", "risk_episodes"
    bound, share, is_exact, episodes = (_stored(evidence, name)[point] for name in names)
    problem, check = evidence.problem, f"risk of {label} against"
    can_fail = reference.can_fail(problem, K)
    if reference.has_formula(problem, noise):
        crossings, saturated = reference.violations(problem, K, noise)
        exact = min(crossings, 1) if can_fail else 0
        expected = [exact if is_exact else min(exact, bound), saturated]
        return agrees(f"{check} the linear map", [bound, share], expected, 1)

    # Noise that is not Gaussian has its saturated steps counted in the clipped loop.
    is_counted = not noise.is_additive or noise.is_constrained or "random_scale" in noise
    _, paths, sensor_noise = evidence.run_episodes(K, noise, keep_paths=True, clip=is_counted)
    feedback = problem.feedback(K, paths[..., : len(problem.G)], sensor_noise)
    low, high = reference.watched_limits(problem)
    paths = np.dstack([problem.with_constraints(paths), feedback])[..., : low.shape[1]]
    outside = ~((low < paths) & (paths < high)) & np.isfinite([low, high]).any(axis=0)

    def share_of(saturated: Array) -> float:
        return float(np.minimum(saturated.mean(axis=0), 1).mean())

    of_action, of_policy = reference.saturations(problem, outside)
    saturations = of_action if is_counted else max(of_action, of_policy, key=share_of)
    stored, means, count = [share], [share_of(saturations)], len(paths)
    # A sample without one rare event has no variance, so the stored probability supplies it.
    variances = [max(saturations.mean(axis=1).var(), share / 10)]
    if is_exact and can_fail:
        exits = np.sum(np.diff(outside, axis=1, prepend=False) & outside, axis=(1, 2))
        # A large bound is capped at 1 for some offsets of a buffer, and then lies below the mean.
        is_capped = 0.2 < bound < exits.mean()
        stored.append(bound)
        means.append(max(np.mean(exits > 0), bound) if is_capped else exits.mean())
        variances.append(max(np.var(exits > 0 if is_capped else exits), min(bound, 0.25)))
    error = np.sqrt((np.array(variances) + 4 / count) * (1 / count + is_counted / max(episodes, 1)))
    return matches_estimate(f"{check} simulation", stored, means, error, count, scale=1)


def _check_clipped_loop(
    evidence: Evidence, point: int, label: str, K: Array, noise: StoredNoise
) -> Iterator[Finding]:
    from scipy.stats import binom

    def stored(*names: str) -> Iterator[float]:
        return (_stored(evidence, name)[point] for name in names)

    bound, is_exact, failures = stored("episode_risk", "risk_exact", "risk_failures")
    episodes, cost, cost_error = stored("risk_episodes", "clipped_cost", "clipped_cost_error")
    loops = list(clipped_episodes(evidence, K, noise))
    failed = max((failed for _, failed in loops), key=np.count_nonzero)
    check = f"of {label} against clipped episodes"
    yield bounds_failures(f"risk {check}", bound, failed)
    if episodes:
        share = failures / episodes
        sample = failed.mean(), two_proportion_error(share, episodes, failed), len(failed)
        yield matches_estimate(f"failures {check}", share, *sample, scale=1)
    if not is_exact and episodes == FIRST_SAMPLE:
        all_failed = failures >= episodes  # the bound must then be 1
        tail = TAIL_PROBABILITY * bound if all_failed else binom.cdf(failures, episodes, bound)
        yield agrees(f"bound of {label} against its binomial tail", tail, TAIL_PROBABILITY, 1)
    if np.isfinite(cost) and np.sum(~failed) > 1:
        costs = max((costs[~failed] for costs, failed in loops), key=lambda costs: costs.mean())
        yield matches_mean(f"clipped cost {check}", cost, costs, stored_error=cost_error)
