"""Paths between the walls, with and without guidance, at equal risk of touching them."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import short, when
from pinklqr.figures._page import Page, Row

NUMBERS = "coverage {coverage:.1f}, cost {cost:.3g}, touches {touched:.1%}"
BOUND = "At 99.9% confidence, no scheme touches in more than {:.1%}."
VIOLATIONS = "violations: command {commanded_breaks:.1%}, plant {plant_breaks:.1%}"


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        variants = int(dataset.attrs["variants"])  # unguided, guided and perhaps constrained
        is_constrained, columns = variants == 3, variants if page.width >= 2.3 * variants else 1
        count = dataset.sizes["scheme"]
        panels = row.panels(count, 2.4, max_columns=columns, sharex=True, sharey=True)
        _paths_and_walls(row, dataset)
        for i, axes in enumerate(panels):
            scheme = dataset.isel(scheme=i)
            name = short(scheme["scheme"].item(), 32) + when(scheme["capped"], "*")
            numbers = NUMBERS + when(is_constrained, f"\n{VIOLATIONS}")
            axes.set_title(f"{name}\n{numbers.format_map(scheme)}", fontsize=7)
        risk, episodes = dataset.attrs["risk"], dataset.attrs["episodes"]
        row.footnote(
            f"Each σ is set so that {risk:.1%} of episodes touch a wall (grey). The numbers are",
            f"estimates from {episodes:,} further episodes.",
            BOUND.format(dataset["touched_bound"].max()) if "touched_bound" in dataset else "",
            when(is_constrained, "Violations: the share of those that violate a constraint."),
            when(dataset["capped"].any(), "*No σ that was tried has that much risk."),
        )


def _paths_and_walls(row: Row, dataset: xr.Dataset) -> None:
    """The second output against the first, or a single output against time."""
    is_planar = dataset.sizes["tracked"] > 1
    up, nominal = int(is_planar), dataset["nominal"].values
    paths = nominal + dataset["paths"].values[..., : nominal.shape[1]]
    walls = nominal[:, up] + dataset["state_limits"].values[..., up].reshape(2, -1)
    heights = np.concatenate([paths[..., up].ravel(), walls[np.isfinite(walls)]])
    edges = heights.min() - 0.05 * np.ptp(heights), heights.max() + 0.05 * np.ptp(heights)
    x = nominal[:, 0] if is_planar else dataset["t"].values
    for axes, samples, style in zip(row.axes, paths, scheme_styles(dataset), strict=True):
        for wall, edge in zip(walls, edges, strict=True):
            axes.fill_between(x, wall.clip(*edges), edge, color="0.85", linewidth=0)
        points = samples[..., 0].T if is_planar else x, samples[..., up].T
        axes.plot(*points, color=style["color"], linewidth=0.5, alpha=0.8)
        axes.plot(x, nominal[:, up], "--", color="black", linewidth=0.8)
        axes.set_ylim(edges)
    names = [short(name) for name in dataset["state"].values[:2]]
    row.outer_labels(names[0] if is_planar else "step t", names[up])
