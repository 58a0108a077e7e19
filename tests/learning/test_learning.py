"""The mean step of a policy gradient, where it rests, and a learner that really trains."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import (
    CART,
    LQR,
    Turning,
    cart,
    guided,
    only,
    pinklqr,
    random_problem,
    run_jobs,
    standard_errors,
    steps_of,
    write_study,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import pinklqr as pl
from pinklqr.audit.evidence import Evidence
from pinklqr.audit.reference.learning import update
from pinklqr.experiments._datasets import described
from pinklqr.learning.flow import FlowValues, Status, follow
from pinklqr.learning.speed import median_with_interval

PINK, PAPER = pl.ColoredNoise(), pl.Problem(**CART)
FULL = cart(
    s0_cov=0.3,
    N=[0.2, 0.1],
    Q_final=3,
    process_cov=0.02,
    discount=0.95,
    horizon=8,
    action_scale=1.5,
)


@pytest.mark.parametrize(
    ("baseline", "gae_lambda", "changes", "expected"),
    [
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
    found = pl.expected_update(PAPER.but(**changes), LQR, PINK, baseline, gae_lambda)
    assert_allclose(found, [expected], rtol=1e-8)


@pytest.mark.parametrize(
    ("beta", "expected"),
    [
        (0.5, [[0.8521, 1.7551], [0.8492, 1.7470], [1.2085, 2.3022], [3.5758, 10.3479]]),
        (1, [[0.9050, 1.9856], [0.9467, 2.1030], [1.6710, 3.1420], [4.8473, 12.7922]]),
        (2, [[0.9614, 2.3051], [1.1041, 2.6971], [2.3800, 4.2338], [5.1386, 10.0375]]),
    ],
)
def test_reference_resting_points(beta, expected):
    for learner, gain in zip(
        [("critic", 1), ("critic", 0), ("mean", 1), ("none", 1)], expected, strict=True
    ):
        found = pl.learned_gain(PAPER, pl.ColoredNoise(beta), *learner)
        assert_allclose(found.gain, [gain], atol=6e-5)
        assert (found.converged, found.attracts, found.stable) == (True, True, True)
        assert found.cost > found.optimal.cost
        assert found.noise_free_cost > found.noise_free.noise_free_cost
    assert_allclose(found.noise_free.gain, [[0.8397, 1.6132]], atol=6e-5)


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
    stored = Evidence(described("", {}, problem, K, noise), 0, None, {})
    expected = update(stored.problem, K, stored.noise, *learner)
    assert_allclose(
        pl.expected_update(problem, K, noise, *learner), expected, atol=1e-8 * abs(expected).max()
    )


@pytest.mark.parametrize("baseline", ["critic", "mean", "none"])
def test_white_noise_gives_the_gradient(baseline):
    problem, K = random_problem(3, 3, 2, True, horizon=12, discount=1)
    noise = pl.WhiteNoise([0.5, 2])
    gradient = slopes(problem, K, noise)
    assert_allclose(pl.expected_update(problem, K, noise, baseline), gradient, rtol=1e-6)
    assert_allclose(
        pl.learned_gain(PAPER, pl.WhiteNoise(), baseline).gain,
        pl.optimal_gain(PAPER, pl.WhiteNoise()).gain,
        rtol=1e-5,
    )


class TurningWhite(pl.WhiteNoise):
    mixing = Turning.mixing


def slopes(problem, K, noise):
    """The gradient of the expected cost, by central differences."""
    nudges = 1e-6 * np.eye(np.size(K)).reshape(-1, *np.shape(K))
    above, below = (
        [pl.expected_cost(problem, K + s * d, noise).total for d in nudges] for s in (1, -1)
    )
    return np.subtract(above, below).reshape(np.shape(K)) / 2e-6


def test_the_score_follows_the_schedule():
    noise, K = pl.WhiteNoise(0.5, schedule=[1, 0.1]), [[1.0, 2.0]]
    gradient = slopes(PAPER, K, noise)
    assert_allclose(gradient, [[1.30, 2.48]], atol=0.005)
    assert_allclose(pl.expected_update(PAPER, K, noise), gradient, rtol=1e-6)
    stored = Evidence(described("", {}, PAPER, K, noise), 0, None, {})
    assert_allclose(
        update(stored.problem, np.array(K), stored.noise, "mean", 1), gradient, rtol=1e-6
    )
    rest = pl.learned_gain(PAPER, noise)
    assert_allclose(rest.gain, rest.optimal.gain, rtol=1e-5)


@pytest.mark.parametrize(
    "noise",
    [pl.WhiteNoise([0.5, 2], schedule=[1, 0.2, 3]), TurningWhite([0.5, 2])],
    ids=["schedule", "matrices"],
)
def test_mixed_noise_is_scored_by_its_own_covariance(noise):
    problem, K = random_problem(3, 3, 2, True, horizon=4, discount=1)
    steps = pl.train(problem, noise, 0, 20, 4000, 10, "mean", start=K).updates.reshape(-1, 2, 3)
    exact = pl.expected_update(problem, K, noise, "mean")
    assert standard_errors(exact, steps).max() < 4
    assert standard_errors(exact * 1.25, steps).max() > 4
    assert_allclose(exact, slopes(problem, K, noise), rtol=1e-6)


@pytest.mark.parametrize("learner", [("critic", 1), ("critic", 0.5), ("mean", 1), ("none", 0.8)])
@pytest.mark.parametrize("problem", [FULL, pl.pd_problem(FULL, [1, 0], 0.1)], ids=["state", "pd"])
def test_the_exact_step_is_the_mean_of_sampled_steps(problem, learner):
    K, noise = [[0.5, 1.0]], pl.ColoredNoise(1.5)
    steps = (
        pl.train(problem, noise, 0, 30, 2000, 10, *learner, start=K)
        .updates[:, 10:]
        .reshape(-1, 1, 2)
    )
    exact = pl.expected_update(problem, K, noise, *learner)
    assert standard_errors(exact, steps).max() < 4
    assert standard_errors(exact * 1.25, steps).max() > 4  # so the sample can tell


@pytest.mark.parametrize("options", [{}, {"baseline": "mean"}, {"score": "unbiased"}])
def test_training_ends_where_it_is_predicted_to(options):
    found = pl.learned_gain(PAPER, PINK, options.get("baseline", "critic"))
    goal, other = (
        (found.optimal.gain, found.gain) if "score" in options else (found.gain, found.optimal.gain)
    )
    ends = pl.train(PAPER, PINK, 0.003, 500, 128, 8, **options).gains[:, 300:].mean(axis=1)
    assert_allclose(ends.mean(axis=0), goal, rtol=0.02)
    assert np.linalg.norm(ends.mean(axis=0) - other) > 0.2


@pytest.mark.parametrize("seed", range(6))
def test_the_resting_point_is_that_of_the_flow(seed):
    problem, _ = random_problem(seed, 2, 1 + seed % 2, horizon=10)
    noise, baseline, K = pl.ColoredNoise(1.5), ["critic", "mean"][seed // 3], pl.lqr_gain(problem)

    def downhill(_, x):
        return -pl.expected_update(problem, x.reshape(K.shape), noise, baseline).ravel()

    found = pl.learned_gain(problem, noise, baseline)
    assert_allclose(
        found.gain.ravel(),
        solve_ivp(downhill, (0, 1e4), K.ravel(), "LSODA", rtol=1e-4).y[:, -1],
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("field", "start", "end", "x", "attracts"),
    [
        (lambda x: x**3 - x, [0.01, -0.01], Status.CONVERGED, [1, -1], True),  # not the nearer root
        (lambda x: x * [1, -1], [1, 0], Status.CONVERGED, [0, 0], False),
        (lambda x: -x, [1, 1], Status.DIVERGED, None, False),
        (
            lambda x: x * (np.vecdot(x, x)[:, None] - 1) + x[:, ::-1] * [1, -1],
            [0.5, 0],
            Status.UNSETTLED,
            None,
            False,
        ),
    ],
)
def test_the_ways_that_a_flow_ends(field, start, end, x, attracts):
    def values(x, _):
        return FlowValues(
            field(x), np.abs(field(x)).max(axis=1) < 1e-10, np.abs(x).max(axis=1) > 1e4
        )

    (rest,) = follow([np.array(start, float)], values)
    assert (rest.status, rest.locally_stable) == (end, attracts)
    assert x is None or np.allclose(rest.x, x)


def test_learning_that_diverges_says_so():
    problem, noise = random_problem(1, 2, 2, horizon=4)[0], pl.ColoredNoise(2)
    found = pl.learned_gain(problem, noise, "none", 0)
    assert (found.status, found.converged, found.stable) == ("diverged", False, False)
    trained = pl.train(problem, noise, 0.005, 300, 256, 2, "none", 0).gains[:, -1]
    assert not (np.abs(trained).max(axis=(1, 2)) < 4).any()
    runs = pl.train(PAPER, PINK, 1.0, 20, 8, 4)
    assert runs.diverged.all()
    assert np.isfinite(runs.gains[:, 0]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pl.expected_update(PAPER, LQR, pl.ParameterNoise()), "additive"),
        (lambda: pl.expected_update(PAPER, LQR, pl.WhiteNoise(0)), "above zero"),
        (lambda: pl.expected_update(PAPER, LQR, pl.WhiteNoise(1e-200)), "at least 1e-100"),
        (lambda: pl.expected_update(PAPER, LQR, guided(PINK, 31)), "without a guide"),
        (lambda: pl.expected_update(PAPER, LQR, pl.WhiteNoise(schedule=[1, 0])), "zero at step 30"),
        (lambda: pl.learned_gain(PAPER, pl.WhiteNoise(schedule=[0, 1])), "zero at step 0"),
        (lambda: pl.train(PAPER, pl.WhiteNoise(schedule=[1, 0, 1]), 0.1), "zero at step 15"),
        (
            lambda: pl.expected_update(PAPER, LQR, pl.ColoredNoise(length=1024, run_on=True)),
            "run_on",
        ),
        (lambda: pl.expected_update(PAPER, LQR, PINK, "value"), "baseline must"),
        (lambda: pl.expected_update(PAPER, LQR, PINK, gae_lambda=2), "gae_lambda"),
        (lambda: pl.expected_update(cart(horizon=10**5), LQR, PINK), "limit"),
        (lambda: pl.learned_gain(PAPER, PINK, start=-LQR), "stabilising"),
        (lambda: pl.train(PAPER, PINK, 0.1, batch=10**7), "limit"),
        (
            lambda: pl.train(PAPER, pl.SinusoidNoise(np.eye(16)[2]), 0.1, score="unbiased"),
            "singular",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_interval_holds_the_median_and_counts_runs_that_never_arrive():
    samples = np.random.default_rng(0).exponential(size=(4000, 40))
    samples[samples > 1.5] = np.inf
    _, low, high = median_with_interval(samples)
    assert 0.95 <= np.mean((low <= np.log(2)) & (np.log(2) <= high)) < 0.98


def test_sweeps_do_not_depend_on_their_split(tmp_path):
    def run(jobs):
        grid = {"sweep": {"beta": [0, 2], "sigma": [0.3, 1]}, "jobs": jobs}
        speed = {
            "sweep": {"beta": [2]},
            "batches": [8, 32],
            "runs": 8,
            "episodes": 64,
            "jobs": jobs,
        }
        results = run_jobs(tmp_path / str(jobs), only(learned_grid=grid, learning_speed=speed))
        return [
            xr.load_dataset(results / f"cart/{name}.nc")
            for name in ("learned_grid", "learning_speed")
        ]

    whole = run(1)
    for expected, found in zip(whole, run(4), strict=True):
        xr.testing.assert_identical(found, expected)
    assert whole[1]["never"].any()
    assert_array_equal(whole[1]["never"] >= 4, np.isinf(whole[1]["median"]))
    with pytest.raises(ValueError, match="already within 5%"):
        steps_of(write_study(tmp_path, only(learning_speed={"start": LQR.tolist()})))


def test_the_quick_answer(tmp_path):
    study = write_study(tmp_path, only())
    answer = json.loads(pinklqr("gain", study, "--learned", "--baseline", "mean", "--json").stdout)[
        "cart"
    ]
    assert_allclose(
        [answer["gain"], answer["optimal"]["gain"]],
        [[[1.671, 3.142]], [[0.9661, 2.2732]]],
        atol=6e-5,
    )
    assert "Add --learned" in pinklqr("gain", study, "--gae-lambda", 0, check=False).stderr
