"""Figures of how noise moves the best constant gain, K*."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import NDArray

from pinklqr.figures._grids import Mark, draw_gain_shift, draw_grid, risk_marks
from pinklqr.figures._labels import (
    GAINS,
    UNTRUSTWORTHY,
    entry_names,
    legend_name,
    noise_text,
    short,
    unstable_optima,
    variance_text,
    when,
)
from pinklqr.figures._page import Page, Row
from pinklqr.figures._style import draw_samples, log_axis, scheme_styles

MOST_ENTRIES = 4  # a larger gain gets summaries, such as its distance from the limit
ARBITRARY = "From a start at zero every gain is best without noise, so K₀ is arbitrary."


def fig5_optimal_gain(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 5: how far noise moves the best constant gain."""
    for row, dataset in page.systems(datasets):
        converged, stable = dataset["converged"], dataset["stable"]
        risky, risk_note = risk_marks(dataset)
        marks = [Mark(~stable & converged, "o"), Mark(~converged, "X"), *risky]
        if (entries := dataset["noise_free_gain"].size) <= MOST_ENTRIES:
            panels = row.panels(entries, min_width=2.2)
            draw_gain_shift(panels, dataset, dataset["gain_shift"], "K* − K₀", marks)
        else:
            norm, saving, radius = row.panels(3, min_width=2.2)
            draw_grid(norm, dataset["shift_norm"], "‖K* − K₀‖, Frobenius norm", marks=marks)
            draw_grid(saving, 100 * dataset["saving"], "cost saved over K₀ (%)", marks=marks)
            draw_grid(radius, dataset["spectral_radius"], "spectral radius under K*", marks=marks)
        starts_at_zero = not (dataset["s0_mean"].any() or dataset["s0_cov"].any())
        failed = int((~converged).sum())
        row.footnote(
            noise_text(dataset),
            GAINS,
            when(starts_at_zero, ARBITRARY),
            risk_note,
            unstable_optima(dataset, "Circles", stable),
            when(failed, f"Crosses: {failed} of {converged.size} grid points did not converge."),
            when(not dataset["noise_free_converged"], "The search for K₀ did not converge."),
        )


class Panel(NamedTuple):
    title: str
    curves: NDArray[np.floating]  # (scheme, horizon)
    limits: NDArray[np.floating] | None = None  # (scheme,), in the steady state


def long_run_gain(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    # The gain and the horizon are on the axes, so the title keeps only the start.
    """What the best gain saves as the horizon grows, the gain, and its steady-state limit."""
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


def scheme_comparison(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Schemes at equal power: sample paths, cost, the shift of K*, and the mean path."""
    rows = page.rows(2 * len(datasets))
    for above, row, dataset in zip(rows[::2], rows[1::2], datasets, strict=True):
        above.introduce(dataset, len(datasets) > 1)
        colors = [style["color"] for style in scheme_styles(dataset)]
        _sample_paths(above, dataset, colors)
        cost, gain, path = row.panels(3, 0.7 + 0.19 * len(colors), min_width=2.0, sharey=True)
        exact, trusted = dataset["exact"].values, dataset["trustworthy"].values
        estimated = np.where(exact, "", " (estimate)")
        flags = np.where(dataset["converged"], np.where(dataset["stable"], "", " ○"), " ✕")
        _bars(cost, dataset["excess"].values, colors, estimated, "extra cost")
        _bars(gain, dataset["shift_norm"].values, colors, flags, "‖K* − K₀‖")
        # Rounding leaves a trace where the true shift is zero.
        shift = dataset["path_shift"].max("t", skipna=False).values.copy()
        shift[shift < 1e-12 * float(abs(dataset["noise_free_path"]).max())] = 0
        _bars(path, shift, colors, np.full(len(shift), ""), "largest shift of E[s]")
        cost.set_yticks(range(len(exact)), [short(name, 30) for name in dataset["scheme"].values])
        cost.invert_yaxis()
        row.footnote(
            f"Each scheme adds a mean square of {dataset.attrs['power']:g} to the action",
            "under this gain. K* is the best constant gain with σ then held fixed, and K₀ the best",
            "without noise.",
            unstable_optima(dataset, "○", dataset["stable"][exact]),
            when(not trusted.all(), f"A scheme without values cannot be scaled: {UNTRUSTWORTHY}"),
            when(" ✕" in flags[exact], "✕: did not converge."),
        )


def _sample_paths(row: Row, dataset: xr.Dataset, colors: Sequence[str]) -> None:
    for i, axes in enumerate(row.panels(len(colors), 1.5, min_width=1.6, sharex=True, sharey=True)):
        draw_samples(axes, dataset["added"].values[i, :, :, 0], colors[i], 1.3)
        name, sigma = short(dataset["scheme"].values[i], 28), dataset["sigma"].values[i]
        scale = "no value" if np.isnan(sigma) else f"σ = {sigma:.3g}"
        axes.set_title(f"{name}\n{scale}", fontsize=7)
    row.outer_labels("step t", f"ε on {short(dataset['action'].values[0], 12)}")


def _bars(
    axes: Axes, values: np.ndarray, colors: Sequence[str], suffixes: np.ndarray, label: str
) -> None:
    texts = [
        "no value" if np.isnan(value) else f"{value:.3g}{suffix}"
        for value, suffix in zip(values, suffixes, strict=True)
    ]
    bars = axes.barh(range(len(values)), np.nan_to_num(values), color=colors)
    axes.bar_label(bars, texts, padding=2, fontsize=7)
    axes.set(xlabel=label, xlim=(0, 1.4 * np.nan_to_num(values).max() or 1))
    axes.locator_params("x", nbins=4)
