"""Fig. 1: sequences of colored noise."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import beta_color
from pinklqr.figures._page import Page
from pinklqr.figures._style import draw_samples


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    (spectra,), (row,) = datasets, page.rows(1)
    panels = row.panels(spectra.sizes["beta"], 1.7, min_width=1.1, sharex=True, sharey=True)
    for i, (axes, beta) in enumerate(zip(panels, spectra["beta"].values, strict=True)):
        draw_samples(axes, spectra["sequences"].values[i], beta_color(beta), 0.7)
        axes.set_title(f"β = {beta:g}")
    row.outer_labels("step t", "noise ε[t]")
    row.footnote("Independent draws at σ = 1 and the generator's own variance; one is highlighted.")
