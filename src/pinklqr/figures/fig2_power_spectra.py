"""Fig. 2: sampled power spectra over the exact ones."""

from collections.abc import Sequence
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from pinklqr.figures._style import footnote, line_style, log_axis, page


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    (spectra,) = datasets
    figure = page(3.2, width=5.6)
    axes = figure.subplots()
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
            "linestyle": "",
            "markersize": 2,
            "rasterized": len(frequency) > 2000,
        }
        axes.plot(frequency, one["sampled_power"], label=label, **style)
    axes.set(xlabel="frequency f (cycles per step)", ylabel="power spectral density")
    log_axis(axes, "x")
    log_axis(axes, "y")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    footnote(
        figure,
        f"Markers: mean periodogram of {spectra.attrs['draws']:,} draws",
        f"of {spectra.sizes['t']} steps,",
        "at σ = 1 and the generator's own variance. Slopes are least-squares fits to them.",
    )
    return figure
