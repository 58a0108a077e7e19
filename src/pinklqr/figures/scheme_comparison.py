"""Exploration schemes at equal power: sample paths, cost, the shift of K*, and the mean path."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import UNTRUSTWORTHY, short, unstable_optima, when
from pinklqr.figures._page import Page, Row
from pinklqr.figures._style import draw_samples


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    rows = page.rows(2 * len(datasets))
    for above, row, dataset in zip(rows[::2], rows[1::2], datasets, strict=True):
        above.introduce(dataset, len(datasets) > 1)
        colors = [style["color"] for style in scheme_styles(dataset)]
        _sample_paths(above, dataset, colors)
        cost, gain, path = row.panels(3, 0.7 + 0.19 * len(colors), min_width=2.0, sharey=True)
        exact, trusted = dataset["exact"].values, dataset["trustworthy"].values
        estimated = np.where(exact, "", " (estimate)")
        flags = np.where(dataset["converged"], np.where(dataset["stable"], "", " ○"), " ✕")
        _bars(cost, dataset["excess"].values, colors, estimated, "extra cost")
        _bars(gain, dataset["shift_norm"].values, colors, flags, "‖K* − K₀‖")
        # Rounding leaves a trace where the true shift is zero.
        shift = dataset["path_shift"].max("t", skipna=False).values.copy()
        shift[shift < 1e-12 * float(abs(dataset["noise_free_path"]).max())] = 0
        _bars(path, shift, colors, np.full(len(shift), ""), "largest shift of E[s]")
        cost.set_yticks(range(len(exact)), [short(name, 30) for name in dataset["scheme"].values])
        cost.invert_yaxis()
        row.footnote(
            f"Each scheme adds a mean square of {dataset.attrs['power']:g} to the action",
            "under this gain. K* is the best constant gain with σ then held fixed, and K₀ the best",
            "without noise.",
            unstable_optima(dataset, "○", dataset["stable"][exact]),
            when(not trusted.all(), f"A scheme without values cannot be scaled: {UNTRUSTWORTHY}"),
            when(" ✕" in flags[exact], "✕: did not converge."),
        )


def _sample_paths(row: Row, dataset: xr.Dataset, colors: Sequence[str]) -> None:
    for i, axes in enumerate(row.panels(len(colors), 1.5, min_width=1.6, sharex=True, sharey=True)):
        draw_samples(axes, dataset["added"].values[i, :, :, 0], colors[i], 1.3)
        name, sigma = short(dataset["scheme"].values[i], 28), dataset["sigma"].values[i]
        scale = "no value" if np.isnan(sigma) else f"σ = {sigma:.3g}"
        axes.set_title(f"{name}\n{scale}", fontsize=7)
    row.outer_labels("step t", f"ε on {short(dataset['action'].values[0], 12)}")


def _bars(
    axes: Axes, values: np.ndarray, colors: Sequence[str], suffixes: np.ndarray, label: str
) -> None:
    texts = [
        "no value" if np.isnan(value) else f"{value:.3g}{suffix}"
        for value, suffix in zip(values, suffixes, strict=True)
    ]
    bars = axes.barh(range(len(values)), np.nan_to_num(values), color=colors)
    axes.bar_label(bars, texts, padding=2, fontsize=7)
    axes.set(xlabel=label, xlim=(0, 1.4 * np.nan_to_num(values).max() or 1))
    axes.locator_params("x", nbins=4)
