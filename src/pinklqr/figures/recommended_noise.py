"""Coverage within the constraints against β, with the recommendation, white noise and OU noise."""

from collections.abc import Sequence
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import GREEN, GREY, beta_color
from pinklqr.figures._labels import covered, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import STAR, draw_over_beta, log_axis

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


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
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
