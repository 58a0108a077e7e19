"""Fig. 4: the expected cost over the sweep, and beside it the same at unit variance."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from pinklqr.figures._grids import Mark, draw_grid, has_contours, past_limits, shared_scale
from pinklqr.figures._labels import UNTRUSTWORTHY, noise_text
from pinklqr.figures._style import footnote, system_rows

IDENTITY = (
    "At unit variance, color matters to the LQR gain only through the last state s′ = s[T+1]. With "
    "P the Riccati solution, E[J] = E[s₀ᵀPs₀] + Σ E[εᵀ(R + HᵀPH)ε] − E[s′ᵀPs′]."
)


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, 2.9)
    for row, dataset in rows:
        noise, panels = noise_text(dataset), {"": dataset["cost"]}
        if "cost_unit_variance" in dataset:
            noise = noise_text(dataset, with_variance=False)
            panels = {
                "generator's own variance": dataset["cost"],
                "unit variance": dataset["cost_unit_variance"],
            }
        scale = shared_scale(*panels.values())
        levels = scale.inverse(np.linspace(0.1, 0.9, 5)).tolist()
        label, marks, notes = "expected cost E[J]", [], []
        if "exact" in dataset:
            trusted, error = (
                dataset["trustworthy"],
                float(dataset["standard_error"].fillna(0).max()),
            )
            label = "cost (estimate where not exact)"
            marks = [Mark(~dataset["exact"] & trusted, "o"), Mark(~trusted, "X")]
            notes = (
                [f"Circles: estimated by sampling, with standard errors up to {error:.2g}."]
                if error
                else []
            )
            notes += [] if trusted.all() else [f"Crosses: no value, since {UNTRUSTWORTHY}"]
        risky, legend = past_limits(dataset)
        marks, notes, has_risk = marks + risky, [*notes, legend], "episode_risk" in dataset
        across = row.subplots(1, len(panels) + has_risk, squeeze=False)[0]
        if has_risk:
            *across, axes = across
            risk = 100 * dataset["episode_risk"].clip(min=dataset["clipped_share"])
            draw_grid(axes, risk, "early ends or clipped steps (%)", Normalize(0, 100))
            axes.set_title("risk of meeting a limit")
        for axes in across[1:]:
            axes.sharey(across[0])
        for axes, (title, cost) in zip(across, panels.items(), strict=True):
            draw_grid(axes, cost, label, scale, marks, axes is across[-1], levels)
            if "exact" in dataset and cost.squeeze().ndim == 1:
                x, bars = cost[cost.squeeze().dims[0]], dataset["standard_error"].squeeze()
                axes.errorbar(x, cost.squeeze(), bars, fmt="none", color="black", capsize=2)
            axes.set_title(title)
            axes.label_outer()
        if has_contours(dataset["cost"]):
            notes.append("White lines join equal costs.")
        footnote(row, noise, *notes)
    if all(_identity_applies(dataset) for dataset in datasets):
        footnote(figure, IDENTITY)
    return figure


def _identity_applies(dataset: xr.Dataset) -> bool:
    is_lqr = dataset.attrs["gain_source"] == "LQR gain" and dataset.attrs["discount"] == 1
    return bool(is_lqr and "Q_final" not in dataset and "cost_unit_variance" in dataset)
