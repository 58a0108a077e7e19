"""Figures of every result, and at extreme sizes, stay within their page."""

import pytest
from helpers import load, only, run_jobs, words

import pinklqr as pl


@pytest.mark.workflow
@pytest.mark.parametrize("width", [3.2, 7.2])
def test_every_result_is_laid_out_within_its_page(everything, task, width):
    for path in [*everything.rglob("*.nc"), *task.rglob("*.nc")]:
        figure = pl.plot(path, width=width)
        figure.draw_without_rendering()
        box, (wide, high) = figure.get_tightbbox(), figure.get_size_inches()
        assert max(-box.x0, -box.y0, box.x1 - wide, box.y1 - high) < 0.02, path.name


def test_figures_at_extreme_sizes(tmp_path):
    systems = {f"{n} by {m}": {"random": {"states": n, "actions": m}} for n, m in ((1, 1), (26, 6))}
    single = {"sweep": {"beta": [1], "sigma": [0.01, 0.012]}}
    study = only(systems=systems, horizon=4, cost_grid=single, gain_grid=single, trajectories=True)
    results = run_jobs(tmp_path, study)
    text, figure = words(
        "fig5_optimal_gain", *(load(results, f"{name}/gain_grid") for name in systems)
    )
    assert len(figure.axes) == 1 + 3
    assert "β = 1" in text
