"""What a learner loses that fits a model, and the count of episodes in a recommendation."""

import csv
import json

import colorednoise
import numpy as np
import pytest
from helpers import CART, LQR, ROOT, cart, only, pinklqr, run_jobs, standard_errors, write_study
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

import pinklqr as pl

SETTING = {"horizon": 100, "s0_cov": 0.01, "process_cov": 0.001}
NOISY = pl.Problem(**CART, **SETTING)
PINK = pl.ColoredNoise(beta=1, sigma=0.3)
# Two actions, a cross cost, a discount, a start away from zero, and process noise of rank one.
FULL = pl.Problem(
    [[0.9, 0.4], [-0.3, 1.0]],
    [[1, 0.2], [0.1, 0.5]],
    Q=[2, 1],
    R=[1, 0.5],
    N=[[0.5, 0], [0.2, -0.3]],
    discount=0.8,
    horizon=5,
    s0_mean=[0.5, -0.3],
    s0_cov=0.02,
    process_cov=[[0.01, 0.02], [0.02, 0.04]],
)


def real_losses(problem, K, explore, episodes, fits=1000):
    """Simulate, fit, solve the fitted model's Riccati equation, and price its gain."""
    G, H, Q, R, N = (getattr(problem, name) for name in "GHQRN")
    rng, n, gamma, W = np.random.default_rng(0), len(G), problem.discount, problem.process_cov
    s = rng.multivariate_normal(problem.s0_mean, problem.s0_cov, (fits, episodes))
    xx = xy = 0
    for t in range(problem.horizon + 1):
        a = -s @ K.T + explore(t, s, rng)
        x = np.dstack([s, a])
        s = s @ G.T + a @ H.T + rng.multivariate_normal(np.zeros(n), W, (fits, episodes))
        xx, xy = xx + x.mT @ x, xy + x.mT @ s

    def cost(model):
        A, B = np.hsplit(np.sqrt(gamma) * model, [n])
        P = solve_discrete_are(A, B, Q, R, s=N)
        L = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + N.T)
        weight = Q - N @ L - L.T @ N.T + L.T @ R @ L
        P = solve_discrete_lyapunov(np.sqrt(gamma) * (G - H @ L).T, weight)
        return np.trace(P @ ((1 - gamma) * problem.s0_moment + gamma * W))

    return np.array([cost(fit.T) for fit in np.linalg.solve(xx, xy)]) - cost(np.hstack([G, H]))


@pytest.mark.parametrize(("beta", "loss"), [(0, 4.20029e-5), (1, 1.80371e-5), (2, 1.19584e-5)])
def test_reference_values(beta, loss):
    noise = pl.ColoredNoise(beta, sigma=0.3)
    assert pl.model_based_loss(NOISY, LQR, noise) == pytest.approx(loss, abs=5e-11)


def test_real_fits_under_pink_noise():
    problem = NOISY.but(horizon=20)
    draws = 0.3 * colorednoise.powerlaw_psd_gaussian(1, (1000, 250, 1, 21), random_state=1)
    losses = real_losses(problem, LQR, lambda t, s, rng: draws[..., t], 250)
    assert standard_errors(pl.model_based_loss(problem, LQR, PINK, 250), losses) < 3


@pytest.mark.parametrize(
    ("noise", "explore"),
    [
        (pl.WhiteNoise(0.3), lambda t, s, rng: rng.normal(0, 0.3, s.shape)),
        (
            pl.ParameterNoise(sigma=0.4, resample_every=1),
            lambda t, s, rng: (rng.normal(0, 0.4, (*s.shape, 2)) @ s[..., None])[..., 0],
        ),
    ],
)
def test_real_fits_of_the_full_model_under_another_gain(noise, explore):
    K = np.array([[0.5, 0.1], [0, 0.8]])
    losses = real_losses(FULL, K, explore, 500)
    assert standard_errors(pl.model_based_loss(FULL, K, noise, 500), losses) < 3


@pytest.mark.parametrize("T", [np.diag([1e6, 1e-6]), np.array([[1, 1], [1, 1.001]])])
def test_it_does_not_depend_on_coordinates(T):
    back = np.linalg.inv(T)
    covariances = {name: SETTING[name] * T @ T.T for name in ("s0_cov", "process_cov")}
    moved = NOISY.but(G=T @ NOISY.G @ back, H=T @ NOISY.H, Q=back.T @ back, **covariances)
    loss = pl.model_based_loss(NOISY, LQR, PINK)
    assert pl.model_based_loss(moved, LQR @ back, PINK) == pytest.approx(loss, rel=1e-6)


def test_a_tiny_sigma_keeps_its_digits():
    small, tiny = (pl.model_based_loss(NOISY, LQR, pl.WhiteNoise(s), 10**30) for s in (1e-6, 1e-9))
    assert tiny / small == pytest.approx(1e6, rel=1e-6)


@pytest.mark.parametrize(
    ("changes", "noise", "cause"),
    [
        ({"process_cov": None}, PINK, "Without process noise"),
        ({}, pl.WhiteNoise(0), "2 of the 3 directions"),
        ({"action_delay": 1}, PINK, "biased"),
        ({"actuator_lag": 0.5}, PINK, "biased"),
        ({"sensor_cov": 0.01}, PINK, "biased"),
        ({"outputs": [[1, 0], [1, 1]]}, PINK, "whole state"),
        ({"Q": [0, 1]}, PINK, "marginal"),
        ({"H": [0, 0]}, PINK, "no LQR gain"),
        ({"G": 0.5 * np.eye(2), "Q": 0}, PINK, "costs nothing"),
        ({"action_limits": (-0.2, 0.2)}, PINK, "knows no limits"),
        ({}, pl.WhiteNoise(0.01), "first order"),
        ({}, pl.ParameterNoise(sigma=1), "Rare unstable draws"),
    ],
)
def test_refusals(changes, noise, cause):
    with pytest.raises(ValueError, match=cause):
        pl.model_based_loss(NOISY.but(**changes), LQR, noise)


def test_too_few_episodes_are_refused():
    with pytest.raises(ValueError, match="from 40 episodes"):
        pl.model_based_loss(NOISY, LQR, PINK, episodes=39)
    with pytest.raises(ValueError, match="from 400 episodes"):  # ten share each draw
        pl.model_based_loss(NOISY, LQR, pl.ColoredNoise(1, 0.3, length=1010, run_on=True))
    # Here the first order all but vanishes, and after 15 episodes real fits lose thrice as much.
    weak = pl.Problem(0, 0.12, 1, 16, horizon=3, process_cov=0.01)
    with pytest.raises(ValueError, match="first order"):
        pl.model_based_loss(weak, 0, pl.ColoredNoise(2, 0.1), episodes=15)


def test_a_robot_needs_fewer_long_episodes_than_it_has_states():
    robot = pl.Problem(*pl.random_plant(50, 10), 1, 1, horizon=999, process_cov=0.01)
    assert pl.model_based_loss(robot, pl.lqr_gain(robot), PINK, episodes=40) > 0


@pytest.mark.findings
def test_the_counts_against_real_fits():
    ratios = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        plant = pl.random_plant(1 + seed % 6, 1 + seed // 6 % 2, seed)
        R, W, sigma = 10 ** rng.uniform([-1, -3, -1], [1, -1, 0])
        problem = pl.Problem(*plant, 1, R, (10, 60)[seed // 12], s0_cov=0.1, process_cov=W)
        K = pl.lqr_gain(problem)
        best = pl.recommend(problem, K, sigma=sigma).best
        if (episodes := int(np.ceil(best.enough_episodes))) * problem.steps <= 10_000:
            draws = pl.sample_noise(problem, best.noise, 1000 * episodes)
            steps = draws.reshape(1000, episodes, problem.steps, -1)
            losses = real_losses(problem, K, lambda t, *_, e=steps: e[:, :, t], episodes)
            ratios.append(losses.mean() / pl.model_based_loss(problem, K, best.noise, episodes))
    text = " ".join((ROOT / "docs/findings.md").read_text("utf-8").split())
    said = f"On {len(ratios)} random plants, real fits to the count shown lost "
    said += f"{min(ratios):.2f} to {max(ratios):.2f} times"
    assert said in text


def test_a_recommendation_counts_episodes():
    advice, best_cost = pl.recommend(NOISY, LQR), pl.average_cost(NOISY, LQR, pl.WhiteNoise(0))
    assert advice.episodes_to_fit == advice.enough_episodes == advice.best.episodes_to_fit
    for one in (advice.best, *advice.rivals.values()):
        loss = pl.model_based_loss(NOISY, LQR, one.noise, 10**6) * 10**6 / one.episodes_to_fit
        assert loss == pytest.approx(0.001 * best_cost)
    loud = pl.recommend(NOISY, LQR, sigma=10)
    assert (loud.episodes_to_fit, loud.enough_episodes) == (None, 40)
    clipped = NOISY.but(action_limits=(-1, 1))
    assert pl.recommend(clipped, LQR).enough_episodes
    assert pl.recommend(clipped, LQR, sigma=3).enough_episodes is None
    for problem in (cart(), NOISY.but(sensor_cov=0.01)):
        assert pl.recommend(problem, LQR).enough_episodes is None


@pytest.mark.slow
def test_the_command_and_the_audit(tmp_path):
    system = CART | SETTING | {"N": [0.2, 0.1], "discount": 0.99, "s0_mean": [0.1, 0]}
    study = only(systems={"cart": system}, recommendation={"sigma": 0.7}, audit={"episodes": 2000})
    audit = (run_jobs(tmp_path, study) / "audit.md").read_text("utf-8")
    assert " 0 failed" in audit
    assert audit.count("episodes against finite differences") == 5
    path = write_study(tmp_path, study)
    text, as_json, as_csv = (
        pinklqr("recommend", path, *form).stdout for form in ([], ["--json"], ["--csv"])
    )
    answer = json.loads(as_json)
    answer = answer["cart"]
    white, rows = answer["rivals"]["white"], list(csv.DictReader(as_csv.splitlines()))
    assert (answer["episodes_to_fit"], answer["enough_episodes"]) == (None, 40)
    assert [row["episodes_to_fit"] for row in rows[:2]] == ["", str(white["episodes_to_fit"])]
    assert " ≤ 40\n" in text
    assert f"  {np.ceil(white['episodes_to_fit']):.0f}\n" in text
