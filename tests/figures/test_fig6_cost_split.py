"""Fig. 6."""

import pytest
from helpers import random_problem

import pinklqr as pl


@pytest.mark.filterwarnings("ignore::pinklqr.EstimateWarning")
def test_the_note_for_a_missing_estimate_is_in_its_panel():
    problem, K = random_problem(0, 6, 3, horizon=10)
    figure = pl.plot(pl.run("cost_split", problem, K, noise=pl.ParameterNoise(3)))
    figure.draw_without_rendering()
    (note,), panel = figure.axes[1].texts, figure.axes[1].get_window_extent()
    assert "no value" in note.get_text()
    assert panel.overlaps(note.get_window_extent())
