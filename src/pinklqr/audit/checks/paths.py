"""Checks of the plant, of noise, and of the paths that it drives."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import binom

from pinklqr.audit.checks.risks import TAIL_PROBABILITY
from pinklqr.audit.evidence import Evidence, FreshEpisodes
from pinklqr.audit.findings import (
    Finding,
    agrees,
    matches_covariance,
    matches_estimate,
    matches_mean,
    two_proportion_error,
    undecided,
    within,
)
from pinklqr.audit.reference.noise import StoredNoise, commanded_paths
from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.risk import terminated
from pinklqr.audit.reference.simulation import action


def check_problem(evidence: Evidence) -> Iterator[Finding]:
    """G and H of a continuous-time system, against its matrix exponential from many tiny steps."""
    if "rates" not in evidence:
        return
    # With a zero-order hold, (G, H) are the top rows of exp(M) for M = dt [[A, B], [0, 0]].
    n, size = evidence["rates"].shape
    M = evidence.attrs["dt"] * np.pad(evidence["rates"], ((0, size - n), (0, 0)))
    E = M / 2**80
    for _ in range(80):
        E = 2 * E + E @ E  # (I + E)² − I, which keeps the digits of a small E
    reference = (np.eye(size) + E)[:n]
    stored = np.hstack([evidence["G"][:n, :n], evidence["H"][:n]])
    yield agrees("G and H against many tiny steps", stored, reference, np.abs(reference).max())


def check_spectra(evidence: Evidence) -> Iterator[Finding]:
    """The spectra, their slopes and the stored sequences, against the generator's formula."""
    betas, frequency, draws = evidence["beta"], evidence["frequency"], evidence.attrs["draws"]
    noise = StoredNoise(json.loads(evidence.attrs["noise"]), evidence.dataset.sizes["t"])
    theory = np.array([noise.power_spectrum(beta)[1:] for beta in betas])
    yield agrees("frequencies against k / length", frequency, np.fft.rfftfreq(noise.steps)[1:])
    yield agrees("exact spectrum against the generator's formula", evidence["exact_power"], theory)

    # The mean periodogram is χ², whose cube root is very nearly normal (Wilson and Hilferty).
    freedom = draws * np.where(frequency == 0.5, 1, 2)
    root, variance = np.cbrt(evidence["sampled_power"] / theory), 2 / (9 * freedom)
    check = "sampled spectrum against theory"
    yield matches_estimate(check, 1 - variance, root, np.sqrt(variance), draws)

    x = np.log(frequency) - np.log(frequency).mean()
    slope = np.log(evidence["sampled_power"]) @ x / np.sum(x**2)
    error = np.sqrt(np.sum(x**2 * 2 / freedom)) / np.sum(x**2)
    yield agrees("fitted slope against least squares", evidence["slope"], slope, 1)
    yield matches_estimate("fitted slope against -beta", -betas, slope, error, draws, scale=1)

    # Below Nyquist's frequency, a coefficient has independent real and imaginary parts.
    whitened = np.fft.rfft(evidence["sequences"])[..., 1:] / np.sqrt(theory[:, None])
    parts = np.stack([whitened.real, whitened.imag])[..., frequency < 0.5].reshape(-1, 1)
    yield matches_covariance("sequences against the spectrum", parts, np.array([[noise.steps / 2]]))


def check_noise(evidence: Evidence) -> Iterator[Finding]:
    """The stored draws, against the covariance that their noise should have."""
    problem = evidence.problem
    for point, draws in enumerate(evidence.per_point("draws")):
        noise = evidence.noise_at(point)
        check = f"draws at {evidence.label(point)} against their covariance"
        if not noise.is_additive:
            std, count = noise.std(problem), -(-problem.steps // noise.hold)
            standardised = (draws[:, :count, std > 0] / std[std > 0]).reshape(-1, 1)
            yield matches_covariance(check, standardised, np.eye(1) * std.any())
            continue
        # The mean square of ε[t] tells the scale, and that of ε[t] − ε[t−1] the color.
        t, actions = np.arange(problem.steps), range(len(problem.R))
        variance = np.array([noise.action_covariance(problem, t, t, j) for j in actions])
        lag_one = np.array([noise.action_covariance(problem, t[1:], t[:-1], j) for j in actions])
        step_variance = variance[:, 1:] + variance[:, :-1] - 2 * lag_one
        for name, samples, expected in (
            (check, draws, variance.mean()),
            (f"steps of {check}", np.diff(draws, axis=1), step_variance.mean()),
        ):
            scale = 2 * max(expected, 1e-6 * variance.mean())  # 2, to resolve an amplitude
            yield matches_mean(name, expected, np.mean(samples**2, axis=(1, 2)), scale=scale)


def check_trajectories(evidence: Evidence) -> Iterator[Finding]:
    """Paths against the stored noise; their expectation against the reference and their mean."""
    problem, K, episodes = evidence.problem, evidence["K"], evidence.attrs["episodes"]
    stored_draws = evidence.about("noise", evidence.attrs["system"]).per_point("draws")
    for point, paths in enumerate(evidence.per_point("paths")):
        noise, at = evidence.noise_at(point), f"at {evidence.label(point)}"
        draws, v = (
            stored_draws[point, : len(paths)],
            evidence.sensor_noise[evidence.index_of(point)],
        )
        y = problem.measured(paths, v)
        actions = [action(K, noise, draws, t, y[:, t]) for t in range(problem.steps)]
        check = f"paths {at} against the stored noise"
        yield check_dynamics(check, problem, paths, np.stack(actions, axis=1), v)
        yield from check_sensor_noise(f"paths {at}", problem, paths, v)
        if "expected" not in evidence:
            yield undecided(f"mean {at}", 1, "there is no exact trajectory for this noise")
            continue

        names = "expected", "mean", "standard_error", "trustworthy"
        expected, mean, error, trusted = (evidence.per_point(name)[point] for name in names)
        reference = evidence.moments(K, evidence.no_noise if noise.is_additive else noise)["mean"]
        scale = 100 * np.abs(expected).max(axis=0) + 1e-4 * np.abs(expected).max()
        yield agrees(f"exact trajectory {at} against the reference", expected, reference, scale)
        scale = np.max(np.hypot(mean, error * np.sqrt(episodes)), axis=0)
        check = f"exact trajectory {at} against the sample mean"
        yield matches_estimate(check, expected, mean, error, episodes, trusted, scale)


def check_dynamics(
    check: str, problem: StoredProblem, states: Array, actions: Array, v: Array
) -> Finding:
    """On paths (count, T+1, …), the residual s[t+1] − G s[t] − H u[t] must be process noise."""
    predicted = states @ problem.G.T + problem.applied(actions) @ problem.H.T
    predicted = problem.with_stored_noise(predicted, v)[:, :-1]
    if not problem.process_cov.any():
        return agrees(check, states[:, 1:], predicted, 100 * np.abs(states).max())
    residuals = (states[:, 1:] - predicted).reshape(-1, len(problem.G))
    return matches_covariance(check, residuals, problem.process_cov)


def check_sensor_noise(
    label: str, problem: StoredProblem, states: Array, v: Array
) -> Iterator[Finding]:
    """On paths (count, T+1, …), v has its covariance, and PD control stores what it measured."""
    if not problem.sensors:
        return
    check = f"{label}: sensor noise against its covariance"
    yield matches_covariance(check, v.reshape(-1, problem.sensors), problem.sensor_cov)
    if p := problem.memory:
        previous = np.maximum(np.arange(problem.steps) - 1, 0)
        positions = problem.measured(states, v)[:, previous, :p]
        check = f"{label}: stored position against the measured one"
        yield agrees(check, states[..., -p:], positions, 100 * np.abs(states).max())


PATHS = 3  # whose every step is solved again


def check_guidance(evidence: Evidence) -> Iterator[Finding]:
    """Guided episodes: each σ against the risk asked for, and the paths against their actions.

    Without constraints, the cost, coverage and violations are held against the reference and fresh
    episodes. With them, the noise of a few paths is held against the primitive's quadratic program.
    """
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
