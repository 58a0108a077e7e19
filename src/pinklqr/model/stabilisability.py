"""Hautus's test for a mode that must be moved, and that the actions reach only through rounding.

Whether a number is small depends on its units, so the test is made in those of the cost.
"""

from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, spectral_radius, unit_diagonal
from pinklqr.model.stability import INSIDE, is_stable

NEAR_CIRCLE = 1e-3  # how far rounding or finite differences move a repeated eigenvalue
ROUNDING_WEIGHT = 1e-12  # a mode whose cost per step is this share of Q's counts as ignored
ROUNDING_REACH = 1e-7  # a mode that is reached by less counts as out of reach
FAINTEST = 1e-3  # a direction that costs less is given this weight, to keep the basis sound
FEEDBACKS = 3  # since one may happen to leave a mode beside the one that is sought
SUSPECTS = 4  # modes on which a singular value decomposition is spent


class Mode(NamedTuple):
    """`reach` is the relative change in G and H that would put it out of reach altogether."""

    reach: float
    eigenvalue: complex
    state: int  # in which most of it lies

    @property
    def is_stuck(self) -> bool:
        return self.reach < ROUNDING_REACH

    def __str__(self) -> str:
        value = np.round(self.eigenvalue, 4)  # rounding splits a repeated one
        eigenvalue = f"{value:.6g}" if value.imag else f"{value.real:.6g}"
        return (
            f"No action reaches the mode with eigenvalue {eigenvalue}, mostly in state "
            f"{self.state + 1}, by more than rounding."
        )


def least_reached(G: Array, H: Array, Q: Array, K: Array | None) -> Mode | None:
    """Of the modes that grow, or that Q sees and that do not decay. None if there are none.

    The loop under K sets the unit of time, so that sampling faster changes nothing.
    """
    radii = np.abs(np.linalg.eigvals(G))
    if is_stable(radii).all():
        return None
    rate = 1.0 if K is None else _rate(G - H @ K, np.sum(radii > 1 - NEAR_CIRCLE))
    onto, back, seen = _in_units_of_cost(G, H, Q, max(len(G), 1 / rate))
    if seen < len(G):  # the far end of a chain takes longer to be felt
        onto, back, seen = _in_units_of_cost(G, H, Q, len(G) / rate)
    A, B = onto @ G @ back, onto @ H
    lengths = np.linalg.norm(B, axis=0)
    B = B / np.where(lengths > 0, lengths, 1.0)
    found = []
    for size in sorted({seen, len(G)}):
        own = np.eye(size, len(G))
        change, pushed = (A[:size] - own) / rate, B[:size]
        for value in _suspects(change[:, :size], pushed, rate, only_growing=size > seen):
            test = np.hstack([change - value * own, pushed])
            left, reach, _ = np.linalg.svd(test, full_matrices=False)
            parts = (left[:, -1].conj() @ onto[:size]) * (back[:, :size] @ left[:, -1])
            found.append(Mode(reach[-1], 1 + rate * value, int(np.abs(parts).argmax())))
    return min(found, key=lambda mode: mode.reach, default=None)


def _rate(C: Array, lasting: np.integer) -> float:
    """The share by which the loop's fastest mode changes in a step. The plant's own lags and
    delays count for less: they may be far faster than the `lasting` modes that the gain moves."""
    rates = np.sort(np.abs(np.linalg.eigvals(C) - 1))
    return float(max(rates[lasting - 1], rates[-1] / 100, INSIDE))


def _suspects(change: Array, pushed: Array, rate: float, only_growing: bool) -> Array:
    """Any feedback leaves the modes out of reach where they are. Almost any moves the others,
    which splits the repeated eigenvalues whose eigenvectors would say nothing."""
    feedbacks = np.random.default_rng(0).standard_normal((FEEDBACKS, *pushed.T.shape))
    values, left = np.linalg.eig((change - pushed @ feedbacks).mT)
    radii = np.abs(1 + rate * values)
    counts = (radii > 1 + NEAR_CIRCLE if only_growing else ~is_stable(radii)) & (values.imag >= 0)
    return values[counts][np.linalg.norm(left.mT[counts] @ pushed, axis=1).argsort()[:SUSPECTS]]


def _in_units_of_cost(G: Array, H: Array, Q: Array, steps: float) -> tuple[Array, Array, int]:
    """A basis in which each state alone costs 1 over these steps, as a matrix and its inverse.

    That holds for so many first states. The others are what Q ignores.
    """
    A = G / max(1.0, float(spectral_radius(G)))
    cost = _gramian(A.T, Q, steps)
    weight, moved = np.abs(np.diag(cost)), np.diag(_gramian(A, H @ H.T, steps))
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


def _gramian(A: Array, F: Array, steps: float) -> Array:
    """Σ_k Aᵏ F Aᵏᵀ over at least so many steps."""
    for _ in range(int(np.ceil(np.log2(steps)))):
        F, A = F + A @ F @ A.T, A @ A
    return F
