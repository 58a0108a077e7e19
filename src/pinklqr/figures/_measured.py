"""What the figures of measured tasks share: curves along a sweep, and errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from pinklqr.figures._labels import assignment, swept
from pinklqr.figures._style import log_axis

BARS = 2  # standard errors


def varied(dataset: xr.Dataset) -> list[str]:
    """The axes of the sweep that have more than one point."""
    return [name for name in swept(dataset) if dataset[name].size > 1]


def curves(dataset: xr.Dataset) -> tuple[str, dict[str, xr.Dataset]]:
    """The last axis that varies, and the data along it, by the label of any other axis's value."""
    *outer, x = varied(dataset) or swept(dataset)[-1:] or ["noise"]
    dataset = dataset.squeeze([name for name in swept(dataset) if name not in (*outer, x)])
    dataset = dataset if x in dataset.dims else dataset.expand_dims(noise=[1])
    lines = {assignment(n, v): dataset.sel({n: v}) for n in outer for v in dataset[n].values}
    return x, lines or {"with noise": dataset}


def at_most(count: int, items: Sequence[Any]) -> list[Any]:
    """The first, the last, and others evenly between."""
    return [items[i] for i in np.unique(np.linspace(0.5, len(items) - 0.5, count, dtype=int))]


def standard_error(samples: xr.DataArray, dimension: str) -> xr.DataArray:
    """Of their mean. The samples may be a jackknife's pseudo-values."""
    return samples.std(dimension, ddof=1, skipna=False) / np.sqrt(samples.sizes[dimension])


def log_spread(dataset: xr.Dataset, measure: str = "coverage") -> xr.DataArray:
    """Pseudo-values, along `group`, of the log of a geometric mean of standard deviations."""
    values = dataset[f"{measure}_groups"]
    values = values.rename({values.dims[-1]: "group"}).where(np.isfinite)
    return values / (dataset.sizes["entry"] * (2 if measure == "coverage" else 1))


def draw_with_bars(axes: Axes, x: ArrayLike, y: ArrayLike, error: ArrayLike, **style: Any) -> None:
    axes.errorbar(x, y, BARS * np.asarray(error), elinewidth=0.6, **style)


def sweep_axis(axes: Axes, x: xr.DataArray) -> None:
    """Label the x axis, which is logarithmic if it is a wide range of σ."""
    axes.set_xlabel(x.attrs.get("long_name", ""))
    if x.size == 1:
        axes.set_xticks(x.values if x.attrs else [])
    elif x.name == "sigma" and x.max() > 5 * x.min():
        log_axis(axes, "x")
    else:
        axes.locator_params("x", nbins=5)


def draw_power_law(axes: Axes, x: NDArray[Any], y: NDArray[Any], power: int) -> None:
    """A guide ∝ x to the power, through the first y that is known. It does not widen the view."""
    first, view = np.isfinite(y).argmax(), axes.get_ylim()
    guide, label = y[first] * (x / x[first]) ** power, {1: "∝ σ", 2: "∝ σ²"}[power]
    axes.plot(x, guide, color="black", linewidth=0.7, linestyle="-.", label=label)
    axes.set_ylim(view)
