"""Figures of what a noise costs under one gain."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from pinklqr.figures._grids import (
    Mark,
    centred_scale,
    draw_grid,
    risk_marks,
    round_levels,
    shared_scale,
)
from pinklqr.figures._labels import (
    UNTRUSTWORTHY,
    clipping_matters,
    legend_name,
    noise_text,
    short,
    variance_text,
    when,
)
from pinklqr.figures._page import Page, Row
from pinklqr.figures._style import BLUE, NAVY, ORANGE, log_axis, noise_color, scheme_styles

IDENTITY = (
    "At unit variance, color matters to the LQR gain only through the last state s′ = s[T+1]. With "
    "P the Riccati solution, E[J] = E[s₀ᵀPs₀] + Σ E[εᵀ(R + HᵀPH)ε] − E[s′ᵀPs′]."
)


def fig4_expected_cost(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 4: the expected cost over the sweep at both variances, and the effect of color on it."""
    for row, dataset in page.systems(datasets):
        costs = {"": dataset["cost"]}
        if "cost_unit_variance" in dataset:
            rescaled = dataset["cost_unit_variance"]
            costs = {"generator's own variance": dataset["cost"], "unit variance": rescaled}
        scale, sigma = shared_scale(*costs.values()), _largest_sigma(dataset)
        has_risk, is_clipped = "episode_risk" in dataset, clipping_matters(dataset)
        count = len(costs) + bool(sigma) + is_clipped + has_risk
        panels = row.panels(count, 2.4, min_width=2.0, max_columns=2 if count == 4 else 3)
        others = iter(panels[len(costs) :])

        notes = _costs(row, dataset, costs, scale)
        if sigma:
            _excess_over_beta(next(others), dataset, costs, sigma)
        if is_clipped:
            notes.append(_clipped_cost(next(others), dataset, scale))
        if has_risk:
            notes.append(_risk(next(others), dataset))
        identity = dataset is datasets[-1] and all(map(_identity_applies, datasets))
        noise = noise_text(dataset, with_variance=len(costs) == 1)
        row.footnote(noise, *notes, when(identity, IDENTITY))


def _costs(
    row: Row, dataset: xr.Dataset, costs: Mapping[str, xr.DataArray], scale: Normalize
) -> list[str]:
    """The row's first panels, which share their scale. It returns their footnotes."""
    label, (marks, risk_note), notes = "expected cost E[J]", risk_marks(dataset), []
    if "exact" in dataset:
        label, trusted = "cost (estimate where not exact)", dataset["trustworthy"]
        marks = [Mark(~dataset["exact"] & trusted, "o"), Mark(~trusted, "X"), *marks]
        error = float(dataset["standard_error"].fillna(0).max())
        notes = [
            when(error, f"Circles: estimated by sampling, with standard errors up to {error:.2g}."),
            when(not trusted.all(), f"Crosses: no value, since {UNTRUSTWORTHY}"),
        ]
    panels = row.axes[: len(costs)]
    for axes, (title, cost) in zip(panels, costs.items(), strict=True):
        has_bar = axes is panels[-1] or row.columns == 1
        draw_grid(axes, cost, label, scale, marks, has_bar, round_levels(scale))
        if "exact" in dataset and cost.squeeze().ndim == 1:
            x, bars = cost[cost.squeeze().dims[0]], dataset["standard_error"].squeeze()
            axes.errorbar(x, cost.squeeze(), bars, fmt="none", color="black", capsize=2)
        axes.set_title(title)
    for axes in panels[1:]:
        axes.sharey(panels[0])
        if row.columns > 1:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    return [*notes, risk_note]


def _risk(axes: Axes, dataset: xr.Dataset) -> str:
    """The larger of the probability of failure and the share of clipped steps, and its footnote."""
    risk = 100 * dataset["episode_risk"].clip(min=dataset["clipped_share"])
    scale, sampled = Normalize(0, max(float(risk.max()), 1)), ~dataset["risk_exact"]
    draw_grid(axes, risk, "failures or clipped steps (%)", scale, [Mark(sampled, ".")])
    axes.set_title("risk of constraint violation")
    return when(sampled.any(), "Dots: the risk is a sampled upper bound.")


def _clipped_cost(axes: Axes, dataset: xr.Dataset, exact: Normalize) -> str:
    """The cost with clipping, which is the exact cost where that is rare, and its footnote."""
    cost = dataset["clipped_cost"].where(dataset["risk_episodes"] > 0, dataset["cost"])
    scale = shared_scale(cost, xr.DataArray([exact.vmin, exact.vmax]))
    draw_grid(axes, cost, "cost (estimate)", scale, contours=round_levels(exact))
    axes.set_title("with clipping")
    blank = when(cost.isnull().any(), ", and is blank where nearly all do")
    return f"The cost with clipping is that of the episodes that do not fail{blank}."


def _largest_sigma(dataset: xr.Dataset) -> float:
    """The σ at which to plot the excess over β. Zero unless β is swept and the excess is ∝ σ²."""
    noise = json.loads(dataset.attrs["noise"])
    sigma = dataset["sigma"].max().item() if "sigma" in dataset.coords else noise["sigma"]
    over_beta = set(dataset["cost"].squeeze().dims) - {"sigma"} == {"beta"}
    return sigma if over_beta and isinstance(sigma, float) and "exact" not in dataset else 0.0


def _excess_over_beta(
    axes: Axes, dataset: xr.Dataset, costs: Mapping[str, xr.DataArray], sigma: float
) -> None:
    for (title, cost), dashes in zip(costs.items(), ("-", "--"), strict=False):
        excess = (cost.sel(sigma=sigma) if "sigma" in cost.dims else cost) - dataset["noise_free"]
        label = title.removeprefix("generator's ")
        axes.plot(dataset["beta"], excess.squeeze() / sigma**2, dashes, color="black", label=label)
    axes.set(xlabel="noise color β", ylabel="excess cost / σ²", title="effect of color")
    if len(costs) > 1:
        axes.legend()


def _identity_applies(dataset: xr.Dataset) -> bool:
    is_lqr = dataset.attrs["gain_source"] == "LQR gain" and dataset.attrs["discount"] == 1
    return bool(is_lqr and "Q_final" not in dataset and "cost_unit_variance" in dataset)


SMALLEST_SHOWN = 1e-10  # relative to the largest cost


def fig6_cost_split(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 6: the cost per step, split into its terms."""
    for row, split in page.systems(datasets):
        whole, noise = panels = row.panels(2, 2.6, min_width=2.6)
        for axes in panels:
            axes.set(xlabel="step t", ylabel="expected cost per step")
        if not split["trustworthy"]:
            whole.plot(split["t"], split["noise_free"], color="black")
            whole.set_title("without noise")
            text = "what the noise adds:\nno value"
            noise.text(0.5, 0.5, text, ha="center", va="center", transform=noise.transAxes)
            noise.set_axis_off()
            row.footnote(noise_text(split), f"There is no estimate, since {UNTRUSTWORTHY}")
            continue
        estimated = when(not split["exact"], " (estimate)")
        _whole_cost(whole, split, estimated)
        _excess(noise, split, estimated)
        columns = 4 if page.width >= 3.3 * row.columns else 2
        for axes in panels:
            axes.legend(
                loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns, columnspacing=0.8
            )
        row.footnote(noise_text(split), *_shares(split))


def _whole_cost(axes: Axes, split: xr.Dataset, estimated: str) -> None:
    t, total = split["t"], split["per_step"]
    axes.plot(t, total, color="0.82", linewidth=3.5, label=f"total{estimated}")
    axes.plot(t, split["noise_free"], color="black", label="noise-free")
    axes.plot(t, split["excess"], "--", color=noise_color(split), label="added by noise")
    top, lowest = float(total.max()), float(total.min())
    if top > 100 * lowest > 0:
        axes.set_ylim(max(lowest / 30, top * SMALLEST_SHOWN), 2 * top)
        log_axis(axes, "y")
    axes.set_title("the whole cost")


def _excess(axes: Axes, split: xr.Dataset, estimated: str) -> None:
    t, color = split["t"], noise_color(split)
    axes.axhline(0, color="0.6", linewidth=0.5)
    axes.plot(t, split["excess"], "--", color=color, label=f"added by noise{estimated}")
    if "direct" in split:
        axes.plot(t, split["direct"], color=ORANGE, label="direct")
        axes.plot(t, split["propagated"], "-.", color=BLUE, label="propagated")
        axes.plot(t, split["cross"], ":", color=NAVY, label="cross")
    axes.set_title("what the noise adds")


def _shares(split: xr.Dataset) -> list[str]:
    notes = ["The last step includes the final cost."] if "Q_final" in split else []
    if not split["exact"]:
        notes.append(f"Estimated total: {split['cost']:.5g} ± {split['standard_error']:.2g}.")
    if "noise_free_share" in split:
        notes.append(f"The noise-free share is {split['noise_free_share']:.2%} of the whole cost.")
    if "noise_free_share_without_direct" in split:
        share = split["noise_free_share_without_direct"]
        notes.append(f"Without the direct term, as the paper counts, it is {share:.2%}.")
    return notes


def sampled_costs(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The mean cost of simulated episodes, and how far it lies from the exact one."""
    for row, dataset in page.systems(datasets):
        panels = row.panels(1 + ("cost" in dataset), min_width=2.2)
        draw_grid(panels[0], dataset["sample_mean"], "sample mean of the cost")
        if "cost" in dataset:
            error = dataset["standard_error"].clip(min=1e-9 * abs(dataset["cost"]))
            z_score = (dataset["sample_mean"] - dataset["cost"]) / error
            draw_grid(panels[1], z_score, "standard errors from exact", centred_scale(z_score))
        row.footnote(noise_text(dataset), f"{dataset.attrs['episodes']:,} episodes per grid point.")


def cost_spread(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The distribution of one episode's cost, and the episodes needed to tell schemes apart."""
    for row, dataset in page.systems(datasets):
        height = 2.1 + 0.08 * dataset.sizes["scheme"]
        axes, table = row.panels(2, height, min_width=1.8, legend=True, width_ratios=[3, 2])
        top = float(dataset["density"].max())
        for i, style in enumerate(scheme_styles(dataset)):
            scheme, mean, std = (dataset[k].values[i] for k in ("scheme", "cost", "cost_std"))
            axes.stairs(dataset["density"].values[i], dataset["edges"].values, color=style["color"])
            label = f"{legend_name(scheme)}: {mean:.4g} ± {std:.3g}"
            axes.errorbar(mean, top * (1.08 + 0.07 * i), xerr=std, capsize=2, label=label, **style)
        axes.set(xlabel="cost J of one episode", ylabel="probability density")
        row.legend()
        _episodes_needed(table, dataset)
        misses_draws = not dataset["trustworthy"].all()
        row.footnote(
            f"Histograms of {dataset.attrs['episodes']:,} episodes.",
            "Above them: the exact mean ± standard deviation. The test is two-sided,",
            "at {confidence:.4g} confidence and {power:.4g} power.".format(**dataset.attrs),
            variance_text(dataset),
            when(misses_draws, "Rare unstable draws are missing from a histogram."),
        )


def _episodes_needed(axes: Axes, dataset: xr.Dataset) -> None:
    """A triangular table, with a number for each pair of schemes."""
    names = [short(name, 14) for name in dataset["scheme"].values]
    size = 8 if len(names) < 6 else 4.5
    for (i, j), needed in np.ndenumerate(dataset["episodes_needed"].values):
        if j < i:
            text = f"{needed:,.0f}" if needed < 1e6 else f"{needed:.1e}".replace("inf", "∞")
            axes.text(j, i, text, ha="center", va="center", fontsize=size)
    last = max(len(names) - 1, 1)
    axes.set(xlim=(-0.5, last - 0.5), ylim=(last + 0.5, 0.5))
    axes.set_title("episodes of each\nto tell them apart")
    axes.set_xticks(range(len(names) - 1), names[:-1], rotation=0 if len(names) < 4 else 60)
    axes.set_yticks(range(1, len(names)), names[1:])
