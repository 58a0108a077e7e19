"""The episodes that learning takes, over β and the batch size, beside each noise's coverage."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure

from pinklqr.figures._labels import learner_text, noise_text, swept
from pinklqr.figures._style import footnote, line_style, log_axis, system_rows


def draw(datasets: Sequence[xr.Dataset]) -> Figure:
    figure, rows = system_rows(datasets, 3.0)
    for row, found in rows:
        *panels, coverage = row.subplots(1, 3, sharex=True)
        x, most, runs = found[swept(found)[0]], found.attrs["most_episodes"], found.sizes["run"]
        panels[1].sharey(panels[0])
        for axes, footing, dashes in zip(panels, found["footing"].values, ("-", "--"), strict=True):
            title = footing.replace("sigma", "σ")
            for i, batch in enumerate(found["batch"].values):
                line, style = found.sel(footing=footing, batch=batch), line_style(i)
                low, median, high = (line[k].clip(max=most) for k in ("low", "median", "high"))
                axes.errorbar(
                    x,
                    median,
                    [median - low, high - median],
                    capsize=2,
                    label=f"batch of {batch}",
                    **style,
                )
                for at, height, never in zip(
                    x.values, high.values, line["never"].values, strict=True
                ):
                    if never:
                        axes.annotate(
                            f"{never}",
                            (at, height),
                            (2, 2),
                            textcoords="offset points",
                            fontsize=6,
                            color=style["color"],
                        )
            axes.set_title(title)
            coverage.plot(
                x, found["coverage"].sel(footing=footing), dashes, color="black", label=title
            )
        for axes in panels:
            log_axis(axes, "y")
        panels[0].set_ylabel("episodes to come within 5%")
        coverage.set_title("coverage of the states")
        coverage.legend()
        for axes in (*panels, coverage):
            axes.set_xlabel(x.attrs["long_name"])
        row.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        footnote(
            row,
            noise_text(found),
            learner_text(found),
            f"Medians of {runs} runs with 95% intervals, each at its own best step size.",
            f"Small numbers count the runs that never got there; past {most:,} episodes a mark is"
            " drawn at that height." * bool(found["never"].any()),
            "Some best step size lies on the edge of those tried."
            * bool(found["step_at_edge"].any()),
        )
    return figure
