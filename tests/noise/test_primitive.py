"""Movement primitives against their authors' package, and the noise that they guide."""

import runpy
import shutil

import numpy as np
import pytest
import reference
import xarray as xr
from helpers import (
    CART,
    LQR,
    ROOT,
    SMALL_SWEEP,
    cart,
    case_of,
    guided,
    only,
    random_problem,
    run_jobs,
    standard_errors,
    write_study,
)
from lc_ns_kmp import LC_NS_KMP
from numpy.testing import assert_allclose
from scipy.io import savemat

import pinklqr as pl

TIME = np.linspace(0, 1, 40)[:, None]
MEAN = np.hstack([np.sin(3 * TIME), TIME**2])
BOX = np.vstack([np.eye(2), -np.eye(2)])
DEMONSTRATIONS = [[[0, 0], [1, 2], [2, 0]], [[0, 0], [1, -1], [1.5, 0], [2, 0]], [[0, 0], [2, 0]]]


def width(time):
    return 0.5 - 0.45 * np.exp(-(((time - 0.6) / 0.15) ** 2))


COV = width(TIME[..., None]) ** 2 * [[1, 0.4], [0.4, 0.8]]


def test_reference_values():
    time = np.linspace(0, 1, 21)
    gain = pl.MovementPrimitive(0 * time, width(time) ** 2, rate=50).gain
    assert_allclose(gain[[4, 12]].ravel(), [0.24270603, 0.01126771], atol=6e-9)


@pytest.mark.parametrize(("rate", "weights"), [(50, (6, 6)), (5, (1, 9))])
@pytest.mark.parametrize(
    ("A", "b", "active"),
    [(BOX, [99] * 4, False), (BOX, [0.9, 0.8, 0.3, 0.1], True), ([[1, -2]], [0.3], True)],
)
def test_against_the_authors_package(A, b, active, rate, weights):
    free, bound = (pl.MovementPrimitive(MEAN, COV, rate, weights, c) for c in (None, (A, b)))
    package = LC_NS_KMP(2, len(TIME), *weights, rate)
    package.add_constraints(-np.array(A, float), -np.array(b, float)[:, None])  # it keeps gᵀη ≥ c
    for step, xi in (0, [0, 0]), (8, [3, -4]), (24, [-40, 25]), (39, [1, 9]):
        expected = package.predict_LCNS(TIME, np.c_[xi], TIME[[step]], TIME, MEAN, COV)
        assert_allclose(bound.path(step, xi), expected, atol=1e-6, rtol=0)
        assert np.allclose(free.path(step, xi), expected, atol=1e-6, rtol=0) != active


def test_a_batch_of_steps_is_each_step_solved_alone_and_breaks_no_constraint():
    bounds = np.tile([0.9, 0.8, 0.3, 0.1], (40, 1))
    bounds[:9, 0] = np.inf
    primitive = pl.MovementPrimitive(MEAN, COV, constraints=(BOX, bounds))
    xi = 8 * np.random.default_rng(0).standard_normal((25, 40, 2))
    points = primitive.path() + primitive.departures(xi)
    for e, t in np.ndindex(25, 40):
        path = primitive.path(t, xi[e, t])
        assert_allclose(points[e, t], path[t], atol=1e-7)
        assert (path @ BOX.T <= bounds + 1e-7).all()
    assert 0.1 < np.isclose(points @ BOX.T, bounds).any(axis=2).mean() < 0.9


@pytest.mark.parametrize("count", [2, 3])
def test_few_demonstrations_that_agree_at_their_ends(count):
    primitive = pl.MovementPrimitive.from_demonstrations(DEMONSTRATIONS[:count], steps=13)
    assert_allclose(primitive.mean[[0, -1]], [[0, 0], [2, 0]])
    assert_allclose(primitive.path()[[0, -1]], [[0, 0], [2, 0]], atol=1e-8)
    assert primitive.cov[6, 1, 1] == pytest.approx(np.var([2, -0.5, 0][:count], ddof=1))
    assert np.abs(primitive.gain[[0, -1]]).max() < 1e-9
    assert np.linalg.eigvalsh(primitive.gain[6])[0] > 1e-3


@pytest.mark.parametrize("kind", ["npz", "mat", "csv", "npy"])
def test_demonstrations_from_a_file(tmp_path, kind):
    paths, file = (
        DEMONSTRATIONS if kind != "npy" else np.array([MEAN, -MEAN, MEAN**2]),
        tmp_path / f"shown.{kind}",
    )
    named = {f"demo{i}": np.array(path, float) for i, path in enumerate(paths)}
    rows = [[i + 1, *row] for i, path in enumerate(paths) for row in path]
    {
        "npz": lambda: np.savez(file, **named),
        "mat": lambda: savemat(file, named),
        "npy": lambda: np.save(file, paths),
        "csv": lambda: np.savetxt(file, rows, "%g", ",", header="demo,x,y", comments=""),
    }[kind]()
    expected = pl.MovementPrimitive.from_demonstrations(paths, 31)
    assert_allclose(
        pl.MovementPrimitive.from_demonstrations(file, 31).gain, expected.gain, atol=1e-12
    )
    guide = {"demonstrations": {"file": file.name}, "steps": 31, "tracking_gain": [1, 2]}
    case = case_of(write_study(tmp_path, only(noise={"guide": guide}, cost_split=True)))
    assert_allclose(case.noise_model.guide.primitive.gain, expected.gain, atol=1e-12)


def test_a_table_with_every_cell_quoted_and_an_empty_one(tmp_path):
    path = tmp_path / "shown.csv"
    path.write_text('"# demo","y"\n"1","0"\n"1","2" # fast\n"2","0"\n"2","4"\n')
    assert pl.MovementPrimitive.from_demonstrations(path).mean.tolist() == [[0], [3]]
    path.write_text("demo,y\n")
    with pytest.raises(ValueError, match="a row for each sample"):
        pl.MovementPrimitive.from_demonstrations(path)


def test_a_constraint_beats_demonstrations_that_agree():
    path = pl.MovementPrimitive(MEAN, 0 * COV, constraints=([1, 0], -5)).path()
    assert path[:, 0].max() == pytest.approx(-5)


ZIGZAG = np.resize([[-1, np.inf], [np.inf, -1]], (len(MEAN), 2))


def test_a_table_without_numbers_for_its_demonstrations_is_refused(tmp_path):
    np.savetxt(tmp_path / "one.csv", MEAN, delimiter=",")
    with pytest.raises(ValueError, match="demonstration's number"):
        pl.MovementPrimitive.from_demonstrations(tmp_path / "one.csv")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: pl.MovementPrimitive(MEAN, COV, constraints=(BOX, [1, 1, -2, 1])),
            "step 0 they contradict",
        ),
        (
            lambda: pl.MovementPrimitive(MEAN, COV, 1, constraints=([[1, 0], [-1, 0]], ZIGZAG)),
            "bend too sharply",
        ),
        (lambda: pl.MovementPrimitive(MEAN, COV, constraints=([1, 0, 0], 1)), r"\(A, b\)"),
        (lambda: pl.MovementPrimitive(MEAN, -COV), "semidefinite"),
        (lambda: pl.MovementPrimitive(MEAN, COV[1:]), "shape"),
        (lambda: pl.MovementPrimitive.from_demonstrations([MEAN]), "two or more"),
        (lambda: pl.MovementPrimitive.from_demonstrations([MEAN, TIME]), "same outputs"),
        (lambda: pl.expected_cost(cart(), LQR, guided(pl.WhiteNoise(), 40)), "horizon to 39"),
        (lambda: pl.expected_cost(cart(), LQR, guided(pl.WhiteNoise(), 31, 3)), "tracking_gain"),
        (lambda: guided(pl.ParameterNoise(), 31), "additive"),
        (lambda: pl.expected_update(cart(), LQR, guided(pl.WhiteNoise(), 31)), "without a guide"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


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


def test_the_examples_files_are_what_their_script_writes(tmp_path):
    folder = ROOT / "config/examples/gap"
    runpy.run_path(shutil.copy(folder / "generate.py", tmp_path))
    assert len(list(folder.glob("*.csv"))) == 4
    for path in folder.glob("*.csv"):
        assert_allclose(
            *(np.loadtxt(p, delimiter=",") for p in (path, tmp_path / path.name)), atol=1e-5
        )
