"""The episodes that learning takes, over β and the batch size, beside each noise's coverage."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import line_style
from pinklqr.figures._labels import learner_text, noise_text, swept
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, found in page.systems(datasets):
        *panels, coverage = row.panels(3, least=1.5, legend=True, sharex=True)
        x, most, runs = found[swept(found)[0]], found.attrs["most_episodes"], found.sizes["run"]
        panels[1].sharey(panels[0])
        for axes, footing, dashes in zip(panels, found["footing"].values, ("-", "--"), strict=True):
            title = footing.replace("sigma", "σ")
            for i, batch in enumerate(found["batch"].values):
                line, style = found.sel(footing=footing, batch=batch), line_style(i)
                low, median, high = (
                    line[k].values.clip(max=most) for k in ("low", "median", "high")
                )
                axes.errorbar(
                    x,
                    median,
                    [median - low, high - median],
                    capsize=2,
                    label=f"batch of {batch}",
                    **style,
                )
                for at, height, never in zip(x.values, high, line["never"].values, strict=True):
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
                x, found["coverage"].sel(footing=footing), dashes, color="0.4", label=title
            )
        for axes in panels:
            log_axis(axes, "y")
        for axes in panels[:: row.columns]:
            axes.set_ylabel("episodes to come within 5%")
        coverage.set_title("coverage of the states")
        coverage.add_artist(coverage.legend())  # so that it stays beside the row's own
        row.legend()
        for axes in (*panels, coverage):
            axes.set_xlabel(x.attrs["long_name"])
        row.footnote(
            noise_text(found),
            learner_text(found),
            f"Medians of {runs} runs with 95% intervals, each at its own best step size.",
            f"Small numbers count the runs that never got there; past {most:,} episodes a mark is"
            " drawn at that height." * bool(found["never"].any()),
            "Some best step size lies on the edge of those tried."
            * bool(found["step_at_edge"].any()),
        )
