"""The inverse Hessians of many searches at once, as limited-memory BFGS (L-BFGS) keeps them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinklqr._numerics.arrays import Array, Indices

MOST_PAIRS = 16


def dot(a: Array, b: Array) -> Array:
    """The inner product for each search, of two arrays (searches, m, p)."""
    return np.einsum("lij,lij->l", a, b)


class Curvature(NamedTuple):
    """Each search's last curvature pairs, newest first. One that is not yet filled has ρ = 0."""

    s: Array  # steps, (pairs, searches, m, p)
    y: Array  # the changes of gradient along them
    rho: Array  # 1 / ⟨s, y⟩, (pairs, searches)

    @classmethod
    def empty(cls, searches: int, shape: tuple[int, ...]) -> Curvature:
        pairs = min(MOST_PAIRS, shape[0] * shape[1] + 1)
        s, y = np.zeros((2, pairs, searches, *shape))
        return cls(s, y, np.zeros((pairs, searches)))

    def take(self, searches: Indices | NDArray[np.bool_]) -> Curvature:
        return Curvature(*(part[:, searches] for part in self))

    def solve(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        """The inverse Hessian times the gradient, by the two-loop recursion.

        `precondition` applies a rough inverse, which is scaled to fit the newest pair.
        """
        filled = [(s, y, rho) for s, y, rho in zip(*self, strict=True) if rho.any()]
        alphas, q = [], gradient.copy()
        for s, y, rho in filled:
            alphas.append(rho * dot(s, q))
            q -= alphas[-1][:, None, None] * y
        fit = self.rho[0] * dot(self.y[0], precondition(self.y[0]))
        q = precondition(q) / np.where(fit > 0, fit, 1.0)[:, None, None]
        for s, y, rho in reversed(filled):
            q += (alphas.pop() - rho * dot(y, q))[:, None, None] * s
        return q

    def update(self, searches: Indices, s: Array, y: Array) -> None:
        for part, newest in zip(self, (s, y, 1 / dot(s, y)), strict=True):
            part[1:, searches] = part[:-1, searches]
            part[0, searches] = newest

    def reset(self, searches: Indices) -> None:
        self.rho[:, searches] = 0
