"""The best gain as the horizon grows, and its long-run limit."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import scheme_styles
from pinklqr.figures._labels import entry_names, unstable_optima, variance_text
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis, short

MOST_ENTRIES = 4  # a larger gain gets its distance from the limit


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    # The gain and the horizon are on the axes, so the title keeps only the start.
    datasets = [dataset.assign_attrs(setting=dataset.attrs["start"]) for dataset in datasets]
    for row, dataset in page.systems(datasets):
        names, T = entry_names(dataset), dataset["horizons"].values
        schemes = dataset.sizes["scheme"]
        each_entry = len(names) <= MOST_ENTRIES
        curves = dataset["gain" if each_entry else "distance"].values.reshape(schemes, len(T), -1)
        limits = dataset["long_run_gain"].values.reshape(schemes, -1)
        panels = row.panels(curves.shape[-1], 2.2, least=1.4, legend=True)
        for j, axes in enumerate(panels):
            for i, style in enumerate(scheme_styles(dataset)):
                scheme, cost = (dataset[k].values[i] for k in ("scheme", "long_run_cost"))
                label = f" {short(scheme)}: {cost:.4g}"
                axes.plot(T, curves[i, :, j], label=label, **style)
                if each_entry:
                    axes.axhline(limits[i, j], color=style["color"], linestyle=":", linewidth=1)
                for flag, marker in (("stable", "o"), ("converged", "x")):
                    off = ~dataset[flag].values[i]
                    axes.plot(
                        T[off], curves[i, off, j], marker, color="black", mfc="none", markersize=7
                    )
            title = f"K*, {short(names[j], 18)}" if each_entry else "‖K* − long-run gain‖"
            axes.set_title(title)
            log_axis(axes, "x")
        row.outer_labels("horizon T", "gain" if each_entry else "Frobenius norm")
        row.legend(title="long-run cost per step")
        row.footnote(
            "Dotted: the gain with the least long-run cost per step." if each_entry else "",
            variance_text(dataset),
            unstable_optima(dataset, "Circles", dataset["stable"]),
            "Crosses: did not converge." if not dataset["converged"].all() else "",
            "A long-run gain did not converge." if not dataset["long_run_converged"].all() else "",
        )
