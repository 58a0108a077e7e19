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


@pytest.mark.parametrize(("floor", "is_kept"), [(0.5, True), (3, True), (100, False)])
def test_only_a_search_that_cannot_catch_up_is_dropped(floor, is_kept):
    """The first start is a minimum of cost 1. The second creeps down from 10⁶ to its floor."""

    def cost_of(K, _):
        x, ones = K[:, 0, 0], np.ones((len(K), 1, 1))
        fall = np.where(x > 0, 1e6 * np.exp(-x), 0)
        cost = np.where(x > 0, floor + fall, 1)
        metric = 100 * cost[:, None, None]  # which holds a step to 0.1
        return Evaluation(cost, cost, -fall[:, None, None], ones, metric)

    starts = search.Starts.fresh(np.array([[[-1.0]], [[1.0]]]), 1)
    outcome = search.minimize(cost_of, starts, np.ones((1, 1)))
    assert outcome.cost == pytest.approx(min(floor, 1))
    assert outcome.ended.alive[0, 1] == is_kept
