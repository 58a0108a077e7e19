"""The infinite-horizon LQR gain, from the discrete algebraic Riccati equation

    P = Q + γGᵀPG − (γGᵀPH + N) (R + γHᵀPH)⁻¹ (γHᵀPG + Nᵀ)

`riccati_step` is its right-hand side. `solve_riccati` finds its fixed point.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, regularised_inverse, spectral_radius, unit_diagonal
from pinklqr._numerics.powers import lyapunov
from pinklqr.model.basis import gramian, safe_basis
from pinklqr.model.problem import Problem
from pinklqr.model.stability import (
    INSIDE,
    MARGIN,
    is_stable,
    loop_radius,
    settling_steps,
    warn_unless_stable,
)
from pinklqr.model.system import LinearSystem

SINGULAR = 1e-14  # the least eigenvalue of a regular R, scaled to unit diagonal


def riccati_step(system: LinearSystem, P: Array) -> tuple[Array, Array]:
    """The best gain K for a step that the cost-to-go P follows, and the cost-to-go before it."""
    G, H, Q, R, N, gamma = system.G, system.H, system.Q, system.R, system.N, system.discount
    K = regularised_inverse(R + gamma * H.T @ P @ H) @ (gamma * H.T @ P @ G + N.T)
    C = G - H @ K
    return K, Q - N @ K - K.T @ N.T + K.T @ R @ K + gamma * C.T @ P @ C


def lqr_gain(problem: Problem) -> Array:
    """K = (R + γHᵀPH)⁻¹ (γHᵀPG + Nᵀ), (m, n), with P the Riccati equation's largest solution.

    The loop is stable, but for modes on the unit circle that Q ignores, which are left alone.
    With a discount γ all this holds for √γ (G − HK), and the loop itself may be unstable.
    A plant that is within rounding of one that is not stabilisable is refused. It is the ideal
    plant's gain, with a warning if delay or lag make it unstable: see `default_gain`.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    (m, n) array

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.lqr_gain(cart).round(4)
    array([[0.9171, 1.6356]])
    """
    if problem.is_structured:
        raise ValueError(
            "The LQR gain needs the whole state, but this is a structured gain. Use default_gain."
        )
    if _standard_form(ideal := problem.ideal().system) is None:
        raise ValueError(
            "There is no single LQR gain: R is singular, and some action neither costs nor moves "
            "anything that does. Give it some weight in R, or give your own K."
        )
    K, mode = _gain_and_weakest_mode(ideal)
    if K is None:
        cause = mode or "It is too badly scaled."
        raise ValueError(
            f"There is no LQR gain: (G, H) is not stabilisable. {cause} "
            "Check G, H and the weights in Q, or give your own K."
        )
    if problem.has_late_actions:
        warn_unless_stable(loop_radius(problem.system, K))
    return K


def riccati_limit(system: LinearSystem) -> Array | None:
    """The LQR gain on the whole state, or None where there is none."""
    return _gain_and_weakest_mode(system)[0]


def require_stabilisable(system: LinearSystem) -> None:
    """Raise ValueError unless (G, H) is stabilisable. A search would exploit rounding otherwise."""
    if (mode := _gain_and_weakest_mode(system)[1]) and mode.is_uncontrollable:
        raise ValueError(f"(G, H) is not stabilisable. {mode} Check G, H and the weights in Q.")


@np.errstate(all="ignore")
def _gain_and_weakest_mode(system: LinearSystem) -> tuple[Array | None, Mode | None]:
    """The LQR gain if there is one, and the least controllable of the modes that it must move."""
    if (form := _standard_form(system)) is None:
        return None, None
    K0, G, H, Q, R = form
    K = solve_riccati(G, H, Q, R)
    # The solvers use any reach, however plainly it comes from rounding.
    try:
        mode = least_controllable_mode(G, H, Q, K)
    except np.linalg.LinAlgError:  # an overflow, which says nothing of reach
        mode = None
    return None if K is None or (mode and mode.is_uncontrollable) else K0 + K, mode


def _standard_form(system: LinearSystem) -> tuple[Array, Array, Array, Array, Array] | None:
    """K₀, and the G, H, Q and R for u in a = −K₀ s + u: no discount, no N, and a regular R.

    A singular R becomes regular once R + HᵀPH holds the cost-to-go P of the next few steps. The
    rest is then the same kind of problem, for what later steps add to P.
    """
    G, H = np.sqrt(system.discount) * system.G, np.sqrt(system.discount) * system.H
    P = np.zeros_like(G)
    for _ in range(system.states + 1):
        R, cross = system.R + H.T @ P @ H, system.N + G.T @ P @ H
        scaled, root = unit_diagonal(R)
        K = np.linalg.pinv(scaled, SINGULAR, hermitian=True) @ (cross / root).T / root[:, None]
        following = system.Q + G.T @ P @ G - cross @ K
        if np.linalg.eigvalsh(scaled)[0] > SINGULAR:
            # The gain ignores the unit of cost, but SciPy's accuracy does not.
            Q, size = following - P, np.abs(R).max()
            return K, G - H @ K, H, (Q + Q.T) / 2 / size, (R + R.T) / 2 / size
        P = following
    return None


def starting_gain(system: LinearSystem, state_weight: float) -> Array:
    """A gain to start a search from, (m, n): the LQR gain with Q multiplied by `state_weight`.

    Where there is none, it is the first gain of a finite horizon, from the Riccati recursion.
    """
    Q, N = state_weight * system.Q, np.sqrt(state_weight) * system.N
    system = system.but(Q=Q if Q.any() else state_weight * system.Q_final, N=N)
    if (K := riccati_limit(system)) is not None:
        return K
    P, K = system.Q, 0 * system.H.T
    for _ in range(min(system.horizon, 100)):
        if not np.isfinite(system.H.T @ P @ system.H).all():
            break
        K, P = riccati_step(system, P)
    return np.nan_to_num(K)


# Solvers for the Riccati equation in standard form: P = Q + GᵀPG − GᵀPH (R + HᵀPH)⁻¹ HᵀPG.

SETTLED = 1e-7  # the most that the cost-to-go may still grow when the horizon doubles


def riccati_gain(G: Array, H: Array, R: Array, P: Array) -> Array:
    """(R + HᵀPH)⁻¹ HᵀPG: the best gain for one step, given the cost-to-go P after it."""
    return np.linalg.solve(R + H.T @ P @ H, H.T @ P @ G)


def solve_riccati(G: Array, H: Array, Q: Array, R: Array) -> Array | None:
    """The gain of the largest solution P, or None if none is found.

    Its loop is stable, but for modes on the unit circle that Q ignores.
    """
    from scipy.linalg import solve_discrete_are

    K, radius = _attempt(solve_discrete_are, G, H, Q, R)
    if radius > 1 - NEAR_CIRCLE:
        # With ignored modes on the circle, rounding decides whether SciPy finds a solution.
        limit, limit_radius = _attempt(_long_horizon_solution, G, H, Q, R)
        if radius > 1 - MARGIN or abs(limit_radius - 1) <= MARGIN:
            K, radius = limit, limit_radius
        if not is_stable(radius) and radius <= 1 + NEAR_CIRCLE:
            return K
    if not is_stable(radius):  # Newton's method gets there from any stabilising gain
        K, radius = _attempt(solve_discrete_are, G, H, Q + np.eye(len(G)) * (Q.max() or 1), R)
    return _newton_refined(G, H, Q, R, K, radius) if is_stable(radius) else None


def _attempt(
    solve: Callable[[Array, Array, Array, Array], Array], G: Array, H: Array, Q: Array, R: Array
) -> tuple[Array, float]:
    """A solver's gain and its loop's spectral radius, which is infinite if it found none."""
    try:
        K = riccati_gain(G, H, R, solve(G, H, Q, R))
        return K, float(spectral_radius(G - H @ K))
    except np.linalg.LinAlgError, ValueError:
        return np.zeros_like(H.T), np.inf


def _newton_refined(G: Array, H: Array, Q: Array, R: Array, K: Array, radius: float) -> Array:
    """Newton steps (Hewer's iteration) restore the digits lost on a badly scaled plant."""
    # So close to the circle, the rounding of Q could decide a cost, though not the gain.
    steps = settling_steps(len(G), radius) if radius < 1 - NEAR_CIRCLE else 1
    basis = safe_basis(Problem(G, H, 0, R).system.but(Q=Q), K, steps)
    G, H, Q, K = basis.system.G, basis.system.H, basis.system.Q, basis.gain
    for _ in range(100):
        better = riccati_gain(G, H, R, lyapunov((G - H @ K).T, Q + K.T @ R @ K))
        if not np.isfinite(better).all() or not is_stable(spectral_radius(G - H @ better)):
            break
        previous, K = K, better
        if (np.abs(K - previous) <= 1e-9 * np.abs(K).max(axis=0)).all():
            break
    return K @ basis.from_states


def _long_horizon_solution(G: Array, H: Array, Q: Array, R: Array) -> Array:
    """The limit of the finite-horizon cost-to-go, with a final cost that forbids growth.

    Each round doubles the horizon (the doubling algorithm). P settles as fast as the modes that Q
    sees, long before rounding in the others has built up.
    """
    mirror = _least_effort_cost(G, H, R)
    A = G - H @ riccati_gain(G, H, R, mirror)
    B, P = H @ np.linalg.solve(R + H.T @ mirror @ H, H.T), Q
    best, least = P * np.nan, SETTLED
    for horizon in 2 ** np.arange(40):
        inverse = np.linalg.inv(np.eye(len(G)) + B @ P)
        added = A.T @ P @ inverse @ A
        A, B, P = A @ inverse @ A, B + A @ inverse @ B @ A.T, P + (added + added.T) / 2
        growth = np.abs(np.diag(added))
        # A state that Q sees only through rounding would otherwise never settle.
        scale = np.abs(np.diag(P + mirror)) + horizon * ROUNDING_WEIGHT * Q.max() / SETTLED
        change = np.max(growth / np.where(growth > 0, scale, 1.0))
        if horizon >= len(G) and change < least:
            best, least = P, change
        elif least < SETTLED or not np.isfinite(change):
            break
    return best + mirror


def _least_effort_cost(G: Array, H: Array, R: Array) -> Array:
    """The solution for Q = 0, whose gain mirrors each growing mode into the unit circle.

    On those modes z = Uᵀs, with z′ = A z + Uᵀ H a, its inverse is Σ_{k≥1} A⁻ᵏ UᵀH R⁻¹ HᵀU A⁻ᵏᵀ.
    """
    from scipy.linalg import schur

    form, U, count = schur(G.T, sort=lambda re, im: np.hypot(re, im) > 1 + NEAR_CIRCLE)
    U, inverse = U[:, :count], np.linalg.inv(form[:count, :count].T)
    inputs = inverse @ U.T @ H
    return U @ np.linalg.solve(lyapunov(inverse, inputs @ np.linalg.solve(R, inputs.T)), U.T)


# Stabilisability by Hautus's (PBH) test: [G − λI, H] has full rank at each λ that must be moved.
#
# A mode that the actions reach only through rounding counts as uncontrollable. Whether a number is
# small depends on its units, so the test is made in those of the cost.

NEAR_CIRCLE = 1e-3  # how far rounding or finite differences move a repeated eigenvalue
ROUNDING_WEIGHT = 1e-12  # a mode whose cost per step is this share of Q's counts as ignored
ROUNDING_REACH = 1e-7  # a mode that is reached by less counts as uncontrollable
FAINTEST = 1e-3  # a direction that costs less is given this weight, to keep the basis sound
FEEDBACKS = 3  # since one may happen to leave a mode beside the one that is sought
SUSPECTS = 4  # modes on which a singular value decomposition is spent


class Mode(NamedTuple):
    """A mode of G. `reach` is the relative change in G and H that would make it uncontrollable."""

    reach: float
    eigenvalue: complex
    state: int  # in which most of it lies

    @property
    def is_uncontrollable(self) -> bool:
        return self.reach < ROUNDING_REACH

    def __str__(self) -> str:
        value = np.round(self.eigenvalue, 4)  # rounding splits a repeated one
        eigenvalue = f"{value:.6g}" if value.imag else f"{value.real:.6g}"
        return (
            f"No action reaches the mode with eigenvalue {eigenvalue}, mostly in state "
            f"{self.state + 1}, by more than rounding."
        )


def least_controllable_mode(G: Array, H: Array, Q: Array, K: Array | None) -> Mode | None:
    """The weakest of the modes that grow, or that Q sees and that do not decay; or None.

    The loop under K sets the unit of time, so that sampling faster changes nothing.
    """
    radii = np.abs(np.linalg.eigvals(G))
    if is_stable(radii).all():
        return None
    rate = 1.0 if K is None else _rate(G - H @ K, np.sum(radii > 1 - NEAR_CIRCLE))
    from_states, to_states, seen = _in_units_of_cost(G, H, Q, max(len(G), 1 / rate))
    if seen < len(G):  # the far end of a chain takes longer to be felt
        from_states, to_states, seen = _in_units_of_cost(G, H, Q, len(G) / rate)
    A, B = from_states @ G @ to_states, from_states @ H
    lengths = np.linalg.norm(B, axis=0)
    B = B / np.where(lengths > 0, lengths, 1.0)
    modes = []
    for size in sorted({seen, len(G)}):
        identity = np.eye(size, len(G))
        change, inputs = (A[:size] - identity) / rate, B[:size]
        for value in _suspects(change[:, :size], inputs, rate, only_growing=size > seen):
            hautus = np.hstack([change - value * identity, inputs])
            left, reach, _ = np.linalg.svd(hautus, full_matrices=False)
            participation = (left[:, -1].conj() @ from_states[:size]) * (
                to_states[:, :size] @ left[:, -1]
            )
            modes.append(Mode(reach[-1], 1 + rate * value, int(np.abs(participation).argmax())))
    return min(modes, key=lambda mode: mode.reach, default=None)


def _rate(C: Array, lasting: np.integer) -> float:
    """The share by which the loop's fastest mode changes in a step. The plant's own lags and
    delays count for less: they may be far faster than the `lasting` modes that the gain moves."""
    rates = np.sort(np.abs(np.linalg.eigvals(C) - 1))
    return float(max(rates[lasting - 1], rates[-1] / 100, INSIDE))


def _suspects(change: Array, inputs: Array, rate: float, only_growing: bool) -> Array:
    """The eigenvalues of `change` at which Hautus's test is most likely to fail.

    Any feedback leaves the uncontrollable modes where they are. Almost any moves the others, which
    splits the repeated eigenvalues whose eigenvectors would say nothing.
    """
    feedbacks = np.random.default_rng(0).standard_normal((FEEDBACKS, *inputs.T.shape))
    values, left = np.linalg.eig((change - inputs @ feedbacks).mT)
    radii = np.abs(1 + rate * values)
    matters = (radii > 1 + NEAR_CIRCLE if only_growing else ~is_stable(radii)) & (values.imag >= 0)
    return values[matters][np.linalg.norm(left.mT[matters] @ inputs, axis=1).argsort()[:SUSPECTS]]


def _in_units_of_cost(G: Array, H: Array, Q: Array, steps: float) -> tuple[Array, Array, int]:
    """A basis in which each state alone costs 1 over these steps, as a matrix and its inverse.

    The third value is the number of first states for which that holds. Q ignores the others.
    """
    A = G / max(1.0, float(spectral_radius(G)))
    count = 2 ** int(np.ceil(np.log2(steps)))
    cost = gramian(np.matmul, A.T, Q, count)
    weight, moved = np.abs(np.diag(cost)), np.diag(gramian(np.matmul, A, H @ H.T, count))
    effect = weight * moved
    # A weight may also be tiny because the state's unit is, and then the state moves far.
    ignored = (weight <= ROUNDING_WEIGHT * weight.max()) & (
        effect <= ROUNDING_WEIGHT * effect.max()
    )
    scaled, unit = unit_diagonal(cost * np.outer(~ignored, ~ignored))
    free = ignored & (moved > 0)
    unit[free] = np.sqrt((effect.max() or 1.0) / moved[free])
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(scaled))
    seen = values > ROUNDING_WEIGHT * values[0]
    root = np.sqrt(np.where(seen, np.maximum(values, FAINTEST), 1.0))
    return (vectors * root).T * unit, vectors / root / unit[:, None], int(seen.sum())
