"""Efficiency over β, one curve per system, with the worst case on top."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure

from pinklqr.figures._style import RED, SEQUENTIAL, footnote, frequency_axis, page, short

LEGEND_ROWS = 16


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    (found,), figure = datasets, page(4.6)
    colors, lines = figure.subplots(2, 1, height_ratios=[3, 1])
    names, beta = found["system"].values, found["beta"]
    shades = colormaps[SEQUENTIAL](np.linspace(0, 0.9, len(names)))
    for name, curve, own, shade in zip(
        names, found["curves"], found["own_beta"], shades, strict=True
    ):
        label = f" {short(name)}: β = {float(own):.2f}"
        colors.plot(beta, 100 * curve, color=shade, linewidth=0.9, label=label)
    colors.plot(beta, 100 * found["worst"], color="black", linewidth=2.4, label="worst case")
    best, color, free = (
        float(found[name].min()) for name in ("best_beta", "efficiency", "spectrum_efficiency")
    )
    label = f"best: β = {best:.2f}, {color:.0%}"
    colors.plot(best, 100 * color, "*", color=RED, markersize=11, label=label, clip_on=False)
    colors.axhline(100 * free, color=RED, linestyle="--", label=f"free spectrum: {free:.0%}")
    colors.set(xlabel="noise color β", ylabel="efficiency (%)", ylim=(0, None))
    figure.legend(loc="outside right center", ncols=-(-len(names) // (2 * LEGEND_ROWS)))

    frequency, present = found["frequency"].values, np.flatnonzero(found["power"])
    x, y = frequency[present], 100 * found["power"][present]
    lines.vlines(x, 0, y, color=RED, linewidth=0.8)
    lines.plot(x, y, "o", color=RED, clip_on=False)
    frequency_axis(lines, frequency)
    lines.set(ylabel="variance (%)", ylim=(0, None), title="the best free spectrum")
    figure.suptitle(f"One noise for all systems, covering {found.attrs['of'].replace('_', ' ')}")
    loose = names[found["loop"].values != "stable"]
    footnote(
        figure,
        "Efficiency is the share of a noise's cost that a system's own best spectrum needs for the",
        "same coverage. The legend gives each system's own best β.",
        f"The loop is not stable for {', '.join(loose)}." if len(loose) else "",
    )
    return figure
