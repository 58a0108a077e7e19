"""One noise for several plants."""

import json

import numpy as np
import pytest
import reference
from helpers import (
    ROOT,
    case_of,
    pinklqr,
    random_problem,
)
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax

import pinklqr as pl


def test_the_robust_spectrum_against_a_general_optimiser():
    """Unlike gains give each plant its own prices, so that the worst case is not concave."""
    pairs = [random_problem(seed, 2, 1 + seed % 2, horizon=9 + seed) for seed in range(3)]
    robust, parts = pl.robust_noise(*zip(*pairs, strict=True)), []
    for problem, K in pairs:
        costs, covariances = reference.dense_sinusoids(problem, K, 2, length=12)
        shared = costs.reshape(7, -1).sum(axis=1), covariances.reshape(7, -1, 2, 2).sum(axis=1)
        parts.append((*shared, pl.best_spectrum(problem, K).coverage))

    def logs(q):
        return np.array(
            [(np.linalg.slogdet(Z.T @ q)[1] - b) / 2 - np.log(c @ q) for c, Z, b in parts]
        )

    assert_allclose(np.exp(logs(robust.spectrum.power.ravel())), robust.spectrum_efficiencies)
    above = {"type": "ineq", "fun": lambda x: logs(softmax(x[1:])) - x[0]}
    general = minimize(lambda x: -x[0], np.r_[-9, np.zeros(7)], constraints=above, tol=1e-12)
    assert np.exp(general.x[0]) == pytest.approx(robust.spectrum_efficiency, rel=2e-4)
    assert robust.spectrum_efficiency > robust.efficiency >= robust.curves.min(axis=0).max()


def test_why_pink():
    study = ROOT / "config/examples/why_pink.yaml"
    answer = json.loads(pinklqr("recommend", study, "--robust", "--json").stdout)
    systems = list(answer["systems"].values())
    assert (answer["beta"], answer["efficiency"]) == pytest.approx((0.99, 0.686), abs=0.005)
    assert_allclose([systems[0]["own_beta"], systems[-1]["own_beta"]], [1.7, 0.4], atol=0.01)
    assert_allclose(
        np.min([system["at_the_edges"] for system in systems], axis=0), [0.065, 0.068], atol=6e-4
    )
    case = case_of(study, "dt 0.01")
    assert case.problem.G[0, 1] == 0.01
