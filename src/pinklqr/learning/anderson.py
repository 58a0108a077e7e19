"""A locally stable fixed point of u(K), without its Jacobian J, which takes an update per entry.

J is roughly the metric M = L Lᵀ of the natural gradient. Anderson acceleration corrects the step
−M⁻¹u by the last secants, and Arnoldi's method then shows whether the fixed point is stable.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.progress import tracked

SECANTS = 30
INDEPENDENT = 1e-4  # a secant counts if this share of it is not in the others
RIDGE = 1e-2  # holds `_by_shared_factor` to the identity where no secant of length 1 tells more
MISFIT = 0.25  # the share of M's squared error that it may leave, if it is to be used
LONGEST_STEP = 0.2  # its squared length in the metric, over the cost
OVERSHOOT = 1.5  # a step that multiplies the cost by this is taken back
NEARLY = 1e6  # tolerances from the root, where the defect is first measured
PROGRESS = 1e-3  # and again, once the error has shrunk to this share
DIFFERENCE = 1e-6  # the length of a move that measures J, over the root of the cost
UNEXPLAINED = 1e-4  # the share of a generic vector that may lie along a mode that was not seen


class Point(NamedTuple):
    """At a gain's free entries x: u, how small it must be to count as zero, the cost, and M."""

    u: Array
    tolerance: Array
    cost: float
    metric: Array


Field = Callable[[Array], Point]


def stable_fixed_point(
    exactly: Field, roughly: Field, x: Array, free: NDArray[np.bool_]
) -> Array | None:
    """One near x, or None if none is found in about as many updates as two Jacobians take.

    It solves for the rough u plus its defect, which is measured a few times on the way. x holds the
    entries of K that are `free`.
    """
    from scipy.linalg import cho_solve, cholesky, solve_triangular

    xs: list[Array] = []
    naturals: list[Array] = []  # M⁻¹u at each of them
    cost, defect, slack = np.inf, 0 * x, NEARLY
    for _ in tracked(range(40 + 2 * len(x)), "steps of learning"):
        here = roughly(x)
        if xs and not here.cost < OVERSHOOT * cost:
            x, xs, naturals = xs[-1] + (x - xs[-1]) / 4, xs[-1:], naturals[-1:]
            continue
        cost = here.cost
        try:
            L = cholesky(here.metric, lower=True)
            natural = cho_solve((L, True), here.u + defect)
        except np.linalg.LinAlgError, ValueError:  # an output that never varies, or an overflow
            return None
        xs, naturals = [*xs[-SECANTS:], x], [*naturals[-SECANTS:], natural]
        if np.max(abs(here.u + defect) / here.tolerance) <= slack:
            error = np.max(abs(u := exactly(x).u) / here.tolerance)
            if error <= 1:
                return x if _is_stable(roughly, x, here, L) else None
            shift = cho_solve((L, True), u - here.u - defect, check_finite=False)
            defect, naturals = u - here.u, [one + shift for one in naturals]
            natural, slack = naturals[-1], max(error * PROGRESS, 1 / 4)
        moves, changes = np.diff(xs, axis=0), np.diff(naturals, axis=0)
        lengths = np.linalg.norm(changes @ L, axis=1, keepdims=True) + np.finfo(float).tiny
        moves, changes = moves @ L / lengths, changes @ L / lengths  # now M is the identity
        weights = np.linalg.lstsq(changes.T, natural @ L, INDEPENDENT)[0]
        rest = natural @ L - weights @ changes
        step = weights @ moves + _by_shared_factor(rest, changes, moves, free)
        step *= min(1, np.sqrt(LONGEST_STEP * here.cost / (step @ step)))
        x = x - solve_triangular(L.T, step, check_finite=False)
    return None


def _by_shared_factor(v: Array, changes: Array, moves: Array, free: NDArray[np.bool_]) -> Array:
    """v times the one factor on all rows of K that best turns the secants' changes into moves.

    Correlated noise scales and turns each mode of the loop by a factor that M lacks. That is much
    the same for every action, so a secant tells of it once for each row.
    """
    gains = np.zeros((2 * len(moves) + 1, *free.shape))
    gains[:, free] = np.vstack([changes, moves - changes, v])
    Y, Z = gains[:-1].reshape(2, len(moves) * len(free), free.shape[1])
    correction = np.linalg.solve(Y.T @ Y + RIDGE * np.eye(free.shape[1]), Y.T @ Z)
    # Any factor fits as many rows as it has columns, so only the further rows speak for it.
    misfit, spare = np.sum((Y @ correction - Z) ** 2), len(Y) - free.shape[1]
    is_shared = misfit * len(Y) < MISFIT * np.sum(Z**2) * spare
    return v + (gains[-1] @ correction)[free] if is_shared else v


def _is_stable(at: Field, x: Array, here: Point, L: Array) -> bool:
    """Whether all eigenvalues of J have positive real parts, as they do if J + Jᵀ is definite.

    H is L⁻¹ J L⁻ᵀ on the Krylov space V of a generic vector. While H + Hᵀ is definite, GMRES could
    not reduce that vector's part along an unstable mode. So it may stop once the residual is small.
    Otherwise V grows to the whole space.
    """
    size, inverse, h = len(x), np.linalg.inv(L), DIFFERENCE * np.sqrt(here.cost)
    V, H = np.zeros((size + 1, size)), np.zeros((size + 1, size))
    V[0] = np.random.default_rng(0).standard_normal(size)
    V[0] /= np.linalg.norm(V[0])
    for k in tracked(range(1, size + 1), "modes of learning"):
        v = inverse @ (at(x + h * V[k - 1] @ inverse).u - here.u) / h
        for _ in range(2):  # Gram–Schmidt twice keeps V orthogonal
            H[:k, k - 1] += (along := V[:k] @ v)
            v = v - along @ V[:k]
        H[k, k - 1] = np.linalg.norm(v)
        V[k] = v / H[k, k - 1]
        if not np.isfinite(H).all():
            return False
        residual = np.linalg.qr(H[: k + 1, :k], "complete").Q[0, -1]
        if abs(residual) < UNEXPLAINED and np.linalg.eigvalsh(H[:k, :k] + H[:k, :k].T)[0] > 0:
            return True
    return bool((np.linalg.eigvals(L @ V[:-1].T @ H[:-1] @ V[:-1] @ L.T).real > 0).all())
