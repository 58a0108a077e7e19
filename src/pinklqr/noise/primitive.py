"""Linearly constrained null-space kernelised movement primitives (Padalkar and others, 2025)."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import (
    Array,
    as_array,
    as_count,
    as_positive,
    as_semidefinite,
    as_vector,
)
from pinklqr._numerics.display import counted
from pinklqr._numerics.projection import Infeasible, each_nearest, nearest
from pinklqr.io.demonstrations import Demonstration, read_demonstrations
from pinklqr.model.arguments import as_side

FLOOR = 1e-12  # added to each variance, so that demonstrations may agree exactly
Demonstrations = Sequence[ArrayLike] | ArrayLike | str | PathLike[str] | Mapping[str, Any]


class MovementPrimitive:
    """A path that an exploratory action ξ at step t moves, far where demonstrations vary:

        η = 𝐊 (𝐊 + γΣ)⁻¹ μ + (β/γ) P[:, t] ξ        P = 𝐊 − 𝐊 (𝐊 + γΣ)⁻¹ 𝐊

    Under constraints the path is the feasible one nearest to η in the metric P⁻¹.

    Parameters
    ----------
    mean : (T+1, d) array
        μ.
    cov : (T+1, d, d) array, or variances (T+1, d)
        Σ.
    rate : float
        𝐊 = exp(−rate (t − u)²), with time scaled to [0, 1].
    weights : (λ, β)
        γ = λ + β. Large ones pull the path towards zero where Σ is large.
    constraints : (A, b)
        A η[t] ≤ b at every step. A is (F, d), and b is (F,), or (T+1, F) with inf for none.

    Methods
    -------
    from_demonstrations
    path

    Examples
    --------
    >>> primitive = pl.MovementPrimitive([0, 1, 2], [0.01, 1, 0.01], constraints=([1], 1.5))
    >>> round(float(primitive.path(step=1, action=10).max()), 6)
    1.5
    """

    def __init__(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        rate: float = 50.0,
        weights: ArrayLike = (6.0, 6.0),
        constraints: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> None:
        mean = as_array("mean", mean)
        if mean.ndim not in (1, 2) or len(mean) < 2:
            raise ValueError(f"mean must have a row for each step; found shape {mean.shape}.")
        self.mean = mean.reshape(len(mean), -1)
        self.steps, self.outputs = self.mean.shape
        limits.require("The number of a primitive's steps", self.steps, limits.DENSE_STEPS)
        self.cov = _covariances(cov, self.steps, self.outputs)
        self.rate = as_positive("rate", rate)
        pair = as_vector("weights", weights, 2, "weight")
        self.weights = [as_positive("weights", weight) for weight in pair]
        self.constraints = _constraints(constraints, self.steps, self.outputs)
        self.root, self.free_path = _posterior(self.mean, self.cov, self.rate, sum(self.weights))
        if self.constraints:
            self.path()  # refuses constraints that no path meets

    def __repr__(self) -> str:
        sizes = [counted(self.steps, "step"), counted(self.outputs, "output")]
        sizes += [counted(len(self.constraints[0]), "constraint")] if self.constraints else []
        return f"MovementPrimitive({', '.join(sizes)})"

    @classmethod
    def from_demonstrations(
        cls, demonstrations: Demonstrations, steps: int | None = None, **settings: Any
    ) -> Self:
        """From two or more paths, each (samples, d) or flat, or a file of them.

        Each is stretched evenly in time to `steps` points, by default as many as the longest has.
        A file may come with a study's keys, as in `{"file": "shown.mat", "layout": "TdN"}`.
        """
        return cls(*statistics(demonstrations, steps), **settings)

    @property
    def share(self) -> float:
        """β/γ."""
        return self.weights[1] / sum(self.weights)

    @cached_property
    def gain(self) -> Array:
        """(β/γ) P[t, t], (T+1, d, d): how far ξ moves the unconstrained path at its own step."""
        return self.share * self.root @ self.root.mT

    def path(self, step: int = 0, action: ArrayLike = 0.0) -> Array:
        """The commanded path (T+1, d) under ξ = `action` at this step, by default under none."""
        L = self.root[as_count("step", step, 0, self.steps - 1)]
        v = self.share * as_vector("action", action, self.outputs, "output") @ L
        if self.constraints:
            normals, slack = self._polyhedron
            try:
                v = v + nearest(normals, slack - normals @ v)[0]
            except Infeasible:
                raise ValueError(self._why_infeasible()) from None
        return self.free_path + self.root @ v

    def departures(self, actions: Array) -> Array:
        """How far each step's own ξ moves its point of `path()`. Both are (episodes, T+1, d)."""
        moved = np.einsum("tij,etj->eti", self.gain, actions)
        if self.constraints:
            try:
                moved += each_nearest(*self._polyhedron, self.root, self.share * actions)
            except Infeasible:  # the constraints leave no more room than rounding
                raise ValueError(self._why_infeasible()) from None
            moved += self.free_path - self.path()
        return moved

    @cached_property
    def _polyhedron(self) -> tuple[Array, Array]:
        """The constraints as normals · v ≤ slack, for η = `free_path` + L v with L = `root`.

        Since P = L Lᵀ, the metric P⁻¹ on paths is the Euclidean one on v.
        """
        assert self.constraints
        (A, b), finite = self.constraints, np.isfinite(self.constraints[1])
        # Constraint by constraint, so that neighbours are neighbours in time.
        normals = (A @ self.root).swapaxes(0, 1)[finite.T]
        slack = (b - self.free_path @ A.T).T[finite.T]
        lengths = np.linalg.norm(normals, axis=1)
        return normals / lengths[:, None], slack / lengths

    def _why_infeasible(self) -> str:
        assert self.constraints
        A, bounds = self.constraints
        for t, b in enumerate(bounds):
            try:
                nearest(A[np.isfinite(b)], b[np.isfinite(b)])
            except Infeasible:
                return f"The constraints are infeasible: at step {t} they contradict each other."
        return (
            "The constraints are infeasible for this primitive: it would have to bend too sharply. "
            "Raise the rate, or ease the constraints."
        )


def _posterior(mean: Array, cov: Array, rate: float, gamma: float) -> tuple[Array, Array]:
    """L (T+1, d, rank) with L Lᵀ = P, and the path 𝐊 (𝐊 + γΣ)⁻¹ μ, (T+1, d).

    These are a Gaussian process's posterior covariance and mean. The kernel is singular to
    rounding, and Σ may be too. So 𝐊 = F Fᵀ is cut to its rank, and L = F R⁻¹ comes from one QR
    factorisation, with RᵀR = I + Fᵀ (γΣ)⁻¹ F.
    """
    from scipy.linalg import lapack, solve_triangular

    steps, d = mean.shape
    time = np.linspace(0, 1, steps)
    kernel = np.exp(-rate * (time - time[:, None]) ** 2)
    lower, order, rank, _ = lapack.dpstrf(kernel, tol=1e-15, lower=1)
    what = "steps × outputs² × the kernel's rank"
    limits.require(what, steps * d**2 * rank, limits.MATRIX_ENTRIES, "Lower the rate.")
    F = np.kron(np.tril(lower)[np.argsort(order), :rank], np.eye(d))

    values, vectors = np.linalg.eigh(cov)
    whiten = vectors.mT / np.sqrt(gamma * (values.clip(0) + FLOOR))[..., None]
    whitened = (whiten @ np.dstack([F.reshape(steps, d, -1), mean])).reshape(steps * d, -1)
    # With μ as a last column, the factorisation also solves the least squares for the path.
    R = np.asarray(np.linalg.qr(np.vstack([whitened, np.eye(rank * d, rank * d + 1)]), "r"))[:-1]
    L = solve_triangular(R[:, :-1], F.T, "T").T.reshape(steps, d, -1)
    return L, L @ R[:, -1]


def statistics(demonstrations: Demonstrations, steps: int | None = None) -> tuple[Array, Array]:
    """The mean (steps, d) and the sample covariance (steps, d, d) at each step."""
    timed = _demonstrations(demonstrations)
    paths = [path for path, _ in timed]
    if len(paths) < 2 or any(path.ndim not in (1, 2) or len(path) < 2 for path in paths):
        raise ValueError("Give two or more demonstrations, each with a row for each sample.")
    if len(widths := sorted({path[0].size for path in paths})) > 1:
        raise ValueError(f"Demonstrations must have the same outputs; they have {widths} columns.")
    steps = as_count("steps", steps or max(map(len, paths)), 2, limits.DENSE_STEPS)
    samples = np.array([_resampled(path, times, steps) for path, times in timed]).T
    _, d, count = samples.shape
    centred = samples - samples.mean(axis=2, keepdims=True)
    cov = centred @ centred.mT / (count - 1)
    # So few cannot span every direction, and would pin the path in those that they miss.
    return samples.mean(axis=2), cov * np.eye(d) if count <= d else cov


def _resampled(path: Array, times: Array | None, steps: int) -> list[Array]:
    """Each output at `steps` even times from the path's first sample to its last."""
    phase = np.linspace(0, 1, len(path)) if times is None else (times - times[0]) / np.ptp(times)
    return [np.interp(np.linspace(0, 1, steps), phase, y) for y in path.reshape(len(path), -1).T]


def _demonstrations(given: Any) -> list[Demonstration]:
    if isinstance(given, str | PathLike):
        return read_demonstrations(given)
    if isinstance(given, Mapping):
        return read_demonstrations(**given)
    paths = [as_array("A demonstration", path) for path in (given if np.iterable(given) else ())]
    for path in paths:
        if path.ndim == 2 and path.shape[1] > 4 * len(path):  # far more outputs than samples
            raise ValueError(
                f"A demonstration of shape {path.shape} has its samples in columns. Transpose "
                "each to (samples, outputs)."
            )
    return [(path, None) for path in paths]


def _covariances(given: ArrayLike, steps: int, d: int) -> Array:
    """Σ, (T+1, d, d), checked."""
    cov = as_array("cov", given)
    if cov.shape not in ((steps, d, d), (steps, d)) and (cov.shape, d) != ((steps,), 1):
        raise ValueError(f"cov must have shape {steps, d, d}, or {steps, d}; found {cov.shape}.")
    return np.array([as_semidefinite(f"cov[{t}]", cov[t], d) for t in range(steps)])


def _constraints(given: Any, steps: int, d: int) -> tuple[Array, Array] | None:
    """A (F, d) and b (T+1, F), checked."""
    if given is None:
        return None
    try:
        normals, bounds = given
        A = as_array("A", normals)
        A = A.reshape(-1, 1) if d == 1 and A.ndim < 2 else np.atleast_2d(A)
        b = as_side("b", bounds, np.inf)
        b = b[:, None] if len(A) == 1 and b.ndim == 1 else b
        if A.shape[1:] != (d,) or not A.any(axis=1).all():
            raise ValueError
        return A, np.broadcast_to(b, (steps, len(A)))
    except TypeError, ValueError:
        raise ValueError(
            f"constraints must be (A, b) for A · path ≤ b. A has a row of {counted(d, 'number')}, "
            f"not all zero, for each constraint. b has a number for each, or {steps} rows of those."
        ) from None
