"""Fig. 3: sampled trajectories, their mean, and the exact expected trajectory."""

from collections.abc import Sequence
from math import prod

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pinklqr.figures._labels import assignment, noise_text, swept
from pinklqr.figures._style import BLUE, ORANGE, RED, footnote, short, system_rows

PER_ROW = 4


def _shape(dataset: xr.Dataset) -> tuple[int, ...]:
    return tuple(dataset.sizes[name] for name in swept(dataset))


def _rows(dataset: xr.Dataset) -> int:
    return -(-prod(_shape(dataset)) // PER_ROW)


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, [0.7 + 2.0 * _rows(dataset) for dataset in datasets])
    for row, dataset in rows:
        cells = list(np.ndindex(_shape(dataset)))
        panels = row.subplots(
            _rows(dataset), min(len(cells), PER_ROW), sharex=True, sharey=True, squeeze=False
        )
        for axes, index in zip(panels.flat, cells, strict=False):
            cell = dataset.isel(dict(zip(swept(dataset), index, strict=True)))
            _panel(axes, cell)
            axes.set_title(
                "\n".join(assignment(name, cell[name].item()) for name in swept(dataset))
            )
            axes.label_outer()
        for axes in panels.flat[len(cells) :]:
            axes.remove()
        trusted = dataset["trustworthy"]
        if not trusted.all():
            _zoom_to_usual_paths(panels[0, 0], dataset)
        row.legend(
            *panels.flat[int(trusted.values.argmax())].get_legend_handles_labels(),
            loc="outside right center",
        )
        footnote(
            row,
            noise_text(dataset),
            "" if dataset["s0_mean"].any() else "From this start the mean stays on the goal.",
            f"Mean of {dataset.attrs['episodes']:,} episodes." if trusted.any() else "",
            "Shown: the two states that cost most." if dataset.sizes["state"] > 2 else "",
            "There is no exact mean for this noise." if "expected" not in dataset else "",
            "A sample mean is left out where rare unstable draws defeat sampling."
            " Runaway samples are cut off."
            if not trusted.all()
            else "",
        )
    return figure


def _shown(dataset: xr.Dataset) -> NDArray[np.intp]:
    return np.sort(np.argsort(-dataset["state_cost"].values, kind="stable")[:2])


def _zoom_to_usual_paths(axes: Axes, dataset: xr.Dataset) -> None:
    shown = _shown(dataset)
    reach = abs(dataset["paths"][..., shown]).max("t").values.reshape(-1, len(shown))
    for limit, size in zip(("ylim", "xlim"), 3 * np.median(reach, axis=0)[::-1], strict=False):
        axes.set(**{limit: (-size, size)} if size else {})


def _panel(axes: Axes, cell: xr.Dataset) -> None:
    """The phase plane of two states, or a single state against time."""
    shown = _shown(cell)
    names = [short(name) for name in cell["state"].values[shown]]

    def points(name: str) -> np.ndarray:
        states = cell[name].values[..., shown]
        if len(shown) == 2:
            return states
        return np.stack(np.broadcast_arrays(cell["t"].values, states[..., 0]), axis=-1)

    paths = list(points("paths"))
    style = {"colors": "black", "linewidths": 0.4, "alpha": 0.3, "rasterized": len(paths[0]) > 1000}
    axes.add_collection(LineCollection(paths, label="samples", **style))  # type: ignore[arg-type]
    if cell["trustworthy"]:
        axes.plot(*points("mean").T, color=BLUE, linewidth=2.6, label="their mean")
    if "expected" in cell:
        axes.plot(
            *points("expected").T, color=RED, linewidth=1.2, linestyle="--", label="exact mean"
        )
    goal = (0, 0) if len(shown) == 2 else (cell["t"].values[-1], 0)
    axes.plot(
        *goal, "X", markersize=7, color="black", markeredgecolor="white", mew=0.6, label="goal"
    )
    if "state_limits" in cell:
        _limits(axes, cell["state_limits"][..., shown])
    axes.set(xlabel=names[0] if len(shown) == 2 else "step t", ylabel=names[-1])


def _limits(axes: Axes, limits: xr.DataArray) -> None:
    """Those that do not vary by step, and that the paths come near."""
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
