"""Guided episodes: each σ against the risk asked for, and the paths against their actions.

Without constraints, the cost, coverage and violations are held against the reference and fresh
episodes. With them, the noise of a few paths is held against the primitive's quadratic program.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import binom

from pinklqr.audit.checks.trajectories import check_dynamics, check_sensor_noise
from pinklqr.audit.evidence import Evidence, FreshEpisodes
from pinklqr.audit.findings import Finding, agrees, matches_estimate, two_proportion_error, within
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.primitive import commanded_paths
from pinklqr.audit.reference.problem import Array
from pinklqr.audit.reference.risk import terminated
from pinklqr.audit.risks import TAIL_PROBABILITY

PATHS = 3  # whose every step is solved again


def checks(evidence: Evidence) -> Iterator[Finding]:
    episodes, risk = evidence.attrs["episodes"], evidence.attrs["risk"]
    touched = evidence["touched"]
    # A σ that was capped may stay below the risk.
    reached = np.where(evidence["capped"], np.maximum(touched, risk), touched)
    check, error = "touched against the risk asked for", np.sqrt(2 * risk * (1 - risk) / episodes)
    yield matches_estimate(check, risk, reached, error, episodes, scale=1)
    if "touched_bound" in evidence:  # earlier releases stored none
        tail = binom.cdf(np.round(touched * episodes), episodes, evidence["touched_bound"])
        yield agrees("touched_bound against its binomial tail", tail, TAIL_PROBABILITY, 1)
    for i, name, noise in evidence.schemes:
        states, actions, sigma = (evidence[key][i] for key in ("paths", "actions", "sigma"))
        check, v = f"{name}: paths against their actions", evidence.sensor_noise[i]
        yield check_dynamics(check, evidence.problem, states, actions, v)
        yield from check_sensor_noise(name, evidence.problem, states, v)
        yield agrees(f"{name}: sigma against its settings", sigma, np.max(noise["sigma"]))
        if noise.is_constrained:
            yield from _check_constrained_paths(evidence, i, name, noise)
        else:
            fresh = evidence.simulate(evidence["K"], noise, keep_paths=True, clip=True)
            yield from _check_cost_and_coverage(evidence, i, name, noise, fresh)
            yield from _check_violations(evidence, i, name, noise, fresh)


def _check_constrained_paths(
    evidence: Evidence, i: int, name: str, noise: StoredNoise
) -> Iterator[Finding]:
    """The stored paths got the noise that their exploratory actions ξ call for."""
    problem, guide, t = evidence.problem, noise["guide"], np.arange(evidence.problem.steps)
    states, actions, xis = (evidence[key][i, :PATHS] for key in ("paths", "actions", "xi"))
    (nominal,) = commanded_paths(guide, t[:1], np.zeros_like(xis[0, :1]))
    offsets = np.array([commanded_paths(guide, t, xi)[t, t] for xi in xis]) - nominal
    tracking_gain = np.reshape(guide["tracking_gain"], (len(problem.R), -1))
    eps = offsets @ tracking_gain.T * problem.action_scale
    feedback = problem.feedback(evidence["K"], states, evidence.sensor_noise[i, :PATHS])
    limits = problem.limits()[..., len(problem.G) :]
    clipped = np.clip(
        (feedback.clip(*limits) if problem.bounds_policy else feedback) + eps, *limits
    )
    for what, stored, reference in (
        ("nominal", evidence["nominal"], nominal),
        ("noise", actions - feedback, clipped - feedback),
    ):
        check = f"{name}: {what} against the dual program"
        yield within(check, stored, reference, 1e-4 * np.abs(reference).max())
    yield agrees(f"{name}: commanded_breaks against none", evidence["commanded_breaks"][i], 0, 1)


def _check_cost_and_coverage(
    evidence: Evidence, i: int, name: str, noise: StoredNoise, fresh: FreshEpisodes
) -> Iterator[Finding]:
    """Against the exact values or, since those know nothing of saturation, the fresh episodes."""
    problem, K, episodes = evidence.problem, evidence["K"], evidence.attrs["episodes"]
    n, error, count = len(problem.G) - problem.memory, evidence["standard_error"][i], episodes
    unclipped = fresh if problem.action_limits is None else evidence.simulate(K, noise, True)
    if not np.allclose(fresh.costs, unclipped.costs, rtol=1e-9, atol=0):
        noise_free = evidence.simulate(K, noise, keep_paths=True, clip=True, noise_off=True)
        driven = (fresh.paths - noise_free.paths)[..., :n]
        driven = (driven - driven.mean(axis=0)).reshape(-1, n)
        source, cost = "clipped episodes", fresh.costs.mean()
        covariance = driven.T @ driven / len(driven)
        error = np.hypot(error, fresh.costs.std() / np.sqrt(len(fresh.costs)))
        count = 1 / (1 / episodes + 1 / len(fresh.costs))
    else:
        reference = evidence.moments(K, noise)
        source, cost, covariance = "the reference", reference["cost"], reference["noise"][:n, :n]
    check = f"{name}: cost against {source}"
    yield matches_estimate(check, cost, evidence["cost"][i], error, episodes)
    # One Gaussian sample per episode would have this error, and a whole path has less.
    coverage, error = np.linalg.slogdet(covariance).logabsdet, np.sqrt(2 * n / count)
    check = f"{name}: coverage against {source}"
    yield matches_estimate(check, coverage, evidence["coverage"][i], error, episodes, scale=n)


def _check_violations(
    evidence: Evidence, i: int, name: str, noise: StoredNoise, fresh: FreshEpisodes
) -> Iterator[Finding]:
    """The shares of episodes that would terminate, or violate a constraint of the last guide."""
    problem, nominal, episodes = evidence.problem, evidence["nominal"], evidence.attrs["episodes"]
    states = fresh.paths[..., : len(problem.G)]
    events = {"touched": terminated(problem, fresh.paths)}
    _, _, last = evidence.schemes[-1]
    if last.is_constrained:
        d = nominal.shape[1]
        offsets = np.zeros_like(states[..., :d])
        if "guide" in noise:  # under a tracking gain of I, the noise is the commanded offset
            unit_gain = noise.but(guide=noise["guide"] | {"tracking_gain": np.eye(d)})
            rng = np.random.default_rng(evidence.seed)
            offsets = unit_gain.draw(replace(problem, action_scale=np.ones(d)), rng, len(states))
        events["plant_breaks"] = _violates(last, nominal + states[..., :d])
        events["commanded_breaks"] = _violates(last, nominal + offsets)
    for key, happened in events.items():
        share, check = evidence[key][i], f"{name}: {key} against fresh episodes"
        error, count = two_proportion_error(share, episodes, happened), min(len(states), episodes)
        yield matches_estimate(check, share, happened.mean(), error, count, scale=1)


def _violates(noise: StoredNoise, paths: Array) -> Array:
    """Which paths (episodes, T+1, d) have a point beyond the constraints of the noise's guide."""
    normals, bounds = (np.array(noise["guide"][key], float) for key in ("normals", "bounds"))
    return np.any(paths @ normals.T - bounds > 1e-7 * np.abs(paths).max(), axis=(1, 2))
