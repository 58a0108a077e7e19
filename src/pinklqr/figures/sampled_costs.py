"""The mean cost of simulated episodes, and how far it lies from the exact one."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._grids import centred_scale, draw_grid
from pinklqr.figures._labels import noise_text
from pinklqr.figures._page import Page


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        panels = row.panels(1 + ("cost" in dataset), min_width=2.2)
        draw_grid(panels[0], dataset["sample_mean"], "sample mean of the cost")
        if "cost" in dataset:
            error = dataset["standard_error"].clip(min=1e-9 * abs(dataset["cost"]))
            z_score = (dataset["sample_mean"] - dataset["cost"]) / error
            draw_grid(panels[1], z_score, "standard errors from exact", centred_scale(z_score))
        row.footnote(noise_text(dataset), f"{dataset.attrs['episodes']:,} episodes per grid point.")
