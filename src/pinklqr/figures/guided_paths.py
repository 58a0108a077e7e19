"""Paths between the walls, with and without guidance, at equal risk of touching them."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._page import Page
from pinklqr.figures._style import short

NUMBERS = "coverage {coverage:.1f}, cost {cost:.3g}, touches {touched:.1%}"
BOUND = "At 99.9% confidence, no scheme touches in more than {:.1%}."
BREAKS = "breaks: command {commanded_breaks:.1%}, plant {plant_breaks:.1%}"


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, found in page.systems(datasets):
        variants, up = int(found.attrs["variants"]), min(found.sizes["tracked"], 2) - 1
        constrained, across = variants == 3, variants if page.width >= 2.3 * variants else 1
        panels = row.panels(found.sizes["scheme"], 2.4, across=across, sharex=True, sharey=True)
        nominal = found["nominal"].values
        paths = nominal + found["paths"].values[..., : nominal.shape[1]]
        walls = nominal[:, up] + found["state_limits"].values[..., up].reshape(2, -1)
        shown = np.concatenate([paths[..., up].ravel(), walls[np.isfinite(walls)]])
        edges = shown.min() - 0.05 * np.ptp(shown), shown.max() + 0.05 * np.ptp(shown)
        x = nominal[:, 0] if up else found["t"].values  # a single output is drawn over time
        for i, (axes, style) in enumerate(zip(panels, scheme_styles(found), strict=True)):
            for wall, edge in zip(walls, edges, strict=True):
                axes.fill_between(x, wall.clip(*edges), edge, color="0.85", linewidth=0)
            points = paths[i, ..., 0].T if up else x, paths[i, ..., up].T
            axes.plot(*points, color=style["color"], linewidth=0.5, alpha=0.8)
            axes.plot(x, nominal[:, up], "--", color="black", linewidth=0.8)
            one = found.isel(scheme=i)
            name = f"{short(one['scheme'].item(), 32)}{'*' * bool(one['capped'])}"
            lines = [name, NUMBERS.format_map(one), *[BREAKS.format_map(one)] * constrained]
            axes.set_title("\n".join(lines), fontsize=7)
            axes.set_ylim(edges)
        names = [short(name) for name in found["state"].values[:2]]
        row.outer_labels(names[0] if up else "step t", names[up])
        row.footnote(
            f"Each σ is set so that {found.attrs['risk']:.1%} of episodes touch a wall (grey). The",
            f"numbers are ESTIMATES from {found.attrs['episodes']:,} further episodes.",
            BOUND.format(found["touched_bound"].max()) if "touched_bound" in found else "",
            "Breaks: the share of those with a point outside the constraints." * constrained,
            "*No σ that was tried has that much risk." * bool(found["capped"].any()),
        )
