"""Coordinates in which rounding does no harm.

Second moments square a loop's condition number. A companion form, or a large mode that Q does not
see, can then lose every digit where a simulation loses few. Such a loop is moved to the coordinates
in which its summed second moment is the identity. The move is made in decimal arithmetic, so it
costs no digits itself, and no cost depends on coordinates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array
from pinklqr._numerics.stacks import Action, arranged, matmul, trace
from pinklqr.model.fields import FIELDS, STATE, SYSTEM_ARRAYS, WEIGHT
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.system import LinearSystem

HARMLESS = 1e-11  # a relative rounding error up to this is left alone
ACCEPTABLE = 1e-9  # and one above this, if it cannot be cured, is refused
MOST_STATES = 100  # decimal arithmetic takes minutes beyond this
DIGITS = (90, 400)  # the second is tried if the first cancels too far

Decimals = Any  # NumPy arrays of Decimal objects

_as_decimals: Callable[[Array], Decimals] = np.frompyfunc(Decimal, 1, 1)


def closed_loop(system: LinearSystem, K: ArrayLike, steps: int | None = None) -> ClosedLoop:
    """The loop under a user's gain, in its `safe_basis`. `steps` is T+1 by default."""
    basis = safe_basis(system, K, steps)
    return ClosedLoop(basis.system, basis.gain[None])


@dataclass(frozen=True, eq=False)
class Basis:
    """A system and a gain on its state, in coordinates z with x = to_states · z."""

    system: LinearSystem
    gain: Array
    to_states: Array
    from_states: Array


def safe_basis(system: LinearSystem, K: ArrayLike, steps: int | None = None) -> Basis:
    """Coordinates in which the cost of K over `steps` keeps nine digits: the user's if they do."""
    gain, steps = system.state_gain(K), steps or system.steps
    error = rounding_error(ClosedLoop(system, gain[None]), steps)[0]
    identity = np.eye(system.states)
    unchanged = Basis(system, gain, identity, identity)
    if error <= (HARMLESS if system.states <= MOST_STATES else ACCEPTABLE):
        return unchanged
    if system.states <= MOST_STATES:
        return _whitening_basis(system, np.asarray(K, dtype=float).tobytes(), steps) or unchanged
    if error == np.inf:  # callers report the overflow
        return unchanged
    raise _ill_conditioned()


@np.errstate(all="ignore")
def rounding_error(loop: ClosedLoop, steps: int) -> Array:
    """How far the costs of the start and of white noise move when the states change their units.

    In exact arithmetic they would not. One value for each of the loop's gains.
    """
    system, n = loop.system, loop.system.states
    units = (1 + np.sqrt([2, 3, 7])[:, None] * np.arange(1, n + 1) % 1)[:, None, None]
    outer = units.mT * units  # the axes are (gains, units, sources, n, n)
    C = arranged(np.sqrt(system.discount) * loop.C[:, None] * (units.mT / units))
    S = gramian(matmul, C, _sources(system) * outer, steps)
    costs = trace(_weight(loop)[:, None] / outer, S)
    scatter = np.ptp(costs, axis=1)
    error = np.where(scatter == 0, 0.0, scatter / np.abs(costs).min(axis=1)).max(axis=1)
    return np.where(np.isnan(error), np.inf, error)


def source_costs(loop: ClosedLoop, steps: int) -> Array:
    """Roughly what the start, and white noise on the actions, cost under each gain, (batch, 2)."""
    P = gramian(matmul, np.sqrt(loop.system.discount) * loop.C.mT, _weight(loop), steps)
    return trace(P, _sources(loop.system))


def _sources(system: LinearSystem) -> Array:
    """What drives the state's second moment, without exploration and under white noise."""
    return np.array([system.s0_moment + system.process_cov, system.H @ system.H.T])


def _weight(loop: ClosedLoop) -> Array:
    return loop.W + loop.W_final


def gramian(times: Action, C: Array, S: Array, steps: int) -> Array:
    """Σ_{t<steps} Cᵗ S Cᵗᵀ, by doubling. `times` is the matrix product to use."""
    total = None
    while steps:
        if steps % 2:
            total = S if total is None else S + times(times(C, total), C.mT)
        steps //= 2
        if steps:
            S, C = S + times(times(C, S), C.mT), times(C, C)
    assert total is not None
    return total


@lru_cache(maxsize=8)
def _whitening_basis(system: LinearSystem, K: bytes, steps: int) -> Basis | None:
    """Coordinates in which the summed second moment is the identity, or None if that overflows."""
    exact = system.but(**{name: _as_decimals(getattr(system, name)) for name in SYSTEM_ARRAYS})
    root = np.sqrt(system.discount)
    with localcontext(Emax=MAX_EMAX, Emin=MIN_EMIN) as context:
        for context.prec in DIGITS:
            tiny = Decimal(10) ** (50 - context.prec)
            gain = _as_decimals(np.frombuffer(K).reshape(system.mask.shape)) @ exact.outputs
            loop = ClosedLoop(exact, gain[None])
            W = _weight(loop)[0, 0]
            moments = gramian(np.matmul, Decimal(root) * loop.C[0, 0], _sources(exact), steps)
            if np.abs(moments).max() > 1e300:
                return None
            costs, bounds = (terms.sum(axis=(1, 2)) for terms in (W * moments, abs(W * moments)))
            resolved = abs(costs) >= tiny * bounds
            if resolved.all():
                break
        # Each source counts by its own cost, so that both keep their digits whatever σ is.
        sizes = np.where(resolved & (costs != 0), abs(costs), bounds + (bounds == 0))
        T, inverse = _cholesky((moments / sizes[:, None, None]).sum(axis=0), tiny)
        moved = _transformed(exact, {STATE: inverse, WEIGHT: T.T})
        whitened = system.but(**moved, **system.signals_in(T.astype(float)))
        basis = Basis(whitened, (gain @ T).astype(float), T.astype(float), inverse.astype(float))

    # Each source now costs 1, so the tolerance is absolute.
    if np.linalg.eigvalsh(whitened.Q + whitened.Q_final)[0] < -ACCEPTABLE:
        raise ValueError(
            "Q is semidefinite only to rounding, and the state grows so large in that direction "
            "that the rounding decides the cost. Give that direction some weight in Q, or use a "
            "stabilising gain or a shorter horizon."
        )
    loop = ClosedLoop(whitened, basis.gain[None])
    with np.errstate(all="ignore"):
        S = gramian(matmul, root * loop.C, _sources(whitened), steps)
        rounded = trace(_weight(loop), S)[0]
    if not (np.abs(rounded - costs.astype(float)) <= ACCEPTABLE * sizes.astype(float)).all():
        raise _ill_conditioned()
    return basis


def _transformed(exact: LinearSystem, maps: dict[str, Decimals]) -> dict[str, Array]:
    """Every array, with each axis that runs over the state taken through its map."""
    moved = {}
    for name in SYSTEM_ARRAYS:
        array = getattr(exact, name)
        for axis in reversed(FIELDS[name].axes):
            array = (array @ maps[axis].T if axis in maps else array).T
        moved[name] = np.ascontiguousarray(array, dtype=float)
    return moved


def _cholesky(M: Decimals, tiny: Decimal) -> tuple[Decimals, Decimals]:
    """T with T Tᵀ = M, and its inverse, by elimination with pivoting, in decimal arithmetic.

    A direction that nothing excites keeps its own unit.
    """
    n, diagonal = len(M), np.diag(M).copy()
    T, inverse, pending = _as_decimals(np.zeros((n, n))), _as_decimals(np.eye(n)), list(range(n))
    while pending:
        pivot = max(pending, key=lambda i: M[i, i] * (M[i, i] > tiny * diagonal[i]))
        pending.remove(pivot)
        if M[pivot, pivot] <= tiny * diagonal[pivot] or diagonal[pivot] <= 0:
            T[pivot, pivot] = Decimal(1)
            continue
        T[pivot, pivot] = M[pivot, pivot].sqrt()
        T[pending, pivot] = M[pending, pivot] / T[pivot, pivot]
        inverse[pivot] /= T[pivot, pivot]
        inverse[pending] -= np.outer(T[pending, pivot], inverse[pivot])
        M = M - np.outer(T[:, pivot], T[:, pivot])
    return T, inverse


def _ill_conditioned() -> ValueError:
    return ValueError(
        "This loop is too ill-conditioned for its cost to be computed to nine digits. Use a "
        "balanced or modal form of the plant, a stabilising gain, or a shorter horizon."
    )
