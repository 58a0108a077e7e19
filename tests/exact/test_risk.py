"""The risk of termination, and scaling σ to it."""

import numpy as np
import pytest
from helpers import (
    LQR,
    SCHEMES,
    cart,
    standard_errors,
)
from numpy.testing import assert_allclose, assert_array_equal

import pinklqr as pl

inf = np.inf
RAILS = {"state_limits": ([-1.4, -inf], [1.4, inf]), "s0_cov": 0.01, "horizon": 100}
BOTH = cart(s0_cov=0.01, state_limits=([-1, -0.9], [1.1, None]), action_limits=(-2, 1.5))


@pytest.mark.parametrize(
    ("beta", "at_50", "summed", "bound", "simulated"),
    [(1, 0.01613088, 1.305, 0.104398, 0.1006), (2, 0.13681637, 10.92, 0.550870, 0.4803)],
)
def test_reference_values(beta, at_50, summed, bound, simulated):
    problem, noise = cart(**RAILS), pl.ColoredNoise(beta)
    risk = pl.limit_risk(problem, LQR, noise)
    assert risk.outside[50] == pytest.approx([at_50, 0], abs=6e-9)
    assert risk.outside.sum() == pytest.approx(summed, rel=5e-4)
    assert risk.episode == pytest.approx(bound, abs=6e-7)
    assert risk.clipped.shape == (101, 1)
    assert not risk.clipped.any()
    lengths = pl.simulate(problem, LQR, noise, 40_000, keep=0, enforce_limits=True).lengths
    assert standard_errors(simulated, lengths < 101) < 4


@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
def test_enforced_limits_against_a_plain_loop(noise):
    problem, noise = BOTH.but(discount=0.9, Q_final=3), noise.scaled(3)
    problem = problem.but(s0_cov=0.1)
    runs = pl.simulate(problem, LQR, noise, 60, enforce_limits=True)
    draws = pl.sample_noise(problem, noise, 60)
    assert runs.lengths.min() < 31
    for e, s in enumerate(pl.simulate(problem, LQR, noise, 60).states[:, 0]):
        t, cost = 0, 0
        while t < 31 and -1 <= s[0] <= 1.1 and s[1] >= -0.9:
            policy = -LQR @ s if isinstance(noise, pl.ParameterNoise) else (-LQR @ s).clip(-2, 1.5)
            a = np.clip(noise.perturbation(draws[[e]], t, s[:, None])[:, 0] + policy, -2, 1.5)
            assert_allclose(runs.actions[e, t], a)
            cost += 0.9**t * (s @ s + a @ a)
            t, s = t + 1, problem.G @ s + problem.H @ a
        assert runs.lengths[e] == t
        assert runs.costs[e] == pytest.approx(cost + (t == 31) * 0.9**31 * 3 * s @ s)
        assert np.isnan(runs.states[e, t:]).all()
    assert runs.step_costs.sum() == pytest.approx(runs.costs.mean())


def test_limits_change_nothing_unless_enforced():
    free, noise = cart(s0_cov=0.01), pl.ColoredNoise()
    assert pl.expected_cost(BOTH, LQR, noise).total == pl.expected_cost(free, LQR, noise).total
    plain, enforced = (
        pl.simulate(BOTH, LQR, noise),
        pl.simulate(free, LQR, noise, enforce_limits=True),
    )
    assert_array_equal(plain.costs, enforced.costs)
    assert (plain.lengths == 31).all()
    assert pl.limit_risk(free, LQR, noise).worst == 0


def test_an_episode_that_has_ended_cannot_overflow():
    falling = pl.Problem(10, 1, 1, 1, horizon=999, state_limits=(-1, 1), action_limits=(-1, 1))
    runs = pl.simulate(falling, 10, pl.WhiteNoise(0.01), 200, enforce_limits=True)
    assert set(runs.lengths) >= {0, 1, 1000}


@pytest.mark.parametrize("noise", SCHEMES[:-3], ids=lambda noise: noise.label())
@pytest.mark.parametrize("risk", [1e-4, 0.05, 0.6])
@pytest.mark.parametrize("limits", [RAILS | {"horizon": 30}, {"action_limits": (-2, 2)}])
def test_scaling_to_a_risk(noise, risk, limits):
    problem = cart(**limits)
    reached = pl.limit_risk(problem, LQR, pl.scale_to_risk(problem, LQR, noise, risk))
    assert risk * (1 - 1e-6) < reached.worst <= risk * (1 + 1e-9)


def test_a_deterministic_path_is_inside_or_outside():
    quiet = pl.WhiteNoise(0)
    peak = pl.expected_trajectory(cart(), LQR)[:, 0].max()
    for limit, risk in ((peak + 1e-9, 0), (peak - 1e-3, 1), (0.5, 1), (0.4, 1)):
        assert pl.limit_risk(cart(state_limits=(-5, [limit, 5])), LQR, quiet).episode == risk
    on_the_limit = cart(s0_mean=0, action_limits=(0, 1), state_limits=(0, 1))
    assert pl.limit_risk(on_the_limit, LQR, quiet).worst == 0


def test_the_risk_does_not_depend_on_units():
    u, noise = np.array([1e5, 1e-4]), pl.ColoredNoise(sigma=0.5)
    moved = BOTH.but(
        G=BOTH.G * u[:, None] / u,
        H=BOTH.H * u[:, None],
        Q=u**-2,
        s0_mean=0.5 * u,
        s0_cov=0.01 * u**2,
        state_limits=BOTH.state_limits * u,
    )
    expected = pl.limit_risk(BOTH, LQR, noise).episode
    assert pl.limit_risk(moved, LQR / u, noise).episode == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("problem", "noise", "risk", "message"),
    [
        (cart(), pl.WhiteNoise(), 0.05, "no limits"),
        (cart(state_limits=(-0.55, 0.55)), pl.WhiteNoise(), 0.05, "start alone"),
        (cart(action_limits=(-0.1, 0.1)), pl.WhiteNoise(), 0.05, "start alone"),
        (BOTH, pl.WhiteNoise(), 5, "such as 0.05"),
        (BOTH, pl.WhiteNoise(0), 0.05, "above zero"),
        (BOTH, pl.ParameterNoise(), 0.05, "enforce_limits"),
        (
            cart(G=np.eye(2) / 2, H=[0, 1], state_limits=(-inf, [1, inf])),
            pl.OUNoise(),
            0.05,
            "nothing",
        ),
    ],
)
def test_a_risk_that_cannot_be_met_is_refused(problem, noise, risk, message):
    with pytest.raises(ValueError, match=message):
        pl.scale_to_risk(problem, LQR, noise, risk)
