"""Checks of the results that go beyond the paper."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinklqr.audit.evidence import SIMULATION_WORK, Evidence, optimality
from pinklqr.audit.findings import Finding, agrees, is_lowest, matches_sample, undecided
from pinklqr.core import limits
from pinklqr.core.arrays import Array, spectral_radius
from pinklqr.core.cost import cost_or_estimate
from pinklqr.core.noise import Noise, noise_settings
from pinklqr.core.problem import Problem
from pinklqr.core.simulation import Runs, simulate
from pinklqr.core.steady_state import average_cost
from pinklqr.core.tails import is_trustworthy
from pinklqr.experiments.datasets import stored_schemes

LONGEST_HORIZON = 10**6


def _schemes(found: Evidence) -> Iterator[tuple[int, str, Noise]]:
    for i, noise in enumerate(stored_schemes(found.dataset)):
        yield i, str(found["scheme"][i]), noise


def _paths(found: Evidence, noise: Noise, like: Noise | None = None) -> tuple[Runs, bool]:
    """Episodes with their paths, from the starts that `like` gets, and whether to trust them."""
    problem, like = found.problem, like or noise
    most = max(2, SIMULATION_WORK // 15 // (problem.steps * sum(problem.H.shape)))
    episodes = min(found.episode_count(problem, like), most)
    runs = simulate(problem, found["K"], noise, episodes, found.seed_for(like))
    return runs, is_trustworthy(problem, problem.state_gain(found["K"]), noise, runs.costs)


def _mean_of(check: str, stored: Array | float, samples: Array, trusted: bool) -> Finding:
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    size = np.sqrt(np.mean(samples**2, axis=0)).max(axis=0) if samples.ndim > 1 else None
    return matches_sample(check, stored, samples.mean(axis=0), error, len(samples), trusted, size)


def _optimal(
    check: str, problem: Problem, noise: Noise, K: Array, converged: bool
) -> Iterator[Finding]:
    def cost_of(gains: Array) -> Array:
        return np.array([cost_or_estimate(problem, gains[0], noise).total])

    return optimality(check, K[None], [converged], cost_of)


def comparison(found: Evidence) -> Iterator[Finding]:
    problem, K = found.problem, found["K"]
    for i, name, noise in _schemes(found):
        if not found["exact"][i]:
            yield undecided(f"{name}: cost", 1, "it is an estimate; there is no exact value")
            continue
        runs, trusted = _paths(found, noise)
        power = np.mean((runs.actions + runs.states @ problem.state_gain(K).T) ** 2, axis=(1, 2))
        for what, stored, samples in (
            ("cost", found["cost"][i], runs.costs),
            ("power", found.dataset.attrs["power"], power),
            ("expected trajectory", found["expected"][i], runs.states),
        ):
            yield _mean_of(f"{name}: {what} against simulation", stored, samples, trusted)
        best, converged = found["gain"][i], bool(found["converged"][i])
        yield found.cost_by_simulation(f"{name}: cost of K*", found["optimal_cost"][i], best, noise)
        yield from _optimal(f"{name}: K*", problem, noise, best, converged)


def long_run(found: Evidence) -> Iterator[Finding]:
    for i, name, noise in _schemes(found):
        yield from _long_run_scheme(found, i, name, noise)


def _long_run_scheme(found: Evidence, i: int, name: str, noise: Noise) -> Iterator[Finding]:
    problem, best = found.problem, found["long_run_gain"][i]
    for what, K in (("average_cost", found["K"]), ("long_run_cost", best)):
        yield _limit(f"{name}: {what} against a long horizon", found[what][i], problem, K, noise)

    def cost_of(gains: Array) -> Array:
        try:
            return np.array([average_cost(problem, gains[0], noise)])
        except ValueError:  # this neighbour is not stable
            return np.array([np.inf])

    converged = [bool(found["long_run_converged"][i])]
    yield from optimality(f"{name}: long-run gain", best[None], converged, cost_of)
    for j, horizon in enumerate(found["horizons"]):
        finite, K = replace(problem, horizon=horizon), found["gain"][i, j]
        label = f"{name}: K* at T = {horizon}"
        yield from _optimal(label, finite, noise, K, bool(found["converged"][i, j]))
        if j == 0:
            yield found.cost_by_simulation(f"{label}, cost", found["cost"][i, j], K, noise, finite)


def _limit(check: str, stored: float, problem: Problem, K: Array, noise: Noise) -> Finding:
    """The mean cost per step over the last period of a horizon that outlasts all transients."""
    period = noise_settings(noise).get("length", 1)
    radius = float(spectral_radius(problem.G - problem.H @ problem.state_gain(K)))
    longest = min(LONGEST_HORIZON, limits.MOMENT_ENTRIES // 10 // sum(problem.H.shape) ** 2)
    steps, previous = period * int(2 + (30 / (1 - radius) + 10 * problem.states) // period), np.nan
    while steps <= longest:
        long = replace(
            problem, horizon=steps - 1, s0_mean=0 * problem.s0_mean, s0_cov=0 * problem.Q
        )
        last = cost_or_estimate(long, K, noise).per_step[-period:].mean()
        if abs(last - previous) <= 1e-10 * last:
            return agrees(check, stored, last)
        steps, previous = 2 * steps, last
    return undecided(check, 1, "no affordable horizon is long enough to settle")


def spread(found: Evidence) -> Iterator[Finding]:
    episodes = found.dataset.attrs["episodes"]
    for i, name, _ in _schemes(found):
        trusted = bool(found["trustworthy"][i])
        for what, exact, mean, error in (
            ("cost", found["cost"], "sample_mean", "standard_error"),
            ("variance", found["cost_std"] ** 2, "sample_variance", "variance_error"),
        ):
            check = f"{name}: {what} against the stored simulation"
            size = max(found[mean][i], 1e-12 * found["cost"][i] ** 2 * (what == "variance"))
            yield matches_sample(
                check, exact[i], found[mean][i], found[error][i], episodes, trusted, size
            )


def _simulated_coverage(
    found: Evidence, label: str, noise: Noise, excess: float, stored: dict[tuple[str, str], float]
) -> Iterator[Finding]:
    """`stored` holds coverages by (part, space)."""
    (runs, trusted), (quiet, _) = _paths(found, noise), _paths(found, noise.scaled(0), like=noise)
    cost = float(found["noise_free"]) + excess
    yield _mean_of(f"{label}: cost against simulation", cost, runs.costs, trusted)
    whole = np.concatenate([runs.states, runs.actions], axis=-1)
    parts = {
        "whole": whole,
        "noise": whole - np.concatenate([quiet.states, quiet.actions], axis=-1),
    }
    for (part, space), value in stored.items():
        check = f"{label}: coverage of {space} ({part}) against simulation"
        paths = parts[part][..., : found.problem.states if space == "states" else None]
        episodes, steps, size = paths.shape
        if np.isnan(value) or episodes < 10 * size**2:
            reason = "the covariance is singular" if np.isnan(value) else "too few episodes"
            yield undecided(check, 1, reason)
            continue
        # A QR factor keeps the small directions that forming the covariance would lose.
        whitened, root = np.linalg.qr((paths - paths.mean(axis=0)).reshape(-1, size))
        log_det = np.log(np.diag(root) ** 2 / (steps * (episodes - 1))).sum()
        # To first order, log det moves by tr(S⁻¹ ΔS): one number per episode.
        influence = episodes * np.sum(whitened.reshape(episodes, -1) ** 2, axis=1)
        error = influence.std(ddof=1) / np.sqrt(episodes)
        yield matches_sample(check, value, log_det, error, episodes, trusted, scale=size)


def coverage(found: Evidence) -> Iterator[Finding]:
    level = len(found["excess"]) // 2
    for i, name, noise in _schemes(found):
        stored = {
            (str(part), str(space)): found["coverage"][i, level, j, k]
            for j, part in enumerate(found["part"])
            for k, space in enumerate(found["space"])
        }
        scaled = noise.scaled(found["sigma_factor"][i, level])
        yield from _simulated_coverage(found, name, scaled, found["excess"][level], stored)


def recommendation(found: Evidence) -> Iterator[Finding]:
    measure = found.dataset.attrs["part"], found.dataset.attrs["of"]
    for i, name, noise in _schemes(found):
        stored = {measure: found["coverage"][i]}
        yield from _simulated_coverage(found, name, noise, float(found["budget"]), stored)
    shortfall = np.exp(found["coverage"][0] - found["curve"])
    yield is_lowest("best coverage against every beta searched", 1 - 1e-6, shortfall)
