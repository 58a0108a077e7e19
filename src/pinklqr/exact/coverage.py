"""What noise buys: the covariance of states and actions, coverage, and the noise's power."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, unit_diagonal
from pinklqr._numerics.brief import briefly
from pinklqr.exact.cost import announced
from pinklqr.exact.evaluator import Cost
from pinklqr.exact.families import evaluator
from pinklqr.model.basis import closed_loop
from pinklqr.model.loop import ClosedLoop, require_finite
from pinklqr.model.problem import Problem
from pinklqr.model.stability import loop_radius, stability
from pinklqr.model.system import LinearSystem
from pinklqr.noise import Noise

Space = str | Sequence[str]  # "states", "states_and_actions", or the names of some states
Part = Literal["noise", "whole"]

SPACES = "states", "states_and_actions"
SINGULAR = 1e-12  # the smallest eigenvalue of a correlation matrix that rounding leaves meaningful


class SingularCovariance(ValueError):
    """Some direction is never explored, so the log-determinant is −∞."""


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
        raise SingularCovariance(
            f"The loop is unstable, with spectral radius {radius:.6g}. Its growing mode swamps "
            "the others, so coverage has no value. Use a stabilising gain."
        )
    raise SingularCovariance(
        f"The covariance is singular: only {np.sum(values > SINGULAR)} of {len(values)} "
        "directions are explored, so coverage has no value. Check that sigma is above zero, "
        "that the actions reach every state, and that the horizon is long enough, also for any "
        "action_delay. `of` can name the states that count."
    )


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
