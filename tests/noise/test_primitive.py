"""Movement primitives against their authors' package."""

from pathlib import Path

import numpy as np
import pytest
from helpers import (
    LQR,
    cart,
    case_of,
    gap_statistics,
    gap_width,
    guided,
    only,
    write_study,
)
from numpy.testing import assert_allclose
from scipy.io import savemat

import pinklqr as pl

TIME, MEAN, COV = gap_statistics()
BOX = np.vstack([np.eye(2), -np.eye(2)])
DEMONSTRATIONS = [[[0, 0], [1, 2], [2, 0]], [[0, 0], [1, -1], [1.5, 0], [2, 0]], [[0, 0], [2, 0]]]
# What `predict_LCNS` of lc-ns-kmp 0.1.0 gives in each case below. It has no wheel for this Python.
AUTHORS_PATHS = np.load(Path(__file__).with_name("authors_paths.npy"))
ZIGZAG = np.resize([[-1, np.inf], [np.inf, -1]], (len(MEAN), 2))


def test_reference_values():
    time = np.linspace(0, 1, 21)
    gain = pl.MovementPrimitive(0 * time, gap_width(time) ** 2, rate=50).gain
    assert_allclose(gain[[4, 12]].ravel(), [0.24270603, 0.01126771], atol=6e-9)


@pytest.mark.parametrize(("i", "rate", "weights"), [(0, 50, (6, 6)), (3, 5, (1, 9))])
@pytest.mark.parametrize(
    ("j", "A", "b"), [(0, BOX, [99] * 4), (1, BOX, [0.9, 0.8, 0.3, 0.1]), (2, [[1, -2]], [0.3])]
)
def test_against_the_authors_package(i, j, A, b, rate, weights):
    free, bound = (pl.MovementPrimitive(MEAN, COV, rate, weights, c) for c in (None, (A, b)))
    points = (0, [0, 0]), (8, [3, -4]), (24, [-40, 25]), (39, [1, 9])
    for (step, xi), expected in zip(points, AUTHORS_PATHS[i + j], strict=True):
        assert_allclose(bound.path(step, xi), expected, atol=1e-6, rtol=0)
        assert np.allclose(free.path(step, xi), expected, atol=1e-6, rtol=0) == (j == 0)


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


def test_a_constraint_beats_demonstrations_that_agree():
    path = pl.MovementPrimitive(MEAN, 0 * COV, constraints=([1, 0], -5)).path()
    assert path[:, 0].max() == pytest.approx(-5)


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
