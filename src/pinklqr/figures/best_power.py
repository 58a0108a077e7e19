"""The best spectrum's lines, and the efficiency of each color against it."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import GREEN, line_style
from pinklqr.figures._labels import covered, legend_name
from pinklqr.figures._page import Page
from pinklqr.figures._style import draw_over_beta, draw_spectral_lines, frequency_axis

MOST_NAMED = 8  # actions in a legend


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        spectrum, efficiency = row.panels(2, 2.1, min_width=2.5, width_ratios=[3, 2])
        frequency, power = dataset["frequency"].values, dataset["power"].values
        for j, action in enumerate(dataset["action"].values):
            shares, style = 100 * power[:, j] / power.sum(), line_style(j + 1)
            draw_spectral_lines(spectrum, frequency, shares, label=legend_name(action), **style)
        frequency_axis(spectrum, frequency)
        spectrum.set(ylabel="share of the variance (%)", ylim=(0, None), title="the best spectrum")
        if 1 < dataset.sizes["action"] <= MOST_NAMED:
            spectrum.legend()

        draw_over_beta(efficiency, dataset["beta"], 100 * dataset["curve"])
        ou = 100 * float(dataset["efficiency"].sel(scheme="ou"))
        efficiency.axhline(ou, color=GREEN, linestyle=":", label="OU")
        efficiency.set(xlabel="noise color β", ylabel="efficiency (%)", title="other noises")
        efficiency.set_ylim(0, 1.03 * max(100, ou))
        efficiency.legend()
        row.footnote(
            f"D-optimal for the {covered(dataset)}: no spectrum's coverage is higher by 0.0001.",
            "Efficiency is the share of a noise's cost that the best spectrum needs for the same",
            "coverage.",
        )
