"""Exploration schemes at equal power: their paths, their cost, and how far they move K*."""

import numpy as np
import xarray as xr

from pinklqr.core.cost import Untrustworthy, cost_or_estimate, expected_trajectory
from pinklqr.core.exploration import power_as_cost
from pinklqr.core.gain import optimal_gain
from pinklqr.core.noise import WhiteNoise
from pinklqr.core.scaling import scaled_to
from pinklqr.core.simulation import simulate
from pinklqr.core.stability import is_stable
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import (
    described,
    for_case,
    gain_dims,
    scheme_axis,
    time_axis,
    unstable_advice,
    variable,
)

PATHS = 12


def run(case: Case) -> xr.Dataset:
    problem, K, dims = case.problem, case.K, gain_dims(case.problem)
    quiet, quiet_path = optimal_gain(problem, WhiteNoise(0.0)), expected_trajectory(problem, K)

    # A scheme that is only estimated lacks what needs the exact cost. One that cannot even be
    # estimated lacks everything, since its σ is then unknown.
    count, schemes = len(case.schemes), dict(case.schemes)
    sigma, cost, excess, error, best_cost, radius = np.full((6, count), np.nan)
    exact, trusted, converged = np.zeros((3, count), dtype=bool)
    gain = np.full((count, *K.shape), np.nan)
    expected = np.full((count, *quiet_path.shape), np.nan)
    states = np.full((count, PATHS, *quiet_path.shape), np.nan)
    added = np.full((count, PATHS, problem.steps, problem.actions), np.nan)
    for i, (name, given) in enumerate(case.schemes.items()):
        try:
            noise = scaled_to(power_as_cost, problem, K, given, case["power"])
            found = cost_or_estimate(problem, K, noise).vouched()
        except Untrustworthy:
            continue
        schemes[name], sigma[i], exact[i], trusted[i] = noise, noise.scale.max(), found.exact, True
        cost[i], excess[i], error[i] = found.total, found.excess, found.standard_error
        runs = simulate(problem, K, noise, PATHS, case.seed_for(noise, "comparison"))
        states[i], added[i] = runs.states, runs.actions + runs.states @ problem.state_gain(K).T
        if found.exact:
            best = optimal_gain(problem, noise)
            gain[i], best_cost[i], radius[i] = best.gain, best.cost, best.spectral_radius
            converged[i], expected[i] = best.converged, expected_trajectory(problem, K, noise)

    variables = scheme_axis(schemes) | {
        "t": time_axis(problem),
        "sigma": variable("scheme", sigma, "largest sigma once scaled"),
        "cost": variable("scheme", cost, "expected cost of K, or its estimate"),
        "excess": variable("scheme", excess, "that less the noise-free cost"),
        "exact": variable("scheme", exact, "false for an estimate"),
        "standard_error": variable("scheme", error, "of the estimate"),
        "trustworthy": variable("scheme", trusted, "false where all is missing: sampling fails"),
        "added": variable("scheme path t action", added, "noise added to the action"),
        "paths": variable("scheme path t state", states, "states of the same episodes"),
        "expected": variable("scheme t state", expected, "exact expected state"),
        "noise_free_path": variable("t state", quiet_path, "expected state without noise"),
        "path_shift": variable(
            "scheme t",
            np.linalg.norm((expected - quiet_path)[..., : problem.plant_states], axis=-1),
            "distance between the two",
        ),
        "gain": variable(f"scheme {dims}", gain, "best constant gain found, K*"),
        "optimal_cost": variable("scheme", best_cost, "expected cost of K*"),
        "converged": variable("scheme", converged, "whether the search converged"),
        "spectral_radius": variable("scheme", radius, "spectral radius of G - H K*"),
        "stable": variable("scheme", is_stable(radius), "whether that is below 1"),
        "noise_free_gain": variable(dims, quiet.gain, "best constant gain without noise, K0"),
        "noise_free_converged": variable("", quiet.converged, "whether its search converged"),
        "noise_free_stable": variable("", quiet.stable, "whether its loop is stable"),
        "gain_shift": variable(f"scheme {dims}", gain - quiet.gain, "K* - K0"),
        "shift_norm": variable(
            "scheme", np.linalg.norm(gain - quiet.gain, axis=(1, 2)), "Frobenius norm of K* - K0"
        ),
    }
    dataset = described("Exploration schemes at equal power", variables, problem, K)
    advice = unstable_advice(problem, is_stable(radius[exact]), quiet.stable)
    return for_case(dataset.assign_attrs(advice, power=case["power"]), case)
