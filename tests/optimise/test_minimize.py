"""The batched L-BFGS search."""

import numpy as np
import pytest
from helpers import cart

import pinklqr as pl
from pinklqr.model.loop import Evaluation
from pinklqr.optimise import minimize as search


def test_a_symmetric_search_leaves_a_saddle_point():
    """Where both entries are equal the least cost is 1. Off that line it is 3/4."""

    def cost_of(K, _):
        u, v = K[:, 0, 0] + K[:, 1, 0] - 1, K[:, 0, 0] - K[:, 1, 0]
        cost, by_v = 1 + u**2 - v**2 + v**4, 4 * v**3 - 2 * v
        gradient = np.stack([2 * u + by_v, 2 * u - by_v], axis=1)[..., None]
        ones = np.ones((len(K), 1, 1))
        return Evaluation(cost, cost, gradient, ones * np.eye(2), ones)

    outcome = search.minimize(cost_of, search.Starts.fresh(np.zeros((1, 2, 1)), 1), np.ones((2, 1)))
    assert outcome.cost == pytest.approx(0.75)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("pinklqr.optimise.minimize.ITERATIONS", 2)
    best = pl.optimal_gain(cart(), pl.ColoredNoise(2))
    assert (best.converged, best.status) == (False, "iteration limit")
