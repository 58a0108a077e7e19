"""The whole model: a cross term, a final cost and process noise."""

import numpy as np
import pytest
import reference
from helpers import (
    FULL_MODEL,
    LQR,
    Turning,
    cart,
    random_problem,
)
from numpy.testing import assert_allclose

import pinklqr as pl
from pinklqr.learning.pairs import Pairs
from pinklqr.model.loop import ClosedLoop

PINK = pl.ColoredNoise()


@pytest.mark.parametrize(
    ("settings", "mean", "std"),
    [
        ({"N": [0.5, 0.2]}, 43.52375505, 11.78391831),
        ({"Q_final": 10}, 54.13919259, 14.86109457),
        ({"process_cov": 0.01}, 59.49013578, 18.71928140),
        (FULL_MODEL | {"discount": 0.9}, 16.30053175, 5.676456869),
    ],
)
def test_reference_values(settings, mean, std):
    problem = cart(**settings)
    assert pl.expected_cost(problem, LQR, PINK).total == pytest.approx(mean, rel=1e-9)
    assert float(pl.cost_grid(problem, LQR, PINK)["cost"]) == pytest.approx(mean, rel=1e-9)
    assert pl.cost_std(problem, LQR, PINK) == pytest.approx(std, rel=1e-9)


@pytest.mark.parametrize("model", [pl.ColoredNoise, Turning])
@pytest.mark.parametrize("seed", range(8))
def test_against_the_dense_quadratic_form(seed, model):
    problem, K = random_problem(seed, full=True, horizon=11)
    length = [5, 12, 20, 7][seed % 4]
    noise = model(2, length=length, run_on=seed > 3, schedule=[1, 0.3])
    mixing = noise.mixing(problem)
    mixing = mixing if mixing.ndim == 3 else mixing[:, None, None] * np.eye(problem.actions)
    offsets = sorted({episode * 12 % length for episode in range(length)}) if noise.run_on else [0]
    cases = [
        [s**2 * reference.buffered_covariance(2, length, 12, o) for s in problem.action_scale]
        for o in offsets
    ]
    steps, variances = zip(
        *(reference.dense_cost(problem, K, c, mixing) for c in cases), strict=True
    )
    assert_allclose(pl.expected_cost(problem, K, noise).per_step, np.mean(steps, axis=0), rtol=1e-9)
    assert float(pl.cost_grid(problem, K, noise)["cost"]) == pytest.approx(
        np.sum(steps) / len(steps)
    )
    variance = np.mean(variances) + np.var(np.sum(steps, axis=1))
    assert pl.cost_std(problem, K, noise) == pytest.approx(np.sqrt(variance), rel=1e-9)

    maps = np.array([np.vstack(pair) for pair in reference.episode_maps(problem, K, mixing)])
    Sigma, n = reference.sources(problem, np.mean(cases, axis=0)), problem.states
    joint = maps @ Sigma @ maps.mT
    assert_allclose(pl.covariances(problem, K, noise).joint, joint, atol=1e-10 * joint.max())
    expected = np.linalg.slogdet(joint.mean(axis=0)[:n, :n])[1]
    assert pl.coverage(problem, K, noise, part="whole") == pytest.approx(expected)

    maps[:, n:] += K @ maps[:, :n]  # from the action to its noise
    pairs = Pairs(ClosedLoop.of(problem.system, K), noise.covariance_over(problem), 12, 12)
    lagged = pairs.between(range(12), np.tile(np.eye(maps.shape[1]), (1, 12, 1, 1)))
    (u, t), expected = np.tril_indices(12), maps[:, None] @ Sigma @ maps.mT
    assert_allclose(lagged[0, u - t, :, t], expected[u, t], atol=1e-10 * expected.max())


def test_process_noise_belongs_to_the_noise_free_cost():
    plain, shaken = (pl.expected_cost(cart(process_cov=w), LQR, PINK) for w in (0, 0.01))
    assert shaken.excess == pytest.approx(plain.excess, rel=1e-12)
    assert shaken.noise_free > plain.noise_free
