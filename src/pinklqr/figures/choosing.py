"""Figures of which noise covers most."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from pinklqr.figures._labels import covered, legend_name, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import (
    GREEN,
    GREY,
    ORANGE,
    SEQUENTIAL,
    STAR,
    beta_color,
    draw_over_beta,
    draw_spectral_lines,
    frequency_axis,
    line_style,
    log_axis,
    scheme_styles,
)

PANELS = {
    "states, noise-driven": {"part": "noise", "space": "states"},
    "with actions, noise-driven": {"part": "noise", "space": "states_and_actions"},
    "states, whole": {"part": "whole", "space": "states"},
}


def coverage_per_cost(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Coverage against the extra cost paid, one curve per scheme."""
    for row, dataset in page.systems(datasets):
        noise_free = float(dataset["noise_free"])
        extra = 100 * dataset["excess"] / noise_free if noise_free else dataset["excess"]
        panels = row.panels(len(PANELS), 2.1, min_width=1.5, legend=True)
        for axes, (title, measure) in zip(panels, PANELS.items(), strict=True):
            shown = dataset.sel(measure)
            for i, style in enumerate(scheme_styles(dataset)):
                label = legend_name(dataset["scheme"].values[i])
                axes.plot(extra, shown["coverage"][i], label=label, **style)
            if shown["singular"].all():
                axes.text(0.5, 0.5, "singular:\nno value", ha="center", transform=axes.transAxes)
                axes.set(yticks=[], xlim=(float(extra[0]), float(extra[-1])))
            axes.set_title(title)
            log_axis(axes, "x")
        row.outer_labels("extra cost (%)" if noise_free else "extra cost", "coverage")
        row.legend()
        row.footnote(
            "Coverage is the log-determinant of the time-averaged covariance.",
            when(noise_free, "Extra cost is a share of the noise-free cost."),
            when(dataset["singular"].any(), "Where the covariance is singular, there is no value."),
        )


OUTCOMES = {
    "interior": "",
    "edge": "The best β lies on the edge of the range searched.",
    "tie": "All β in the range are tied.",
}
CONSTRAINTS = {"early ends": "termination", "real episodes": "validation rollouts"}  # by `binds`
CHOICES = [("best", "best", "*", 12), ("sufficient", "90% of the benefit", "o", 5)]
VALIDATION = (
    "At {trial_share:.0%} of that σ, {trial_failed} of {trial_episodes} validation rollouts failed."
)


def recommended_noise(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Coverage within the constraints against β, with the recommendation, white and OU noise."""
    for row, dataset in page.systems(datasets):
        has_lengths = dataset.sizes.get("length", 0) > 1
        panels = row.panels(1 + has_lengths, 2.1, legend=True)
        _coverage(panels[0], dataset)
        if has_lengths:
            _beta_by_length(panels[1], dataset)
        row.legend()
        row.footnote(
            _constraints(dataset),
            dataset.attrs.get("no_sigma", ""),
            VALIDATION.format(**dataset.attrs) if "trial_share" in dataset.attrs else "",
            OUTCOMES[dataset.attrs["outcome"]],
            dataset.attrs["caveat"],
        )


def _coverage(axes: Axes, dataset: xr.Dataset) -> None:
    betas, curve, coverage = dataset["beta"], dataset["curve"], dataset["coverage"]
    draw_over_beta(axes, betas, curve)
    if (violates := ~dataset.get("curve_allowed", curve.notnull())).any():
        axes.plot(betas[violates], curve[violates], "k+", label="violates a constraint")
    axes.axhline(float(coverage.sel(scheme="white")), color=GREY, linestyle="--", label="white")
    axes.axhline(float(coverage.sel(scheme="ou")), color=GREEN, linestyle=":", label="OU")
    for scheme, name, marker, size in CHOICES:
        beta, sigma = float(dataset[f"{scheme}_beta"]), float(dataset["sigma"].sel(scheme=scheme))
        style: Any = STAR | {"color": beta_color(beta), "markersize": size}
        label = f"{name}: β = {beta:g}" + when("missing" not in dataset.attrs, f", σ = {sigma:.3g}")
        axes.plot(beta, coverage.sel(scheme=scheme), marker, label=label, **style)
    axes.set(xlabel="noise color β", ylabel=f"coverage of {covered(dataset)}")


def _beta_by_length(axes: Axes, dataset: xr.Dataset) -> None:
    axes.plot(dataset["length"], dataset["beta_by_length"], "o-", color="black", clip_on=False)
    axes.set(xlabel="samples in the buffer", ylabel="best β", ylim=dataset["beta"].values[[0, -1]])
    log_axis(axes, "x")


def _constraints(dataset: xr.Dataset) -> str:
    """The footnote on what limits σ."""
    kept = []
    if "budget" in dataset:
        costs = float(dataset["budget"]), float(dataset["noise_free"])
        kept.append("adds at most {:.4g} to a noise-free cost of {:.4g}".format(*costs))
    if "risk" in dataset.attrs:
        kept.append(f"keeps to {100 * dataset.attrs['risk']:.3g}% of failures and of clipped steps")
    conditions = ", and ".join(kept)
    binds = str(dataset["binds"].values[0]) if "binds" in dataset else "budget"
    if binds == "sigma":
        allowed = when(kept, f" A noise is allowed if it {conditions}.")
        return f"All noises have the same σ.{allowed}"
    active = CONSTRAINTS.get(binds, binds)
    return f"Each noise has the largest σ that {conditions}. Active constraint: {active}."


MOST_NAMED = 8  # actions in a legend


def best_power(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The best spectrum's lines, and the efficiency of each color against it."""
    for row, dataset in page.systems(datasets):
        spectrum, efficiency = row.panels(2, 2.1, min_width=2.5, width_ratios=[3, 2])
        frequency, power = dataset["frequency"].values, dataset["power"].values
        for j, action in enumerate(dataset["action"].values):
            shares, style = 100 * power[:, j] / power.sum(), line_style(j + 1)
            draw_spectral_lines(spectrum, frequency, shares, label=legend_name(action), **style)
        frequency_axis(spectrum, frequency)
        spectrum.set(ylabel="share of the variance (%)", ylim=(0, None), title="the best spectrum")
        if 1 < dataset.sizes["action"] <= MOST_NAMED:
            spectrum.legend()

        draw_over_beta(efficiency, dataset["beta"], 100 * dataset["curve"])
        ou = 100 * float(dataset["efficiency"].sel(scheme="ou"))
        efficiency.axhline(ou, color=GREEN, linestyle=":", label="OU")
        efficiency.set(xlabel="noise color β", ylabel="efficiency (%)", title="other noises")
        efficiency.set_ylim(0, 1.03 * max(100, ou))
        efficiency.legend()
        row.footnote(
            f"D-optimal for the {covered(dataset)}: no spectrum's coverage is higher by 0.0001.",
            "Efficiency is the share of a noise's cost that the best spectrum needs for the same",
            "coverage.",
        )


def efficiency_over_beta(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Efficiency over β, one curve per system, with the worst case on top."""
    (dataset,), (row,) = datasets, page.rows(1)
    efficiency, spectrum = row.panels(2, 2.4, legend=True, max_columns=1, height_ratios=[5, 2])
    _efficiencies(efficiency, dataset)
    row.legend()

    frequency, shares = dataset["frequency"].values, 100 * dataset["power"].values
    draw_spectral_lines(spectrum, frequency, shares, color=ORANGE, marker="o")
    frequency_axis(spectrum, frequency)
    spectrum.set(ylabel="variance (%)", ylim=(0, None), title="the best free spectrum")

    unstable = ", ".join(dataset["system"].values[dataset["loop"].values != "stable"])
    alert = when(unstable, f"The closed loop is not stable for {unstable}")
    row.title(f"One noise for all systems, covering {covered(dataset)}", alert, always=[alert])
    row.footnote(
        "Efficiency is the share of a noise's cost that a system's own best spectrum needs for the",
        "same coverage. The legend gives each system's own best β.",
    )


def _efficiencies(axes: Axes, dataset: xr.Dataset) -> None:
    betas = dataset["beta"]
    shades = colormaps[SEQUENTIAL](np.linspace(0, 0.9, dataset.sizes["system"]))
    for i, name in enumerate(dataset["system"].values):
        label = f"{legend_name(name)}: β = {dataset['own_beta'].values[i]:.2f}"
        axes.plot(betas, 100 * dataset["curves"][i], color=shades[i], linewidth=0.9, label=label)
    axes.plot(betas, 100 * dataset["worst"], color="black", linewidth=2.4, label="worst case")
    beta, colored = float(dataset["best_beta"].min()), float(dataset["efficiency"].min())
    label = f"best: β = {beta:.2f}, {colored:.0%}"
    axes.plot(beta, 100 * colored, "*", color=beta_color(beta), label=label, **STAR)
    free = float(dataset["spectrum_efficiency"].min())
    axes.axhline(100 * free, color=ORANGE, linestyle="--", label=f"free spectrum: {free:.0%}")
    axes.set(xlabel="noise color β", ylabel="efficiency (%)", ylim=(0, None))
