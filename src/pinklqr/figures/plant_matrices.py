"""A system's G, H, Q and R."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.ticker import MaxNLocator

from pinklqr.figures._colors import DIVERGING
from pinklqr.figures._grids import centred_scale
from pinklqr.figures._page import Page


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, plant in page.systems(datasets):
        for axes, name in zip(row.panels(4, 1.7, min_width=1.6), "GHQR", strict=True):
            image = axes.imshow(plant[name], DIVERGING, centred_scale(plant[name]), aspect="auto")
            page.colorbar(image, ax=axes)
            axes.set_title(name)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
