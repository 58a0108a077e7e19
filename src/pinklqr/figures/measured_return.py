"""The counterpart of Fig. 4 on a task: return, loss, terminations and coverage over the sweep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import line_style, noise_color
from pinklqr.figures._labels import noise_text, when
from pinklqr.figures._measured import (
    BARS,
    at_most,
    curves,
    draw_power_law,
    draw_with_bars,
    log_spread,
    standard_error,
    sweep_axis,
)
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis

MOST_CURVES = 6


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        ends = bool(dataset["terminated"].any() or dataset["noise_free_terminated"].any())
        panels = row.panels(3 + ends, 2.1, min_width=1.8, legend=True, max_columns=3 - ends)
        returns, losses, spreads, *terminations = panels
        x, every = curves(dataset)
        lines = dict(at_most(MOST_CURVES, list(every.items())))
        first = next(iter(lines.values()))
        clear = [line["loss"].where(_is_a_loss(line)).values for line in lines.values()]
        on_log_axes = x == "sigma" and first.sizes[x] > 1 and np.isfinite(clear).any()

        for i, (label, line) in enumerate(lines.items()):
            style, points = _style(i, line, x), line[x].values
            mean, loss = line["mean_return"], clear[i] if on_log_axes else line["loss"]
            draw_with_bars(returns, points, mean, line["return_error"], label=label, **style)
            draw_with_bars(losses, points, loss, line["loss_error"], **style)
            logs = log_spread(line) - log_spread(first.isel({x: 0}, drop=True))
            spread = np.exp(logs.mean("group").values)
            draw_with_bars(spreads, points, spread, spread * standard_error(logs, "group"), **style)
            for axes in terminations:
                rate, error = 100 * line["termination_rate"], 100 * line["termination_error"]
                draw_with_bars(axes, points, rate, error, **style)

        _level(returns, dataset["noise_free_returns"], "--", "no noise")
        if dataset.attrs["policy"] != "none":
            _level(returns, dataset["no_policy_returns"], ":", "no policy")
        for axes in terminations:
            _level(axes, 100 * dataset["noise_free_terminated"], "--", "no noise")
            axes.set(title="episodes that terminate (%)", ylim=(-5, 105))
        returns.set_title("mean return")
        losses.set_title("return lost to the noise")
        spreads.set_title("spread of the observations")
        for axes in panels:
            sweep_axis(axes, first[x])
        if on_log_axes:
            log_axis(losses, "x")
            losses.set(yscale="log", ylim=(np.nanmin(clear) / 2, np.nanmax(clear) * 2))
            log_axis(losses, "y")
            draw_power_law(losses, first[x].values, np.fmin.reduce(clear), 2)
            losses.legend(loc="lower right")
        row.legend()
        row.footnote(
            noise_text(dataset),
            f"Measured in {dataset.attrs['episodes']:,} episodes each, ± {BARS} standard errors.",
            when(len(lines) < len(every), f"Shown: {len(lines)} of {len(every)} curves."),
            when(on_log_axes and np.isnan(clear).any(), "A loss is shown if its bar is above 0."),
            "Spread: the geometric mean of the standard deviations, over that at the first point.",
            when(ends, "Termination may be failure or success."),
        )


def _is_a_loss(line: xr.Dataset) -> xr.DataArray:
    return line["loss"] > BARS * line["loss_error"]


def _style(index: int, line: xr.Dataset, x: str) -> dict[str, Any]:
    """A curve of one β has that noise's color."""
    one_color = "beta" in line.coords and x != "beta"
    return line_style(index) | ({"color": noise_color(line)} if one_color else {})


def _level(axes: Axes, samples: xr.DataArray, dashes: str, label: str) -> None:
    """The mean of the episodes across the panel, within a band of its error."""
    mean, bar = float(samples.mean()), BARS * float(standard_error(samples, "episode"))
    axes.axhspan(mean - bar, mean + bar, color="0.92", linewidth=0, zorder=0)
    axes.axhline(mean, color="black", linewidth=0.8, linestyle=dashes, label=label)
    axes.use_sticky_edges = False
