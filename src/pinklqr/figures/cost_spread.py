"""The distribution of one episode's cost, and the episodes needed to tell schemes apart."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import variance_text
from pinklqr.figures._page import Page
from pinklqr.figures._style import short


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        height = 2.1 + 0.08 * dataset.sizes["scheme"]
        axes, table = row.panels(2, height, least=1.8, legend=True, width_ratios=[3, 2])
        top = float(dataset["density"].max())
        for i, style in enumerate(scheme_styles(dataset)):
            scheme, mean, std = (dataset[k].values[i] for k in ("scheme", "cost", "cost_std"))
            axes.stairs(dataset["density"].values[i], dataset["edges"].values, color=style["color"])
            label = f" {short(scheme)}: {mean:.4g} ± {std:.3g}"
            axes.errorbar(mean, top * (1.08 + 0.07 * i), xerr=std, capsize=2, label=label, **style)
        axes.set(xlabel="cost J of one episode", ylabel="probability density")
        row.legend()
        _episodes_needed(table, dataset)
        row.footnote(
            f"Histograms of {dataset.attrs['episodes']:,} episodes.",
            "Above them: the exact mean ± standard deviation. The test is two-sided,",
            "at {confidence:.4g} confidence and {power:.4g} power.".format(**dataset.attrs),
            variance_text(dataset),
            "Rare unstable draws are missing from a histogram."
            if not dataset["trustworthy"].all()
            else "",
        )


def _episodes_needed(axes: Axes, dataset: xr.Dataset) -> None:
    names, needed = (
        [short(name, 14) for name in dataset["scheme"].values],
        dataset["episodes_needed"].values,
    )
    for i, j in zip(*np.tril_indices(len(names), -1), strict=True):
        text = (
            f"{needed[i, j]:,.0f}"
            if needed[i, j] < 1e6
            else f"{needed[i, j]:.1e}".replace("inf", "∞")
        )
        axes.text(
            int(j), int(i), text, ha="center", va="center", fontsize=8 if len(names) < 6 else 4.5
        )
    last = max(len(names) - 1, 1)
    axes.set(
        xlim=(-0.5, last - 0.5),
        ylim=(last + 0.5, 0.5),
        title="episodes of each\nto tell them apart",
    )
    axes.set_xticks(range(len(names) - 1), names[:-1], rotation=0 if len(names) < 4 else 60)
    axes.set_yticks(range(1, len(names)), names[1:])
