"""Coverage within the budget against β, with the recommendation and its rivals."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure

from pinklqr.figures._style import BLUE, GREEN, ORANGE, RED, footnote, system_rows

OUTCOMES = {
    "interior": "",
    "edge": "The best β lies on the edge of the range searched.",
    "tie": "All β in the range are tied.",
}


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, 2.7)
    for row, found in rows:
        axes = row.subplots()
        coverage, sigma = found["coverage"], found["sigma"]
        axes.plot(found["beta"], found["curve"], color=BLUE, label="colored noise")
        for name, label, color, dashes in (
            ("white", "white", ORANGE, "--"),
            ("ou", "OU", GREEN, ":"),
        ):
            axes.axhline(
                float(coverage.sel(scheme=name)), color=color, linestyle=dashes, label=label
            )
        for name, label, marker in (
            ("best", "best", "*"),
            ("sufficient", "90% of the benefit", "o"),
        ):
            beta = float(found[f"{name}_beta"])
            text = f"{label}: β = {beta:g}, σ = {float(sigma.sel(scheme=name)):.3g}"
            size = 10 if name == "best" else 5
            axes.plot(
                beta, coverage.sel(scheme=name), marker, color=RED, markersize=size, label=text
            )
        axes.set(
            xlabel="noise color β", ylabel=f"coverage of {found.attrs['of'].replace('_', ' ')}"
        )
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        footnote(
            row,
            f"Each noise has the σ that adds {float(found['budget']):.4g} to a noise-free cost of",
            f"{float(found['noise_free']):.4g}.",
            OUTCOMES[found.attrs["outcome"]],
            found.attrs["caveat"],
        )
    return figure
