"""Noise that a movement primitive guides."""

import numpy as np
import pytest
import reference
import xarray as xr
from helpers import (
    CART,
    LQR,
    SMALL_SWEEP,
    cart,
    gap_statistics,
    guided,
    only,
    random_problem,
    run_jobs,
    standard_errors,
)

import pinklqr as pl

TIME, MEAN, COV = gap_statistics()
BOX = np.vstack([np.eye(2), -np.eye(2)])


@pytest.mark.parametrize(("actions", "outputs", "horizon"), [(1, 2, 11), (3, 1, 11), (2, 3, 300)])
def test_the_cost_and_best_gain_against_the_dense_episode(actions, outputs, horizon):
    problem, _ = random_problem(1, 3, actions, horizon=horizon, discount=1)
    noise = guided(pl.ColoredNoise(1.5, 2), horizon + 1, actions, outputs)
    mixing = problem.action_scale[:, None] * noise.guide.tracking_gain @ noise.guide.primitive.gain
    z = 4 * reference.colored_covariance(1.5, horizon + 1)
    Sigma = np.einsum("tic,tu,ujc->itju", mixing, z, mixing).reshape(actions * len(z), -1)

    def dense(K):
        maps = np.array([np.vstack(pair) for pair in reference.episode_maps(problem, K)])
        moment = reference.block_diag(problem.s0_moment, Sigma)
        return np.sum(problem.joint_weight @ maps @ moment * maps)

    best = pl.optimal_gain(problem, noise)
    assert best.cost == pytest.approx(dense(best.gain), rel=1e-9)
    nudge = 1e-4 * np.random.default_rng(0).standard_normal(best.gain.shape)
    assert min(dense(best.gain + nudge), dense(best.gain - nudge)) > best.cost
    grid = pl.cost_grid(problem, best.gain, noise, beta=[0, 1.5], sigma=[1, 2])
    assert grid["cost"][1, 1] == pytest.approx(best.cost)


def test_constraints_give_a_marked_estimate():
    problem, noise = cart(s0_cov=0.1, process_cov=0.01), pl.ColoredNoise(sigma=5)
    idle, tight = (guided(noise, 31, constraints=(BOX, [b] * 4)) for b in (99, 0.9))
    with pytest.warns(pl.EstimateWarning):
        loose, held = (pl.expected_cost(problem, LQR, model) for model in (idle, tight))
    assert not held.exact
    assert (
        abs(loose.total - pl.expected_cost(problem, LQR, guided(noise, 31)).total)
        < 4 * loose.standard_error
    )
    assert held.excess < loose.excess / 2
    assert standard_errors(held.total, pl.simulate(problem, LQR, tight, 500, seed=5).costs) < 4
    for exact in (pl.cost_std, pl.coverage, pl.expected_trajectory, pl.limit_risk):
        with pytest.raises(ValueError, match="simulate"):
            exact(problem, LQR, tight)
    with pytest.raises(ValueError, match="Drop the constraints"):
        pl.optimal_gain(problem, tight)


@pytest.mark.slow
@pytest.mark.parametrize("constrained", [False, True])
def test_guided_noise_goes_through_a_study_and_its_audit(tmp_path, constrained):
    guide = {"mean": MEAN.tolist(), "cov": COV.tolist(), "tracking_gain": [3, 5]}
    guide |= {"normals": [0, 1], "bounds": [None] * 20 + [1.1] * 20} if constrained else {}
    sections = {"cost_split": True, "trajectories": True, "audit": True}
    if not constrained:
        schemes = {"schemes": {"guided": {"kind": "ou", "guide": guide}}}
        sections |= dict.fromkeys(["cost_grid", "gain_grid"], SMALL_SWEEP)
        sections |= dict.fromkeys(["comparison", "spread", "coverage"], schemes)
    system = CART | {"horizon": 39, "s0_mean": [0.5, 0.5], "state_limits": [-0.9, 0.9]}
    results = run_jobs(tmp_path, only(systems={"cart": system}, noise={"guide": guide}, **sections))
    verdicts = set(xr.load_dataset(results / "audit.nc")["verdict"].values)
    assert verdicts == ({"pass", "inconclusive"} if constrained else {"pass"})
    assert xr.load_dataset(results / "cart/cost_split.nc")["exact"] != constrained
