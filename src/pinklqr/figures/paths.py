"""Figures of the plant, of noise, and of the paths that it drives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pinklqr.figures._grids import centred_scale
from pinklqr.figures._labels import UNTRUSTWORTHY, grid_points, noise_text, short, when
from pinklqr.figures._page import Page, Row
from pinklqr.figures._style import (
    DIVERGING,
    ORANGE,
    SKY,
    beta_color,
    draw_samples,
    line_style,
    log_axis,
    noise_color,
    scheme_styles,
)


def plant_matrices(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """A system's G, H, Q and R."""
    for row, plant in page.systems(datasets):
        for axes, name in zip(row.panels(4, 1.7, min_width=1.6), "GHQR", strict=True):
            image = axes.imshow(plant[name], DIVERGING, centred_scale(plant[name]), aspect="auto")
            page.colorbar(image, ax=axes)
            axes.set_title(name)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))


def fig1_noise_sequences(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 1: sequences of colored noise."""
    (spectra,), (row,) = datasets, page.rows(1)
    panels = row.panels(spectra.sizes["beta"], 1.7, min_width=1.1, sharex=True, sharey=True)
    for i, (axes, beta) in enumerate(zip(panels, spectra["beta"].values, strict=True)):
        draw_samples(axes, spectra["sequences"].values[i], beta_color(beta), 0.7)
        axes.set_title(f"β = {beta:g}")
    row.outer_labels("step t", "noise ε[t]")
    row.footnote("Independent draws at σ = 1 and the generator's own variance; one is highlighted.")


def fig2_power_spectra(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 2: sampled power spectra over the exact ones."""
    (spectra,), (row,) = datasets, page.rows(1)
    (axes,) = row.panels(1, 2.9, legend=True)
    frequency = spectra["frequency"]
    dots = {"linestyle": "", "markersize": 2, "rasterized": len(frequency) > 2000}
    for i, beta in enumerate(spectra["beta"].values):
        spectrum = spectra.isel(beta=i)
        style: Any = line_style(i) | dots | {"color": beta_color(beta)}
        slope = f"{float(spectrum['slope']):z.3f}".replace("-", "−")
        exact, sampled = spectrum["exact_power"], spectrum["sampled_power"]
        axes.plot(frequency, exact, color="0.3", linewidth=0.6, label=when(i == 0, "exact"))
        axes.plot(frequency, sampled, label=f"β = {beta:g}: slope {slope}", **style)
    axes.set(xlabel="frequency f (cycles per step)", ylabel="power spectral density")
    log_axis(axes, "x")
    log_axis(axes, "y")
    row.legend(markerscale=2)
    row.footnote(
        f"Markers: mean periodogram of {spectra.attrs['draws']:,} draws",
        f"of {spectra.sizes['t']} steps,",
        "at σ = 1 and the generator's own variance. Slopes are least-squares fits to them.",
    )


SHOWN = 5  # episodes


def noise_draws(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """The stored noise of the first episodes, on the first action or entry of the gain."""
    for row, dataset in page.systems(datasets):
        sweep = grid_points(dataset)
        panels = row.panels(len(sweep), 1.7, min_width=1.4, sharex=True, sharey=True)
        for axes, (title, point) in zip(panels, sweep, strict=True):
            draws = point["draws"].values[:SHOWN]
            first_entry = draws.reshape(*draws.shape[:2], -1)[..., 0]
            draw_samples(axes, first_entry, noise_color(point), 0.9)
            axes.set_title(title)
        row.outer_labels(*(("step t", "ε[t]") if "t" in dataset.dims else ("draw", "Δ")))
        row.footnote(noise_text(dataset), "The first episodes; one is highlighted.")


LONG = 200  # steps, from which whole paths would blur into one blot
BINS = 45


def fig3_trajectories(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Fig. 3: sampled trajectories, their mean, and the exact expected trajectory."""
    for row, dataset in page.systems(datasets):
        sweep, shown = grid_points(dataset), _shown_states(dataset)
        panels = row.panels(len(sweep), 2.1, min_width=1.4, legend=True, sharex=True, sharey=True)
        for axes, (title, point) in zip(panels, sweep, strict=True):
            _panel(axes, point)
            axes.set_title(title)
            axes.locator_params("x", nbins=4)
        names = [short(name) for name in dataset["state"].values[shown]]
        row.outer_labels(names[0] if len(shown) == 2 else "step t", names[-1])
        trusted = dataset["trustworthy"]
        if not trusted.all():
            _zoom_to_usual_paths(panels[0], dataset)
        row.legend(max(panels, key=lambda axes: len(axes.lines)))
        row.footnote(noise_text(dataset), *_notes(dataset))


def _notes(dataset: xr.Dataset) -> list[str]:
    trusted, paths = dataset["trustworthy"], dataset.sizes["path"]
    shading = f"Shading: occupancy in {paths} episodes. Line: the first {LONG // 2} steps of one."
    untrusted = f"A sample mean is left out where {UNTRUSTWORTHY} Diverging samples are cut off."
    return [
        when(not dataset["s0_mean"].any(), "From this start the mean stays on the goal."),
        when(trusted.any(), f"Mean of {dataset.attrs['episodes']:,} episodes."),
        when(dataset.sizes["state"] > 2, "Shown: the two states that cost most."),
        when(_is_dense(dataset), shading),
        when("expected" not in dataset, "There is no exact mean for this noise."),
        when(not trusted.all(), untrusted),
    ]


def _shown_states(dataset: xr.Dataset) -> NDArray[np.intp]:
    """The two that cost most, or the only one."""
    return np.sort(np.argsort(-dataset["state_cost"].values, kind="stable")[:2])


def _is_dense(dataset: xr.Dataset) -> bool:
    return dataset.sizes["t"] > LONG and bool(dataset["trustworthy"].all())


def _zoom_to_usual_paths(axes: Axes, dataset: xr.Dataset) -> None:
    shown = _shown_states(dataset)
    extent = abs(dataset["paths"][..., shown]).max("t").values.reshape(-1, len(shown))
    for limit, size in zip(("ylim", "xlim"), 3 * np.median(extent, axis=0)[::-1], strict=False):
        if size:
            axes.set(**{limit: (-size, size)})


def _panel(axes: Axes, point: xr.Dataset) -> None:
    """The phase plane of two states, or a single state against time."""
    shown = _shown_states(point)

    def xy(name: str) -> np.ndarray:
        states = point[name].values[..., shown]
        if len(shown) == 2:
            return states
        return np.stack(np.broadcast_arrays(point["t"].values, states[..., 0]), axis=-1)

    paths, color = xy("paths"), noise_color(point)
    if _is_dense(point):
        _density(axes, paths.reshape(-1, 2), color)
        axes.plot(*paths[0, : LONG // 2].T, color="0.2", linewidth=0.4, label="a sample")
    else:
        style = {"colors": color, "linewidths": 0.5, "alpha": 0.55, "rasterized": paths.size > 1e5}
        axes.add_collection(LineCollection(list(paths), **style))  # type: ignore[arg-type]
    if point["trustworthy"]:
        axes.plot(*xy("mean").T, color=SKY, linewidth=2.6, label="sample mean")
    if "expected" in point:
        axes.plot(*xy("expected").T, "--", color="black", linewidth=1.1, label="exact mean")
    goal = (0, 0) if len(shown) == 2 else (point["t"].values[-1], 0)
    axes.plot(*goal, "X", markersize=7, color="black", mec="white", mew=0.6, label="goal")
    if "state_limits" in point:
        _limits(axes, point["state_limits"][..., shown])


def _density(axes: Axes, points: np.ndarray, color: str) -> None:
    counts, x, y = np.histogram2d(points[:, 0], points[:, 1], bins=BINS)
    shades = LinearSegmentedColormap.from_list("", [to_rgba(color, 0.12), to_rgba(color)])
    visited = np.ma.masked_equal(counts.T, 0)
    axes.pcolormesh(x, y, np.sqrt(visited), cmap=shades, rasterized=True)
    axes.use_sticky_edges = False


def _limits(axes: Axes, limits: xr.DataArray) -> None:
    """The state limits that do not vary by step, and that the paths come near."""
    lines = [axes.axvline, axes.axhline][-limits.sizes["state"] :]
    views = [axes.dataLim.intervalx, axes.dataLim.intervaly][-limits.sizes["state"] :]
    near = [
        (line, limit)
        for line, view, pair in zip(lines, views, limits.values.T, strict=True)
        for limit in (pair if limits.ndim == 2 else ())
        if abs(limit) < 2 * np.abs(view).max()
    ]
    for i, (line, limit) in enumerate(near):
        line(limit, color=ORANGE, linestyle=":", label=None if i else "limit")


NUMBERS = "coverage {coverage:.1f}, cost {cost:.3g}, touches {touched:.1%}"
BOUND = "At 99.9% confidence, no scheme touches in more than {:.1%}."
VIOLATIONS = "violations: command {commanded_breaks:.1%}, plant {plant_breaks:.1%}"


def guided_paths(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    """Paths between the walls, with and without guidance, at equal risk of touching them."""
    for row, dataset in page.systems(datasets):
        variants = int(dataset.attrs["variants"])  # unguided, guided and perhaps constrained
        is_constrained, columns = variants == 3, variants if page.width >= 2.3 * variants else 1
        count = dataset.sizes["scheme"]
        panels = row.panels(count, 2.4, max_columns=columns, sharex=True, sharey=True)
        _paths_and_walls(row, dataset)
        for i, axes in enumerate(panels):
            scheme = dataset.isel(scheme=i)
            name = short(scheme["scheme"].item(), 32) + when(scheme["capped"], "*")
            numbers = NUMBERS + when(is_constrained, f"\n{VIOLATIONS}")
            axes.set_title(f"{name}\n{numbers.format_map(scheme)}", fontsize=7)
        risk, episodes = dataset.attrs["risk"], dataset.attrs["episodes"]
        row.footnote(
            f"Each σ is set so that {risk:.1%} of episodes touch a wall (grey). The numbers are",
            f"estimates from {episodes:,} further episodes.",
            BOUND.format(dataset["touched_bound"].max()) if "touched_bound" in dataset else "",
            when(is_constrained, "Violations: the share of those that violate a constraint."),
            when(dataset["capped"].any(), "*No σ that was tried has that much risk."),
        )


def _paths_and_walls(row: Row, dataset: xr.Dataset) -> None:
    """The second output against the first, or a single output against time."""
    is_planar = dataset.sizes["tracked"] > 1
    up, nominal = int(is_planar), dataset["nominal"].values
    paths = nominal + dataset["paths"].values[..., : nominal.shape[1]]
    walls = nominal[:, up] + dataset["state_limits"].values[..., up].reshape(2, -1)
    heights = np.concatenate([paths[..., up].ravel(), walls[np.isfinite(walls)]])
    edges = heights.min() - 0.05 * np.ptp(heights), heights.max() + 0.05 * np.ptp(heights)
    x = nominal[:, 0] if is_planar else dataset["t"].values
    for axes, samples, style in zip(row.axes, paths, scheme_styles(dataset), strict=True):
        for wall, edge in zip(walls, edges, strict=True):
            axes.fill_between(x, wall.clip(*edges), edge, color="0.85", linewidth=0)
        points = samples[..., 0].T if is_planar else x, samples[..., up].T
        axes.plot(*points, color=style["color"], linewidth=0.5, alpha=0.8)
        axes.plot(x, nominal[:, up], "--", color="black", linewidth=0.8)
        axes.set_ylim(edges)
    names = [short(name) for name in dataset["state"].values[:2]]
    row.outer_labels(names[0] if is_planar else "step t", names[up])
