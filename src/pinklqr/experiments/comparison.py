"""Exploration schemes at equal power: their paths, their cost, and how far they move K*."""

import numpy as np
import xarray as xr

from pinklqr.core.cost import cost_or_estimate, expected_trajectory
from pinklqr.core.gain import optimal_gain
from pinklqr.core.noise import WhiteNoise
from pinklqr.core.scaling import scale_to_power
from pinklqr.core.simulation import simulate
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import (
    described,
    for_case,
    gain_dims,
    scheme_axis,
    time_axis,
    variable,
)

PATHS = 12


def run(case: Case) -> xr.Dataset:
    problem, K, dims = case.problem, case.K, gain_dims(case.problem)
    schemes = {
        name: scale_to_power(problem, K, noise, case["power"])
        for name, noise in case.schemes.items()
    }
    models = list(schemes.values())
    costs = [cost_or_estimate(problem, K, noise) for noise in models]
    runs = [simulate(problem, K, n, PATHS, case.seed_for(n, "comparison")) for n in models]
    quiet, quiet_path = optimal_gain(problem, WhiteNoise(0.0)), expected_trajectory(problem, K)

    # What needs the exact cost is left missing for a scheme whose cost is only estimated.
    count = len(models)
    gain = np.full((count, *K.shape), np.nan)
    expected = np.full((count, *quiet_path.shape), np.nan)
    best_cost, radius = np.full((2, count), np.nan)
    converged, stable = np.zeros((2, count), dtype=bool)
    for i, noise in enumerate(models):
        if costs[i].exact:
            best = optimal_gain(problem, noise)
            gain[i], best_cost[i], radius[i] = best.gain, best.cost, best.spectral_radius
            converged[i], stable[i] = best.converged, best.stable
            expected[i] = expected_trajectory(problem, K, noise)

    states = np.array([run.states for run in runs])
    added = np.array([run.actions for run in runs]) + states @ problem.state_gain(K).T
    variables = scheme_axis(schemes) | {
        "t": time_axis(problem),
        "sigma": variable("scheme", [n.scale.max() for n in models], "largest sigma once scaled"),
        "cost": variable("scheme", [c.total for c in costs], "expected cost of K, or its estimate"),
        "excess": variable("scheme", [c.excess for c in costs], "that less the noise-free cost"),
        "exact": variable("scheme", [c.exact for c in costs], "false for an estimate"),
        "standard_error": variable("scheme", [c.standard_error for c in costs], "of the estimate"),
        "trustworthy": variable(
            "scheme", [c.trustworthy for c in costs], "whether that error holds"
        ),
        "added": variable("scheme path t action", added, "noise added to the action"),
        "paths": variable("scheme path t state", states, "states of the same episodes"),
        "expected": variable("scheme t state", expected, "exact expected state"),
        "noise_free_path": variable("t state", quiet_path, "expected state without noise"),
        "path_shift": variable(
            "scheme t", np.linalg.norm(expected - quiet_path, axis=-1), "distance between the two"
        ),
        "gain": variable(f"scheme {dims}", gain, "best constant gain found, K*"),
        "optimal_cost": variable("scheme", best_cost, "expected cost of K*"),
        "converged": variable("scheme", converged, "whether the search converged"),
        "spectral_radius": variable("scheme", radius, "spectral radius of G - H K*"),
        "stable": variable("scheme", stable, "whether that is below 1"),
        "noise_free_gain": variable(dims, quiet.gain, "best constant gain without noise, K0"),
        "gain_shift": variable(f"scheme {dims}", gain - quiet.gain, "K* - K0"),
        "shift_norm": variable(
            "scheme", np.linalg.norm(gain - quiet.gain, axis=(1, 2)), "Frobenius norm of K* - K0"
        ),
    }
    dataset = described("Exploration schemes at equal power", variables, problem, K)
    return for_case(dataset.assign_attrs(power=case["power"]), case)
