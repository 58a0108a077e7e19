"""The expected cost of one gain over a grid of noise settings (Fig. 4)."""

from __future__ import annotations

import warnings

from numpy.typing import ArrayLike

from pinklqr.exact.cost import EstimateWarning, grid_costs
from pinklqr.experiments._datasets import described, on_grid, variable
from pinklqr.experiments._risks import with_risks
from pinklqr.experiments._sweeps import SweepExperiment
from pinklqr.io.results import Dataset, checksum
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, warn_unless_stable
from pinklqr.noise import Noise
from pinklqr.noise.grid import as_axis, sweep


def cost_grid(problem: Problem, K: ArrayLike, noise: Noise, **axes: ArrayLike) -> Dataset:
    """E[J] = the noise-free cost + the excess, over a grid of the noise's settings.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a fixed structure.
    noise : noise model
    **axes : lists of numbers
        Fields of the noise, such as beta and sigma. Every combination is a cell.

    Returns
    -------
    xarray.Dataset
        `cost`, `excess` and `noise_free`. If any cell was estimated, also `exact`, `standard_error`
        and `trustworthy`; a cell that is not is NaN. Limits add `episode_risk` and `clipped_share`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> grid = pl.cost_grid(cart, [1, 2], pl.ColoredNoise(), beta=[0, 1], sigma=[0.5, 1])
    >>> grid["cost"].sel(sigma=1).values.round(3)
    array([72.96, 71.17])
    """
    grid = {name: as_axis(name, values) for name, values in axes.items()}
    noise_free, costs = grid_costs(problem, K, sweep(noise, grid))
    meaning = "expected cost" if costs.exact.all() else "expected cost, ESTIMATED where not exact"
    variables = {
        "cost": on_grid(grid, "", noise_free + costs.excess, meaning),
        "excess": on_grid(grid, "", costs.excess, "cost less its noise-free part"),
        "noise_free": variable("", noise_free, "expected cost without noise"),
    }
    warn_unless_stable(loop_radius(problem, K))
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
    title = "Expected cost over a grid of noise"
    found = with_risks(described(title, variables, problem, K, noise, grid))
    return found.assign_attrs(experiment=CostGrid.name(), checksum=checksum(found))


class CostGrid(SweepExperiment):
    on_by_default = True
    default_points = 41
    figures = ("fig4_expected_cost",)

    def run(self) -> Dataset:
        dataset = cost_grid(self.problem, self.gain, self.noise_model, **self.grid)
        rescaled = self.noise_model.at_unit_variance()
        if rescaled is not None:
            cost = cost_grid(self.problem.without_limits(), self.gain, rescaled, **self.grid)[
                "cost"
            ]
            meaning = "expected cost with the noise rescaled to variance sigma^2"
            dataset["cost_unit_variance"] = cost.assign_attrs(long_name=meaning)
        return self.labelled(dataset)
