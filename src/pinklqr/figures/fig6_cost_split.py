"""Fig. 6: the cost per step, split into its terms."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.axes import Axes

from pinklqr.figures._colors import BLUE, NAVY, ORANGE, noise_color
from pinklqr.figures._labels import UNTRUSTWORTHY, noise_text, when
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis

SMALLEST_SHOWN = 1e-10  # relative to the largest cost


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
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
