"""The best constant gain over a grid of noise settings (Fig. 5)."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices
from pinklqr.exact.cost import grid_costs
from pinklqr.experiments._datasets import described, gain_dims, on_grid, unstable_advice, variable
from pinklqr.experiments._risks import with_risks
from pinklqr.experiments._sizes import DOUBLE_MB, Size, gain_seconds, working_mb
from pinklqr.experiments._sweeps import ParallelSweep
from pinklqr.io.results import Dataset, checksum
from pinklqr.model.problem import Problem
from pinklqr.model.stability import is_stable
from pinklqr.noise import Noise, WhiteNoise
from pinklqr.noise.grid import NoiseGrid, as_axis, sweep
from pinklqr.optimise.gain import GridGains, check_optimisable, grid_gains, optimal_gain
from pinklqr.optimise.minimize import Stop

STOPS = ", ".join(f"{stop.value} {stop.reason}" for stop in Stop)


def gain_grid(problem: Problem, noise: Noise, **axes: ArrayLike) -> Dataset:
    """K* = argmin_K E[J], over a grid of the noise's settings.

    Parameters
    ----------
    problem : Problem
    noise : noise model
    **axes : lists of numbers
        Fields of the noise, such as beta and sigma. Every combination is a cell.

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
    cells = sweep(noise, grid)
    return _dataset(problem, noise, grid, cells, grid_gains(problem, cells))


def _dataset(
    problem: Problem, noise: Noise, axes: Mapping[str, Array], cells: NoiseGrid, found: GridGains
) -> Dataset:
    silent = np.flatnonzero(cells.factor == 0)
    quiet = found.point(silent[0]) if len(silent) else optimal_gain(problem, WhiteNoise(0.0))
    noise_free, ignoring = grid_costs(problem, quiet.gain, cells)
    unadapted = noise_free + ignoring.excess
    saving = (unadapted - found.cost) / np.where(unadapted > 0, unadapted, 1.0)
    shift, dims = found.gain - quiet.gain, gain_dims(problem)
    grid = partial(on_grid, axes)
    variables = {
        "gain": grid(dims, found.gain, "best constant gain found, K*"),
        "cost": grid("", found.cost, "expected cost of K*"),
        "converged": grid("", found.stop == Stop.CONVERGED, "whether the search converged"),
        "status": grid("", found.stop.astype(np.int8), f"why the search stopped: {STOPS}"),
        "spectral_radius": grid("", found.spectral_radius, "spectral radius of G - H K*"),
        "stable": grid("", is_stable(found.spectral_radius), "whether that is below 1"),
        "noise_free_gain": variable(dims, quiet.gain, "best constant gain without noise, K0"),
        "noise_free_converged": variable("", quiet.converged, "whether its search converged"),
        "noise_free_stable": variable("", quiet.stable, "whether its loop is stable"),
        "gain_shift": grid(dims, shift, "K* - K0"),
        "shift_norm": grid("", np.linalg.norm(shift, axis=(1, 2)), "Frobenius norm of K* - K0"),
        "noise_free_gain_cost": grid("", unadapted, "expected cost of K0 under the noise"),
        "saving": grid("", saving, "share of that cost which K* saves"),
    }
    title = "Best constant gain over a grid of noise"
    advice = unstable_advice(problem, is_stable(found.spectral_radius), quiet.stable)
    dataset = with_risks(described(title, variables, problem, None, noise, axes))
    return dataset.assign_attrs(advice, experiment=GainGrid.name(), checksum=checksum(dataset))


class GainGrid(ParallelSweep):
    on_by_default = True
    default_points = 41
    ignores = ("K",)
    figures = ("fig5_optimal_gain",)

    def check(self) -> None:
        super().check()
        entries = self.point_count * self.problem.mask.size
        limits.require("cells × entries of K", entries, limits.STORED_NUMBERS / 5)
        for noise in self.noise_models():
            try:
                check_optimisable(self.problem, noise)
            except ValueError as error:
                raise ValueError(f"{error} Or set `gain_grid: false`.") from None

    def size(self) -> Size:
        cells, entries = self.point_count, self.problem.mask.size
        share = (min(self.sharing, 7) / self.sharing + 0.2) / 3
        return Size(
            cells * share * gain_seconds(self.problem, self.last_noise),
            working_mb(self.problem, [self.last_noise])
            + min(500, cells * entries * 0.01),  # the searches
            8 * DOUBLE_MB * cells * (entries + 4),
            pieces=cells,
        )

    def item_count(self) -> int:
        return self.point_count

    def solve(self, items: Indices) -> dict[str, Array]:
        return vars(grid_gains(self.problem, self.cells.take(items)))

    def run(self) -> Dataset:
        solved: dict[str, Any] = self.solved()
        found = _dataset(self.problem, self.noise_model, self.grid, self.cells, GridGains(**solved))
        return self.labelled(found)
