"""Common random numbers that do not all fit in memory."""

import pytest
from helpers import WALLED

import pinklqr as pl
from pinklqr.sampling import clipped as fixed_draws

K = pl.lqr_gain(WALLED)


def test_small_batches_that_are_drawn_again_give_a_like_answer(monkeypatch):
    problem = WALLED.but(horizon=99)
    whole = pl.recommend(problem, K).sigma
    monkeypatch.setattr(fixed_draws, "BATCH_NUMBERS", 12_500)
    monkeypatch.setattr(fixed_draws, "KEPT_NUMBERS", 25_000)
    advice = pl.recommend(problem, K)
    assert advice.sigma == pytest.approx(whole, rel=0.1)
    assert 0.035 < advice.best.risk.episode <= 0.05
