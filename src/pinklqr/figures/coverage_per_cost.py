"""Coverage against the extra cost paid, one curve per scheme."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure

from pinklqr.figures._style import footnote, line_style, log_axis, short, system_rows

PANELS = {
    "states, noise-driven": {"part": "noise", "space": "states"},
    "with actions, noise-driven": {"part": "noise", "space": "states_and_actions"},
    "states, whole": {"part": "whole", "space": "states"},
}


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, 2.7)
    for row, dataset in rows:
        noise_free = float(dataset["noise_free"])
        extra = 100 * dataset["excess"] / noise_free if noise_free else dataset["excess"]
        panels = row.subplots(1, len(PANELS))
        for axes, (title, measure) in zip(panels, PANELS.items(), strict=True):
            shown = dataset.sel(measure)
            for i, scheme in enumerate(dataset["scheme"].values):
                # The leading space keeps a name that starts with _ in the legend.
                axes.plot(extra, shown["coverage"][i], label=f" {short(scheme)}", **line_style(i))
            if shown["singular"].all():
                axes.text(0.5, 0.5, "singular:\nno value", ha="center", transform=axes.transAxes)
                axes.set(yticks=[], xlim=(float(extra[0]), float(extra[-1])))
            axes.set(title=title, xlabel="extra cost (%)" if noise_free else "extra cost")
            log_axis(axes, "x")
        panels[0].set_ylabel("coverage")
        row.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        footnote(
            row,
            "Coverage is the log-determinant of the time-averaged covariance.",
            "Extra cost is a share of the noise-free cost." if noise_free else "",
            "It has no value where some direction is never explored."
            if dataset["singular"].any()
            else "",
        )
    return figure
