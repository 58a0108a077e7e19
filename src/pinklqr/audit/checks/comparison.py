"""Each scheme's cost, power, mean path and optimal gain, against the reference and simulation.

Its stored paths must also follow from the noise stored with them, which must have its covariance.
"""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.checks.trajectories import check_dynamics, check_sensor_noise
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, matches_covariance
from pinklqr.audit.gains import check_optimal_gain, check_shifts, check_stability
from pinklqr.audit.reference.noise import StoredNoise


def checks(evidence: Evidence) -> Iterator[Finding]:
    problem, K = evidence.problem, evidence["K"]
    noise_free, path = evidence.moments(K, evidence.no_noise), evidence["noise_free_path"]
    path_scale = np.abs(path).max()
    yield agrees("noise-free path against the reference", path, noise_free["mean"], path_scale)
    yield from check_shifts(evidence)
    for i, name, noise in evidence.schemes:
        cost, error = evidence["cost"][i], evidence["standard_error"][i]
        yield evidence.check_by_simulation(f"{name}: cost", cost, K, noise, error)
        if not evidence["trustworthy"][i]:
            continue
        sigma, excess = evidence["sigma"][i], evidence["excess"][i]
        yield agrees(f"{name}: sigma against its settings", sigma, np.max(noise["sigma"]))
        check = f"{name}: excess against cost less noise-free"
        yield agrees(check, excess, cost - noise_free["cost"], cost)
        yield from _check_paths(evidence, i, name, noise)
        if not evidence["exact"][i]:
            continue

        reference = evidence.moments(K, noise)
        shift = (reference["mean"] - noise_free["mean"])[:, : len(problem.G) - problem.memory]
        for what, stored, value, scale in (
            ("cost", cost, reference["cost"], 0),
            ("power", evidence.attrs["power"], reference["power"], 0),
            ("expected trajectory", evidence["expected"][i], reference["mean"], path_scale),
            ("path_shift", evidence["path_shift"][i], np.linalg.norm(shift, axis=1), path_scale),
        ):
            yield agrees(f"{name}: {what} against the reference", stored, value, scale)

        names = "gain", "optimal_cost", "converged", "stable", "spectral_radius"
        gain, cost, converged, stable, radius = (evidence[variable][i] for variable in names)
        yield from check_optimal_gain(evidence, f"{name}: K*", gain, noise, converged, cost)
        yield evidence.check_by_simulation(f"{name}: cost of K*", cost, gain, noise)
        yield check_stability(evidence, f"{name}: K*", gain, stable, radius)


def _check_paths(evidence: Evidence, i: int, name: str, noise: StoredNoise) -> Iterator[Finding]:
    problem, states, added = evidence.problem, evidence["paths"][i], evidence["added"][i]
    v = evidence.sensor_noise[i]
    actions = problem.feedback(evidence["K"], states, v) + added
    yield check_dynamics(f"{name}: paths against the noise added", problem, states, actions, v)
    yield from check_sensor_noise(name, problem, states, v)
    if noise.is_gaussian:
        t = np.arange(min(problem.steps, 200))
        covariance = noise.action_covariance(problem, t[:, None], t, action=0)
        check = f"{name}: noise added against its covariance"
        yield matches_covariance(check, added[:, t, 0], covariance)
