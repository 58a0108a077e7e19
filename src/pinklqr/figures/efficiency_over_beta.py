"""Efficiency over β, one curve per system, with the worst case on top."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib import colormaps

from pinklqr.figures._colors import ORANGE, SEQUENTIAL, beta_color
from pinklqr.figures._page import Page
from pinklqr.figures._style import STAR, frequency_axis, short


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    (found,), (row,) = datasets, page.rows(1)
    colors, lines = row.panels(2, 2.4, legend=True, across=1, height_ratios=[5, 2])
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
    colors.plot(best, 100 * color, "*", color=beta_color(best), label=label, **STAR)
    colors.axhline(100 * free, color=ORANGE, linestyle="--", label=f"free spectrum: {free:.0%}")
    colors.set(xlabel="noise color β", ylabel="efficiency (%)", ylim=(0, None))
    row.legend()

    frequency, present = found["frequency"].values, np.flatnonzero(found["power"])
    x, y = frequency[present], 100 * found["power"][present]
    lines.vlines(x, 0, y, color=ORANGE, linewidth=0.8)
    lines.plot(x, y, "o", color=ORANGE, clip_on=False)
    frequency_axis(lines, frequency)
    lines.set(ylabel="variance (%)", ylim=(0, None), title="the best free spectrum")
    loose = names[found["loop"].values != "stable"]
    alert = [f"The loop is not stable for {', '.join(loose)}"] * bool(len(loose))
    title = f"One noise for all systems, covering {found.attrs['of'].replace('_', ' ')}"
    row.title(title, *alert, always=alert)
    row.footnote(
        "Efficiency is the share of a noise's cost that a system's own best spectrum needs for the",
        "same coverage. The legend gives each system's own best β.",
    )
