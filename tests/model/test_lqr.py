"""The LQR gain, its counterpart for fixed structures, and saying when a loop is not stable."""

import pickle

import numpy as np
import pytest
from helpers import LQR, G, H, cart, random_problem
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, solve_discrete_lyapunov
from scipy.optimize import minimize
from scipy.signal import StateSpace

import pinklqr as pl
from pinklqr.model.state_space import discretise

PINK = pl.ColoredNoise()
PENDULUM = StateSpace([[0, 1], [9.81, 0]], [[0], [1]], np.eye(2), np.zeros((2, 1)))


def radius(problem, K):
    return np.abs(np.linalg.eigvals(problem.G - problem.H @ K @ problem.outputs)).max()


def test_lqr_reference_value():
    assert_allclose(LQR, [[0.9170745631, 1.6355961850]], rtol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_lqr_is_the_limit_of_the_discounted_riccati_recursion(seed):
    p, _ = random_problem(seed)
    P = p.Q
    for _ in range(3000):
        K = np.linalg.solve(p.R + p.discount * p.H.T @ P @ p.H, p.discount * p.H.T @ P @ p.G)
        P = p.Q + K.T @ p.R @ K + p.discount * (p.G - p.H @ K).T @ P @ (p.G - p.H @ K)
    assert_allclose(pl.lqr_gain(p), K, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("mode", [2, 1])
def test_a_mode_that_costs_and_that_no_action_reaches_is_named(mode):
    stuck = pl.Problem(np.diag([mode, 0.5]), [0, 1], 1, 1, horizon=3, s0_mean=[1, 0])
    with pytest.raises(ValueError, match=f"not stabilisable.*eigenvalue {mode}, mostly in state 1"):
        pl.lqr_gain(stuck)
    assert not pl.optimal_gain(stuck, pl.WhiteNoise(0)).stable
    total = pl.expected_cost(stuck, [0, 0], pl.WhiteNoise(0)).total
    assert total == sum(mode ** (2 * t) for t in range(4))


def test_a_mode_on_the_unit_circle_that_q_ignores():
    problem = pl.Problem(G, H, [0, 1], 1)
    K = pl.lqr_gain(problem)
    assert_allclose(K, [[0, 0.95124922]], atol=1e-8)
    cost = pl.expected_cost(problem, K, PINK)
    assert cost.total == pytest.approx(47.533776)
    assert (cost.stability, cost.stable) == ("marginal", False)


@pytest.mark.parametrize("error", [0, 1e-13, 1e-10])
@pytest.mark.parametrize("ignored", [np.eye(1), np.eye(3), G, [[0.6, 0.8], [-0.8, 0.6]]])
def test_rounding_never_decides_between_a_gain_and_a_refusal(ignored, error):
    """A plant that drags ignored modes along, in turned coordinates and with inexact entries."""
    for seed in range(12):
        rng, k = np.random.default_rng(seed), len(ignored)
        A, B = pl.random_plant(3, 2, seed)
        whole = block_diag(1.05 * A, ignored)
        whole[3:, :3] = rng.standard_normal((k, 3)) * (seed % 2)
        inputs = np.vstack([B, rng.standard_normal((k, 2)) * (seed % 2)])
        turn = np.linalg.qr(rng.standard_normal(whole.shape)).Q
        whole = turn @ whole @ turn.T + error * rng.standard_normal(whole.shape)
        problem = pl.Problem(whole, turn @ inputs, turn[:, :3] @ turn[:, :3].T, 1, horizon=50)
        alone = pl.Problem(1.05 * A, B, 1, 1, horizon=50)
        costs = [pl.expected_cost(p, pl.lqr_gain(p), PINK).total for p in (problem, alone)]
        assert costs[0] == pytest.approx(costs[1], rel=1e-4 if error else 1e-9)


def quadrotor(dt, yaw):
    """About hover, with these torques of the four rotors about the vertical."""
    A, B = np.eye(12, k=6), np.zeros((12, 4))
    A[6, 4], A[7, 3] = 9.81, -9.81
    B[8:] = [0.8] * 4, [4, 4, -4, -4], [5, -5, -5, 5], yaw
    return discretise(A, B, dt)


def pendulums(dt, second_length):
    """Two that stand on one cart. With equal lengths, nothing moves their difference."""
    A = block_diag([[0, 1], [0, 0]], PENDULUM.A, [[0, 1], [9.81 / second_length, 0]])
    return discretise(A, [0, 1, 0, -1, 0, -1 / second_length], dt)


def in_other_coordinates(G, H, Q, rng):
    """As it is, turned, in units from 10⁻³ to 10³, and both."""
    turn = np.linalg.qr(rng.standard_normal(G.shape)).Q
    units = np.diag(10 ** rng.uniform(-3, 3, len(G)))
    for T in (np.eye(len(G)), turn, units, units @ turn):
        back = np.linalg.inv(T)
        yield pl.Problem(T @ G @ back, T @ H, back.T @ Q @ back, 1)


TWINS = block_diag(G, G), np.vstack([H, H])
OUT_OF_REACH = {
    "twin carts": (*TWINS, np.eye(4), 1e-11),
    "twin carts, by position": (*TWINS, np.diag([1, 0, 1, 0]), 1e-11),
    "yaw follows roll": (*quadrotor(0.01, [0.3, 0.3, -0.3, -0.3]), np.eye(12), 1e-10),
    "no yaw": (*quadrotor(0.01, [0] * 4), np.eye(12), 1e-10),
    "equal pendulums that Q ignores": (*pendulums(0.01, 1), np.diag([1, 1, 0, 0, 0, 0]), 1e-11),
}


@pytest.mark.parametrize("name", OUT_OF_REACH)
def test_a_mode_that_only_rounding_reaches_is_refused_in_any_coordinates(name):
    *plant, Q, error = OUT_OF_REACH[name]
    for rng in map(np.random.default_rng, range(5)):
        rounded = (matrix + error * rng.standard_normal(matrix.shape) for matrix in plant)
        for problem in in_other_coordinates(*rounded, Q, rng):
            with pytest.raises(ValueError, match=r"not stabilisable\. No action reaches"):
                pl.lqr_gain(problem)


def test_searches_among_stable_gains_refuse_it_too():
    problem = pl.Problem(*quadrotor(0.01, [1e-8, -1e-8, 1e-8, -1e-8]), 1, 1)
    with pytest.raises(ValueError, match=r"not stabilisable.*eigenvalue 1, mostly in state 12"):
        pl.default_gain(problem.but(outputs=2 * np.eye(12)))
    with pytest.raises(ValueError, match="not stabilisable"):
        pl.optimal_average_gain(problem, pl.WhiteNoise())


@pytest.mark.parametrize("dt", [0.1, 1e-3, 1e-5])
def test_a_mode_that_is_reached_weakly_or_slowly_keeps_its_gain(dt):
    plants = [
        (*quadrotor(dt, [1e-3, -1e-3, 1e-3, -1e-3]), np.eye(12)),
        (*pendulums(dt, 0.9), np.eye(6)),
        (*pendulums(dt, 0.5), np.diag([1, 0, 0, 0, 0, 0])),
    ]
    for plant in plants:
        for problem in in_other_coordinates(*plant, np.random.default_rng(0)):
            assert radius(problem, pl.lqr_gain(problem)) < 1


def test_a_mode_out_of_reach_that_decays_or_that_q_ignores_keeps_its_gain():
    slow = pl.Problem(block_diag(G, 1 - 1e-6), [*H, [0]], 1, 1)
    assert_allclose(pl.lqr_gain(slow), [[*LQR[0], 0]], atol=1e-9)
    A, B = quadrotor(0.01, [0] * 4)
    rest, rng = np.arange(12) % 6 < 5, np.random.default_rng(0)
    rounded = (matrix + 1e-11 * rng.standard_normal(matrix.shape) for matrix in (A, B))
    without_yaw = pl.lqr_gain(pl.Problem(A[rest][:, rest], B[rest], 1, 1))
    assert_allclose(
        pl.lqr_gain(pl.Problem(*rounded, 1.0 * rest, 1))[:, rest], without_yaw, atol=1e-6
    )


def test_a_growing_mode_that_q_ignores_is_still_stabilised():
    assert_allclose(pl.lqr_gain(pl.Problem(np.diag([1, 2]), [1, 1], 0, 1)), [[0, 1.5]], atol=1e-9)


def test_the_default_pd_gain_is_the_best_one_that_holds_a_pendulum_up():
    problem = pl.pd_problem(pl.Problem.from_state_space(PENDULUM, 1, 1, 0.01), [1, 0], 0.01)

    def unending(gain):
        K = gain[None] @ problem.outputs
        C = problem.G - problem.H @ K
        return np.vdot(solve_discrete_lyapunov(C.T, problem.Q + K.T @ K), problem.s0_cov)

    best = minimize(unending, [25, 8], method="Nelder-Mead", options={"xatol": 1e-6}).x
    K = pl.default_gain(problem)
    assert radius(problem, K) < 0.99
    assert_allclose(K[0], best, rtol=1e-5)


@pytest.mark.parametrize("start", [{}, {"s0_mean": 0}, {"s0_mean": [1, 0, 0, 0]}])
@pytest.mark.parametrize("seed", range(6))
def test_the_default_gain_stabilises_wherever_its_structure_can(seed, start):
    """The plant is made from a stable loop and a large gain of the structure, so one exists."""
    rng = np.random.default_rng(seed)
    stable, inputs = pl.random_plant(4, 2, seed)
    outputs, mask = rng.standard_normal((2, 4)), np.array([[1, 1], [0, 1]])
    plant = 0.9 * stable + inputs @ (2 * rng.standard_normal((2, 2)) * mask) @ outputs
    problem = pl.Problem(plant, inputs, 1, 1, outputs=outputs, mask=mask, **start)
    K = pl.default_gain(problem)
    assert radius(problem, K) < 1
    assert K[1, 0] == 0


def test_the_default_gain_is_lqr_where_the_structure_allows_it():
    problem = pl.Problem(G, H, 1, 1, outputs=[[1, 1], [0, 2]], discount=0.9)
    lqr = pl.lqr_gain(pl.Problem(G, H, 1, 1, discount=0.9))
    assert_allclose(pl.default_gain(problem) @ problem.outputs, lqr, rtol=1e-6)


def test_a_structure_that_cannot_stabilise_is_refused():
    with pytest.raises(ValueError, match="No gain of this structure"):
        pl.default_gain(pl.Problem.from_state_space(PENDULUM, 1, 1, 0.01, mask=[0, 1]))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        *[(name, [PINK]) for name in ("expected_cost", "expected_trajectory", "cost_std")],
        *[(name, [PINK]) for name in ("covariances", "coverage", "noise_power", "simulate")],
        *[(name, [PINK, 1]) for name in ("scale_to_cost", "scale_to_power")],
        ("episodes_to_distinguish", [PINK, pl.WhiteNoise()]),
        ("cost_grid", [PINK]),
        ("recommend", []),
    ],
)
def test_every_function_of_a_gain_warns_once_unless_the_loop_is_stable(
    function, arguments, recwarn
):
    function = pickle.loads(pickle.dumps(getattr(pl, function)))
    function(cart(), LQR, *arguments)
    assert not [w for w in recwarn if w.category is pl.StabilityWarning]
    with pytest.warns(pl.StabilityWarning, match="UNSTABLE") as caught:
        function(cart(), -LQR, *arguments)
    assert [w.filename for w in caught] == [__file__]
