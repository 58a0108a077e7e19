"""Fig. 3: sampled trajectories, their mean, and the exact expected trajectory."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from numpy.typing import NDArray

from pinklqr.figures._colors import ORANGE, SKY, noise_color
from pinklqr.figures._labels import UNTRUSTWORTHY, grid_points, noise_text, short, when
from pinklqr.figures._page import Page

LONG = 200  # steps, from which whole paths would blur into one blot
BINS = 45


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        sweep, shown = grid_points(dataset), _shown_states(dataset)
        panels = row.panels(len(sweep), 2.1, min_width=1.4, legend=True, sharex=True, sharey=True)
        for axes, (title, point) in zip(panels, sweep, strict=True):
            _panel(axes, point)
            axes.set_title(title)
            axes.locator_params("x", nbins=4)
        names = [short(name) for name in dataset["state"].values[shown]]
        row.outer_labels(names[0] if len(shown) == 2 else "step t", names[-1])
        trusted = dataset["trustworthy"]
        if not trusted.all():
            _zoom_to_usual_paths(panels[0], dataset)
        row.legend(max(panels, key=lambda axes: len(axes.lines)))
        row.footnote(noise_text(dataset), *_notes(dataset))


def _notes(dataset: xr.Dataset) -> list[str]:
    trusted, paths = dataset["trustworthy"], dataset.sizes["path"]
    shading = f"Shading: occupancy in {paths} episodes. Line: the first {LONG // 2} steps of one."
    untrusted = f"A sample mean is left out where {UNTRUSTWORTHY} Diverging samples are cut off."
    return [
        when(not dataset["s0_mean"].any(), "From this start the mean stays on the goal."),
        when(trusted.any(), f"Mean of {dataset.attrs['episodes']:,} episodes."),
        when(dataset.sizes["state"] > 2, "Shown: the two states that cost most."),
        when(_is_dense(dataset), shading),
        when("expected" not in dataset, "There is no exact mean for this noise."),
        when(not trusted.all(), untrusted),
    ]


def _shown_states(dataset: xr.Dataset) -> NDArray[np.intp]:
    """The two that cost most, or the only one."""
    return np.sort(np.argsort(-dataset["state_cost"].values, kind="stable")[:2])


def _is_dense(dataset: xr.Dataset) -> bool:
    return dataset.sizes["t"] > LONG and bool(dataset["trustworthy"].all())


def _zoom_to_usual_paths(axes: Axes, dataset: xr.Dataset) -> None:
    shown = _shown_states(dataset)
    extent = abs(dataset["paths"][..., shown]).max("t").values.reshape(-1, len(shown))
    for limit, size in zip(("ylim", "xlim"), 3 * np.median(extent, axis=0)[::-1], strict=False):
        if size:
            axes.set(**{limit: (-size, size)})


def _panel(axes: Axes, point: xr.Dataset) -> None:
    """The phase plane of two states, or a single state against time."""
    shown = _shown_states(point)

    def xy(name: str) -> np.ndarray:
        states = point[name].values[..., shown]
        if len(shown) == 2:
            return states
        return np.stack(np.broadcast_arrays(point["t"].values, states[..., 0]), axis=-1)

    paths, color = xy("paths"), noise_color(point)
    if _is_dense(point):
        _density(axes, paths.reshape(-1, 2), color)
        axes.plot(*paths[0, : LONG // 2].T, color="0.2", linewidth=0.4, label="a sample")
    else:
        style = {"colors": color, "linewidths": 0.5, "alpha": 0.55, "rasterized": paths.size > 1e5}
        axes.add_collection(LineCollection(list(paths), **style))  # type: ignore[arg-type]
    if point["trustworthy"]:
        axes.plot(*xy("mean").T, color=SKY, linewidth=2.6, label="sample mean")
    if "expected" in point:
        axes.plot(*xy("expected").T, "--", color="black", linewidth=1.1, label="exact mean")
    goal = (0, 0) if len(shown) == 2 else (point["t"].values[-1], 0)
    axes.plot(*goal, "X", markersize=7, color="black", mec="white", mew=0.6, label="goal")
    if "state_limits" in point:
        _limits(axes, point["state_limits"][..., shown])


def _density(axes: Axes, points: np.ndarray, color: str) -> None:
    counts, x, y = np.histogram2d(points[:, 0], points[:, 1], bins=BINS)
    shades = LinearSegmentedColormap.from_list("", [to_rgba(color, 0.12), to_rgba(color)])
    visited = np.ma.masked_equal(counts.T, 0)
    axes.pcolormesh(x, y, np.sqrt(visited), cmap=shades, rasterized=True)
    axes.use_sticky_edges = False


def _limits(axes: Axes, limits: xr.DataArray) -> None:
    """The state limits that do not vary by step, and that the paths come near."""
    lines = [axes.axvline, axes.axhline][-limits.sizes["state"] :]
    views = [axes.dataLim.intervalx, axes.dataLim.intervaly][-limits.sizes["state"] :]
    near = [
        (line, limit)
        for line, view, pair in zip(lines, views, limits.values.T, strict=True)
        for limit in (pair if limits.ndim == 2 else ())
        if abs(limit) < 2 * np.abs(view).max()
    ]
    for i, (line, limit) in enumerate(near):
        line(limit, color=ORANGE, linestyle=":", label=None if i else "limit")
