"""The exact policy gradient, and guided exploration."""

import os
from contextlib import contextmanager
from functools import partial

import numpy as np

import pinklqr as pl
from benchmarks.library import PINK, PLANT
from benchmarks.measure import row, seconds, timed
from pinklqr.learning.gain import grid_fixed_points
from pinklqr.learning.learner import Learner
from pinklqr.noise.grid import sweep


def learned_grid():
    cells = sweep(PINK, {"beta": np.linspace(0, 2, 21), "sigma": np.linspace(0.05, 1, 21)})
    ours, found = timed(partial(grid_fixed_points, PLANT, cells, Learner.of(PLANT.system), None), 3)
    assert found.attracts.all()
    one, _ = timed(partial(pl.expected_update, PLANT, found.gain[0], PINK))
    row("21×21 learned gains: time in single updates", ours / one, seconds(ours, one))


def update_against_sampling():
    """The sampled step has the mean as its baseline, since a critic needs 91 features per step."""
    problem = pl.Problem(*pl.random_plant(12, 4, seed=0), 1, 1, 200)
    K, batch, runs = pl.lqr_gain(problem), 250, 40
    ours, exact = timed(partial(pl.expected_update, problem, K, PINK, "mean"), 3)
    theirs, found = timed(partial(pl.train, problem, PINK, 0, 1, batch, runs, "mean"), 2)
    error = np.linalg.norm(found.updates.std(axis=0, ddof=1)) / np.sqrt(runs)
    assert np.linalg.norm(found.updates.mean(axis=0) - exact) < 3 * error
    theirs *= (error / (0.01 * np.linalg.norm(exact))) ** 2
    row(
        "an update, 12×4: times faster than sampling to 1%",
        theirs / ours,
        seconds(theirs, ours),
        100,
    )


@contextmanager
def _silenced():
    """The package prints its own timings."""
    saved = os.dup(1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        yield
    os.dup2(saved, 1)


def constrained_step():
    from lc_ns_kmp import LC_NS_KMP

    t = np.linspace(0, 1, 100)[:, None]
    mean, cov = np.hstack([np.sin(3 * t), t**2]), (0.05 + t[..., None] / 4) * [[1, 0.4], [0.4, 0.8]]
    A, b, xi = (
        np.vstack([np.eye(2), -np.eye(2)]),
        np.array([0.9, 0.8, 0.3, 0.1]),
        np.array([30, -9]),
    )
    package, primitive = (
        LC_NS_KMP(2, 100, 6, 6, 50),
        pl.MovementPrimitive(mean, cov, constraints=(A, b)),
    )
    package.add_constraints(-A, -b[:, None])
    with _silenced():
        theirs, expected = timed(
            partial(package.predict_LCNS, t, xi[:, None], t[[20]], t, mean, cov)
        )
    ours, found = timed(partial(primitive.path, 20, xi))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    row("a constrained step: times faster than lc-ns-kmp", theirs / ours, seconds(theirs, ours), 10)
