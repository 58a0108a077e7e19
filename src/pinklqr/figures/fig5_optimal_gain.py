"""Fig. 5: how far noise moves the best constant gain."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._grids import Mark, draw_gain_shift, draw_grid, risk_marks
from pinklqr.figures._labels import GAINS, noise_text, unstable_optima, when
from pinklqr.figures._page import Page

MOST_ENTRIES = 4  # a larger gain gets summaries
ARBITRARY = "From a start at zero every gain is best without noise, so K₀ is arbitrary."


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        converged, stable = dataset["converged"], dataset["stable"]
        risky, risk_note = risk_marks(dataset)
        marks = [Mark(~stable & converged, "o"), Mark(~converged, "X"), *risky]
        if (entries := dataset["noise_free_gain"].size) <= MOST_ENTRIES:
            panels = row.panels(entries, min_width=2.2)
            draw_gain_shift(panels, dataset, dataset["gain_shift"], "K* − K₀", marks)
        else:
            norm, saving, radius = row.panels(3, min_width=2.2)
            draw_grid(norm, dataset["shift_norm"], "‖K* − K₀‖, Frobenius norm", marks=marks)
            draw_grid(saving, 100 * dataset["saving"], "cost saved over K₀ (%)", marks=marks)
            draw_grid(radius, dataset["spectral_radius"], "spectral radius under K*", marks=marks)
        starts_at_zero = not (dataset["s0_mean"].any() or dataset["s0_cov"].any())
        failed = int((~converged).sum())
        row.footnote(
            noise_text(dataset),
            GAINS,
            when(starts_at_zero, ARBITRARY),
            risk_note,
            unstable_optima(dataset, "Circles", stable),
            when(failed, f"Crosses: {failed} of {converged.size} grid points did not converge."),
            when(not dataset["noise_free_converged"], "The search for K₀ did not converge."),
        )
