"""Simulated trajectories, their mean, and the exact expected trajectory (Fig. 3)."""

import numpy as np
import xarray as xr

from pinklqr.core.cost import expected_trajectory, is_exact
from pinklqr.core.estimate import sample_is_trustworthy
from pinklqr.core.exploration import power_problem
from pinklqr.core.simulation import replay
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import described, for_case, on_grid, time_axis, variable


def run(case: Case, stored_noise: xr.Dataset) -> xr.Dataset:
    problem, K, cells = case.problem, case.K, case.cells
    draws = stored_noise["draws"].values
    draws = draws.reshape(len(cells), *draws.shape[len(case.axes) :])
    episodes = draws.shape[1]
    models = cells.noises()
    # What matters here is the tail of the states, whatever Q and the discount make of them.
    watched = power_problem(problem, K).unchecked(Q=np.eye(problem.states), R=0 * problem.R)
    paths, means, errors, trusted, squares = [], [], [], [], []
    for noise, stored in zip(models, draws, strict=True):
        runs = replay(problem, K, noise, stored, seed=case.seed_for(noise, "start"))
        paths.append(runs.states[: case["paths"]].copy())
        sizes = np.sum(runs.states**2, axis=(1, 2))
        trusted.append(sample_is_trustworthy(watched, 0 * K, noise, sizes))
        missing = 0.0 if trusted[-1] else np.nan
        means.append(runs.states.mean(axis=0) + missing)
        errors.append(runs.states.std(axis=0, ddof=1) / np.sqrt(episodes) + missing)
        squares.append(np.mean(runs.states**2, axis=(0, 1)))

    axes = case.axes
    weight = np.mean(squares, axis=0) * np.diag(problem.Q)
    variables = {
        "t": time_axis(problem),
        "paths": on_grid(axes, "path t state", paths, "states of the first episodes"),
        "mean": on_grid(axes, "t state", means, "sample mean of the state"),
        "standard_error": on_grid(axes, "t state", errors, "standard error of that mean"),
        "trustworthy": on_grid(
            axes, "", trusted, "false where the mean is missing: sampling fails"
        ),
        "state_cost": variable("state", weight, "Q[i,i] times the sample mean square of state i"),
    }
    if all(is_exact(problem, noise) for noise in models):
        exact = [expected_trajectory(problem, K, noise) for noise in models]
        variables["expected"] = on_grid(axes, "t state", exact, "exact expected state")
    dataset = described("Trajectories under noise", variables, problem, K, case.noise, axes)
    return for_case(dataset.assign_attrs(episodes=episodes), case)
