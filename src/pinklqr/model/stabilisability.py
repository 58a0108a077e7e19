"""Stabilisability by Hautus's (PBH) test: [G − λI, H] has full rank at each λ that must be moved.

A mode that the actions reach only through rounding counts as uncontrollable. Whether a number is
small depends on its units, so the test is made in those of the cost.
"""

from typing import NamedTuple

import numpy as np

from pinklqr._numerics.arrays import Array, spectral_radius, unit_diagonal
from pinklqr.model.basis import gramian
from pinklqr.model.stability import INSIDE, is_stable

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
