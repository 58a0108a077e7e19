"""Fig. 4: the expected cost over the sweep at both variances, and the effect of color on it."""

import json
from collections.abc import Mapping, Sequence

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from pinklqr.figures._grids import (
    Mark,
    draw_grid,
    risk_marks,
    round_levels,
    shared_scale,
)
from pinklqr.figures._labels import (
    UNTRUSTWORTHY,
    clipping_matters,
    noise_text,
    when,
)
from pinklqr.figures._page import Page, Row

IDENTITY = (
    "At unit variance, color matters to the LQR gain only through the last state s′ = s[T+1]. With "
    "P the Riccati solution, E[J] = E[s₀ᵀPs₀] + Σ E[εᵀ(R + HᵀPH)ε] − E[s′ᵀPs′]."
)


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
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
