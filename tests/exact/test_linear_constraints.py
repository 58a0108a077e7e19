"""Linear constraints on (s, a) in the risk, against a plain simulation and against state limits."""

import numpy as np
import pytest
from helpers import LQR, SERVO, TOPPLING, cart, is_not_above, standard_errors
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl
from pinklqr.exact.risk import risk_of
from pinklqr.exact.risk_curve import RiskCurve

EPISODES = 40_000
PINK = pl.ColoredNoise(beta=1, sigma=0.6)


def plain_outside(problem, policy, noise, clip=np.inf):
    """Whether the cart's servo force is past its limits, (episodes, T+1), in a plain loop."""
    rng = np.random.default_rng(0)
    eps = noise.draw(problem, rng, EPISODES).reshape(EPISODES, -1)
    s, forces = np.full((EPISODES, 2), 0.5), []
    previous = s
    for t in range(problem.steps):
        a = np.clip(policy(s, previous) + eps[:, t], -clip, clip)
        forces.append(2 * (a - s[:, 0]) - 0.5 * s[:, 1])
        previous, s = s, s @ problem.G[:2, :2].T + a[:, None] * problem.H[:2, 0]
    return (np.transpose(forces) < -5) | (np.transpose(forces) > 3)


def lqr(s, _):
    return -s @ LQR[0]


def exits(outside):
    return np.sum(outside & np.diff(outside, axis=1, prepend=False), axis=1)


@pytest.mark.parametrize("noise", [PINK, pl.WhiteNoise(sigma=0.5), pl.ColoredNoise(2, 0.5)])
def test_the_bound_is_the_expected_number_of_exits(noise):
    problem = cart(**SERVO)
    outside, risk = plain_outside(problem, lqr, noise), pl.limit_risk(problem, LQR, noise)
    assert risk.exact
    assert 0.01 < outside.any(axis=1).mean() < risk.episode < 1
    assert standard_errors(risk.episode, exits(outside)) < 4
    broken = RiskCurve.of(problem.system, LQR, noise).linear(1.0).broken
    assert standard_errors(broken.sum(), outside.sum(axis=1)) < 4
    assert risk.outside.shape == (31, 2)
    assert not risk.outside.any()


def test_pd_control():
    def pd(s, previous):
        return -s[:, 0] - 2 * (s[:, 0] - previous[:, 0]) / 0.1

    problem = pl.pd_problem(cart(**SERVO), [1, 0], 0.1)
    assert problem.constraint_matrix.tolist() == [[-2, -0.5, 0, 2]]
    bound = pl.limit_risk(problem, [1, 2], PINK).episode
    assert 0.01 < bound < 1
    assert standard_errors(bound, exits(plain_outside(problem, pd, PINK))) < 4


def test_the_clipped_action_is_the_one_that_counts():
    problem = cart(**SERVO, action_limits=(-1.6, 1.6), clips_once=True)
    outside = plain_outside(problem, lqr, PINK, clip=1.6)
    failed, risk = outside.any(axis=1), pl.limit_risk(problem, LQR, PINK)
    assert 0.01 < failed.mean() < 0.8 * plain_outside(problem, lqr, PINK).any(axis=1).mean()
    assert not risk.exact
    assert failed.mean() < risk.episode
    error = failed.std() * np.sqrt(1 / risk.episodes + 1 / EPISODES)
    assert abs(risk.failures / risk.episodes - failed.mean()) < 4 * error

    eps = PINK.draw(problem, np.random.default_rng(0), EPISODES)
    runs = pl.simulate(problem, LQR, eps, EPISODES, enforce_limits=True)
    assert_array_equal(runs.lengths, np.where(failed, outside.argmax(axis=1), 31))
    paid = np.nansum(runs.states**2, axis=(1, 2)) + np.nansum(runs.actions**2, axis=(1, 2))
    assert_allclose(runs.costs, paid)


@pytest.mark.parametrize("clip", [np.inf, 2.5])
def test_a_scaled_or_recommended_noise_keeps_to_the_risk(clip):
    problem = cart(**SERVO, action_limits=(-clip, clip))
    for noise in pl.scale_to_risk(problem, LQR, PINK, 0.05), pl.recommend(problem, LQR).noise:
        share = plain_outside(problem, lqr, noise, clip).any(axis=1).mean()
        assert share > 0.02
        assert is_not_above(share, 0.05, EPISODES)


@pytest.mark.parametrize("clip", [None, 1])
@pytest.mark.parametrize(
    "noise",
    [
        PINK.scaled(0.7),
        pl.ColoredNoise(1, 0.4, length=20, run_on=True),
        pl.ParameterNoise(sigma=1.5),
    ],
    ids=["pink", "buffer", "parameter"],
)
def test_a_constraint_on_one_state_is_a_state_limit(noise, clip):
    plant = pl.Problem(**TOPPLING | {"action_limits": clip and (-clip, clip)}, horizon=60)
    boxed = plant.but(state_limits=(-0.4, 0.5))
    constrained = plant.but(constraint_matrix=[-4, 0], constraint_limits=(-2, 1.6))
    expected, found = (risk_of(p.system, pl.lqr_gain(plant), noise) for p in (boxed, constrained))
    assert 0 < expected.episode < 1
    assert (found.exact, found.failures) == (expected.exact, expected.failures)
    assert_allclose(found.episode, expected.episode, rtol=1e-9)
    assert_allclose(found.clipped, expected.clipped, rtol=1e-9)
