"""The expected cost of one gain over a grid of noise settings (Fig. 4)."""

import warnings
from collections.abc import Mapping
from functools import partial

from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr.exact.cost import EstimateWarning, grid_costs
from pinklqr.experiments._datasets import Result, Variables, describe, on_grid, variable
from pinklqr.experiments._sweeps import SweepExperiment
from pinklqr.io.results import Dataset
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, warn_unless_stable
from pinklqr.noise import Noise
from pinklqr.noise.grid import as_axis, sweep

TITLE = "Expected cost over a grid of noise"


def cost_grid(problem: Problem, K: ArrayLike, noise: Noise, **axes: ArrayLike) -> Dataset:
    """E[J] = the noise-free cost + the excess, over a grid of the noise's settings.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for static output feedback.
    noise : noise model
    **axes : lists of numbers
        Fields of the noise, such as beta and sigma. Every combination is a grid point, and the
        axes keep this order.

    Returns
    -------
    xarray.Dataset
        `cost`, `excess` and `noise_free`. If any point was estimated, also `exact`,
        `standard_error` and `trustworthy`; a point that is not is NaN. Limits add `episode_risk`
        and `clipped_share`.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> grid = pl.cost_grid(cart, [1, 2], pl.ColoredNoise(), beta=[0, 1], sigma=[0.5, 1])
    >>> grid["cost"].sel(sigma=1).values.round(3)
    array([72.96, 71.17])
    """
    grid = {name: as_axis(name, values) for name, values in axes.items()}
    variables = _costs(problem, K, noise, grid)
    warn_unless_stable(loop_radius(problem.system, K))
    result = describe(problem, K, noise, grid).assign(variables, title=TITLE)
    return CostGrid.standalone(result, problem)


class CostGrid(SweepExperiment):
    on_by_default = True
    default_points = 41
    figures = ("fig4_expected_cost",)

    def compute(self) -> Result:
        variables = _costs(self.problem, self.gain, self.noise_model, self.grid)
        if (rescaled := self.noise_model.at_unit_variance()) is not None:
            dims, cost, _ = _costs(self.problem, self.gain, rescaled, self.grid)["cost"]
            meaning = "expected cost with the noise rescaled to variance sigma^2"
            variables["cost_unit_variance"] = variable(" ".join(dims), cost, meaning)
        return self.result(TITLE, variables)


def _costs(problem: Problem, K: ArrayLike, noise: Noise, grid: Mapping[str, Array]) -> Variables:
    noise_free, costs = grid_costs(problem, K, sweep(noise, grid))
    per_point = partial(on_grid, grid, "")
    meaning = "expected cost" if costs.exact.all() else "expected cost, ESTIMATED where not exact"
    variables = {
        "cost": per_point(noise_free + costs.excess, meaning),
        "excess": per_point(costs.excess, "cost less its noise-free part"),
        "noise_free": variable("", noise_free, "expected cost without noise"),
    }
    if costs.exact.all():
        return variables
    message = "Some grid points are estimates or missing; see `exact` and `trustworthy`."
    warnings.warn(message, EstimateWarning, stacklevel=3)
    return variables | {
        "exact": per_point(costs.exact, "false where the cost is an estimate"),
        "standard_error": per_point(costs.standard_error, "error of the estimate"),
        "trustworthy": per_point(costs.trustworthy, "false where it is missing: sampling fails"),
    }
