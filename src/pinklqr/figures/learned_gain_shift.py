"""The counterpart of Fig. 5: how far noise moves the gain at which learning rests."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._grids import Mark, centred_scale, draw_grid, past_limits
from pinklqr.figures._labels import entry_names, learner_text, noise_text
from pinklqr.figures._page import Page
from pinklqr.figures._style import short

MOST_ENTRIES = 2  # a larger gain gets its norm


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, found in page.systems(datasets):
        rests, quiet = found["converged"], found["noise_free_gain"]
        shaky, (marks, legend) = rests & ~(found["stable"] & found["attracts"]), past_limits(found)
        marks += [Mark(shaky, "o"), Mark(~rests, "X")]
        *panels, last = row.panels(1 + (quiet.size if quiet.size <= MOST_ENTRIES else 1), least=2.2)
        if quiet.size <= MOST_ENTRIES:
            shift = found["gain_shift"].where(rests).stack(entry=quiet.dims, create_index=False)
            for i, (axes, name) in enumerate(zip(panels, entry_names(found), strict=True)):
                entry = shift.isel(entry=i)
                draw_grid(axes, entry, "learned gain − K₀", centred_scale(entry.fillna(0)), marks)
                axes.set_title(f"{short(name)} (K₀ = {quiet.values.flat[i]:.4g})")
        else:
            draw_grid(
                panels[0], found["shift_norm"].where(rests), "‖learned gain − K₀‖", marks=marks
            )
        draw_grid(last, 100 * found["regret"].where(rests), "cost over K*'s (%)", marks=marks)
        row.footnote(
            noise_text(found),
            learner_text(found),
            "K* is the best constant gain found, and K₀ the best without noise.",
            legend,
            "Circles: that point repels, or its loop is not stable." * bool(shaky.any()),
            "Crosses: learning diverges or does not settle." * bool((~rests).any()),
        )
