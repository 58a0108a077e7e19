"""Coverage against the extra cost paid, one curve per scheme."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import legend_name, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis

PANELS = {
    "states, noise-driven": {"part": "noise", "space": "states"},
    "with actions, noise-driven": {"part": "noise", "space": "states_and_actions"},
    "states, whole": {"part": "whole", "space": "states"},
}


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        noise_free = float(dataset["noise_free"])
        extra = 100 * dataset["excess"] / noise_free if noise_free else dataset["excess"]
        panels = row.panels(len(PANELS), 2.1, min_width=1.5, legend=True)
        for axes, (title, measure) in zip(panels, PANELS.items(), strict=True):
            shown = dataset.sel(measure)
            for i, style in enumerate(scheme_styles(dataset)):
                label = legend_name(dataset["scheme"].values[i])
                axes.plot(extra, shown["coverage"][i], label=label, **style)
            if shown["singular"].all():
                axes.text(0.5, 0.5, "singular:\nno value", ha="center", transform=axes.transAxes)
                axes.set(yticks=[], xlim=(float(extra[0]), float(extra[-1])))
            axes.set_title(title)
            log_axis(axes, "x")
        row.outer_labels("extra cost (%)" if noise_free else "extra cost", "coverage")
        row.legend()
        row.footnote(
            "Coverage is the log-determinant of the time-averaged covariance.",
            when(noise_free, "Extra cost is a share of the noise-free cost."),
            when(dataset["singular"].any(), "Where the covariance is singular, there is no value."),
        )
