"""The linear loop's probability of constraint violation."""

import numpy as np
import pytest
import reference
from helpers import (
    SCHEMES,
    Turning,
    cart,
    random_problem,
    standard_errors,
)
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

import pinklqr as pl
from pinklqr.exact.risk_curve import RiskCurve

inf = np.inf


@pytest.mark.parametrize("length", [12, 8, 20])
def test_a_running_buffer_is_a_mixture_over_its_offsets(length):
    problem, K = random_problem(3, 2, 2, True, horizon=11, action_scale=1)
    problem = problem.but(state_limits=(-9, 8), action_limits=(-4, 5), clips_once=True)
    maps = np.array([np.vstack(pair) for pair in reference.episode_maps(problem, K)])
    mean, (low, high), chances, bounds = maps[..., :2] @ problem.s0_mean, problem.box, [], []
    for offset in range(0, length, np.gcd(12, length)):
        noise = reference.buffered_covariance(2, length, 12, offset)
        between = np.einsum("tia,ab,uib->itu", maps, reference.sources(problem, [noise] * 2), maps)
        std = np.sqrt(np.einsum("itt->ti", between))
        chances.append(norm.cdf(low, mean, std) + norm.sf(high, mean, std))
        bounds.append(chances[-1][0].copy())
        for i, t in np.ndindex(4, 11):
            pair = multivariate_normal(mean[t : t + 2, i], between[i, t : t + 2, t : t + 2])
            stays = pair.cdf(high[:2, i], lower_limit=low[:2, i])
            bounds[-1][i] += 1 - chances[-1][t, i] - stays
    noise = pl.ColoredNoise(2, length=length, run_on=True)
    risk = pl.limit_risk(problem, K, noise)
    assert_allclose(np.hstack([risk.outside, risk.clipped]), np.mean(chances, axis=0), atol=1e-12)
    linear = RiskCurve.of(problem.system, K, noise).linear(1.0)
    expected = np.mean([(min(b[:2].sum(), 1), min(b[2:].sum(), 1)) for b in bounds], axis=0)
    assert 0.01 < expected.min() < expected.max() < 0.9
    assert [linear.termination, linear.saturation] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("noise", [*SCHEMES[:-3], Turning()], ids=lambda noise: noise.label())
def test_the_bound_is_the_mean_number_of_crossings(noise):
    walls = np.linspace(1.3, 0.7, 31)[:, None] * [1, inf]
    problem = cart(
        s0_cov=0.01, process_cov=0.001, state_limits=(-walls, walls), action_limits=(-2, 1)
    )
    problem, K = pl.pd_problem(problem, [1, 0], 0.1), [1.5, 2]
    risk, runs = (
        RiskCurve.of(problem.system, K, noise).linear(1.0),
        pl.simulate(problem, K, noise, 20_000),
    )
    outside = np.abs(runs.states[..., 0]) > walls[:, 0]
    clipped = (runs.actions < -2) | (runs.actions > 1)
    feedback = -runs.states @ problem.system.state_gain(K).T
    clipped = np.dstack([clipped, (feedback < -2) | (feedback > 1)])
    for bound, past in ((risk.termination, outside[..., None]), (risk.saturation, clipped)):
        crossings = past[:, 0].sum(axis=1) + np.sum(past[:, 1:] & ~past[:, :-1], axis=(1, 2))
        error = max(crossings.std(), np.sqrt(bound)) / np.sqrt(20_000)
        assert abs(bound - min(crossings.mean(), 1)) < 4 * error
    assert standard_errors(risk.clipped_share, max(clipped.mean(axis=1).T, key=np.mean)) < 4
