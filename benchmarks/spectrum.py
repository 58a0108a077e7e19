"""The best spectrum, against a general convex solver on the same problem."""

from functools import partial

import numpy as np

import pinklqr as pl
from benchmarks.measure import row, seconds, timed


def _per_unit_cost(problem, K):
    """The covariance of the states that a unit of cost buys from each sinusoid, by stepping."""
    frequencies, (n, m) = np.fft.rfftfreq(problem.steps), problem.H.shape
    s, Z, cost = np.zeros((len(frequencies) * m, n), complex), 0, 0
    for t in range(problem.steps):
        a = np.kron(np.exp(2j * np.pi * frequencies * t)[:, None], np.eye(m)) - s @ K.T
        Z = Z + (s[:, :, None] * s[:, None].conj()).real / problem.steps
        cost = cost + np.vecdot(s, s @ problem.Q).real + np.vecdot(a, a @ problem.R).real
        s = s @ problem.G.T + a @ problem.H.T
    return Z / cost[:, None, None]


def spectrum_against_cvxpy():
    import cvxpy

    problem = pl.Problem(*pl.random_plant(12, 4, seed=0), 1, 1, 999)
    K = pl.lqr_gain(problem)
    ours, best = timed(partial(pl.best_spectrum, problem, K))
    A = _per_unit_cost(problem, K)
    whiten = np.linalg.inv(np.linalg.cholesky(A.mean(axis=0)))  # or the solvers stall
    columns = (whiten @ A @ whiten.T).reshape(len(A), -1).T

    def solve(solver):
        shares = cvxpy.Variable(len(A), nonneg=True)
        Z = cvxpy.reshape(columns @ shares, (12, 12), order="C")
        design = cvxpy.Problem(cvxpy.Maximize(cvxpy.log_det(Z)), [cvxpy.sum(shares) == 1])
        return design.solve(solver) - 2 * np.linalg.slogdet(whiten).logabsdet

    for solver in ("CLARABEL", "SCS"):
        theirs, coverage = timed(partial(solve, solver), 2)
        np.testing.assert_allclose(best.coverage, coverage, atol=1e-3)
        name = f"best spectrum, 12×4: times faster than {solver}"
        row(name, theirs / ours, seconds(theirs, ours), 10)
