"""The best constant gain over a grid of noise settings (Fig. 5)."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pinklqr.core.arrays import Array, Indices
from pinklqr.core.batches import Cells, as_axis, sweep
from pinklqr.core.cost import cell_costs
from pinklqr.core.gain import CellGains, cell_gains, optimal_gain
from pinklqr.core.noise import Noise, WhiteNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stability import is_stable
from pinklqr.experiments.case import Case
from pinklqr.experiments.datasets import (
    described,
    for_case,
    gain_dims,
    on_grid,
    unstable_advice,
    variable,
)
from pinklqr.experiments.parts import Part


def gain_grid(problem: Problem, noise: Noise, **axes: ArrayLike) -> xr.Dataset:
    """`optimal_gain` for each combination of the named fields of the noise: `gain`, `cost`,
    `converged` and `spectral_radius`, and how far each lies from the best noise-free gain."""
    grid = {name: as_axis(name, values) for name, values in axes.items()}
    cells = sweep(noise, grid)
    return _dataset(problem, noise, grid, cells, cell_gains(problem, cells))


def run_part(case: Case, part: Part) -> xr.Dataset:
    return xr.concat(part.map(partial(_solve, case), len(case.cells)), "cell")


def merge(case: Case, parts: Sequence[xr.Dataset]) -> xr.Dataset:
    solved = xr.concat(parts, "cell").sortby("cell")
    found = CellGains(**{str(name): values.values for name, values in solved.data_vars.items()})
    return for_case(_dataset(case.problem, case.noise, case.axes, case.cells, found), case)


def _solve(case: Case, which: Indices) -> xr.Dataset:
    found = vars(cell_gains(case.problem, case.cells.take(which)))
    dims = ("cell", "row", "column")
    return xr.Dataset({k: (dims[: v.ndim], v) for k, v in found.items()}, {"cell": which})


def _dataset(
    problem: Problem, noise: Noise, axes: Mapping[str, Array], cells: Cells, found: CellGains
) -> xr.Dataset:
    silent = np.flatnonzero(cells.factor == 0)
    quiet = found.cell(silent[0]) if len(silent) else optimal_gain(problem, WhiteNoise(0.0))
    ignoring = cell_costs(problem, quiet.gain, cells)
    unadapted = ignoring.noise_free + ignoring.excess
    saving = (unadapted - found.cost) / np.where(unadapted > 0, unadapted, 1.0)
    shift, dims = found.gain - quiet.gain, gain_dims(problem)
    grid = partial(on_grid, axes)
    variables = {
        "gain": grid(dims, found.gain, "best constant gain found, K*"),
        "cost": grid("", found.cost, "expected cost of K*"),
        "converged": grid("", found.converged, "whether the search converged"),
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
    return described(title, variables, problem, None, noise, axes).assign_attrs(advice)
