"""Each task's spread over β, as a share of its best color's, with the worst case on top."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import line_style
from pinklqr.figures._labels import (
    SYMBOLS,
    alerts,
    assignment,
    legend_name,
    noise_text,
    swept,
    when,
)
from pinklqr.figures._measured import (
    BARS,
    at_most,
    draw_with_bars,
    log_spread,
    standard_error,
    sweep_axis,
    varied,
)
from pinklqr.figures._page import Page

MEASURES = {"coverage": "covariance", "entropy": "entropy"}
MOST_COLUMNS = 3


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    (row,), x = page.rows(1), _shape_axis(datasets)
    columns = [_columns(dataset, x) for dataset in datasets]
    # First what most tasks have, so that a task with its own grid does not displace the rest.
    every = list(dict.fromkeys(title for own in columns for title in own))
    counts = {title: sum(title in own for own in columns) for title in every}
    common = [title for title in every if counts[title] == max(counts.values())]
    titles = every if len(every) <= MOST_COLUMNS else at_most(MOST_COLUMNS, common)
    panels = row.panels(
        2 * len(titles), 2.4, 1.5, legend=True, max_columns=max(len(titles), 2), sharey=True
    )
    cells = [(measure, title) for measure in MEASURES for title in titles]
    for axes, (measure, title) in zip(panels, cells, strict=True):
        tasks = {i: own[title] for i, own in enumerate(columns) if title in own}
        _panel(axes, tasks, x, measure)
        axes.set_title(", ".join(filter(None, [f"by {MEASURES[measure]}", title])))
    for axes in panels[:: row.columns]:
        axes.set_ylabel("spread, of the best (%)")
    panels[0].set_ylim(0, 108)

    shown = [i for i, own in enumerate(columns) if own.keys() & set(titles)]
    for i in shown:
        panels[0].plot([], [], label=legend_name(datasets[i].attrs["system"]), **_style(i))
    row.legend()
    doubts = list(dict.fromkeys(doubt for dataset in datasets for doubt in alerts(dataset)))
    row.title(". ".join([_heading(datasets), *doubts]), always=doubts)
    row.footnote(
        *dict.fromkeys(map(noise_text, datasets)),
        "Spread is exp(log det Cov / 2n), or exp(nearest-neighbour entropy / n), of n observed",
        f"entries. Each is a share of the task's best {SYMBOLS.get(x, x)}. Bars, on the worst task",
        f"at each point: ± {BARS} standard errors.",
        when(len(titles) < len(every), f"Shown: {len(titles)} of {len(every)} settings."),
        when(len(shown) < len(datasets), "Tasks that have none of them are left out."),
    )


def _heading(datasets: Sequence[xr.Dataset]) -> str:
    if len(datasets) == 1:
        return str(datasets[0].attrs["setting"])
    policies = {d.attrs["system"]: d.attrs["policy"] for d in datasets}
    own = "; ".join(f"{name} under {one}" for name, one in policies.items() if one != "none")
    rest = when("none" in policies.values(), f"{when(own, '; the rest')} without a policy")
    return f"{len(datasets)} tasks, measured{when(own, ': ')}{own}{rest}"


def _shape_axis(datasets: Sequence[xr.Dataset]) -> str:
    """β, or what else shapes the noise, or failing that σ."""
    names = [name for axes in (varied, swept) for dataset in datasets for name in axes(dataset)]
    first = [name for name in names if any(name in varied(dataset) for dataset in datasets)]
    return min(first or names or ["sigma"], key=lambda name: (name != "beta", name == "sigma"))


def _columns(dataset: xr.Dataset, x: str) -> dict[str, xr.Dataset]:
    """Its curves over x, by the other setting. A task that cannot be placed on x has none."""
    fixed = json.loads(dataset.attrs["noise"])
    dataset = dataset[["coverage_groups", "entropy_groups", "entry"]]
    for name in {x, "sigma"} - set(dataset.dims):
        if isinstance(fixed.get(name), int | float):
            dataset = dataset.expand_dims({name: [fixed[name]]})
    if x not in dataset.dims:
        return {}
    others = [name for name in dataset["coverage_groups"].dims[:-1] if name != x]
    indices = np.ndindex(*(dataset.sizes[name] for name in others))
    lines = [dataset.isel(dict(zip(others, index, strict=True))) for index in indices]
    return {", ".join(assignment(str(n), one[n].item()) for n in others): one for one in lines}


def _style(index: int) -> dict[str, Any]:
    """Six colors and five markers tell thirty tasks apart."""
    return line_style(index) | {"linewidth": 0.6, "markersize": 3, "zorder": 3}


def _panel(axes: Axes, tasks: dict[int, xr.Dataset], x: str, measure: str) -> None:
    shares = []
    for i, task in tasks.items():
        logs = log_spread(task, measure)
        logs = logs - logs.isel({x: logs.mean("group").fillna(-np.inf).values.argmax()}, drop=True)
        share = 100 * np.exp(logs.mean("group"))
        shares.append(xr.Dataset({"share": share, "error": share * standard_error(logs, "group")}))
        axes.plot(task[x], share, **_style(i))
    # The worst case is known only where every task was measured.
    both = xr.concat(shares, "task", join="inner", coords="minimal", compat="override")
    if both[x].size:  # under the markers, which say whose it is
        worst = both.isel(task=both["share"].fillna(np.inf).argmin("task"))
        style = {"color": "black", "linewidth": 2.2, "marker": "o", "markersize": 7, "mfc": "white"}
        draw_with_bars(axes, worst[x], worst["share"], worst["error"], label="worst case", **style)
    points = np.unique(np.concatenate([task[x] for task in tasks.values()]))
    label = {"long_name": next(iter(tasks.values()))[x].attrs.get("long_name", SYMBOLS.get(x, x))}
    sweep_axis(axes, xr.DataArray(points, name=x, attrs=label))
