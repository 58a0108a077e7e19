"""What the best gain saves as the horizon grows, the gain itself, and its long-run limit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import entry_names, unstable_optima, variance_text
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis, short

MOST_ENTRIES = 4  # a larger gain gets its distance from the limit


class Panel(NamedTuple):
    title: str
    curves: NDArray[np.floating]  # (scheme, horizon)
    limits: NDArray[np.floating] | None = None


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    # The gain and the horizon are on the axes, so the title keeps only the start.
    datasets = [dataset.assign_attrs(setting=dataset.attrs["start"]) for dataset in datasets]
    for row, dataset in page.systems(datasets):
        T, costs = dataset["horizons"].values, dataset["long_run_cost"].values
        steady, panels = ~np.isnan(costs), _panels(dataset)
        labels = [
            f" {short(scheme)}" + ("" if np.isnan(cost) else f": {cost:.4g}")
            for scheme, cost in zip(dataset["scheme"].values, costs, strict=True)
        ]
        drawn = row.panels(len(panels), 2.2, least=1.4, legend=True)
        for axes, (title, curves, limits) in zip(drawn, panels, strict=True):
            for i, style in enumerate(scheme_styles(dataset)):
                axes.plot(T, curves[i], label=labels[i], **style)
                if limits is not None and steady[i]:
                    axes.axhline(limits[i], color=style["color"], linestyle=":", linewidth=1)
                for flag, marker in (("stable", "o"), ("converged", "x")):
                    off = ~dataset[flag].values[i]
                    axes.plot(
                        T[off], curves[i, off], marker, color="black", mfc="none", markersize=7
                    )
            axes.set_title(title)
            log_axis(axes, "x")
        row.outer_labels("horizon T", "")
        row.legend(title="long-run cost per step" if steady.any() else None)
        dotted = steady.any() and panels[-1].limits is not None
        settled = dataset["long_run_converged"].values[steady].all()
        row.footnote(
            "K₀ is the best gain without noise." if "saving" in dataset else "",
            "Dotted: the gain with the least long-run cost per step." if dotted else "",
            "" if steady.all() else "Without a length, a draw lasts the episode and has no limit.",
            variance_text(dataset),
            f"The risk is at T = {dataset.attrs['horizon']}." * ("episode_risk" in dataset),
            unstable_optima(dataset, "Circles", dataset["stable"]),
            "Crosses: did not converge." if not dataset["converged"].all() else "",
            "" if settled else "A long-run gain did not converge.",
            "" if np.all(dataset.get("noise_free_converged", True)) else "A K₀ did not converge.",
        )


def _panels(dataset: xr.Dataset) -> list[Panel]:
    panels, names = [], entry_names(dataset)
    if "saving" in dataset:  # earlier releases stored none
        # Rounding errors would otherwise fill the panel where nothing is saved.
        panels.append(Panel("K* saves over K₀, in %", (100 * dataset["saving"].values).round(6)))
    if len(names) <= MOST_ENTRIES:
        gains = dataset["gain"].values.reshape(*dataset["gain"].shape[:2], -1)
        limits = dataset["long_run_gain"].values.reshape(len(gains), -1)
        panels += [
            Panel(f"K*, {short(name, 18)}", gains[..., j], limits[:, j])
            for j, name in enumerate(names)
        ]
    elif dataset["distance"].notnull().any():
        panels.append(Panel("‖K* − long-run gain‖", dataset["distance"].values))
    return panels
