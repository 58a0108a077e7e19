"""The expected update of a policy gradient."""

import numpy as np
import pytest
from helpers import (
    CART,
    LQR,
    cost_gradient,
    random_problem,
    standard_errors,
)
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import pinklqr as pl
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.reference.learning import StoredLearner, update
from pinklqr.experiments._datasets import describe
from pinklqr.learning import pairs
from pinklqr.model.loop import ClosedLoop

PINK, PAPER = pl.ColoredNoise(), pl.Problem(**CART)
WHOLE_RETURN = {"gae_lambda": 1, "gamma": 1, "bootstrap": False}


@pytest.mark.parametrize(
    ("baseline", "gae_lambda", "changes", "expected"),
    [
        ("state_critic", None, {}, [1.84287975, -14.62711075]),
        ("state_critic", None, {"s0_mean": 0.5, "s0_cov": 1}, [3.68953241, -14.31851999]),
        ("critic", 1, {}, [8.01425845, -10.2258695]),
        ("critic", 0, {}, [4.82366236, -7.82610905]),
        (
            "critic",
            0.95,
            {"discount": 0.99, "s0_mean": 0.5, "s0_cov": 1},
            [14.0995735, -7.23465663],
        ),
        ("none", 1, {}, [-38.80153338, -144.31246832]),
    ],
)
def test_reference_steps(baseline, gae_lambda, changes, expected):
    result = pl.expected_update(PAPER.but(**changes), LQR, PINK, baseline, gae_lambda)
    assert_allclose(result, [expected], rtol=1e-8)


@pytest.mark.parametrize("seed", range(18))
def test_the_step_against_dense_quadratic_forms(seed):
    rng = np.random.default_rng(seed)
    structure = (
        {"outputs": rng.standard_normal((2, 3)), "mask": [[1, 0], [1, 1]]} if seed % 4 == 1 else {}
    )
    start = {"s0_cov": 0} if seed % 5 == 0 else {}
    problem, K = random_problem(seed, 3, 2, seed % 2 == 1, horizon=9, **structure, **start)
    noises = [
        pl.ColoredNoise([0.5, 2], [1, 0.3], length=6),
        pl.OUNoise(),
        pl.ColoredNoise(schedule=[1, 0.2]),
    ]
    noise, learner = (
        noises[seed // 6],
        (["critic", "mean", "none"][seed % 3], [1, 0.7][seed % 7 > 2]),
    )
    stored = Evidence(describe(problem, K, noise).to_dataset(), 0)
    expected = update(stored.problem, K, stored.noise, StoredLearner(*learner, problem.discount))
    assert_allclose(
        pl.expected_update(problem, K, noise, *learner), expected, atol=1e-8 * abs(expected).max()
    )


@pytest.mark.parametrize("baseline", ["critic", "mean", "none"])
def test_white_noise_gives_the_gradient(baseline):
    problem, K = random_problem(3, 3, 2, True, horizon=12, discount=1)
    noise = pl.WhiteNoise([0.5, 2])
    gradient = cost_gradient(problem, K, noise)
    assert_allclose(pl.expected_update(problem, K, noise, baseline), gradient, rtol=1e-6)
    assert_allclose(
        pl.learned_gain(PAPER, pl.WhiteNoise(), baseline).gain,
        pl.optimal_gain(PAPER, pl.WhiteNoise()).gain,
        rtol=1e-5,
    )


def test_the_score_follows_the_schedule():
    noise, K = pl.WhiteNoise(0.5, schedule=[1, 0.1]), [[1.0, 2.0]]
    gradient = cost_gradient(PAPER, K, noise)
    assert_allclose(gradient, [[1.30, 2.48]], atol=0.005)
    assert_allclose(pl.expected_update(PAPER, K, noise, **WHOLE_RETURN), gradient, rtol=1e-6)
    stored = Evidence(describe(PAPER, K, noise).to_dataset(), 0)
    assert_allclose(
        update(stored.problem, np.array(K), stored.noise, StoredLearner("mean", 1, 1)),
        gradient,
        rtol=1e-6,
    )
    endpoint = pl.learned_gain(PAPER, noise, **WHOLE_RETURN)
    assert_allclose(endpoint.gain, endpoint.optimal.gain, rtol=1e-5)


def test_the_state_critic_without_bootstrapping():
    update = pl.expected_update(PAPER, LQR, PINK, gamma=1, bootstrap=False)
    assert_allclose(update, [[8.45802139, -2.93121834]], rtol=1e-8)


def dense_update(problem, K, noise, *learner):
    stored = Evidence(describe(problem, K, noise).to_dataset(), 0)
    return update(stored.problem, K, stored.noise, StoredLearner(*learner))


@pytest.mark.parametrize("seed", range(15))
def test_the_state_critic_against_dense_quadratic_forms(seed):
    keys = [
        {},
        {"outputs": [[1, 0, 2], [0, 1, 1]], "mask": [[1, 0], [1, 1]], "sensor_cov": 0.2},
        {"s0_cov": 0},
        {"action_delay": 2, "actuator_lag": 0.3, "sensor_cov": 0.1},
        {"s0_mean": 0, "s0_cov": 0},
    ][seed % 5]
    problem, K = random_problem(seed, 3, 2, seed % 2 == 1, horizon=9, **keys)
    K = pl.default_gain(problem) if problem.has_late_actions else K  # or the critic may diverge
    noise = [pl.ColoredNoise([0.5, 2], length=6), pl.OUNoise(), pl.ColoredNoise(schedule=[1, 0.2])]
    learner = (
        "state_critic",
        *[(0.95, 0.99, True), (0, 0.8, True), (1, 1, False), (1, 0.9, True)][seed % 4],
    )
    expected = dense_update(problem, K, noise[seed // 5], *learner)
    result = pl.expected_update(problem, K, noise[seed // 5], *learner)
    assert_allclose(result, expected, atol=1e-8 * abs(expected).max())


@pytest.mark.parametrize("noise", [PINK, pl.ColoredNoise(2, length=40)], ids=["stationary", "not"])
@pytest.mark.parametrize(
    "learner",
    [
        ("state_critic", 0.7, 0.9, True),
        ("state_critic", 1, 1, False),
        ("critic", 0.7, 0.9),
        ("critic", 1, 1),
        ("none", 0.7, 1),
    ],
    ids=str,
)
def test_a_long_episode_in_which_the_loop_and_the_advantage_forget(monkeypatch, learner, noise):
    monkeypatch.setattr(pairs, "CHUNK_NUMBERS", 2**13)
    problem = pl.Problem([[0.5, 0.2], [0, 0.4]], [0.3, 1], 1, 1, 130, [2, 1], Q_final=3)
    K = np.array([[0.1, 0.2]])
    assert pairs.memories(ClosedLoop.of(problem.system, K)) < 65
    expected = dense_update(problem, K, noise, *learner)
    assert_allclose(pl.expected_update(problem, K, noise, *learner), expected, rtol=1e-9)


@pytest.mark.slow
def test_a_robot_over_a_thousand_steps_against_sampled_updates():
    problem = pl.Problem(*pl.random_plant(11, 3, 1), 1, 1, horizon=999)
    exact = pl.expected_update(problem, pl.lqr_gain(problem), PINK)
    sampled = pl.train(problem, PINK, 0, 90, 100, 1).updates[0, 40:]  # once the critic has settled
    assert standard_errors(exact, sampled).max() < 5  # of 33, each from 50 batches
    assert np.linalg.norm(sampled.mean(axis=0) - exact) < 0.1 * np.linalg.norm(exact)


def test_a_critic_that_bootstraps_from_outside_its_data_diverges():
    problem = pl.Problem([[1, 0.01], [0, 1]], [5e-5, 0.01], 1, 1, s0_mean=[0.5, 0.5])
    noise = pl.ColoredNoise(sigma=0.3)
    assert abs(pl.train(problem, noise, 0, 60, 128, 1).updates[0, -1]).max() > 1e12
    with pytest.raises(ValueError, match="state critic diverges"):
        pl.expected_update(problem, pl.lqr_gain(problem), noise)
    assert pl.learned_gain(problem, noise).status == "diverged"
    assert pl.learned_gain(problem, noise, bootstrap=False).converged


def test_a_state_that_never_moves_tells_the_critic_nothing():
    idle = pl.Problem(block_diag(CART["G"], 1, 0.5), [0.005, 0.1, 0, 0], [1, 1, 0, 0], 1)
    problem = idle.but(s0_mean=[0, 0, 3, 0], s0_cov=[1, 1, 0, 0])
    result = pl.expected_update(problem, np.pad(LQR, [(0, 0), (0, 2)]), PINK)
    assert_allclose(result, [[1.84287975, -14.62711075, 0, 0]], atol=1e-7)
