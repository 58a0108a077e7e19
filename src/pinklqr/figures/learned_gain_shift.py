"""The counterpart of Fig. 5: how far noise moves the fixed point of learning."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._grids import Mark, draw_gain_shift, draw_grid, risk_marks
from pinklqr.figures._labels import GAINS, learner_text, noise_text, when
from pinklqr.figures._page import Page

MOST_ENTRIES = 2  # a larger gain gets its norm
UNSTABLE = "Circles: the fixed point is not locally stable, or its closed loop is not stable."


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        converged, entries = dataset["converged"], dataset["noise_free_gain"].size
        unstable = converged & ~(dataset["stable"] & dataset["attracts"])
        risky, risk_note = risk_marks(dataset)
        marks = [Mark(unstable, "o"), Mark(~converged, "X"), *risky]
        *panels, regret = row.panels(1 + (entries if entries <= MOST_ENTRIES else 1), min_width=2.2)
        if entries <= MOST_ENTRIES:
            shift = dataset["gain_shift"].where(converged)
            draw_gain_shift(panels, dataset, shift, "learned gain − K₀", marks)
        else:
            norm = dataset["shift_norm"].where(converged)
            draw_grid(panels[0], norm, "‖learned gain − K₀‖", marks=marks)
        percent = 100 * dataset["regret"].where(converged)
        draw_grid(regret, percent, "cost over K*'s (%)", marks=marks)
        row.footnote(
            noise_text(dataset),
            learner_text(dataset),
            GAINS,
            risk_note,
            when(unstable.any(), UNSTABLE),
            when(not converged.all(), "Crosses: learning reaches no fixed point."),
        )
