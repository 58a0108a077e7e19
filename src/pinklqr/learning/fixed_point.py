"""Two searches for a locally stable fixed point."""

from collections.abc import Callable, Generator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.display import tracked

# Following dx/dτ = −f(x) to a fixed point, by pseudo-transient continuation:
#
#     x ← x − (I/Δτ + J)⁻¹ f(x)        J = ∂f/∂x
#
# The flow is stiff, so these are implicit Euler steps, which become Newton's as Δτ grows. To follow
# many flows with one batched f, each is a generator that yields points and is sent the values.

STEPS = 400
MAX_MOVE = 0.25  # relative to x or to 1
MAX_MODEL_ERROR = 0.25  # how far, relative to a move, the linear model of f may mislead it
DIFFERENCE = 1e-7  # for the Jacobian, relative to x or to 1


class Status(IntEnum):
    CONVERGED, DIVERGED, UNSETTLED = range(3)

    @property
    def reason(self) -> str:
        return ("converged", "diverged", "did not settle")[self]


class Endpoint(NamedTuple):
    """Where a flow stopped. A fixed point is locally stable if J's eigenvalues all have Re > 0."""

    x: Array
    status: Status
    locally_stable: bool


class FlowValues(NamedTuple):
    """f at some points, whether it is zero to rounding, and whether the flow has diverged there."""

    f: Array
    is_zero: NDArray[np.bool_]
    diverged: NDArray[np.bool_]


Flow = Generator[Array, FlowValues, Endpoint]


def follow(starts: Array, values: Callable[[Array, Indices], FlowValues]) -> list[Endpoint]:
    """The endpoint of the flow from each start. `values` evaluates f at points (points, d), given
    the number of the flow that each belongs to."""
    flows = list(map(_flow, starts))
    requests, endpoints = {i: next(flow) for i, flow in enumerate(flows)}, {}
    for _ in tracked(iter(lambda: bool(requests), False), "steps of learning"):
        counts = [len(points) for points in requests.values()]
        batch = values(np.concatenate(list(requests.values())), np.repeat(list(requests), counts))
        for i, stop, count in zip(list(requests), np.cumsum(counts), counts, strict=True):
            try:
                answer = FlowValues._make(part[stop - count : stop] for part in batch)
                requests[i] = flows[i].send(answer)
            except StopIteration as done:
                endpoints[i] = done.value
                del requests[i]
    return [endpoints[i] for i in range(len(flows))]


def _jacobian(x: Array, f: Array) -> Generator[Array, FlowValues, Array]:
    h = DIFFERENCE * max(1.0, float(np.abs(x).max()))
    return (((yield x + h * np.eye(len(x))).f - f) / h).T


def _flow(x: Array) -> Flow:
    here = yield x[None]
    f, identity = here.f[0], np.eye(len(x))
    J, age = (yield from _jacobian(x, f)), 0  # the moves since J was last measured
    dtau = 1 / (np.linalg.norm(J) or 1.0)
    for _ in range(STEPS):
        if here.diverged[0] or not np.isfinite(J).all():
            return Endpoint(x, Status.DIVERGED, False)
        if here.is_zero[0]:
            J = (yield from _jacobian(x, f)) if age else J
            return Endpoint(x, Status.CONVERGED, bool((np.linalg.eigvals(J).real > 0).all()))
        # A long implicit step would settle on an unstable fixed point.
        rates = np.linalg.eigvals(J)
        repelling = rates[rates.real < 0]
        dtau = min(dtau, np.min(-repelling.real / np.abs(repelling) ** 2 / 2, initial=1e100))
        while True:
            resolvent = np.linalg.inv(identity / dtau + J)
            move = -resolvent @ f
            if not np.abs(move).max() > MAX_MOVE * max(1.0, np.abs(x).max()):
                break
            dtau /= 3
        there = yield (x + move)[None]
        residual = there.f[0] - f - J @ move
        model_error = np.linalg.norm(resolvent @ residual) / np.linalg.norm(move)
        if model_error <= MAX_MODEL_ERROR:
            x, f, here, age = x + move, there.f[0], there, age + 1
            dtau *= 8 if model_error < MAX_MODEL_ERROR / 3 else 2
            J = J + np.outer(residual, move) / (move @ move)  # Broyden's update
        elif age:
            J, age = (yield from _jacobian(x, f)), 0
        else:
            dtau /= 4
    return Endpoint(x, Status.UNSETTLED, False)


# A locally stable fixed point of u(K), without its Jacobian J, which takes an update per entry.
#
# J is roughly the metric M = L Lᵀ of the natural gradient. Anderson acceleration corrects the step
# −M⁻¹u by the last secants, and Arnoldi's method then shows whether the fixed point is stable.

SECANTS = 30
INDEPENDENT = 1e-4  # a secant counts if this share of it is not in the others
RIDGE = 1e-2  # holds `_by_shared_factor` to the identity where no secant of length 1 tells more
MISFIT = 0.25  # the share of M's squared error that it may leave, if it is to be used
LONGEST_STEP = 0.2  # its squared length in the metric, over the cost
OVERSHOOT = 1.5  # a step that multiplies the cost by this is taken back
NEARLY = 1e6  # tolerances from the root, where the defect is first measured
PROGRESS = 1e-3  # and again, once the error has shrunk to this share
PROBE_LENGTH = 1e-6  # the length of a move that measures J, over the root of the cost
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
    size, inverse, h = len(x), np.linalg.inv(L), PROBE_LENGTH * np.sqrt(here.cost)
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
