"""Many projections at once against each one alone, and against the audit's dual program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinklqr as pl
from pinklqr._numerics import projection
from pinklqr.audit.reference.noise import commanded_paths
from pinklqr.noise.guide import Guide

TIME = np.linspace(0, 1, 301)[:, None]
BOX = np.vstack([np.eye(3), -np.eye(3)])
# The rate, σ, A and b.
CASES = {
    "pressed flat against a wall": (200, 10, [[1]], [0.2]),
    "loose": (50, 30, np.eye(2), [1.5, 1.5]),
    "a narrowing corridor": (30, 10, BOX, (0.5 - 0.4 * TIME) * np.ones(6)),
    "a gate": (100, 5, [[1, 0.5], [-0.3, 1]], np.where(abs(TIME - 0.4) < 0.1, [0, -0.2], np.inf)),
    "redundant": (40, 4, [[1, 0], [2, 0], [0, 1], [1, 1]], [0.5, 1, 0.4, 0.9]),
    "a waypoint": (50, 5, [[1], [-1]], np.where(TIME == 0.5, [0.2, -0.2], [0.6, 1])),
    "an equality throughout": (5, 5, [[1, 0], [-1, 0], [0, 1]], [0, 0, 0.4]),
}


def _case(name, episodes=12):
    rate, sigma, A, b = CASES[name]
    d = np.shape(A)[1]
    cov = (0.2 + TIME[..., None]) * (np.eye(d) + 0.5)
    primitive = pl.MovementPrimitive(np.sin(4 * TIME + np.arange(d)), cov, rate, (2, 4), (A, b))
    return primitive, sigma * np.random.default_rng(0).standard_normal((episodes, len(TIME), d))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_long_horizon_is_each_step_solved_alone(name, monkeypatch):
    primitive, xi = _case(name)
    points = primitive.path() + primitive.departures(xi)
    A, b = primitive.constraints
    assert (points @ A.T <= b + 1e-8).all()
    # Nearly parallel normals magnify the usual tolerance to more than is allowed here.
    monkeypatch.setattr(projection, "TOLERANCE", 1e-12)
    for e, t in list(np.ndindex(xi.shape[:2]))[::13]:
        assert_allclose(points[e, t], primitive.path(t, xi[e, t])[t], atol=1e-7, rtol=0)


@pytest.mark.parametrize("name", ["pressed flat against a wall", "a gate"])
def test_against_the_dual_program(name):
    primitive, xi = _case(name)
    points, t = primitive.path() + primitive.departures(xi), np.arange(5, len(TIME), 20)
    paths = commanded_paths(Guide(primitive, 1).settings(), t, xi[3, t])
    assert_allclose(points[3, t], paths[np.arange(len(t)), t], atol=1e-6, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pressed flat against a wall", "a narrowing corridor"])
def test_few_points_need_a_least_squares_problem_of_their_own(name, monkeypatch):
    (primitive, xi), calls, nearest = _case(name), [], projection.nearest
    monkeypatch.setattr(projection, "nearest", lambda *given: calls.append(1) or nearest(*given))
    primitive.departures(xi)
    assert len(calls) < len(xi) * len(TIME) / 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_PIVOTS", 0),
        ("RIDGE", 1e-3),
        ("RIDGE", -1.0),
        ("RIDGE", np.nan),
        ("MARGIN", 0),
        ("BATCH_NUMBERS", 2**14),
    ],
)
def test_answers_do_not_rest_on_the_pivots_or_the_batches(name, value, monkeypatch):
    primitive, xi = _case("redundant", 4)
    expected = primitive.departures(xi)
    monkeypatch.setattr(projection, name, value)
    assert_allclose(primitive.departures(xi), expected, atol=1e-7, rtol=0)


def test_an_episode_does_not_depend_on_its_companions():
    primitive, xi = _case("a gate", 40)
    parts = [primitive.departures(part) for part in np.split(xi, [0, 1, 9])]
    assert_allclose(np.vstack(parts), primitive.departures(xi), atol=1e-7, rtol=0)


def test_no_violated_constraint_is_ruled_out():
    primitive, xi = _case("a narrowing corridor")
    normals, slack = primitive._polyhedron
    for t in range(0, len(TIME), 10):
        y = 0.1 * xi[:, t] @ primitive.root[t] + projection.nearest(normals, slack)[0]
        reached, _ = projection._Projections(normals, slack, y)._excess(y)
        assert set(np.flatnonzero((y @ normals.T > slack).any(axis=0))) <= set(reached)
        assert len(reached) < len(slack)


def test_an_empty_polyhedron_is_refused():
    normals, slack = np.array([[1.0, 0], [-1, 0]]), np.array([-1.0, -1])
    x = np.random.default_rng(0).standard_normal((1, 200, 2))
    with pytest.raises(projection.Infeasible):
        projection.each_nearest(normals, slack, np.tile(np.eye(2), (200, 1, 1)), x)
