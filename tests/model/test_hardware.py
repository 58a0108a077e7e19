"""Action delay, actuator lag and sensor noise, against episodes that are written out in full."""

import numpy as np
import pytest
from helpers import CART, LQR, cost_gradient, random_problem, standard_errors
from numpy.testing import assert_allclose, assert_array_equal
from reference import colored_covariance, dense_cost, episode_maps, sources
from scipy import signal

import pinklqr as pl

PINK = pl.ColoredNoise()
ALL = {"sensor_cov": 0.01, "action_delay": 2, "actuator_lag": 0.7}
REAL = pl.Problem(**CART, **ALL, horizon=30)
STRUCTURES = {
    "whole state": {"sensor_cov": [[0.2, 0.1, 0], [0.1, 0.1, 0], [0, 0, 0]]},
    "outputs and mask": {
        "outputs": [[1, 0, 2], [0, 1, -1]],
        "mask": [[1, 0], [1, 1]],
        "sensor_cov": [0.1, 0.3],
    },
}


def mixed(structure, delay=3, **settings):
    """The full model on two actions, of which one lags, with the channels of pink noise."""
    keys = {"action_delay": delay, "actuator_lag": [0, 0.6], "horizon": 17} | STRUCTURES[structure]
    problem, _ = random_problem(2, 3, 2, full=True, mask=keys.pop("mask", [[1, 1, 0]] * 2), **keys)
    problem = problem.but(**{"mask": None} if structure == "whole state" else {}, **settings)
    K = 0.2 * np.random.default_rng(0).standard_normal(problem.mask.shape) * problem.mask
    unit = colored_covariance(1, problem.steps)
    return problem, K, [scale**2 * unit for scale in problem.action_scale]


@pytest.mark.parametrize(
    ("keys", "cost", "best", "best_cost"),
    [
        (["sensor_cov"], 73.938362, [0.8846, 2.0507], 72.777808),
        (["action_delay"], 98.216046, [0.5269, 1.4738], 94.309512),
        (["actuator_lag"], 91.861055, [0.5744, 1.7364], 88.770788),
        (ALL, 129.581110, [0.3329, 1.2596], 110.362637),
    ],
)
def test_reference_values(keys, cost, best, best_cost):
    problem = pl.Problem(**CART, **{key: ALL[key] for key in keys})
    assert pl.expected_cost(problem, LQR, PINK).total == pytest.approx(cost, abs=1e-6)
    optimum = pl.optimal_gain(problem, PINK)
    assert_allclose(optimum.gain, [best], atol=6e-5)
    assert optimum.cost == pytest.approx(best_cost, abs=1e-6)


@pytest.mark.parametrize("delay", [0, 3, 14, 25])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_cost_variance_and_moments_against_the_dense_episode(structure, delay):
    problem, K, channels = mixed(structure, delay)
    per_step, variance = dense_cost(problem, K, channels)
    cost = pl.expected_cost(problem, K, PINK)
    assert_allclose(cost.per_step, per_step, rtol=1e-10)
    assert_allclose(cost.terms["noise_free"], dense_cost(problem, K, 0 * np.array(channels))[0])
    assert float(pl.cost_grid(problem, K, PINK)["cost"]) == pytest.approx(per_step.sum(), rel=1e-10)
    assert pl.cost_std(problem, K, PINK) ** 2 == pytest.approx(variance, rel=1e-9)
    maps = np.array([np.vstack(pair) for pair in episode_maps(problem, K)])
    joint = maps @ sources(problem, channels) @ maps.mT
    assert_allclose(pl.covariances(problem, K, PINK).joint, joint, atol=1e-10)
    mean = maps[:, :3, :3] @ problem.s0_mean
    assert_allclose(pl.expected_trajectory(problem, K), mean, atol=1e-12)
    whole = np.linalg.slogdet(joint.mean(axis=0)[:3, :3]).logabsdet
    assert pl.coverage(problem, K, PINK, part="whole") == pytest.approx(whole)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_simulated_paths_obey_the_equations(structure):
    problem, K, _ = mixed(structure, process_cov=None)
    eps = pl.sample_noise(problem, PINK, 4000)
    runs = pl.simulate(problem, K, eps)
    s, a, v, u = runs.states, runs.actions, runs.sensor_noise, 0
    assert_allclose(a, eps - (s @ problem.outputs.T + v) @ K.T, atol=1e-12)
    for t in range(problem.horizon):
        u = np.array([0, 0.6]) * u + np.array([1, 0.4]) * (a[:, t - 3] if t >= 3 else 0 * a[:, 0])
        assert_allclose(s[:, t + 1], s[:, t] @ problem.G.T + u @ problem.H.T, atol=1e-10)
    assert_allclose(np.cov(v.reshape(-1, v.shape[-1]).T), problem.sensor_cov, atol=0.01)
    assert standard_errors(pl.expected_cost(problem, K, PINK).total, runs.costs) < 4


@pytest.mark.parametrize("hold", [1, 3])
def test_parameter_noise_multiplies_what_is_sensed(hold):
    problem, noise = REAL.but(sensor_cov=0.5, horizon=11), pl.ParameterNoise(0.4, hold)
    runs = pl.simulate(problem, LQR, noise, 40_000)
    assert standard_errors(pl.expected_cost(problem, LQR, noise).total, runs.costs) < 4
    squares = (runs.costs - runs.costs.mean()) ** 2
    assert standard_errors(pl.cost_std(problem, LQR, noise) ** 2, squares) < 4
    actions = pl.covariances(problem, LQR, noise).actions[-1, 0, 0]
    assert standard_errors(actions, runs.actions[:, -1, 0] ** 2) < 4
    added = runs.actions + (runs.states + runs.sensor_noise) @ LQR.T
    assert standard_errors(pl.noise_power(problem, LQR, noise), np.mean(added**2, axis=(1, 2))) < 4
    best = pl.optimal_gain(problem, noise)
    assert_allclose(cost_gradient(problem, best.gain, noise), 0, atol=1e-4)


@pytest.mark.parametrize("sensor_cov", [0.01, [0.01, 7]], ids=["a number", "of the state"])
def test_pd_control_stores_and_differentiates_the_noisy_position(sensor_cov):
    problem = pl.pd_problem(REAL.but(sensor_cov=sensor_cov), [1, 0], 0.1)
    # Each signal is a row over (s0, ε[0], …, v[0], …).
    s, eps, v = np.split(np.eye(2 + 31 + 31), [2, 33])
    pending, u, previous, form = [0 * v[0]] * 2, 0 * v[0], s[0] + v[0], 0
    for t in range(31):
        measured = s[0] + v[t]
        a = eps[t] - 0.4 * measured - 1.2 * (measured - previous) / 0.1
        form, previous = form + s.T @ s + np.outer(a, a), measured
        pending.append(a)
        u = 0.7 * u + 0.3 * pending.pop(0)
        s = np.array(CART["G"]) @ s + np.outer(CART["H"], u)
    Sigma = np.diag([1.0] * 33 + [0.01] * 31)
    Sigma[2:33, 2:33] = colored_covariance(1, 31)
    assert pl.expected_cost(problem, [0.4, 1.2], PINK).total == pytest.approx(np.vdot(form, Sigma))
    variance = 2 * np.trace(form @ Sigma @ form @ Sigma)
    assert pl.cost_std(problem, [0.4, 1.2], PINK) ** 2 == pytest.approx(variance)


def test_the_steady_state_is_the_limit_of_long_episodes():
    noise = pl.ColoredNoise(length=8)
    best = pl.optimal_average_gain(REAL, noise)
    late = pl.expected_cost(REAL.but(horizon=3999), best.gain, noise).per_step[-8:].mean()
    assert best.cost == pytest.approx(late) == pl.average_cost(REAL, best.gain, noise)
    for move in 0.01 * np.vstack([np.eye(2), -np.eye(2)]):
        assert pl.average_cost(REAL, best.gain + move, noise) > best.cost


@pytest.mark.parametrize("action_limits", [None, (-3, 3)])
def test_the_risk_holds_in_a_plain_loop(action_limits):
    """A servo's force is set by the action that arrives, and clipping by the one commanded."""
    force = {"constraint_matrix": [-2, -0.5, 2], "constraint_limits": (-4, 4)}
    problem = REAL.but(s0_cov=0.1, state_limits=(-2, 2), action_limits=action_limits, **force)
    noise = pl.scale_to_risk(problem, LQR, PINK, 0.1)
    rng, eps = np.random.default_rng(0), pl.sample_noise(problem, noise, 20_000, seed=1)[..., 0].T
    s, u, pending, failed = np.sqrt(0.1) * rng.standard_normal((2, 20_000)), 0, [0, 0], False
    for t in range(31):
        feedback, limits = (
            -LQR[0] @ (s + 0.1 * rng.standard_normal(s.shape)),
            action_limits or (None, None),
        )
        a = np.clip(feedback, *limits) + eps[t]
        pending.append(np.clip(a, *limits))
        u = 0.7 * u + 0.3 * pending.pop(0) + 0 * a
        failed = failed | (abs(s) > 2).any(axis=0) | (abs(2 * (u - s[0]) - s[1] / 2) > 4)
        s = problem.G @ s + problem.H * u
    assert 0.06 < failed.mean() < 0.1
    assert pl.limit_risk(problem, LQR, noise).outside.shape == (31, 2)
    runs = pl.simulate(problem, LQR, noise, 20_000, enforce_limits=True)
    assert np.mean(runs.lengths < 31) == pytest.approx(failed.mean(), abs=0.012)


def test_the_default_gain_stabilises_where_the_ideal_one_does_not():
    problem = pl.Problem(**CART, action_delay=9, horizon=400)
    with pytest.warns(pl.StabilityWarning, match="is unstable"):
        assert_array_equal(pl.lqr_gain(problem), LQR)
    for variant in (problem, problem.but(discount=0.5), pl.pd_problem(problem, [1, 0], 0.1)):
        path = pl.simulate(variant.but(horizon=3000), pl.default_gain(variant), pl.WhiteNoise(0), 3)
        assert np.abs(path.states[:, -1]).max() < 1e-6
    assert_array_equal(pl.default_gain(pl.Problem(**CART, sensor_cov=1)), LQR)


def test_a_delay_that_no_gain_can_bear_is_named():
    """s′ = g s − k s[t − d] can be stable only if g < (d + 1) / d."""
    pl.default_gain(pl.Problem(1.24, 1, 1, 1, action_delay=4))
    with pytest.raises(ValueError, match="with delay 4, though one does without"):
        pl.default_gain(pl.Problem(1.26, 1, 1, 1, action_delay=4))
    with pytest.raises(ValueError, match="not stabilisable"):
        pl.default_gain(pl.Problem(np.diag([1.1, 0.5]), [0, 1], 1, 1, action_delay=4))


def test_a_mode_that_nothing_moves_is_named():
    with pytest.raises(ValueError, match="a mode that does not decay"):
        pl.default_gain(pl.Problem(np.diag([1, 0.9]), [0, 1], [0, 1], 1, action_delay=1))


@pytest.mark.parametrize("keys", [{"action_delay": 1}, {"mask": [1, 1, 1, 1, 1, 0]}])
def test_the_default_gain_of_a_companion_form(keys):
    G, H, C, _ = signal.tf2ss(*signal.butter(6, 0.02))
    problem = pl.Problem(G, H, C.T @ C, 1, 3000, **keys)
    K, quiet = pl.default_gain(problem), pl.WhiteNoise(0)
    costs = [pl.expected_cost(problem, factor * K, quiet) for factor in (1, 0.99, 1.01)]
    assert costs[0].stable
    assert costs[0].total < min(costs[1].total, costs[2].total)


def test_every_spelling_of_a_covariance_is_converted_to_the_position():
    for sensor_cov in 0.01, [0.01, 0.01]:
        problem = pl.pd_problem(REAL.but(sensor_cov=sensor_cov), [2, 0], 0.1)
        assert_allclose(problem.sensor_cov, 0.04)


def test_a_long_horizon_finds_the_stable_gain_though_no_start_is():
    problem = pl.Problem(1.09, 1, 1, 1, horizon=2000, action_delay=10)
    best = pl.optimal_gain(problem, PINK)
    assert best.converged
    assert best.stable


@pytest.mark.parametrize("baseline", ["state_critic", "critic", "mean"])
def test_the_expected_update_is_the_mean_of_sampled_ones(baseline):
    problem, K = REAL.but(horizon=9, sensor_cov=0.3), [[0.5, 1.2]]
    keys = {"baseline": baseline, "gae_lambda": 0.8}
    updates = pl.train(problem, PINK, 0, 30, 2000, 2, start=K, **keys).updates[:, 2:]
    exact = pl.expected_update(problem, K, PINK, **keys)
    assert standard_errors(exact, updates.reshape(-1, 1, 2)).max() < 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"action_delay": 0.02}, "whole steps"),
        ({"action_delay": -1}, "action_delay must be one number from 0"),
        ({"action_delay": [1, 2]}, "action_delay must be one number"),
        ({"action_delay": 10**12}, "those that delay, lag and sensor noise add"),
        ({"action_delay": 100, "horizon": 10**5}, "those that delay, lag and sensor noise add"),
        ({"actuator_lag": 1}, r"exp\(−dt/τ\)"),
        ({"actuator_lag": [0.1, 0.2]}, "one per action"),
        ({"sensor_cov": -1}, "semidefinite"),
        ({"sensor_cov": [1, 1], "outputs": [1, 0]}, "a diagonal of 1"),
    ],
)
def test_bad_values_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        pl.Problem(**CART, **keys)


def test_a_changed_copy_is_compiled_afresh():
    pl.expected_cost(REAL, LQR, PINK)
    ideal = REAL.but(action_delay=0, actuator_lag=0, sensor_cov=0)
    assert pl.expected_cost(ideal, LQR, PINK).total == pytest.approx(72.684688, abs=1e-6)
    assert REAL.but(horizon=5).system.horizon == 5


@pytest.mark.parametrize("change", [{"R": 0}, {"Q": np.ones(len(REAL.system.Q))}])
def test_a_compiled_system_takes_no_abbreviated_matrix(change):
    with pytest.raises(TypeError, match="in full"):
        REAL.system.but(**change)
