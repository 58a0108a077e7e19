"""One quantity over a sweep: a heat map over two axes, a line over one, a number over none."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator, NullFormatter

from pinklqr.figures._labels import entry_names, is_nonlinear, is_risky, short
from pinklqr.figures._style import BLUE, DIVERGING, SEQUENTIAL, log_axis

MOST_TICKS = 6
FINE_GRID = 8  # contours need this many points on each axis
WIDE_RANGE = 1e3  # from this ratio of largest to smallest value, the scale is logarithmic


class Mark(NamedTuple):
    """A marker on the grid points `where` something holds."""

    where: xr.DataArray
    marker: str


def risk_marks(dataset: xr.Dataset) -> tuple[list[Mark], str]:
    """The marks for grid points that the linear model does not describe, and their legend."""
    causes = ["the risk is above 5%"] * is_risky(dataset)
    causes += ["the task is not linear"] * is_nonlinear(dataset)
    if not causes:
        return [], ""
    marked = reduce(
        or_, (dataset[name] for name in ("past_limits", "nonlinear") if name in dataset)
    )
    return [Mark(marked, "+")], f"Pluses: {', or '.join(causes)}."


def shared_scale(*values: xr.DataArray) -> Normalize:
    """One color scale that spans all the values."""
    known = np.concatenate([v.values[~np.isnan(v.values)] for v in values])
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    return LogNorm(low, high) if 0 < WIDE_RANGE * low < high else Normalize(low, high)


def centred_scale(values: xr.DataArray) -> Normalize:
    largest = float(abs(values).fillna(0).max()) or 1.0
    return Normalize(-largest, largest)


def round_levels(scale: Normalize) -> list[float]:
    """Round values for contours."""
    if isinstance(scale, LogNorm):
        return sorted({float(f"{level:.0e}") for level in scale.inverse(np.linspace(0.1, 0.9, 5))})
    return list(MaxNLocator(7).tick_values(scale.vmin or 0.0, scale.vmax or 0.0))


def draw_grid(
    axes: Axes,
    values: xr.DataArray,
    label: str,
    scale: Normalize | None = None,
    marks: Sequence[Mark] = (),
    color_bar: bool = True,
    contours: Sequence[float] = (),
) -> None:
    """The values over those of their axes that have more than one point."""
    values = values.squeeze()
    scale = scale or shared_scale(values)
    coordinates = [values[name] for name in values.dims]
    if values.ndim == 2:
        _heat_map(axes, values, scale, contours)
        axes.set(xlabel=coordinates[0].attrs["long_name"], ylabel=coordinates[1].attrs["long_name"])
        if color_bar:
            _color_bar(axes, label, scale)
    elif values.ndim == 1:
        axes.plot(coordinates[0], values, color=BLUE, marker="o" if values.size < 15 else "")
        axes.set(xlabel=coordinates[0].attrs["long_name"], ylabel=label)
        if isinstance(scale, LogNorm):
            log_axis(axes, "y")
    else:
        text = "no value" if values.isnull() else f"{float(values):.6g}"
        axes.bar_label(axes.bar([0], [float(values.fillna(0))], color=BLUE), [text])
        axes.set(ylabel=label, xticks=[], xlim=(-1.5, 1.5), ymargin=0.15)
    _draw_marks(axes, values, marks)


def draw_gain_shift(
    panels: Sequence[Axes], dataset: xr.Dataset, shift: xr.DataArray, label: str, marks: list[Mark]
) -> None:
    """Each entry of a gain's `shift` from K₀, in a panel of its own."""
    K0 = dataset["noise_free_gain"]
    entries = shift.stack(entry=K0.dims, create_index=False)
    for i, (axes, name) in enumerate(zip(panels, entry_names(dataset), strict=True)):
        entry = entries.isel(entry=i)
        draw_grid(axes, entry, label, centred_scale(entry), marks)
        axes.set_title(f"{short(name, 30)} (K₀ = {K0.values.flat[i]:.4g})")


def _draw_marks(axes: Axes, values: xr.DataArray, marks: Sequence[Mark]) -> None:
    points = [values[name].values for name in values.dims]
    if values.ndim == 2:
        x, y = np.meshgrid(*map(_positions, points), indexing="ij")
    else:
        x, y = points[0] if points else np.zeros(()), values.values
    size = np.clip(90 / max(values.shape, default=1), 1.5, 5)
    style: dict[str, Any] = {"markersize": size, "mec": "black", "mfc": "white", "mew": size / 6}
    for where, marker in marks:
        chosen = where.squeeze().values
        if chosen.any():
            axes.plot(x[chosen], y[chosen], marker, **style, rasterized=True)
        if (missing := x[chosen & np.isnan(y)]).size:  # these have no height, so sit on the axis
            on_axis: Any = {"transform": axes.get_xaxis_transform(), "clip_on": False, "zorder": 5}
            axes.plot(missing, 0 * missing, marker, **style, **on_axis)


def _colormap(scale: Normalize) -> str:
    signed = scale.vmin is not None and scale.vmin < 0 and -scale.vmin == scale.vmax
    return DIVERGING if signed else SEQUENTIAL


def _heat_map(axes: Axes, values: xr.DataArray, scale: Normalize, levels: Sequence[float]) -> None:
    points = [values[name].values for name in values.dims]
    x, y = map(_positions, points)
    z = values.values.T
    axes.pcolormesh(x, y, z, norm=scale, cmap=_colormap(scale), shading="nearest", rasterized=True)
    # A contour among the first grid points would rest on interpolation alone.
    levels = [level for level in levels if (z < level).mean() > 0.13 and (z > level).any()]
    if levels and min(z.shape) >= FINE_GRID:
        lines = axes.contour(x, y, z, levels, colors="white", linewidths=0.5)
        axes.clabel(lines, fmt="%g", fontsize=6)
    for axis, where, labels in zip((axes.xaxis, axes.yaxis), (x, y), points, strict=True):
        if len(labels) <= MOST_TICKS or where is not labels:
            every = -(-len(labels) // MOST_TICKS)
            axis.set_ticks(where[::every], [f"{label:.4g}" for label in labels[::every]])


def _color_bar(axes: Axes, label: str, scale: Normalize) -> None:
    colors = ScalarMappable(scale, _colormap(scale))
    bar = axes.figure.colorbar(colors, ax=axes, label=label, pad=0.02)
    if isinstance(scale, LogNorm):
        bar.ax.yaxis.set_major_formatter("{x:g}")
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    else:  # ticks that followed the size could outgrow their margin
        bar.locator = MaxNLocator(5, steps=[1, 2, 5, 10])


def _positions(points: np.ndarray) -> np.ndarray:
    """An uneven axis is spaced evenly, so that no grid point is too thin to see."""
    steps = np.diff(points)
    return points if np.allclose(steps, steps[0], atol=0) else np.arange(len(points))
