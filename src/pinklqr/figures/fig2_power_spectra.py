"""Fig. 2: sampled power spectra over the exact ones."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from pinklqr.figures._colors import beta_color, line_style
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    (spectra,), (row,) = datasets, page.rows(1)
    (axes,) = row.panels(1, 2.9, legend=True)
    frequency = spectra["frequency"]
    for i in range(spectra.sizes["beta"]):
        one = spectra.isel(beta=i)
        slope = f"{round(float(one['slope']), 3) + 0.0:.3f}".replace("-", "−")
        label = f"β = {float(one['beta']):g}: slope {slope}"
        axes.plot(
            frequency,
            one["exact_power"],
            color="0.3",
            linewidth=0.6,
            label="exact" if i == 0 else "",
        )
        style: dict[str, Any] = line_style(i) | {
            "color": beta_color(float(one["beta"])),
            "linestyle": "",
            "markersize": 2,
            "rasterized": len(frequency) > 2000,
        }
        axes.plot(frequency, one["sampled_power"], label=label, **style)
    axes.set(xlabel="frequency f (cycles per step)", ylabel="power spectral density")
    log_axis(axes, "x")
    log_axis(axes, "y")
    row.legend(markerscale=2)
    row.footnote(
        f"Markers: mean periodogram of {spectra.attrs['draws']:,} draws",
        f"of {spectra.sizes['t']} steps,",
        "at σ = 1 and the generator's own variance. Slopes are least-squares fits to them.",
    )
