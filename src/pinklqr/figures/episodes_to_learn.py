"""The episodes that learning takes, over β and the batch size, beside each noise's coverage."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import line_style
from pinklqr.figures._labels import learner_text, noise_text, swept, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis

CENSORED = (
    "The numbers on top count the runs that never got there; past {:,} episodes a mark is drawn at "
    "that height."
)
COUNT_SIZE = 6  # points


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        *panels, coverage = row.panels(3, min_width=1.5, legend=True, sharex=True)
        x, most = dataset[swept(dataset)[0]], dataset.attrs["most_episodes"]
        panels[1].sharey(panels[0])
        criteria = dataset["footing"].values  # what the noises are matched in
        for axes, criterion, dashes in zip(panels, criteria, ("-", "--"), strict=True):
            matched, title = dataset.sel(footing=criterion), criterion.replace("sigma", "σ")
            for i in range(batches := dataset.sizes["batch"]):
                _medians(axes, x.values, matched.isel(batch=i), most, line_style(i))
                _counts(axes, x.values, matched["never"].isel(batch=i).values, i)
            axes.set_title(title, pad=6 + COUNT_SIZE * batches * bool(dataset["never"].any()))
            curve = dataset["coverage"].sel(footing=criterion)
            coverage.plot(x, curve, dashes, color="0.4", label=title)
        for axes in panels:
            log_axis(axes, "y")
        for axes in panels[:: row.columns]:
            axes.set_ylabel("episodes to come within 5%")
        coverage.set_title("coverage of the states")
        coverage.legend()
        row.legend()
        for axes in (*panels, coverage):
            axes.set_xlabel(x.attrs["long_name"])
        runs, at_edge = dataset.sizes["run"], dataset["step_at_edge"].any()
        row.footnote(
            noise_text(dataset),
            learner_text(dataset),
            f"Medians of {runs} runs with 95% intervals, each at its own best step size.",
            when(dataset["never"].any(), CENSORED.format(most)),
            when(at_edge, "Some best step size is at the edge of those tried."),
        )


def _medians(axes: Axes, x: np.ndarray, line: xr.Dataset, most: int, style: dict[str, Any]) -> None:
    low, median, high = (line[name].values.clip(max=most) for name in ("low", "median", "high"))
    label = f"batch of {line['batch'].item()}"
    axes.errorbar(x, median, [median - low, high - median], capsize=2, label=label, **style)


def _counts(axes: Axes, x: np.ndarray, never: np.ndarray, row: int) -> None:
    """Above the panel, with a row for each batch size."""
    place = axes.get_xaxis_transform(), "offset points"
    keys: dict[str, Any] = {"color": line_style(row)["color"], "ha": "center", "size": COUNT_SIZE}
    for position, count in zip(x[never > 0], never[never > 0], strict=True):
        axes.annotate(f"{count}", (position, 1), (0, 1 + COUNT_SIZE * row), *place, **keys)
