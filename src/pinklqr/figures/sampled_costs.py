"""The mean cost of simulated episodes, and how far it lies from the exact one."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._grids import centred_scale, draw_grid
from pinklqr.figures._labels import noise_text
from pinklqr.figures._page import Page


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, found in page.systems(datasets):
        panels = row.panels(1 + ("cost" in found), least=2.2)
        draw_grid(panels[0], found["sample_mean"], "sample mean of the cost")
        if "cost" in found:
            error = found["standard_error"].clip(min=1e-9 * abs(found["cost"]))
            apart = (found["sample_mean"] - found["cost"]) / error
            draw_grid(
                panels[1], apart, "standard errors from exact", centred_scale(apart.fillna(0))
            )
        row.footnote(noise_text(found), f"{found.attrs['episodes']:,} episodes in each cell.")
