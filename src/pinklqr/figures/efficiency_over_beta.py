"""Efficiency over β, one curve per system, with the worst case on top."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from pinklqr.figures._colors import ORANGE, SEQUENTIAL, beta_color
from pinklqr.figures._labels import covered, legend_name, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import STAR, draw_spectral_lines, frequency_axis


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    (dataset,), (row,) = datasets, page.rows(1)
    efficiency, spectrum = row.panels(2, 2.4, legend=True, max_columns=1, height_ratios=[5, 2])
    _efficiencies(efficiency, dataset)
    row.legend()

    frequency, shares = dataset["frequency"].values, 100 * dataset["power"].values
    draw_spectral_lines(spectrum, frequency, shares, color=ORANGE, marker="o")
    frequency_axis(spectrum, frequency)
    spectrum.set(ylabel="variance (%)", ylim=(0, None), title="the best free spectrum")

    unstable = ", ".join(dataset["system"].values[dataset["loop"].values != "stable"])
    alert = when(unstable, f"The closed loop is not stable for {unstable}")
    row.title(f"One noise for all systems, covering {covered(dataset)}", alert, always=[alert])
    row.footnote(
        "Efficiency is the share of a noise's cost that a system's own best spectrum needs for the",
        "same coverage. The legend gives each system's own best β.",
    )


def _efficiencies(axes: Axes, dataset: xr.Dataset) -> None:
    betas = dataset["beta"]
    shades = colormaps[SEQUENTIAL](np.linspace(0, 0.9, dataset.sizes["system"]))
    for i, name in enumerate(dataset["system"].values):
        label = f"{legend_name(name)}: β = {dataset['own_beta'].values[i]:.2f}"
        axes.plot(betas, 100 * dataset["curves"][i], color=shades[i], linewidth=0.9, label=label)
    axes.plot(betas, 100 * dataset["worst"], color="black", linewidth=2.4, label="worst case")
    beta, colored = float(dataset["best_beta"].min()), float(dataset["efficiency"].min())
    label = f"best: β = {beta:.2f}, {colored:.0%}"
    axes.plot(beta, 100 * colored, "*", color=beta_color(beta), label=label, **STAR)
    free = float(dataset["spectrum_efficiency"].min())
    axes.axhline(100 * free, color=ORANGE, linestyle="--", label=f"free spectrum: {free:.0%}")
    axes.set(xlabel="noise color β", ylabel="efficiency (%)", ylim=(0, None))
