"""The return during training from scratch, under the noise and its rivals."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import GREEN, GREY, noise_color
from pinklqr.figures._labels import counted, noise_text, when
from pinklqr.figures._page import Page

SAC = "In SAC, the given noise colors the policy's sample, white is that sample, and others add."


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        styles = [(noise_color(dataset), "-"), (GREY, ":"), (GREY, "--"), (GREEN, "-.")]
        algorithms, x = dataset["algorithm"].values, dataset["timestep"].values / 1000
        panels = row.panels(len(algorithms), 2.1, legend=True, sharey=True)
        for axes, algorithm in zip(panels, algorithms, strict=True):
            for name, (color, dashes) in zip(dataset["exploration"].values, styles, strict=True):
                mean, low, high = dataset["curve"].sel(algorithm=algorithm, exploration=name).values
                axes.plot(x, mean, dashes, color=color, label=name)
                axes.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
            axes.set_title(algorithm)
        row.outer_labels("steps (thousands)", "return without noise")
        row.legend()
        row.footnote(
            f"Given: {noise_text(dataset)} White and OU noise have the same σ.",
            when("SAC" in algorithms, SAC),
            f"Means of {counted(dataset.sizes['run'], 'run')}, with 95% bootstrap intervals.",
        )
