"""Paths between the walls, with and without guidance, at equal risk of touching them."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinklqr.figures._style import BLUE, footnote, short, system_rows

BREAKS = "breaks: command {commanded_breaks:.1%}, plant {plant_breaks:.1%}"


def _shape(found: xr.Dataset) -> tuple[int, int]:
    variants = int(found.attrs["variants"])
    return found.sizes["scheme"] // variants, variants


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, [0.8 + 2.2 * _shape(found)[0] for found in datasets])
    for row, found in rows:
        panels = row.subplots(*_shape(found), sharex=True, sharey=True, squeeze=False)
        constrained = _shape(found)[1] == 3
        for i, axes in enumerate(panels.flat):
            one = found.isel(scheme=i)
            _panel(axes, one)
            lines = [
                f"{short(one['scheme'].item(), 32)}{'*' * bool(one['capped'])}",
                "coverage {coverage:.1f}, cost {cost:.3g}, touches {touched:.1%}".format_map(one),
            ]
            if constrained:
                lines.append(BREAKS.format_map(one))
            axes.set_title("\n".join(lines), fontsize=7)
            axes.label_outer()
        footnote(
            row,
            f"Each σ is set so that {found.attrs['risk']:.1%} of episodes touch a wall (grey). The",
            f"numbers are ESTIMATES from {found.attrs['episodes']:,} further episodes.",
            "Breaks: the share of those with a point outside the constraints." * constrained,
            "*No σ that was tried has that much risk." * bool(found["capped"].any()),
        )
    return figure


def _panel(axes: Axes, one: xr.Dataset) -> None:
    """The second output over the first, or a single one over time."""
    nominal, up = one["nominal"].values, min(one.sizes["tracked"], 2) - 1
    paths = nominal + one["paths"].values[..., : nominal.shape[1]]
    x = nominal[:, 0] if up else one["t"].values
    walls = nominal[:, up] + one["state_limits"].values[..., up].reshape(2, -1)
    shown = np.concatenate([paths[..., up].ravel(), walls[np.isfinite(walls)]])
    edges = shown.min() - 0.05 * np.ptp(shown), shown.max() + 0.05 * np.ptp(shown)
    for wall, edge in zip(walls, edges, strict=True):
        axes.fill_between(x, wall.clip(*edges), edge, color="0.8", linewidth=0)
    axes.plot(paths[..., 0].T if up else x, paths[..., up].T, color=BLUE, linewidth=0.5, alpha=0.6)
    axes.plot(x, nominal[:, up], "--", color="black", linewidth=0.8)
    names = [short(name) for name in one["state"].values[:2]]
    axes.set(xlabel=names[0] if up else "step t", ylabel=names[up], ymargin=0)
