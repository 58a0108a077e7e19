"""Fig. 1: sequences of colored noise."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import beta_color
from pinklqr.figures._page import Page


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    (spectra,), (row,) = datasets, page.rows(1)
    panels = row.panels(spectra.sizes["beta"], 1.7, least=1.1, sharex=True, sharey=True)
    for axes, beta, sequences in zip(
        panels, spectra["beta"].values, spectra["sequences"].values, strict=True
    ):
        axes.plot(spectra["t"], sequences[1:].T, color="0.87", linewidth=0.5)
        axes.plot(spectra["t"], sequences[0], color=beta_color(beta), linewidth=0.7)
        axes.set_title(f"β = {beta:g}")
    row.outer_labels("step t", "noise ε[t]")
    row.footnote("Independent draws at σ = 1 and the generator's own variance; one is highlighted.")
