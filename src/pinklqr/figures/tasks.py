"""Figures of episodes of a real task."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from pinklqr.figures._labels import (
    SYMBOLS,
    alerts,
    assignment,
    legend_name,
    noise_text,
    swept,
    when,
)
from pinklqr.figures._page import Page
from pinklqr.figures._style import BLUE, ORANGE, SKY, line_style, log_axis, noise_color

BARS = 2  # standard errors


def varied(dataset: xr.Dataset) -> list[str]:
    """The axes of the sweep that have more than one point."""
    return [name for name in swept(dataset) if dataset[name].size > 1]


def curves(dataset: xr.Dataset) -> tuple[str, dict[str, xr.Dataset]]:
    """The last axis that varies, and the data along it, by the label of any other axis's value."""
    *outer, x = varied(dataset) or swept(dataset)[-1:] or ["noise"]
    dataset = dataset.squeeze([name for name in swept(dataset) if name not in (*outer, x)])
    dataset = dataset if x in dataset.dims else dataset.expand_dims(noise=[1])
    lines = {assignment(n, v): dataset.sel({n: v}) for n in outer for v in dataset[n].values}
    return x, lines or {"with noise": dataset}


def at_most(count: int, items: Sequence[Any]) -> list[Any]:
    """The first, the last, and others evenly between."""
    return [items[i] for i in np.unique(np.linspace(0.5, len(items) - 0.5, count, dtype=int))]


def standard_error(samples: xr.DataArray, dimension: str) -> xr.DataArray:
    """Of their mean. The samples may be a jackknife's pseudo-values."""
    return samples.std(dimension, ddof=1, skipna=False) / np.sqrt(samples.sizes[dimension])


def log_spread(dataset: xr.Dataset, measure: str = "coverage") -> xr.DataArray:
    """Pseudo-values, along `group`, of the log of a geometric mean of standard deviations."""
    values = dataset[f"{measure}_groups"]
    values = values.rename({values.dims[-1]: "group"}).where(np.isfinite)
    return values / (dataset.sizes["entry"] * (2 if measure == "coverage" else 1))


def draw_with_bars(axes: Axes, x: ArrayLike, y: ArrayLike, error: ArrayLike, **style: Any) -> None:
    axes.errorbar(x, y, BARS * np.asarray(error), elinewidth=0.6, **style)


def sweep_axis(axes: Axes, x: xr.DataArray) -> None:
    """Label the x axis, which is logarithmic if it is a wide range of σ."""
    axes.set_xlabel(x.attrs.get("long_name", ""))
    if x.size == 1:
        axes.set_xticks(x.values if x.attrs else [])
    elif x.name == "sigma" and x.max() > 5 * x.min():
        log_axis(axes, "x")
    else:
        axes.locator_params("x", nbins=5)


def draw_power_law(axes: Axes, x: NDArray[Any], y: NDArray[Any], power: int) -> None:
    """A guide ∝ x to the power, through the first y that is known. It does not widen the view."""
    first, view = np.isfinite(y).argmax(), axes.get_ylim()
    guide, label = y[first] * (x / x[first]) ** power, {1: "∝ σ", 2: "∝ σ²"}[power]
    axes.plot(x, guide, color="black", linewidth=0.7, linestyle="-.", label=label)
    axes.set_ylim(view)


MOST_CURVES = 6


def measured_return(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 4 on a task: return, loss, terminations and coverage over the sweep."""
    for row, dataset in page.systems(datasets):
        ends = bool(dataset["terminated"].any() or dataset["noise_free_terminated"].any())
        panels = row.panels(3 + ends, 2.1, min_width=1.8, legend=True, max_columns=3 - ends)
        returns, losses, spreads, *terminations = panels
        x, every = curves(dataset)
        lines = dict(at_most(MOST_CURVES, list(every.items())))
        first = next(iter(lines.values()))
        clear = [line["loss"].where(_is_a_loss(line)).values for line in lines.values()]
        on_log_axes = x == "sigma" and first.sizes[x] > 1 and np.isfinite(clear).any()

        for i, (label, line) in enumerate(lines.items()):
            style, points = _curve_style(i, line, x), line[x].values
            mean, loss = line["mean_return"], clear[i] if on_log_axes else line["loss"]
            draw_with_bars(returns, points, mean, line["return_error"], label=label, **style)
            draw_with_bars(losses, points, loss, line["loss_error"], **style)
            logs = log_spread(line) - log_spread(first.isel({x: 0}, drop=True))
            spread = np.exp(logs.mean("group").values)
            draw_with_bars(spreads, points, spread, spread * standard_error(logs, "group"), **style)
            for axes in terminations:
                rate, error = 100 * line["termination_rate"], 100 * line["termination_error"]
                draw_with_bars(axes, points, rate, error, **style)

        _level(returns, dataset["noise_free_returns"], "--", "no noise")
        if dataset.attrs["policy"] != "none":
            _level(returns, dataset["no_policy_returns"], ":", "no policy")
        for axes in terminations:
            _level(axes, 100 * dataset["noise_free_terminated"], "--", "no noise")
            axes.set(title="episodes that terminate (%)", ylim=(-5, 105))
        returns.set_title("mean return")
        losses.set_title("return lost to the noise")
        spreads.set_title("spread of the observations")
        for axes in panels:
            sweep_axis(axes, first[x])
        if on_log_axes:
            log_axis(losses, "x")
            losses.set(yscale="log", ylim=(np.nanmin(clear) / 2, np.nanmax(clear) * 2))
            log_axis(losses, "y")
            draw_power_law(losses, first[x].values, np.fmin.reduce(clear), 2)
            losses.legend(loc="lower right")
        row.legend()
        row.footnote(
            noise_text(dataset),
            f"Measured in {dataset.attrs['episodes']:,} episodes each, ± {BARS} standard errors.",
            when(len(lines) < len(every), f"Shown: {len(lines)} of {len(every)} curves."),
            when(on_log_axes and np.isnan(clear).any(), "A loss is shown if its bar is above 0."),
            "Spread: the geometric mean of the standard deviations, over that at the first point.",
            when(ends, "Termination may be failure or success."),
        )


def _is_a_loss(line: xr.Dataset) -> xr.DataArray:
    return line["loss"] > BARS * line["loss_error"]


def _curve_style(index: int, line: xr.Dataset, x: str) -> dict[str, Any]:
    """A curve of one β has that noise's color."""
    one_color = "beta" in line.coords and x != "beta"
    return line_style(index) | ({"color": noise_color(line)} if one_color else {})


def _level(axes: Axes, samples: xr.DataArray, dashes: str, label: str) -> None:
    """The mean of the episodes across the panel, within a band of its error."""
    mean, bar = float(samples.mean()), BARS * float(standard_error(samples, "episode"))
    axes.axhspan(mean - bar, mean + bar, color="0.92", linewidth=0, zorder=0)
    axes.axhline(mean, color="black", linewidth=0.8, linestyle=dashes, label=label)
    axes.use_sticky_edges = False


STEPS, MOST_PLANES = 50, 3  # longer paths would blur into one blot
DEPARTURES = {
    "path_std": ("standard deviation", {"color": "black", "marker": "o"}),
    "mean_shift": ("shift of the mean", {"color": BLUE, "marker": "s"}),
    "average_shift": ("of the time average", {"color": ORANGE, "marker": "D"}),
}


def measured_paths(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 3 on a task: paths and their mean, and how far the noise moves each."""
    for row, dataset in page.systems(datasets):
        x, lines = curves(dataset)
        # Of several curves the pinkest, or else the first.
        line = min(lines.values(), key=lambda one: np.abs(one.get("beta", 1) - 1).min())
        line = line.isel(t=slice(STEPS))
        line = line.isel(t=_are_known(line), entry=_telling_entries(line))
        points = [line.isel({x: i}) for i in at_most(MOST_PLANES, range(line.sizes[x]))]
        count = len(points) + 1
        *planes, sizes = row.panels(count, 2.2, min_width=1.8, legend=True, max_columns=2)
        names = ["step t", *(f"observation {i}" for i in line["entry"].values)][-2:]
        for axes, point in zip(planes, points, strict=True):
            _plane(axes, point)
            title = when(len(points) > 1, assignment(x, point[x].item()))
            axes.set(title=title, xlabel=names[0], ylabel=names[1])
        for axes in planes[1:]:
            axes.sharex(planes[0])
            axes.sharey(planes[0])
        planes[0].autoscale()
        _departures(sizes, line, x)
        for handle, label in zip(*planes[0].get_legend_handles_labels(), strict=True):
            sizes.plot([], [], label=label)[0].update_from(handle)
        row.legend(sizes)
        row.footnote(
            noise_text(line),
            f"Measured in {dataset.attrs['episodes']:,} episodes each, up to step",
            f"{line['t'].max().item()}; the time average is over whole episodes. Departures are",
            "from the noise-free path of the same reset, as an RMS over steps and entries, in",
            f"units of each entry's noise-free standard deviation, ± {BARS} standard errors.",
            "In a linear loop the shifts are 0, and the standard deviation is ∝ σ.",
        )


def _are_known(line: xr.Dataset) -> np.ndarray:
    """The steps at which every noise has left enough episodes running."""
    known = line["mean_path"].notnull()
    return known.all([name for name in known.dims if name != "t"]).values


def _telling_entries(line: xr.Dataset) -> list[int]:
    """The entry whose mean moves most for its spread, and the next that does not follow from it."""
    covariance = line["covariance"].values[0]
    std = np.sqrt(np.diag(covariance))
    motion = line["noise_free_mean_path"].std("t").values / std + 1e-3  # it may stand still
    first = int(motion.argmax())
    unexplained = 1 - (covariance[first] / std / std[first]) ** 2
    return sorted({first, int((motion**2 * unexplained).argmax())})


def _plane(axes: Axes, point: xr.Dataset) -> None:
    """The plane of two entries, or a single one against time."""

    def xy(name: str) -> list[np.ndarray]:
        return [point["t"].values, *point[name].values.T][-2:]

    marker = when(point.sizes["t"] == 1, "o")
    samples = axes.plot(*xy("paths"), color=noise_color(point), linewidth=0.5, marker=marker)
    samples[0].set_label("sample paths")
    axes.plot(*xy("mean_path"), color=SKY, linewidth=2.2, marker=marker, label="mean")
    axes.plot(*xy("noise_free_mean_path"), "k--", linewidth=0.9, label="noise-free mean")
    axes.locator_params("x", nbins=4)


def _departures(axes: Axes, line: xr.Dataset, x: str) -> None:
    points, drawn = line[x].values, {}
    for name, (label, style) in DEPARTURES.items():
        squares = line[f"{name}_groups"]
        squares = squares.mean("t", skipna=False) if "t" in squares.dims else squares
        mean, bar = squares.mean("group").values, BARS * standard_error(squares, "group").values
        low, size, high = np.sqrt(np.maximum([mean - bar, mean, mean + bar], 0))
        drawn[name] = np.where(size > 0, size, np.nan)
        axes.plot(points, drawn[name], label=label, **style)  # type: ignore[arg-type]
        axes.vlines(points, low, high, color=style["color"], linewidth=0.6)
    axes.set_title("departure from the noise-free path")
    sweep_axis(axes, line[x])
    if np.isnan(sizes := list(drawn.values())).all():
        axes.text(0.5, 0.5, "no value", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
    elif x == "sigma" and len(points) > 1:
        log_axis(axes, "x")
        axes.set(yscale="log", ylim=(np.nanmin(sizes) / 2, np.nanmax(sizes) * 2))
        log_axis(axes, "y")
        draw_power_law(axes, points, drawn["path_std"], 1)


MEASURES = {"coverage": "covariance", "entropy": "entropy"}
MOST_COLUMNS = 3


def coverage_over_beta(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Each task's spread over β, as a share of its best color's, with the worst case on top."""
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
        panels[0].plot([], [], label=legend_name(datasets[i].attrs["system"]), **_task_style(i))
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


def _task_style(index: int) -> dict[str, Any]:
    """Six colors and five markers tell thirty tasks apart."""
    return line_style(index) | {"linewidth": 0.6, "markersize": 3, "zorder": 3}


def _panel(axes: Axes, tasks: dict[int, xr.Dataset], x: str, measure: str) -> None:
    shares = []
    for i, task in tasks.items():
        logs = log_spread(task, measure)
        logs = logs - logs.isel({x: logs.mean("group").fillna(-np.inf).values.argmax()}, drop=True)
        share = 100 * np.exp(logs.mean("group"))
        shares.append(xr.Dataset({"share": share, "error": share * standard_error(logs, "group")}))
        axes.plot(task[x], share, **_task_style(i))
    # The worst case is known only where every task was measured.
    both = xr.concat(shares, "task", join="inner", coords="minimal", compat="override")
    if both[x].size:  # under the markers, which say whose it is
        worst = both.isel(task=both["share"].fillna(np.inf).argmin("task"))
        style = {"color": "black", "linewidth": 2.2, "marker": "o", "markersize": 7, "mfc": "white"}
        draw_with_bars(axes, worst[x], worst["share"], worst["error"], label="worst case", **style)
    points = np.unique(np.concatenate([task[x] for task in tasks.values()]))
    label = {"long_name": next(iter(tasks.values()))[x].attrs.get("long_name", SYMBOLS.get(x, x))}
    sweep_axis(axes, xr.DataArray(points, name=x, attrs=label))


def predicted_and_measured(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The model's mean cost, its standard deviation and the risk, beside the environment's."""
    for row, dataset in page.systems(datasets):
        mean, std, failures = panels = row.panels(3, 2.0, min_width=1.5, legend=True, sharex=True)
        *outer, x_name = swept(dataset) or ["noise"]
        dataset = dataset if x_name in dataset.dims else dataset.expand_dims(noise=[1])
        lines = [dataset.isel({n: i}) for n in outer for i in range(dataset.sizes[n])] or [dataset]
        x = dataset[x_name].values
        for i, line in enumerate(lines):
            style = line_style(i) | ({"color": noise_color(line)} if x_name == "sigma" else {})
            label = "".join(assignment(name, line[name].item()) for name in outer) or "measured"
            _compare(panels, x, line, style, label)
        for axes in panels:
            if "recommended_sigma" in dataset.attrs and x_name == "sigma":
                sigma, beta = dataset.attrs["recommended_sigma"], dataset.attrs["recommended_beta"]
                axes.axvline(sigma, color="0.6", lw=0.6, label=f"recommended\nfor β = {beta:g}")
            axes.set_xlabel(dataset[x_name].attrs.get("long_name", ""))
            if x.min() > 0 and x.max() > 5 * x.min():
                log_axis(axes, "x")
        mean.set_title("mean cost")
        std.set_title("standard deviation of the cost")
        failures.set(title="failures (%)", ylim=(-5, 105))
        for axes, name in ((mean, "cost"), (std, "cost_std")):
            if np.max(dataset[name].values) > 10 * np.min(dataset[name].values) > 0:
                log_axis(axes, "y")
        row.legend()
        row.footnote(
            noise_text(dataset),
            "Lines: the linear model; for failures its bound with clipping, and dotted its share",
            "of clipped steps.",
            f"Marks: {dataset.attrs['episodes']:,} real episodes, ± 2 standard errors.",
            when(dataset["ended_early"].any(), "An episode costs nothing after its termination."),
        )


def _compare(
    panels: list[Axes], x: np.ndarray, line: xr.Dataset, style: dict[str, Any], label: str
) -> None:
    """In each panel, a line for the prediction and marks for the measurement."""
    mean, std, failures = panels
    predicted: Any = {"color": style["color"], "marker": "_" if len(x) == 1 else ""}
    measured: Any = style | {"linestyle": "", "markerfacecolor": "none", "markersize": 4.5}
    mean.plot(x, line["cost"], **predicted)
    mean.errorbar(x, line["measured_cost"], 2 * line["standard_error"], label=label, **measured)
    std.plot(x, line["cost_std"], **predicted)
    std.plot(x, line["measured_std"], **measured)
    failed = line["failed"].mean("episode") if "failed" in line else line["ended_early"]
    failures.plot(x, 100 * failed, **measured)
    if "episode_risk" in line:
        failures.plot(x, 100 * line["episode_risk"], **predicted)
        failures.plot(x, 100 * line["clipped_share"], linestyle=":", **predicted)
