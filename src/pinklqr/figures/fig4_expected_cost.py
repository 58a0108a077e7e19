"""Fig. 4: the expected cost over the sweep at both variances, and what color does to it."""

import json
from collections.abc import Mapping, Sequence

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from pinklqr.figures._grids import Mark, draw_grid, past_limits, round_levels, shared_scale
from pinklqr.figures._labels import UNTRUSTWORTHY, clipping_matters, is_sampled, noise_text
from pinklqr.figures._page import Page

IDENTITY = (
    "At unit variance, color matters to the LQR gain only through the last state s′ = s[T+1]. With "
    "P the Riccati solution, E[J] = E[s₀ᵀPs₀] + Σ E[εᵀ(R + HᵀPH)ε] − E[s′ᵀPs′]."
)


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        noise, panels = noise_text(dataset), {"": dataset["cost"]}
        if "cost_unit_variance" in dataset:
            noise = noise_text(dataset, with_variance=False)
            panels = {
                "generator's own variance": dataset["cost"],
                "unit variance": dataset["cost_unit_variance"],
            }
        scale = shared_scale(*panels.values())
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
        sigma = _largest_sigma(dataset)
        count = len(panels) + bool(sigma) + has_risk + clipping_matters(dataset)
        across = row.panels(count, 2.4, least=2.0, across=2 if count == 4 else 3)[:]
        if has_risk:
            notes += _risk(across.pop(), dataset)
        if clipping_matters(dataset):
            notes += _clipped_cost(across.pop(), dataset, scale)
        if sigma:
            _excess_over_beta(across.pop(), dataset, panels, sigma)
        for axes, (title, cost) in zip(across, panels.items(), strict=True):
            has_bar = axes is across[-1] or row.columns == 1
            draw_grid(axes, cost, label, scale, marks, has_bar, round_levels(scale))
            if "exact" in dataset and cost.squeeze().ndim == 1:
                x, bars = cost[cost.squeeze().dims[0]], dataset["standard_error"].squeeze()
                axes.errorbar(x, cost.squeeze(), bars, fmt="none", color="black", capsize=2)
            axes.set_title(title)
        for axes in across[1:]:
            axes.sharey(across[0])
            if row.columns > 1:
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)
        identity = dataset is datasets[-1] and all(map(_identity_applies, datasets))
        row.footnote(noise, *notes, IDENTITY * identity)


def _risk(axes: Axes, dataset: xr.Dataset) -> list[str]:
    risk = 100 * dataset["episode_risk"].clip(min=dataset["clipped_share"])
    scale, sampled = Normalize(0, max(float(risk.max()), 1)), Mark(~dataset["risk_exact"], ".")
    draw_grid(axes, risk, "failures or clipped steps (%)", scale, [sampled])
    axes.set_title("risk of meeting a limit")
    return ["Dots: the risk is a sampled upper bound."] * is_sampled(dataset)


def _clipped_cost(axes: Axes, dataset: xr.Dataset, exact: Normalize) -> list[str]:
    """Where clipping is too rare to be sampled, it is the exact cost."""
    cost = dataset["clipped_cost"].where(dataset["risk_episodes"] > 0, dataset["cost"])
    scale = shared_scale(cost, xr.DataArray([exact.vmin, exact.vmax]))
    draw_grid(axes, cost, "cost (estimate)", scale, contours=round_levels(exact))
    axes.set_title("with clipping")
    blank = ", and is blank where nearly all do" * bool(cost.isnull().any())
    return [f"The cost with clipping is that of the episodes that do not fail{blank}."]


def _largest_sigma(dataset: xr.Dataset) -> float:
    """Zero unless β is swept, and the excess is ∝ σ² so that one σ tells it for all."""
    noise = json.loads(dataset.attrs["noise"])
    sigma = dataset["sigma"].max().item() if "sigma" in dataset.coords else noise["sigma"]
    over_beta = set(dataset["cost"].squeeze().dims) - {"sigma"} == {"beta"}
    return sigma if over_beta and isinstance(sigma, float) and "exact" not in dataset else 0.0


def _excess_over_beta(
    axes: Axes, dataset: xr.Dataset, panels: Mapping[str, xr.DataArray], sigma: float
) -> None:
    for (title, cost), dashes in zip(panels.items(), ("-", "--"), strict=False):
        excess = (cost.sel(sigma=sigma) if "sigma" in cost.dims else cost) - dataset["noise_free"]
        label = title.removeprefix("generator's ")
        axes.plot(dataset["beta"], excess.squeeze() / sigma**2, dashes, color="black", label=label)
    axes.set(xlabel="noise color β", ylabel="excess cost / σ²", title="what color does")
    if len(panels) > 1:
        axes.legend()


def _identity_applies(dataset: xr.Dataset) -> bool:
    is_lqr = dataset.attrs["gain_source"] == "LQR gain" and dataset.attrs["discount"] == 1
    return bool(is_lqr and "Q_final" not in dataset and "cost_unit_variance" in dataset)
