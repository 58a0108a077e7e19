"""Fig. 6: the cost per step, split into its terms."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._colors import BLUE, NAVY, ORANGE, noise_color
from pinklqr.figures._labels import UNTRUSTWORTHY, noise_text
from pinklqr.figures._page import Page
from pinklqr.figures._style import log_axis

SMALLEST_SHOWN = 1e-10  # relative to the largest cost


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, split in page.systems(datasets):
        whole, noise = row.panels(2, 2.6, least=2.6)
        t, added = split["t"], noise_color(split)
        if not split["trustworthy"]:
            whole.plot(t, split["noise_free"], color="black")
            whole.set(xlabel="step t", ylabel="expected cost per step", title="without noise")
            noise.text(0.5, 0.5, "what the noise adds:\nno value", ha="center", va="center")
            noise.set_axis_off()
            row.footnote(noise_text(split), f"There is no estimate, since {UNTRUSTWORTHY}")
            continue
        estimated = "" if split["exact"] else " (estimate)"
        whole.plot(t, split["per_step"], color="0.82", linewidth=3.5, label=f"total{estimated}")
        whole.plot(t, split["noise_free"], color="black", label="noise-free")
        whole.plot(t, split["excess"], color=added, linestyle="--", label="added by noise")
        top, lowest = float(split["per_step"].max()), float(split["per_step"].min())
        if top > 100 * lowest > 0:
            bottom = max(lowest / 30, top * SMALLEST_SHOWN)
            whole.set_ylim(bottom, 2 * top)
            log_axis(whole, "y")
        whole.set(xlabel="step t", ylabel="expected cost per step", title="the whole cost")

        noise.axhline(0, color="0.6", linewidth=0.5)
        noise.plot(
            t, split["excess"], color=added, linestyle="--", label=f"added by noise{estimated}"
        )
        if "direct" in split:
            noise.plot(t, split["direct"], color=ORANGE, label="direct")
            noise.plot(t, split["propagated"], color=BLUE, linestyle="-.", label="propagated")
            noise.plot(t, split["cross"], color=NAVY, linestyle=":", label="cross")
        noise.set(xlabel="step t", ylabel="expected cost per step", title="what the noise adds")
        columns = 4 if page.width >= 3.3 * row.columns else 2
        for axes in (whole, noise):
            axes.legend(
                loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns, columnspacing=0.8
            )
        row.footnote(noise_text(split), *_shares(split))


def _shares(split: xr.Dataset) -> list[str]:
    notes = ["The last step includes the final cost."] if "Q_final" in split else []
    if not split["exact"]:
        notes.append(
            f"Estimated total: {split['cost'].item():.5g} ± {split['standard_error'].item():.2g}."
        )
    if "noise_free_share" in split:
        notes.append(
            f"The noise-free share is {split['noise_free_share'].item():.2%} of the whole cost."
        )
    if "noise_free_share_without_direct" in split:
        share = split["noise_free_share_without_direct"].item()
        notes.append(f"Without the direct term, as the paper counts, it is {share:.2%}.")
    return notes
