"""What each search has learnt of the Hessian: its last steps, as limited-memory BFGS keeps them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices

MOST_PAIRS = 16


def dot(a: Array, b: Array) -> Array:
    """For each search, of two arrays (searches, m, p)."""
    return np.einsum("lij,lij->l", a, b)


class Curvature(NamedTuple):
    """Steps and the changes of gradient along them, newest first, (pairs, searches, m, p), and the
    reciprocals of their products, (pairs, searches). A place that is not yet filled has zero."""

    steps: Array
    turns: Array
    weights: Array

    @classmethod
    def empty(cls, searches: int, shape: tuple[int, ...]) -> "Curvature":
        pairs = min(MOST_PAIRS, shape[0] * shape[1] + 1)
        steps, turns = np.zeros((2, pairs, searches, *shape))
        return cls(steps, turns, np.zeros((pairs, searches)))

    def take(self, searches: Indices | NDArray[np.bool_]) -> "Curvature":
        return Curvature(*(part[:, searches] for part in self))

    def solve(self, gradient: Array, first_guess: Callable[[Array], Array]) -> Array:
        """The inverse Hessian times the gradient, by the two-loop recursion.

        `first_guess` applies a rough inverse, which is scaled to fit the newest step.
        """
        filled = [pair for pair in zip(*self, strict=True) if pair[2].any()]
        shares, found = [], gradient.copy()
        for step, turn, weight in filled:
            shares.append(weight * dot(step, found))
            found -= shares[-1][:, None, None] * turn
        fit = self.weights[0] * dot(self.turns[0], first_guess(self.turns[0]))
        found = first_guess(found) / np.where(fit > 0, fit, 1.0)[:, None, None]
        for step, turn, weight in reversed(filled):
            found += (shares.pop() - weight * dot(turn, found))[:, None, None] * step
        return found

    def learn(self, searches: Indices, step: Array, turn: Array) -> None:
        for part, newest in zip(self, (step, turn, 1 / dot(step, turn)), strict=True):
            part[1:, searches] = part[:-1, searches]
            part[0, searches] = newest

    def forget(self, searches: Indices) -> None:
        self.weights[:, searches] = 0
