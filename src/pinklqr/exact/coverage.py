"""What noise buys: the covariance of states and actions, coverage, and the noise's power."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, unit_diagonal
from pinklqr._numerics.display import briefly
from pinklqr.exact.cost import announced, evaluator
from pinklqr.exact.evaluator import Cost
from pinklqr.exact.forced_response import EpisodeSums, ForcedResponse
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, stability
from pinklqr.model.system import LinearSystem
from pinklqr.noise import AdditiveNoise, Noise, WhiteNoise

Space = str | Sequence[str]  # "states", "states_and_actions", or the names of some states
Part = Literal["noise", "whole"]

SPACES = "states", "states_and_actions"
SINGULAR = 1e-12  # the smallest eigenvalue of a correlation matrix that rounding leaves meaningful
EXCITED = 1e-7  # of a state's variance, beyond what others explain. It leaves room for other colors
NEGLIGIBLE = 1e-7  # of the largest variance: a smaller one may be rounding, so it counts as that


class SingularCovariance(ValueError):
    """Some direction is never explored, so the log-determinant is −∞."""


class SwampedCovariance(SingularCovariance):
    """It only seems so, beside a mode that grows."""


@dataclass(frozen=True, eq=False, repr=False)
class Covariances:
    """Cov[(s[t], a[t])] as `joint`, (T+1, n+m, n+m), with its blocks `states` and `actions`."""

    joint: Array
    states: Array
    actions: Array

    def __repr__(self) -> str:
        return briefly(self, "joint", "states", "actions")


@np.errstate(over="ignore", invalid="ignore")
def covariances(problem: Problem, K: ArrayLike, noise: Noise, part: Part = "whole") -> Covariances:
    """Cov[(s[t], a[t])] at each step. With X = E[s εᵀ] and D = E[ε εᵀ], that of the state obeys

        S ← C S Cᵀ + C X Hᵀ + H Xᵀ Cᵀ + H D Hᵀ + process_cov        C = G − HK

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model
    part : "noise" or "whole"
        The departure from the noise-free path, or all that varies.

    Returns
    -------
    Covariances
        `states` (T+1, n, n), `actions` (T+1, m, m) and `joint` (T+1, n+m, n+m).

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.covariances(cart, [1, 2], pl.ColoredNoise(beta=1)).states[-1].round(3).tolist()
    [[0.163, -0.03], [-0.03, 0.117]]
    """
    loop, n = closed_loop(problem.system, K), problem.states
    joint = loop.joint(evaluator(problem.system, noise).covariances(loop, _is_whole(part)))
    require_finite(joint)
    return Covariances(joint, joint[:, :n, :n], joint[:, n:, n:])


@np.errstate(over="ignore", invalid="ignore")
def mean_covariance(system: LinearSystem, loop: ClosedLoop, noise: Noise, part: Part) -> Array:
    """The average over time of `covariances(…).joint`, (n+m, n+m)."""
    joint = loop.joint(evaluator(system, noise).mean_covariances(loop, _is_whole(part)))
    require_finite(joint)
    return joint


def _is_whole(part: Part) -> bool:
    if part not in ("noise", "whole"):
        raise ValueError(f'part must be "noise" or "whole", not {part!r}.')
    return part == "whole"


def coverage(
    problem: Problem, K: ArrayLike, noise: Noise, of: Space = "states", part: Part = "noise"
) -> float:
    """log det (Σ_t Cov[s[t]] / (T+1)), the log-determinant of D-optimal design.

    By default only the part that the noise drives counts, since a wide start swamps it.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model
    of : "states", "states_and_actions", or a list of state names
        What is covered.
    part : "noise" or "whole"
        The departure from the noise-free path, or all that varies.

    Returns
    -------
    float
        If some direction is never explored, it raises ValueError.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.coverage(cart, [1, 2], pl.ColoredNoise(beta=1)), 3)
    -5.494
    """
    return log_determinant(
        problem, K, mean_covariance(problem.system, closed_loop(problem.system, K), noise, part), of
    )


def covered(problem: Problem, of: Space) -> list[int]:
    """Which entries of (s, a) count towards coverage. Added states, such as a PD's, do not."""
    names = problem.plant_state_names
    if isinstance(of, str) and of in SPACES:
        actions = range(problem.states, problem.states + problem.actions)
        return [*range(len(names)), *(() if of == "states" else actions)]
    chosen = np.array(of, dtype=object, ndmin=1).tolist()
    if not chosen or any(name not in names or chosen.count(name) > 1 for name in chosen):
        raise ValueError(
            f'of must be "states", "states_and_actions" or a list of different state names, not '
            f"{of!r}. The states are {', '.join(names)}."
        )
    return list(map(names.index, chosen))


def log_determinant(problem: Problem, K: ArrayLike, joint: Array, of: Space) -> float:
    """log det of the covered block of a covariance of (s, a)."""
    entries = covered(problem, of)
    correlation, std = unit_diagonal(joint[np.ix_(entries, entries)])
    values = np.linalg.eigvalsh(correlation)
    if values[0] > SINGULAR:
        return float(np.log(values).sum() + 2 * np.log(std).sum())
    radius = loop_radius(problem.system, K)
    if stability(radius) == "unstable" and 2 * problem.horizon * np.log(radius) > 1:
        raise SwampedCovariance(
            f"The loop is unstable, with spectral radius {radius:.6g}. Its growing mode swamps "
            "the others, so coverage has no value. Use a stabilising gain."
        )
    remedy = "Check that sigma is above zero, and that the horizon is longer than any action_delay."
    if states := spanning_states(problem, joint, of):
        remedy = f"Give `of` the states that span them: {', '.join(states)}."
    raise SingularCovariance(
        f"The covariance is singular: only {np.sum(values > SINGULAR)} of {len(values)} "
        f"directions are explored, so coverage has no value. {remedy}"
    )


def spanning_states(problem: Problem, joint: Array, of: Space) -> list[str]:
    """Covered states that span the directions which vary above rounding, by pivoted Cholesky.

    The others follow from them, so coverages differ by as much on these as on that subspace.
    """
    from scipy.linalg.lapack import dpstrf

    entries = [entry for entry in covered(problem, of) if entry < problem.states]
    Z = joint[np.ix_(entries, entries)]
    std = np.sqrt(Z.diagonal() + NEGLIGIBLE * Z.diagonal().max()) + np.finfo(float).tiny
    _, order, rank, _ = dpstrf(Z / std / std[:, None], tol=EXCITED)
    return [problem.plant_state_names[entries[i - 1]] for i in sorted(order[:rank])]


def spread_ratio(difference: float, dimensions: int) -> float:
    """A difference of coverages as a ratio of standard deviations, their geometric mean."""
    return float(np.exp(difference / (2 * dimensions)))


def noise_power(problem: Problem, K: ArrayLike, noise: Noise) -> float:
    """Σ_t E[εᵀε] / (m (T+1)). It is estimated, or refused, as the cost is.

    Parameters
    ----------
    problem : Problem
    K : (m, n) array
        The gain in a = −K s + ε, or (m, p) for a structured gain.
    noise : noise model

    Returns
    -------
    float

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> round(pl.noise_power(cart, [1, 2], pl.ColoredNoise(beta=1)), 3)
    1.151
    """
    return announced(power_as_cost(problem, K, noise), "power").total


@np.errstate(over="ignore", invalid="ignore")
def power_as_cost(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    """`noise_power` as the excess of a cost, for callers that report `doubt` themselves."""
    power = evaluator(problem.system, noise).power(K)
    require_finite(0.0 if power.doubt else power.total)
    return power


# What additive noises cost and cover under one gain. Both are linear in their covariance.

FREE = "Noise costs nothing here, so no budget limits it. Give R some weight."


class NoiseResponse:
    """The excess cost and the coverage `of` any additive noise under K, with their shared work."""

    def __init__(self, problem: Problem, K: ArrayLike, of: Space) -> None:
        self.problem, self.K, self.of, self.loop = problem, K, of, closed_loop(problem.system, K)
        self.entries = covered(problem, of)
        self.forced = ForcedResponse(self.loop)
        self._undiscounted = (
            self.forced.sums if problem.discount == 1 else EpisodeSums(self.loop.but(discount=1.0))
        )

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, noise: AdditiveNoise) -> tuple[float, Array]:
        """The excess cost, and the time-averaged covariance of (s, a) that the noise drives."""
        covariance = noise.covariance_over(self.problem)
        driven = self._undiscounted.driven(covariance) / self.problem.steps
        excess = float(self.forced.excess(covariance)[0])
        require_finite(driven, excess)
        return excess, driven

    def coverage(self, joint: Array) -> float:
        """The log-determinant of the covered block of a covariance of (s, a)."""
        return log_determinant(self.problem, self.K, joint, self.of)

    def coverage_per_cost(self, noise: AdditiveNoise) -> float:
        """The noise's coverage at the σ that adds 1 to the cost."""
        excess, driven = self(noise)
        if excess <= 0:
            raise ValueError(FREE)
        return self.coverage(driven / excess)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def noise_free(self) -> float:
        """The cost without exploration."""
        cost = float(self.loop.noise_free_cost().sum())
        require_finite(cost)
        return cost


# The cost and the covariance that a sinusoid of unit variance on one action brings.
#
# With y[u] the response of the covered entries of (s, a) to a unit of noise u steps before, noise
# with autocovariance r drives the time-averaged covariance
#
#     Z = Σ_{u,v} (T + 1 − max(u, v)) r(u − v) y[u] y[v]ᵀ / (T + 1)
#
# A sinusoid has r(τ) = cos(2πkτ / length). It is numbered k · channels + channel.


class Frequencies:
    """The sinusoids of frequency k / `length`: what each `costs`, and the Z that it drives.

    Z is in coordinates that white noise covers evenly, which keeps the digits of thin directions.
    `log_unit` is what that takes from log det Z. If `shared`, a sinusoid acts on every action,
    independently, and there is one channel.
    """

    def __init__(self, response: NoiseResponse, length: int, shared: bool = False) -> None:
        problem, loop = response.problem, response.loop
        rows = loop.to_joint[response.entries]
        (n, m), steps = loop.system.H.shape, problem.steps
        self.length, self.shared, self.dimensions = length, shared, len(rows)
        what = "(horizon + 1) × covered entries × actions"
        limits.require(what, steps * len(rows) * m, limits.SPECTRUM_NUMBERS, "Shorten the horizon.")
        response.coverage(response(WhiteNoise())[1])  # refuses a direction that nothing reaches

        h = loop.impulse_response(steps - 1)[0] * problem.action_scale
        y = np.concatenate([[rows[:, n:] * problem.action_scale], rows[:, :n] @ h]).swapaxes(1, 2)
        remaining = 1 - np.arange(steps)[:, None, None] / steps
        root = np.linalg.qr((np.sqrt(remaining) * y).reshape(-1, len(rows)), mode="r")
        self.log_unit = 2 * float(np.log(np.abs(np.diag(root))).sum())
        self.y = np.ascontiguousarray((y @ np.linalg.inv(root)).swapaxes(0, 1))  # (m, T+1, D)
        self._transforms = [
            np.fft.rfft(a, 2 * steps, 1) for a in (self.y, remaining[:, 0] * self.y)
        ]

        L, U = (weights[0] for weights in response.forced.sums.action_weights)
        from_then_on = np.cumsum(L[:0:-1], axis=0)[::-1] * problem.action_scale
        direct = np.einsum("tjj->j", U) * problem.action_scale**2
        self.costs = self._by_sinusoid(
            np.vstack([direct, np.einsum("kij,kij->kj", from_then_on, h)])
        )
        if self.costs.min() <= 1e-13 * self.costs.max():
            raise ValueError(FREE)

    def covariances(self, sinusoids: Indices) -> Array:
        """Z of each, (sinusoids, D, D), as the mean square of its sine and its cosine response."""
        actions, steps, size = self.y.shape
        Zs = np.empty((len(sinusoids), size, size))
        for Z, sinusoid in zip(Zs, sinusoids, strict=True):
            k, j = (sinusoid, slice(None)) if self.shared else divmod(sinusoid, actions)
            angles = 2 * np.pi / self.length * (k * np.arange(steps) % self.length)
            phases = np.array([np.cos(angles), np.sin(angles)])[:, None, :, None]
            paths = np.cumsum(phases * self.y[j], axis=2).reshape(-1, size)
            Z[:] = paths.T @ paths / steps
        return Zs

    def traces(self, weight: Array) -> Array:
        """tr(weight Z) of every sinusoid, without forming any Z."""
        unweighted, weighted = self._transforms
        by_lag = np.fft.irfft(np.vecdot(unweighted @ weight, weighted))
        return self._by_sinusoid(by_lag[:, : self.y.shape[1]].T)

    def _by_sinusoid(self, by_lag: Array) -> Array:
        """Σ_τ by_lag[|τ|] cos(2πkτ / length), over both signs of τ."""
        by_bin = 2 * np.fft.rfft(by_lag, self.length, axis=0).real - by_lag[0]
        return by_bin.sum(axis=1) if self.shared else by_bin.ravel()
