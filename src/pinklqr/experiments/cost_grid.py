"""The expected cost of one gain over a grid of noise settings (Fig. 4)."""

import warnings

import xarray as xr
from numpy.typing import ArrayLike

from pinklqr.core.batches import as_axis, sweep
from pinklqr.core.cost import EstimateWarning, cell_costs
from pinklqr.core.noise import Noise
from pinklqr.core.problem import Problem
from pinklqr.core.stability import StabilityWarning, loop_radius, stability_note
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import described, for_case, on_grid, variable


def cost_grid(problem: Problem, K: ArrayLike, noise: Noise, **axes: ArrayLike) -> xr.Dataset:
    """`cost`, `excess` and `noise_free` for each combination of the named fields of the noise.

    If any cell had to be estimated there are also `exact`, `standard_error` and `trustworthy`.
    A cell whose estimate cannot be trusted is missing (NaN).
    """
    grid = {name: as_axis(name, values) for name, values in axes.items()}
    costs = cell_costs(problem, K, sweep(noise, grid))
    meaning = "expected cost" if costs.exact.all() else "expected cost, ESTIMATED where not exact"
    variables = {
        "cost": on_grid(grid, "", costs.noise_free + costs.excess, meaning),
        "excess": on_grid(grid, "", costs.excess, "cost less its noise-free part"),
        "noise_free": variable("", costs.noise_free, "expected cost without noise"),
    }
    if note := stability_note(loop_radius(problem, K)):
        warnings.warn(note, StabilityWarning, stacklevel=2)
    if not costs.exact.all():
        message = "Some cells are estimates or missing; see `exact` and `trustworthy`."
        warnings.warn(message, EstimateWarning, stacklevel=2)
        variables |= {
            "exact": on_grid(grid, "", costs.exact, "false where the cost is an estimate"),
            "standard_error": on_grid(grid, "", costs.standard_error, "error of the estimate"),
            "trustworthy": on_grid(
                grid, "", costs.trustworthy, "false where the cost is missing: sampling fails"
            ),
        }
    return described("Expected cost over a grid of noise", variables, problem, K, noise, grid)


def run(case: Case) -> xr.Dataset:
    dataset = cost_grid(case.problem, case.K, case.noise, **case.axes)
    rescaled = case.noise.at_unit_variance()
    if rescaled is not None:
        cost = cost_grid(case.problem, case.K, rescaled, **case.axes)["cost"]
        meaning = "expected cost with the noise rescaled to variance sigma^2"
        dataset["cost_unit_variance"] = cost.assign_attrs(long_name=meaning)
    return for_case(dataset, case)
