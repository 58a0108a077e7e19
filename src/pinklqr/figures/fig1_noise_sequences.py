"""Fig. 1: sequences of colored noise."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure

from pinklqr.figures._style import BLUE, footnote, page

PER_ROW = 6


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    (spectra,) = datasets
    count = spectra.sizes["beta"]
    rows, columns = -(-count // PER_ROW), min(count, PER_ROW)
    figure = page(0.3 + 1.7 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, beta, sequences in zip(
        panels.flat, spectra["beta"].values, spectra["sequences"].values, strict=False
    ):
        axes.plot(spectra["t"], sequences[1:].T, color="0.8", linewidth=0.5)
        axes.plot(spectra["t"], sequences[0], color=BLUE, linewidth=0.7)
        axes.set(title=f"β = {beta:g}", xlabel="step t")
    for axes in panels[:, 0]:
        axes.set_ylabel("noise ε[t]")
    for axes in panels.flat[count:]:
        axes.remove()
    footnote(
        figure, "Independent draws at σ = 1 and the generator's own variance; one is highlighted."
    )
    return figure
