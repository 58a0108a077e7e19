"""What the best gain saves as the horizon grows, the gain itself, and its steady-state limit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import (
    entry_names,
    legend_name,
    short,
    unstable_optima,
    variance_text,
    when,
)
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis

MOST_ENTRIES = 4  # a larger gain gets its distance from the limit


class Panel(NamedTuple):
    title: str
    curves: NDArray[np.floating]  # (scheme, horizon)
    limits: NDArray[np.floating] | None = None  # (scheme,), in the steady state


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    # The gain and the horizon are on the axes, so the title keeps only the start.
    datasets = [dataset.assign_attrs(setting=dataset.attrs["start"]) for dataset in datasets]
    for row, dataset in page.systems(datasets):
        T, costs = dataset["horizons"].values, dataset["long_run_cost"].values
        has_limit, panels = ~np.isnan(costs), _panels(dataset)
        labels = [
            legend_name(scheme) + when(not np.isnan(cost), f": {cost:.4g}")
            for scheme, cost in zip(dataset["scheme"].values, costs, strict=True)
        ]
        row.panels(len(panels), 2.2, min_width=1.4, legend=True)
        for axes, (title, curves, limits) in zip(row.axes, panels, strict=True):
            for i, style in enumerate(scheme_styles(dataset)):
                axes.plot(T, curves[i], label=labels[i], **style)
                if limits is not None and has_limit[i]:
                    axes.axhline(limits[i], color=style["color"], linestyle=":", linewidth=1)
                for flag, marker in (("stable", "o"), ("converged", "x")):
                    off = ~dataset[flag].values[i]
                    axes.plot(T[off], curves[i, off], marker, color="black", mfc="none", ms=7)
            axes.set_title(title)
            log_axis(axes, "x")
        row.outer_labels("horizon T", "")
        row.legend(title=when(has_limit.any(), "steady-state cost per step"))
        dotted = has_limit.any() and panels[-1].limits is not None
        limits_converged = dataset["long_run_converged"].values[has_limit].all()
        row.footnote(
            when("saving" in dataset, "K₀ is the best gain without noise."),
            when(dotted, "Dotted: the gain with the least steady-state cost per step."),
            when(not has_limit.all(), "A buffer without a length has no steady state."),
            variance_text(dataset),
            when("episode_risk" in dataset, f"The risk is at T = {dataset.attrs['horizon']}."),
            unstable_optima(dataset, "Circles", dataset["stable"]),
            when(not dataset["converged"].all(), "Crosses: did not converge."),
            when(not limits_converged, "A steady-state gain did not converge."),
            when(not np.all(dataset.get("noise_free_converged", True)), "A K₀ did not converge."),
        )


def _panels(dataset: xr.Dataset) -> list[Panel]:
    panels, names = [], entry_names(dataset)
    if "saving" in dataset:  # earlier releases stored none
        # Rounding errors would otherwise fill the panel where nothing is saved.
        panels.append(Panel("K* saves over K₀, in %", (100 * dataset["saving"].values).round(6)))
    if len(names) <= MOST_ENTRIES:
        gains = dataset["gain"].values.reshape(*dataset["gain"].shape[:2], -1)
        limits = dataset["long_run_gain"].values.reshape(len(gains), -1)
        for j, name in enumerate(names):
            panels.append(Panel(f"K*, {short(name, 18)}", gains[..., j], limits[:, j]))
    elif dataset["distance"].notnull().any():
        panels.append(Panel("‖K* − steady-state gain‖", dataset["distance"].values))
    return panels
