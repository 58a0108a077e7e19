"""The stored noise of the first episodes, on the first action or entry of the gain."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import noise_color
from pinklqr.figures._labels import cells_of, noise_text
from pinklqr.figures._page import Page

SHOWN = 5


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        cells = cells_of(dataset)
        panels = row.panels(len(cells), 1.7, least=1.4, sharex=True, sharey=True)
        for axes, (title, cell) in zip(panels, cells, strict=True):
            draws = cell["draws"].values[:SHOWN]
            first = draws.reshape(*draws.shape[:2], -1)[..., 0]
            marker = "o" if first.shape[1] == 1 else ""
            axes.plot(first[1:].T, color="0.87", linewidth=0.5, marker=marker)
            axes.plot(first[0], color=noise_color(cell), linewidth=0.9, marker=marker)
            axes.set_title(title)
        row.outer_labels(*(("step t", "ε[t]") if "t" in dataset.dims else ("draw", "Δ")))
        row.footnote(noise_text(dataset), "The first episodes; one is highlighted.")
