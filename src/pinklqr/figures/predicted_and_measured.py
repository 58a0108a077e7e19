"""The linear model's mean cost, its standard deviation and the risk, beside the environment's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import line_style, noise_color
from pinklqr.figures._labels import assignment, noise_text, swept, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        mean, std, failures = panels = row.panels(3, 2.0, min_width=1.5, legend=True, sharex=True)
        *outer, x_name = swept(dataset) or ["noise"]
        dataset = dataset if x_name in dataset.dims else dataset.expand_dims(noise=[1])
        lines = [dataset.isel({n: i}) for n in outer for i in range(dataset.sizes[n])] or [dataset]
        x = dataset[x_name].values
        for i, line in enumerate(lines):
            style = line_style(i) | ({"color": noise_color(line)} if x_name == "sigma" else {})
            label = "".join(assignment(name, line[name].item()) for name in outer) or "measured"
            _compare(panels, x, line, style, label)
        for axes in panels:
            if "recommended_sigma" in dataset.attrs and x_name == "sigma":
                sigma, beta = dataset.attrs["recommended_sigma"], dataset.attrs["recommended_beta"]
                axes.axvline(sigma, color="0.6", lw=0.6, label=f"recommended\nfor β = {beta:g}")
            axes.set_xlabel(dataset[x_name].attrs.get("long_name", ""))
            if x.min() > 0 and x.max() > 5 * x.min():
                log_axis(axes, "x")
        mean.set_title("mean cost")
        std.set_title("standard deviation of the cost")
        failures.set(title="failures (%)", ylim=(-5, 105))
        for axes, name in ((mean, "cost"), (std, "cost_std")):
            if np.max(dataset[name].values) > 10 * np.min(dataset[name].values) > 0:
                log_axis(axes, "y")
        row.legend()
        row.footnote(
            noise_text(dataset),
            "Lines: the linear model; for failures its bound with clipping, and dotted its share",
            "of clipped steps.",
            f"Marks: {dataset.attrs['episodes']:,} real episodes, ± 2 standard errors.",
            when(dataset["ended_early"].any(), "An episode costs nothing after its termination."),
        )


def _compare(
    panels: list[Axes], x: np.ndarray, line: xr.Dataset, style: dict[str, Any], label: str
) -> None:
    """In each panel, a line for the prediction and marks for the measurement."""
    mean, std, failures = panels
    predicted: Any = {"color": style["color"], "marker": "_" if len(x) == 1 else ""}
    measured: Any = style | {"linestyle": "", "markerfacecolor": "none", "markersize": 4.5}
    mean.plot(x, line["cost"], **predicted)
    mean.errorbar(x, line["measured_cost"], 2 * line["standard_error"], label=label, **measured)
    std.plot(x, line["cost_std"], **predicted)
    std.plot(x, line["measured_std"], **measured)
    failed = line["failed"].mean("episode") if "failed" in line else line["ended_early"]
    failures.plot(x, 100 * failed, **measured)
    if "episode_risk" in line:
        failures.plot(x, 100 * line["episode_risk"], **predicted)
        failures.plot(x, 100 * line["clipped_share"], linestyle=":", **predicted)
