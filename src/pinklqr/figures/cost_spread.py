"""The distribution of one episode's cost, and the episodes needed to tell schemes apart."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import legend_name, short, variance_text, when
from pinklqr.figures._page import Page


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        height = 2.1 + 0.08 * dataset.sizes["scheme"]
        axes, table = row.panels(2, height, min_width=1.8, legend=True, width_ratios=[3, 2])
        top = float(dataset["density"].max())
        for i, style in enumerate(scheme_styles(dataset)):
            scheme, mean, std = (dataset[k].values[i] for k in ("scheme", "cost", "cost_std"))
            axes.stairs(dataset["density"].values[i], dataset["edges"].values, color=style["color"])
            label = f"{legend_name(scheme)}: {mean:.4g} ± {std:.3g}"
            axes.errorbar(mean, top * (1.08 + 0.07 * i), xerr=std, capsize=2, label=label, **style)
        axes.set(xlabel="cost J of one episode", ylabel="probability density")
        row.legend()
        _episodes_needed(table, dataset)
        misses_draws = not dataset["trustworthy"].all()
        row.footnote(
            f"Histograms of {dataset.attrs['episodes']:,} episodes.",
            "Above them: the exact mean ± standard deviation. The test is two-sided,",
            "at {confidence:.4g} confidence and {power:.4g} power.".format(**dataset.attrs),
            variance_text(dataset),
            when(misses_draws, "Rare unstable draws are missing from a histogram."),
        )


def _episodes_needed(axes: Axes, dataset: xr.Dataset) -> None:
    """A triangular table, with a number for each pair of schemes."""
    names = [short(name, 14) for name in dataset["scheme"].values]
    size = 8 if len(names) < 6 else 4.5
    for (i, j), needed in np.ndenumerate(dataset["episodes_needed"].values):
        if j < i:
            text = f"{needed:,.0f}" if needed < 1e6 else f"{needed:.1e}".replace("inf", "∞")
            axes.text(j, i, text, ha="center", va="center", fontsize=size)
    last = max(len(names) - 1, 1)
    axes.set(xlim=(-0.5, last - 0.5), ylim=(last + 0.5, 0.5))
    axes.set_title("episodes of each\nto tell them apart")
    axes.set_xticks(range(len(names) - 1), names[:-1], rotation=0 if len(names) < 4 else 60)
    axes.set_yticks(range(1, len(names)), names[1:])
