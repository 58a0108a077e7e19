"""The counterpart of Fig. 3 on a task: paths and their mean, and how far the noise moves each."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import BLUE, ORANGE, SKY, noise_color
from pinklqr.figures._labels import assignment, noise_text, when
from pinklqr.figures._measured import (
    BARS,
    at_most,
    curves,
    draw_power_law,
    standard_error,
    sweep_axis,
)
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis

STEPS, MOST_PLANES = 50, 3  # longer paths would blur into one blot
DEPARTURES = {
    "path_std": ("standard deviation", {"color": "black", "marker": "o"}),
    "mean_shift": ("shift of the mean", {"color": BLUE, "marker": "s"}),
    "average_shift": ("of the time average", {"color": ORANGE, "marker": "D"}),
}


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        x, lines = curves(dataset)
        # Of several curves the pinkest, or else the first.
        line = min(lines.values(), key=lambda one: np.abs(one.get("beta", 1) - 1).min())
        line = line.isel(t=slice(STEPS))
        line = line.isel(t=_are_known(line), entry=_telling_entries(line))
        points = [line.isel({x: i}) for i in at_most(MOST_PLANES, range(line.sizes[x]))]
        count = len(points) + 1
        *planes, sizes = row.panels(count, 2.2, min_width=1.8, legend=True, max_columns=2)
        names = ["step t", *(f"observation {i}" for i in line["entry"].values)][-2:]
        for axes, point in zip(planes, points, strict=True):
            _plane(axes, point)
            title = when(len(points) > 1, assignment(x, point[x].item()))
            axes.set(title=title, xlabel=names[0], ylabel=names[1])
        for axes in planes[1:]:
            axes.sharex(planes[0])
            axes.sharey(planes[0])
        planes[0].autoscale()
        _departures(sizes, line, x)
        for handle, label in zip(*planes[0].get_legend_handles_labels(), strict=True):
            sizes.plot([], [], label=label)[0].update_from(handle)
        row.legend(sizes)
        row.footnote(
            noise_text(line),
            f"Measured in {dataset.attrs['episodes']:,} episodes each, up to step",
            f"{line['t'].max().item()}; the time average is over whole episodes. Departures are",
            "from the noise-free path of the same reset, as an RMS over steps and entries, in",
            f"units of each entry's noise-free standard deviation, ± {BARS} standard errors.",
            "In a linear loop the shifts are 0, and the standard deviation is ∝ σ.",
        )


def _are_known(line: xr.Dataset) -> np.ndarray:
    """The steps at which every noise has left enough episodes running."""
    known = line["mean_path"].notnull()
    return known.all([name for name in known.dims if name != "t"]).values


def _telling_entries(line: xr.Dataset) -> list[int]:
    """The entry whose mean moves most for its spread, and the next that does not follow from it."""
    covariance = line["covariance"].values[0]
    std = np.sqrt(np.diag(covariance))
    motion = line["noise_free_mean_path"].std("t").values / std + 1e-3  # it may stand still
    first = int(motion.argmax())
    unexplained = 1 - (covariance[first] / std / std[first]) ** 2
    return sorted({first, int((motion**2 * unexplained).argmax())})


def _plane(axes: Axes, point: xr.Dataset) -> None:
    """The plane of two entries, or a single one against time."""

    def xy(name: str) -> list[np.ndarray]:
        return [point["t"].values, *point[name].values.T][-2:]

    marker = when(point.sizes["t"] == 1, "o")
    samples = axes.plot(*xy("paths"), color=noise_color(point), linewidth=0.5, marker=marker)
    samples[0].set_label("sample paths")
    axes.plot(*xy("mean_path"), color=SKY, linewidth=2.2, marker=marker, label="mean")
    axes.plot(*xy("noise_free_mean_path"), "k--", linewidth=0.9, label="noise-free mean")
    axes.locator_params("x", nbins=4)


def _departures(axes: Axes, line: xr.Dataset, x: str) -> None:
    points, drawn = line[x].values, {}
    for name, (label, style) in DEPARTURES.items():
        squares = line[f"{name}_groups"]
        squares = squares.mean("t", skipna=False) if "t" in squares.dims else squares
        mean, bar = squares.mean("group").values, BARS * standard_error(squares, "group").values
        low, size, high = np.sqrt(np.maximum([mean - bar, mean, mean + bar], 0))
        drawn[name] = np.where(size > 0, size, np.nan)
        axes.plot(points, drawn[name], label=label, **style)  # type: ignore[arg-type]
        axes.vlines(points, low, high, color=style["color"], linewidth=0.6)
    axes.set_title("departure from the noise-free path")
    sweep_axis(axes, line[x])
    if np.isnan(sizes := list(drawn.values())).all():
        axes.text(0.5, 0.5, "no value", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
    elif x == "sigma" and len(points) > 1:
        log_axis(axes, "x")
        axes.set(yscale="log", ylim=(np.nanmin(sizes) / 2, np.nanmax(sizes) * 2))
        log_axis(axes, "y")
        draw_power_law(axes, points, drawn["path_std"], 1)
