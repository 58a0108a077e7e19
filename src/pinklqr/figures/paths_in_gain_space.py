"""Training runs in the plane of K over the cost's contours, with the optima and fixed points."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import BLUE, OLIVE, ORANGE
from pinklqr.figures._labels import counted, entry_names, learner_text, noise_text, short, when
from pinklqr.figures._page import Page

LEVELS = np.array([1.005, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 5])  # as multiples of the least cost
COLORS = {"state_critic": BLUE, "critic": OLIVE, "mean": ORANGE}
TRAINING = "Batches of {batch} episodes, step size {step_size:.2g}."


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        (axes,) = row.panels(1, 3.1, legend=True)
        x, y, cost = dataset["first"].values, dataset["second"].values, dataset["cost"].values.T
        levels = cost.min() * LEVELS
        capped = cost.clip(0, 2 * levels[-1])
        contours = axes.contour(x, y, capped, levels, colors="0.6", linewidths=0.5)
        axes.clabel(contours, fmt="%.4g", fontsize=6)
        _runs_and_gains(axes, dataset)
        first, second = (short(entry_names(dataset)[i]) for i in dataset["entries"].values)
        axes.set(xlabel=f"gain on {first}", xlim=x[[0, -1]])
        axes.set(ylabel=f"gain on {second}", ylim=y[[0, -1]])
        row.legend()
        diverged = int(dataset["diverged"].sum())
        row.footnote(
            noise_text(dataset),
            TRAINING.format(**dataset.attrs),
            *(learner_text(dataset.sel(baseline=name)) for name in dataset["baseline"].values),
            "Grey: the expected cost. The learned gains are predicted, not fitted to the runs.",
            when(dataset["gain"].size > 2, "Other entries of K are held at K* for the contours."),
            when(diverged, f"{counted(diverged, 'run')} diverged."),
            when(not dataset["converged"].all(), "Some baseline reaches no fixed point."),
        )


def _runs_and_gains(axes: Axes, dataset: xr.Dataset) -> None:
    def xy(gains: xr.DataArray) -> np.ndarray:
        return gains.values.reshape(*gains.shape[:-2], -1)[..., dataset["entries"].values].T

    def mark(gain: xr.DataArray, label: str, marker: str, color: str, size: float = 6.5) -> None:
        axes.plot(*xy(gain), marker, color=color, mec="black", markersize=size, label=label)

    colors = [COLORS[name] for name in dataset["baseline"].values]
    for name, color in zip(dataset["learner"].values, (*colors, "0.15"), strict=True):
        runs = axes.plot(*xy(dataset["paths"].sel(learner=name)), color=color, lw=0.5, alpha=0.6)
        runs[0].set_label(f"training: {name}")
    mark(dataset["start_gain"], "start", ".", "black")
    mark(dataset["noise_free_gain"], "K₀, best without noise", "s", "white")
    mark(dataset["gain"], "K*, best under noise", "*", "0.15", size=12)
    for name, color in zip(dataset["baseline"].values, colors, strict=True):
        if dataset["converged"].sel(baseline=name):
            label = f"learned: {name.replace('_', ' ')}"
            mark(dataset["learned_gain"].sel(baseline=name), label, "o", color)
