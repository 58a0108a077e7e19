"""Training runs in the plane of K over the cost's contours, with the gains that they could mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pinklqr.figures._colors import BLUE, ORANGE
from pinklqr.figures._labels import entry_names, noise_text
from pinklqr.figures._page import Page
from pinklqr.figures._style import short

OVER_THE_LEAST = np.array([1.005, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 5])


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, found in page.systems(datasets):
        (axes,) = row.panels(1, 3.1, legend=True)
        entries, cost = found["entries"].values, found["cost"].values.T

        def points(gains: xr.DataArray, entries: Any = entries) -> Any:
            return gains.values.reshape(*gains.shape[:-2], -1)[..., entries].T

        x, y, levels = found["first"].values, found["second"].values, cost.min() * OVER_THE_LEAST
        lines = axes.contour(
            x, y, cost.clip(0, 2 * levels[-1]), levels, colors="0.6", linewidths=0.5
        )
        axes.clabel(lines, fmt="%.4g", fontsize=6)
        for name, color in zip(found["learner"].values, (BLUE, ORANGE, "0.15"), strict=True):
            drawn = axes.plot(
                *points(found["paths"].sel(learner=name)), color=color, lw=0.5, alpha=0.6
            )
            drawn[0].set_label(f"training: {name}")
        marks = [
            (found["start_gain"], "start", ".", "black"),
            (found["noise_free_gain"], "K₀, best without noise", "s", "white"),
            (found["gain"], "K*, best under noise", "*", "0.15"),
        ]
        for name, color in zip(found["baseline"].values, (BLUE, ORANGE), strict=True):
            if found["converged"].sel(baseline=name):
                marks.append(
                    (found["learned_gain"].sel(baseline=name), f"learned: {name}", "o", color)
                )
        for gain, label, marker, color in marks:
            size = 12 if marker == "*" else 6.5
            axes.plot(*points(gain), marker, color=color, mec="black", markersize=size, label=label)
        first, second = (f"gain on {short(entry_names(found)[entry])}" for entry in entries)
        axes.set(xlabel=first, ylabel=second, xlim=x[[0, -1]], ylim=y[[0, -1]])
        row.legend()
        row.footnote(
            noise_text(found),
            "Batches of {batch} episodes, step size {step_size:.2g}, λ = {gae_lambda:g}.".format(
                **found.attrs
            ),
            "Grey: the expected cost. The learned gains are predicted, not fitted to the runs.",
            "Other entries of K are held at K* for the contours." * (found["gain"].size > 2),
            f"{int(found['diverged'].sum())} runs diverged." * bool(found["diverged"].any()),
            "With some baseline, learning does not come to rest."
            * bool((~found["converged"]).any()),
        )
