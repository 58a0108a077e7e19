"""The linear model's cost, spread and risk, beside those measured in the real environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pinklqr.figures._colors import line_style, noise_color
from pinklqr.figures._labels import assignment, noise_text, swept
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        cost, spread, ends = panels = row.panels(3, 2.0, least=1.5, legend=True, sharex=True)
        *outer, across = swept(dataset) or ["noise"]
        dataset = dataset if across in dataset.dims else dataset.expand_dims(noise=[1])
        lines = [dataset.isel({n: i}) for n in outer for i in range(dataset.sizes[n])] or [dataset]
        x = dataset[across].values
        for i, line in enumerate(lines):
            style: dict[str, Any] = line_style(i) | (
                {"color": noise_color(line)} if across == "sigma" else {}
            )
            label = "".join(assignment(n, line[n].item()) for n in outer)
            predicted: Any = {"color": style["color"], "marker": "_" if len(x) == 1 else ""}
            measured: Any = style | {"linestyle": "", "markerfacecolor": "none", "markersize": 4.5}
            cost.plot(x, line["cost"], **predicted)
            error = 2 * line["standard_error"]
            cost.errorbar(x, line["measured_cost"], error, label=label or "measured", **measured)
            spread.plot(x, line["cost_std"], **predicted)
            spread.plot(x, line["measured_std"], **measured)
            failed = line["failed"].mean("episode") if "failed" in line else line["ended_early"]
            ends.plot(x, 100 * failed, **measured)
            if "episode_risk" in line:
                ends.plot(x, 100 * line["episode_risk"], **predicted)
                ends.plot(x, 100 * line["clipped_share"], linestyle=":", **predicted)
        if "recommended_sigma" in dataset.attrs and across == "sigma":
            advice = "recommended for β = {recommended_beta:g}".format(**dataset.attrs)
            for axes in panels:
                sigma = dataset.attrs["recommended_sigma"]
                axes.axvline(
                    sigma, color="0.6", linewidth=0.6, label=advice.replace(" for", "\nfor")
                )
        cost.set_title("mean cost")
        spread.set_title("standard deviation of the cost")
        ends.set(title="failures (%)", ylim=(-5, 105))
        for axes in panels:
            axes.set_xlabel(dataset[across].attrs.get("long_name", ""))
            if x.min() > 0 and x.max() > 5 * x.min():
                log_axis(axes, "x")
        for axes, name in ((cost, "cost"), (spread, "cost_std")):
            if np.max(dataset[name].values) > 10 * np.min(dataset[name].values) > 0:
                log_axis(axes, "y")
        row.legend()
        row.footnote(
            noise_text(dataset),
            "Lines: the linear model; for failures its bound with clipping, and dotted its share",
            "of clipped steps.",
            f"Marks: {dataset.attrs['episodes']:,} real episodes, ± 2 standard errors.",
            "An episode that ends early costs nothing more." * bool(dataset["ended_early"].any()),
        )
