"""The stored noise of the first episodes, on the first action or entry of the gain."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import noise_color
from pinklqr.figures._labels import grid_points, noise_text
from pinklqr.figures._page import Page
from pinklqr.figures._style import draw_samples

SHOWN = 5  # episodes


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        sweep = grid_points(dataset)
        panels = row.panels(len(sweep), 1.7, min_width=1.4, sharex=True, sharey=True)
        for axes, (title, point) in zip(panels, sweep, strict=True):
            draws = point["draws"].values[:SHOWN]
            first_entry = draws.reshape(*draws.shape[:2], -1)[..., 0]
            draw_samples(axes, first_entry, noise_color(point), 0.9)
            axes.set_title(title)
        row.outer_labels(*(("step t", "ε[t]") if "t" in dataset.dims else ("draw", "Δ")))
        row.footnote(noise_text(dataset), "The first episodes; one is highlighted.")
