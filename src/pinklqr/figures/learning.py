"""Figures of what is learned under a noise, and how fast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr._numerics.display import counted
from pinklqr.figures._grids import Mark, draw_gain_shift, draw_grid, risk_marks
from pinklqr.figures._labels import GAINS, entry_names, learner_text, noise_text, short, swept, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import (
    BLUE,
    GREEN,
    GREY,
    OLIVE,
    ORANGE,
    line_style,
    log_axis,
    noise_color,
)

MOST_ENTRIES = 2  # a larger gain gets its norm
UNSTABLE = "Circles: the fixed point is not locally stable, or its closed loop is not stable."


def learned_gain_shift(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The counterpart of Fig. 5: how far noise moves the fixed point of learning."""
    for row, dataset in page.systems(datasets):
        converged, entries = dataset["converged"], dataset["noise_free_gain"].size
        unstable = converged & ~(dataset["stable"] & dataset["attracts"])
        risky, risk_note = risk_marks(dataset)
        marks = [Mark(unstable, "o"), Mark(~converged, "X"), *risky]
        *panels, regret = row.panels(1 + (entries if entries <= MOST_ENTRIES else 1), min_width=2.2)
        if entries <= MOST_ENTRIES:
            shift = dataset["gain_shift"].where(converged)
            draw_gain_shift(panels, dataset, shift, "learned gain − K₀", marks)
        else:
            norm = dataset["shift_norm"].where(converged)
            draw_grid(panels[0], norm, "‖learned gain − K₀‖", marks=marks)
        percent = 100 * dataset["regret"].where(converged)
        draw_grid(regret, percent, "cost over K*'s (%)", marks=marks)
        row.footnote(
            noise_text(dataset),
            learner_text(dataset),
            GAINS,
            risk_note,
            when(unstable.any(), UNSTABLE),
            when(not converged.all(), "Crosses: learning reaches no fixed point."),
        )


LEVELS = np.array([1.005, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 5])  # as multiples of the least cost
COLORS = {"state_critic": BLUE, "critic": OLIVE, "mean": ORANGE}
TRAINING = "Batches of {batch} episodes, step size {step_size:.2g}."


def paths_in_gain_space(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Training runs in the plane of K over the cost's contours, with optima and fixed points."""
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


CENSORED = (
    "The numbers on top count the runs that never got there; past {:,} episodes a mark is drawn at "
    "that height."
)
COUNT_SIZE = 6  # points


def episodes_to_learn(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The episodes that learning takes, over β and the batch size, beside each noise's coverage."""
    for row, dataset in page.systems(datasets):
        *panels, coverage = row.panels(3, min_width=1.5, legend=True, sharex=True)
        x, most = dataset[swept(dataset)[0]], dataset.attrs["most_episodes"]
        panels[1].sharey(panels[0])
        criteria = dataset["footing"].values  # what the noises are matched in
        for axes, criterion, dashes in zip(panels, criteria, ("-", "--"), strict=True):
            matched, title = dataset.sel(footing=criterion), criterion.replace("sigma", "σ")
            for i in range(batches := dataset.sizes["batch"]):
                _medians(axes, x.values, matched.isel(batch=i), most, line_style(i))
                _counts(axes, x.values, matched["never"].isel(batch=i).values, i)
            axes.set_title(title, pad=6 + COUNT_SIZE * batches * bool(dataset["never"].any()))
            curve = dataset["coverage"].sel(footing=criterion)
            coverage.plot(x, curve, dashes, color="0.4", label=title)
        for axes in panels:
            log_axis(axes, "y")
        for axes in panels[:: row.columns]:
            axes.set_ylabel("episodes to come within 5%")
        coverage.set_title("coverage of the states")
        coverage.legend()
        row.legend()
        for axes in (*panels, coverage):
            axes.set_xlabel(x.attrs["long_name"])
        runs, at_edge = dataset.sizes["run"], dataset["step_at_edge"].any()
        row.footnote(
            noise_text(dataset),
            learner_text(dataset),
            f"Medians of {runs} runs with 95% intervals, each at its own best step size.",
            when(dataset["never"].any(), CENSORED.format(most)),
            when(at_edge, "Some best step size is at the edge of those tried."),
        )


def _medians(axes: Axes, x: np.ndarray, line: xr.Dataset, most: int, style: dict[str, Any]) -> None:
    low, median, high = (line[name].values.clip(max=most) for name in ("low", "median", "high"))
    label = f"batch of {line['batch'].item()}"
    axes.errorbar(x, median, [median - low, high - median], capsize=2, label=label, **style)


def _counts(axes: Axes, x: np.ndarray, never: np.ndarray, row: int) -> None:
    """Above the panel, with a row for each batch size."""
    place = axes.get_xaxis_transform(), "offset points"
    keys: dict[str, Any] = {"color": line_style(row)["color"], "ha": "center", "size": COUNT_SIZE}
    for position, count in zip(x[never > 0], never[never > 0], strict=True):
        axes.annotate(f"{count}", (position, 1), (0, 1 + COUNT_SIZE * row), *place, **keys)


SAC = "In SAC, the given noise colors the policy's sample, white is that sample, and others add."
RIVALS = {
    "white, σ = 0.1": (GREY, ":"),
    "pink, σ = 0.3": (BLUE, "--"),
    "white": (GREY, "--"),
    "OU": (GREEN, "-."),
}


def learning_curves(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The return during training from scratch, under the noise and its rivals."""
    for row, dataset in page.systems(datasets):
        algorithms, x = dataset["algorithm"].values, dataset["timestep"].values / 1000
        panels = row.panels(len(algorithms), 2.1, legend=True, sharey=True)
        for axes, algorithm in zip(panels, algorithms, strict=True):
            for name in dataset["exploration"].values:
                color, dashes = RIVALS.get(name, (noise_color(dataset), "-"))
                mean, low, high = dataset["curve"].sel(algorithm=algorithm, exploration=name).values
                axes.plot(x, mean, dashes, color=color, label=name)
                axes.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
            axes.set_title(algorithm)
        row.outer_labels("steps (thousands)", "return without noise")
        row.legend()
        row.footnote(
            f"Given: {noise_text(dataset)} A rival without a σ has the same on average.",
            when("SAC" in algorithms, SAC),
            f"Means of {counted(dataset.sizes['run'], 'run')}, with 95% bootstrap intervals.",
        )
