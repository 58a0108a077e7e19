"""The best spectrum's lines, and the efficiency of each color against it."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from pinklqr.figures._colors import GREEN, line_style
from pinklqr.figures._page import Page
from pinklqr.figures._style import frequency_axis, over_beta, short

MOST_NAMED = 8


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, found in page.systems(datasets):
        lines, colors = row.panels(2, 2.1, least=2.5, width_ratios=[3, 2])
        frequency, shares = found["frequency"].values, 100 * found["power"] / found["power"].sum()
        for j, action in enumerate(found["action"].values):
            present, style = np.flatnonzero(shares[:, j]), line_style(j + 1)
            x, y = frequency[present], shares[present, j]
            lines.vlines(x, 0, y, color=style["color"], linewidth=0.8)
            lines.plot(x, y, linestyle="", label=f" {short(action)}", clip_on=False, **style)
        frequency_axis(lines, frequency)
        lines.set(ylabel="share of the variance (%)", ylim=(0, None), title="the best spectrum")
        if 1 < found.sizes["action"] <= MOST_NAMED:
            lines.legend()

        over_beta(colors, found["beta"], 100 * found["curve"])
        ou = 100 * float(found["efficiency"].sel(scheme="ou"))
        colors.axhline(ou, color=GREEN, linestyle=":", label="OU")
        colors.set(xlabel="noise color β", ylabel="efficiency (%)", ylim=(0, 1.03 * max(100, ou)))
        colors.set_title("against it")
        colors.legend()
        row.footnote(
            f"Covering {found.attrs['of'].replace('_', ' ')}. No spectrum's coverage is higher by",
            "0.0001. Efficiency is the share of a noise's cost that the best",
            "spectrum needs for the same coverage.",
        )
