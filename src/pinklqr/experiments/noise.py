"""The stored noise that drives the trajectories of Fig. 3."""

import xarray as xr

from pinklqr.core.simulation import sample_noise
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import described, for_case, gain_dims, on_grid


def run(case: Case) -> xr.Dataset:
    problem = case.problem
    draws = [
        sample_noise(problem, noise, case["episodes"], case.seed_for(noise, "noise"))
        for noise in case.cells.noises()
    ]
    if draws[0].ndim == 3:
        stored = on_grid(case.axes, "episode t action", draws, "noise added to the action")
    else:
        # A sweep may vary the number of draws, so each is repeated up to the largest number.
        most = max(cell.shape[1] for cell in draws)
        draws = [cell.take(range(most), axis=1, mode="clip") for cell in draws]
        dims = f"episode draw {gain_dims(problem)}"
        stored = on_grid(case.axes, dims, draws, "noise added to the gain")
    dataset = described("Noise samples", {"draws": stored}, problem, None, case.noise, case.axes)
    return for_case(dataset, case)
