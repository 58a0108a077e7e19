"""Fig. 5: how far noise moves the best constant gain."""

from collections.abc import Sequence

import xarray as xr

from pinklqr.figures._grids import Mark, centred_scale, draw_grid, past_limits
from pinklqr.figures._labels import entry_names, noise_text, unstable_optima
from pinklqr.figures._page import Page
from pinklqr.figures._style import short

MOST_ENTRIES = 4  # a larger gain gets summaries


def _entries(dataset: xr.Dataset) -> int:
    return dataset["noise_free_gain"].size


def draw(page: Page, datasets: Sequence[xr.Dataset]) -> None:
    for row, dataset in page.systems(datasets):
        converged, stable = dataset["converged"], dataset["stable"]
        risky, legend = past_limits(dataset)
        marks = [*risky, Mark(~stable & converged, "o"), Mark(~converged, "X")]
        count = _entries(dataset) if _entries(dataset) <= MOST_ENTRIES else 3
        panels = row.panels(count, least=2.2)
        if _entries(dataset) <= MOST_ENTRIES:
            shift = dataset["gain_shift"].stack(
                entry=dataset["noise_free_gain"].dims, create_index=False
            )
            quiet = dataset["noise_free_gain"].values.ravel()
            for i, (axes, name) in enumerate(zip(panels, entry_names(dataset), strict=True)):
                entry = shift.isel(entry=i)
                draw_grid(axes, entry, "K* − K₀", centred_scale(entry), marks)
                axes.set_title(f"{short(name, 30)} (K₀ = {quiet[i]:.4g})")
        else:
            summaries = {
                "‖K* − K₀‖, Frobenius norm": dataset["shift_norm"],
                "cost saved over K₀ (%)": 100 * dataset["saving"],
                "spectral radius under K*": dataset["spectral_radius"],
            }
            for axes, (label, values) in zip(panels, summaries.items(), strict=True):
                draw_grid(axes, values, label, marks=marks)
        at_rest = not (dataset["s0_mean"].any() or dataset["s0_cov"].any())
        row.footnote(
            noise_text(dataset),
            "K* is the best constant gain found, and K₀ the best without noise.",
            "From a start at zero every gain is best without noise, so K₀ is arbitrary."
            if at_rest
            else "",
            legend,
            unstable_optima(dataset, "Circles", stable),
            f"Crosses: {int((~converged).sum())} of {converged.size} cells did not converge."
            if not converged.all()
            else "",
            "The search for K₀ did not converge." if not dataset["noise_free_converged"] else "",
        )
