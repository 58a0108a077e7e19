"""The best gain as the horizon grows, and its long-run limit."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure

from pinklqr.figures._labels import entry_names, unstable_optima, variance_text
from pinklqr.figures._style import footnote, line_style, log_axis, short, system_rows

MOST_ENTRIES = 4  # a larger gain gets its distance from the limit


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    # The gain and the horizon are on the axes, so the title keeps only the start.
    datasets = [dataset.assign_attrs(setting=dataset.attrs["start"]) for dataset in datasets]
    figure, rows = system_rows(datasets, 2.9)
    for row, dataset in rows:
        names, T = entry_names(dataset), dataset["horizons"].values
        schemes = dataset.sizes["scheme"]
        each_entry = len(names) <= MOST_ENTRIES
        curves = dataset["gain" if each_entry else "distance"].values.reshape(schemes, len(T), -1)
        limits = dataset["long_run_gain"].values.reshape(schemes, -1)
        panels = row.subplots(1, curves.shape[-1], squeeze=False)[0]
        for j, axes in enumerate(panels):
            for i, scheme in enumerate(dataset["scheme"].values):
                label = f"{short(scheme)}: {dataset['long_run_cost'].values[i]:.4g}"
                axes.plot(T, curves[i, :, j], label=label, **line_style(i))
                if each_entry:
                    axes.axhline(
                        limits[i, j], color=line_style(i)["color"], linestyle=":", linewidth=1
                    )
                for flag, marker in (("stable", "o"), ("converged", "x")):
                    off = ~dataset[flag].values[i]
                    axes.plot(
                        T[off], curves[i, off, j], marker, color="black", mfc="none", markersize=7
                    )
            title = f"K*, {short(names[j], 18)}" if each_entry else "‖K* − long-run gain‖"
            axes.set(xlabel="horizon T", title=title)
            log_axis(axes, "x")
        panels[0].set_ylabel("gain" if each_entry else "Frobenius norm")
        row.legend(
            *panels[0].get_legend_handles_labels(),
            loc="outside right center",
            title="long-run cost per step",
        )
        footnote(
            row,
            "Dotted: the gain with the least long-run cost per step." if each_entry else "",
            variance_text(dataset),
            unstable_optima(dataset, "Circles", dataset["stable"]),
            "Crosses: did not converge." if not dataset["converged"].all() else "",
            "A long-run gain did not converge." if not dataset["long_run_converged"].all() else "",
        )
    return figure
