"""The best constant gain over a grid of noise settings (Fig. 5)."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr.exact.cost import grid_costs
from pinklqr.experiments._datasets import Result, Variables, describe, gain_dims, on_grid
from pinklqr.experiments._gains import instability_attrs, noise_free_variables, saving
from pinklqr.experiments._sizes import Workload
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.io.results import Dataset
from pinklqr.model.problem import Problem
from pinklqr.model.stability import is_stable
from pinklqr.noise import Noise
from pinklqr.noise.grid import NoiseGrid, as_axis, sweep
from pinklqr.optimise.gain import check_optimisable, grid_gains, optimal_gain
from pinklqr.optimise.minimize import Stop
from pinklqr.optimise.search import GridGains

TITLE = "Best constant gain over a grid of noise"
STOPS = ", ".join(f"{stop.value} {stop.reason}" for stop in Stop)


def gain_grid(problem: Problem, noise: Noise, **axes: ArrayLike) -> Dataset:
    """K* = argmin_K E[J], over a grid of the noise's settings.

    Parameters
    ----------
    problem : Problem
    noise : noise model
    **axes : lists of numbers
        Fields of the noise, such as beta and sigma. Every combination is a grid point, and the
        axes keep this order.

    Returns
    -------
    xarray.Dataset
        `gain`, `cost`, `converged` and `stable`, with `gain_shift` from `noise_free_gain` and the
        `saving` over it.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.gain_grid(cart, pl.ColoredNoise(), beta=[0, 1])["gain"].sel(beta=1).values.round(3)
    array([[0.966, 2.273]])
    """
    grid = {name: as_axis(name, values) for name, values in axes.items()}
    noises = sweep(noise, grid)
    optima = grid_gains(problem, noises)
    result = describe(problem, None, noise, grid).assign(
        _optima(problem, grid, optima), title=TITLE
    )
    return GainGrid.standalone(_against_K0(result, problem, grid, noises, optima), problem)


class GainGrid(ParallelSweep):
    on_by_default = True
    default_points = 41
    ignores = ("K",)
    figures = ("fig5_optimal_gain",)

    def check(self) -> None:
        super().check()
        entries = self.point_count * self.problem.mask.size
        limits.require("grid points × entries of K", entries, limits.STORED_NUMBERS / 5)
        for noise in self.noise_models():
            try:
                check_optimisable(self.problem, noise)
            except ValueError as error:
                raise ValueError(f"{error} Or set `gain_grid: false`.") from None

    def workload(self) -> Workload:
        points = self.point_count
        searches = self.distinct_count / 3 + points / 10  # most continue from a nearby σ
        stored = points * (2 * self.problem.mask.size + 8)
        return Workload(searches=searches, stored_numbers=stored, pieces=points)

    def solve(self, items: Indices) -> dict[str, Array]:
        return vars(grid_gains(self.problem, self.noise_grid.take(items)))

    @cached_property
    def optima(self) -> GridGains:
        arrays: dict[str, Any] = self.solved()
        return GridGains(**arrays)

    def optimal_gains(self) -> Result:
        """K* alone, without the further search for K0."""
        attrs = instability_attrs(self.problem, is_stable(self.optima.spectral_radius))
        return self.result(TITLE, _optima(self.problem, self.grid, self.optima), **attrs)

    def compute(self) -> Result:
        result = self.optimal_gains()
        return _against_K0(result, self.problem, self.grid, self.noise_grid, self.optima)


def _optima(problem: Problem, grid: Mapping[str, Array], optima: GridGains) -> Variables:
    per_point = partial(on_grid, grid, "")
    return {
        "gain": on_grid(grid, gain_dims(problem), optima.gain, "best constant gain found, K*"),
        "cost": per_point(optima.cost, "expected cost of K*"),
        "converged": per_point(optima.stop == Stop.CONVERGED, "whether the search converged"),
        "status": per_point(optima.stop.astype(np.int8), f"why the search stopped: {STOPS}"),
        "spectral_radius": per_point(optima.spectral_radius, "spectral radius of G - H K*"),
        "stable": per_point(is_stable(optima.spectral_radius), "whether that is below 1"),
    }


def _against_K0(
    result: Result,
    problem: Problem,
    grid: Mapping[str, Array],
    noises: NoiseGrid,
    optima: GridGains,
) -> Result:
    """Adds how far K* lies from K0, the best gain without noise, and what it saves over that."""
    silent = np.flatnonzero(noises.sigma_factor == 0)
    off = noises.base_noises[0].scaled(0.0)  # so that it rounds as such a grid point does
    K0 = optima.point(silent[0]) if len(silent) else optimal_gain(problem, off)
    noise_free, costs = grid_costs(problem, K0.gain, noises)
    cost_of_K0, shift = noise_free + costs.excess, optima.gain - K0.gain
    per_point = partial(on_grid, grid, "")
    variables = noise_free_variables(problem, K0) | {
        "gain_shift": on_grid(grid, gain_dims(problem), shift, "K* - K0"),
        "shift_norm": per_point(np.linalg.norm(shift, axis=(1, 2)), "Frobenius norm of K* - K0"),
        "noise_free_gain_cost": per_point(cost_of_K0, "expected cost of K0 under the noise"),
        "saving": per_point(saving(cost_of_K0, optima.cost), "share of that cost which K* saves"),
    }
    return result.assign(variables, **instability_attrs(problem, result["stable"], K0.stable))
