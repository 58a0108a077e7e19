"""The fused loop with saturating actions: against the rollout, and where it diverges."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import (
    SCHEMES,
    TOPPLING,
    WALLED,
    cart,
    is_not_above,
    reference_failure_rate,
)
from scipy.signal import StateSpace

import pinklqr as pl
from pinklqr._numerics.arrays import square_root
from pinklqr.exact.risk import risk_of
from pinklqr.sampling.clipped import ClippedLoop, FixedDraws
from pinklqr.sampling.rollout import LimitedEnvironment
from pinklqr.sampling.simulation import replay

K = pl.lqr_gain(WALLED)


@pytest.mark.slow
@pytest.mark.parametrize("walls", [None, (None, 3)])
def test_a_divergence_that_no_limit_stops_is_a_failure(walls):
    problem = pl.Problem(**TOPPLING, state_limits=walls, horizon=999)
    noise = pl.scale_to_risk(problem, K, pl.ColoredNoise())
    assert 0.03 < reference_failure_rate(noise, wall=1) < 0.06
    assert pl.limit_risk(problem.but(horizon=9999), K, noise.scaled(2)).episode == 1  # overflows


def test_divergence_counts_where_an_unlimited_action_could_have_stopped_it():
    problem = pl.Problem(
        1.1, [0.1, 0.1], 1, 1, 999, s0_cov=1e-4, action_limits=([-1, None], [1, None])
    )
    noise = pl.ColoredNoise(1, [0.5, 0])
    assert pl.limit_risk(problem, [[K.item()], [0]], noise).episode > 0.15
    assert pl.limit_risk(problem, [[K.item()], [2]], noise.scaled(3)).episode == 0


@pytest.mark.parametrize("upper", [1, 20, None])
def test_divergence_on_the_weak_side_counts_whatever_the_other_limit(upper):
    problem = pl.Problem(1.02, 0.1, 1, 1, 200, s0_cov=1e-4, action_limits=(-0.3, upper))
    gain, noise = pl.lqr_gain(problem), pl.ColoredNoise(2, 0.8)
    last = pl.simulate(problem, gain, noise, 4000, enforce_limits=True).states[:, -1, 0]
    lost = np.mean(last > 0.1 * 0.3 / 0.02)  # no action can bring it back from there
    assert 0.2 < lost < pl.limit_risk(problem, gain, noise).episode < 1.5 * lost


def test_a_chain_of_integrators_can_diverge():
    chain = StateSpace(np.eye(4, k=1), np.eye(4)[:, 3:], np.eye(4), np.zeros((4, 1)))
    problem = pl.Problem.from_state_space(chain, 1, 1, 0.1, horizon=999, s0_cov=1e-4)
    problem, gain = problem.but(action_limits=(-1, 1)), pl.lqr_gain(problem)
    noise = pl.recommend(problem, gain).noise
    states = pl.simulate(problem, gain, noise, 2000, enforce_limits=True).states
    assert 0.01 < np.mean(np.abs(states[:, -1, 0]) > 100) < 0.05


@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
def test_every_noise_against_enforced_limits(noise):
    narrowing = np.linspace(1.2, 0.5, 31)[:, None]
    problem = cart(
        s0_cov=0.02,
        process_cov=0.001,
        discount=0.95,
        Q_final=5,
        state_limits=([-1, -2], [1.1, None]),
        action_limits=(-narrowing, 0.8 * narrowing),
    )
    problem, gain = pl.pd_problem(problem, [1, 0], 0.1), [1.5, 2]
    risk = risk_of(problem.system, gain, noise)
    loops = [
        pl.simulate(problem.but(clips_once=once), gain, noise, 10_000, keep=0, enforce_limits=True)
        for once in (False, True)
    ]
    whole = min((runs.lengths == 31 for runs in loops), key=np.sum)
    costs = max((runs.costs[runs.lengths == 31] for runs in loops), key=np.mean)
    error = np.sqrt(whole.var() * (1 / 10_000 + 1 / risk.episodes))
    assert risk.failures / risk.episodes == pytest.approx(1 - whole.mean(), abs=4 * error)
    assert is_not_above(1 - whole.mean(), risk.episode, 10_000)
    error = np.hypot(risk.clipped_cost_error, costs.std() / np.sqrt(len(costs)))
    assert risk.clipped_cost == pytest.approx(costs.mean(), abs=4 * error)


class Scripted(LimitedEnvironment):
    """Its starts (n, episodes) and process noise (T+1, n, episodes) are given."""

    def __init__(self, system, starts, process_noise):
        super().__init__(system)
        self.starts, self.process_noise = starts, process_noise

    def reset(self, rng, episodes):
        def scripted(covariance, values):
            normals = iter(np.linalg.solve(square_root(covariance), values))
            return lambda shape: next(normals).T if shape[0] == episodes else next(normals)

        starts = scripted(self.system.s0_cov, [self.starts - self.system.s0_mean[:, None]])
        process = SimpleNamespace(
            standard_normal=scripted(self.system.process_cov, self.process_noise)
        )
        return super().reset(
            SimpleNamespace(standard_normal=starts, spawn=lambda _: [process]), episodes
        )


@pytest.mark.parametrize(
    "limit", [0.8, np.linspace(1.2, 0.5, 31)[:, None]], ids=["fixed", "varying"]
)
@pytest.mark.parametrize("noise", SCHEMES, ids=lambda noise: noise.label())
@pytest.mark.parametrize("clips_once", [False, True])
def test_the_fused_loop_is_the_rollout_on_the_same_draws(noise, limit, clips_once):
    problem = cart(
        s0_cov=0.02,
        process_cov=0.001,
        discount=0.95,
        N=[0.2, 0.1],
        Q_final=5,
        outputs=[[1, 0], [0.5, 1]],
        state_limits=([-1, -2], [1.1, None]),
        action_limits=(-limit, 0.8 * limit),
        clips_once=clips_once,
    )
    gain, factor = [0.5, 2], 0.7
    batch = next(FixedDraws(problem.system, noise).batches(0, 1))
    inputs, episodes = batch.inputs * batch.units[:, None], batch.starts.shape[1]
    draws = inputs[:, :1].transpose(2, 0, 1) if batch.draws is None else batch.draws
    env = Scripted(problem.system, batch.starts, inputs[:, 1:])
    runs = replay(problem.system, gain, noise, factor * draws, env=env)
    terminated = runs.lengths < problem.steps
    assert 0 < terminated.sum() < episodes

    loop, some = ClippedLoop(problem.system, gain).variants(noise)[0], np.arange(0, episodes, 7)
    fused = loop.outcomes(noise, batch, episodes, factor)
    np.testing.assert_array_equal(fused.failed, terminated)
    np.testing.assert_array_equal(loop.fails(noise, batch, some, factor), terminated[some])
    np.testing.assert_allclose(fused.costs[~terminated], runs.costs[~terminated], rtol=1e-10)


@pytest.mark.parametrize(
    ("row", "low", "diverges"),
    [([1e-12, 0], -1, False), ([1, 1], -1, False), ([1, 0], None, True), ([0, 1], -1, True)],
)
def test_a_constraint_stops_divergence_if_it_holds_the_mode_on_both_sides(row, low, diverges):
    problem = pl.Problem(**TOPPLING, constraint_matrix=row, constraint_limits=(low, 1))
    assert ClippedLoop(problem.system, 2).can_diverge == diverges
