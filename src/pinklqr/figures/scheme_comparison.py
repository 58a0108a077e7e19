"""Exploration schemes at equal power: sample paths, cost, the shift of K*, and the mean path."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from pinklqr.figures._labels import UNTRUSTWORTHY, unstable_optima
from pinklqr.figures._style import footnote, line_style, short, system_rows

PER_ROW = 4


def _path_rows(dataset: xr.Dataset) -> int:
    return -(-dataset.sizes["scheme"] // PER_ROW)


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, [3.2 + 1.3 * _path_rows(d) for d in datasets])
    for row, dataset in rows:
        heights = [1.3 * _path_rows(dataset), 2.4]
        above, below = row.subfigures(2, squeeze=False, height_ratios=heights)[:, 0]
        _sample_paths(above, dataset)
        cost, gain, path = below.subplots(1, 3, sharey=True)
        exact, trusted = dataset["exact"].values, dataset["trustworthy"].values
        unsure = np.where(exact, "", " (estimate)")
        doubt = np.where(dataset["converged"], np.where(dataset["stable"], "", " ○"), " ✕")
        _bars(cost, dataset["excess"].values, unsure, "extra cost")
        _bars(gain, dataset["shift_norm"].values, doubt, "‖K* − K₀‖")
        # Rounding leaves a trace where the true shift is zero.
        shift = dataset["path_shift"].max("t", skipna=False).values.copy()
        shift[shift < 1e-12 * float(abs(dataset["noise_free_path"]).max())] = 0
        _bars(path, shift, np.full(len(shift), ""), "largest shift of E[s]")
        cost.set_yticks(range(len(exact)), [short(name, 30) for name in dataset["scheme"].values])
        cost.invert_yaxis()
        footnote(
            row,
            f"Each scheme adds a mean square of {dataset.attrs['power']:g} to the action",
            "under this gain. K* is the best constant gain with σ then held fixed, and K₀ the best",
            "without noise.",
            unstable_optima(dataset, "○", dataset["stable"][exact]),
            "" if trusted.all() else f"A scheme without values cannot be scaled: {UNTRUSTWORTHY}",
            "✕: did not converge." if np.any(doubt[exact] == " ✕") else "",
        )
    return figure


def _sample_paths(part: SubFigure, dataset: xr.Dataset) -> None:
    count = dataset.sizes["scheme"]
    panels = part.subplots(
        _path_rows(dataset), min(count, PER_ROW), sharex=True, sharey=True, squeeze=False
    )
    for i, axes in enumerate(panels.flat[:count]):
        added = dataset["added"].values[i, :, :, 0]
        axes.plot(dataset["t"], added[1:].T, color="0.8", linewidth=0.5)
        axes.plot(dataset["t"], added[0], color=line_style(i)["color"])
        name, sigma = short(dataset["scheme"].values[i], 28), dataset["sigma"].values[i]
        axes.set_title(
            f"{name}\n{'no value' if np.isnan(sigma) else f'σ = {sigma:.3g}'}", fontsize=7
        )
        axes.set(xlabel="step t", ylabel=f"ε on {short(dataset['action'].values[0], 12)}")
        axes.label_outer()
    for axes in panels.flat[count:]:
        axes.remove()


def _bars(axes: Axes, values: np.ndarray, suffixes: np.ndarray, label: str) -> None:
    colors = [line_style(i)["color"] for i in range(len(values))]
    texts = [
        "no value" if np.isnan(value) else f"{value:.3g}{suffix}"
        for value, suffix in zip(values, suffixes, strict=True)
    ]
    bars = axes.barh(range(len(values)), np.nan_to_num(values), color=colors)
    axes.bar_label(bars, texts, padding=2, fontsize=7)
    axes.set(xlabel=label, xlim=(0, 1.4 * np.nan_to_num(values).max() or 1))
