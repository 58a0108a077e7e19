"""Fig. 2: sampled power spectra over the exact ones."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from pinklqr.figures._colors import beta_color, line_style
from pinklqr.figures._labels import when
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    (spectra,), (row,) = datasets, page.rows(1)
    (axes,) = row.panels(1, 2.9, legend=True)
    frequency = spectra["frequency"]
    dots = {"linestyle": "", "markersize": 2, "rasterized": len(frequency) > 2000}
    for i, beta in enumerate(spectra["beta"].values):
        spectrum = spectra.isel(beta=i)
        style: Any = line_style(i) | dots | {"color": beta_color(beta)}
        slope = f"{float(spectrum['slope']):z.3f}".replace("-", "−")
        exact, sampled = spectrum["exact_power"], spectrum["sampled_power"]
        axes.plot(frequency, exact, color="0.3", linewidth=0.6, label=when(i == 0, "exact"))
        axes.plot(frequency, sampled, label=f"β = {beta:g}: slope {slope}", **style)
    axes.set(xlabel="frequency f (cycles per step)", ylabel="power spectral density")
    log_axis(axes, "x")
    log_axis(axes, "y")
    row.legend(markerscale=2)
    row.footnote(
        f"Markers: mean periodogram of {spectra.attrs['draws']:,} draws",
        f"of {spectra.sizes['t']} steps,",
        "at σ = 1 and the generator's own variance. Slopes are least-squares fits to them.",
    )
