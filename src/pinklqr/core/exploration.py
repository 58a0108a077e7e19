"""What noise buys: the covariance of states and actions, coverage, and the noise's power."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.core import additive, limits, multiplicative
from pinklqr.core.arrays import Array, unit_diagonal
from pinklqr.core.basis import safe_basis
from pinklqr.core.cost import Cost, announced, cost_or_estimate
from pinklqr.core.loop import Loop, Moments, require_finite
from pinklqr.core.noise import AdditiveNoise, Noise, ParameterNoise
from pinklqr.core.problem import Problem
from pinklqr.core.stability import loop_radius, stability

Space = Literal["states", "states_and_actions"]
Part = Literal["noise", "whole"]

SINGULAR = 1e-12  # the smallest eigenvalue of a correlation matrix that rounding leaves meaningful


class SingularCovariance(ValueError):
    """Some direction is never explored, so the log-determinant is −∞."""


@dataclass(frozen=True, eq=False)
class Covariances:
    """Cov[(s[t], a[t])] as `joint`, (T+1, n+m, n+m), with its blocks `states` and `actions`."""

    joint: Array
    states: Array
    actions: Array


@np.errstate(over="ignore", invalid="ignore")
def covariances(problem: Problem, K: ArrayLike, noise: Noise, part: Part = "whole") -> Covariances:
    """The exact covariance over time. With part="noise" it is that of the departure from the
    noise-free path that has the same start."""
    if part not in ("noise", "whole"):
        raise ValueError(f'part must be "noise" or "whole", not {part!r}.')
    noise.check(problem)
    basis = safe_basis(problem, K)
    problem, gain, n = basis.problem, basis.gain, problem.states
    if isinstance(noise, AdditiveNoise):
        loop = Loop(problem, gain[None])
        S, X, D = additive.driven_moments(loop, noise.covariance_over(problem))
        if part == "whole":
            S = S + loop.free_moments(problem.s0_cov, problem.steps)[0]
    else:
        assert isinstance(noise, ParameterNoise)
        S, X, D = _multiplicative_covariances(problem, gain, noise, part)
    # (s, a) is a linear map of (s, ε).
    onto = np.block([[basis.to_states, np.zeros_like(problem.H)], [-gain, np.eye(problem.actions)]])
    joint = onto @ np.block([[S, X], [X.mT, D]]) @ onto.T
    require_finite(joint)
    return Covariances(joint, joint[:, :n, :n], joint[:, n:, n:])


def _multiplicative_covariances(
    problem: Problem, K: Array, noise: ParameterNoise, part: Part
) -> Moments:
    """From a plant with the state (d, s°): s° is the noise-free path and d = s − s°."""
    n, m = problem.H.shape
    limits.require(
        "(horizon + 1) × (2 states + actions)² for covariances under parameter noise",
        problem.steps * (2 * n + m) ** 2,
        limits.MOMENT_ENTRIES,
        "Shorten the horizon.",
    )
    C, zero, identity = problem.G - problem.H @ K, np.zeros((n, n)), np.eye(n)
    twin = problem.unchecked(
        G=np.block([[C, zero], [zero, C]]),
        H=np.pad(problem.H, ((0, n), (0, 0))),
        Q=np.zeros((2 * n, 2 * n)),
        s0_mean=np.pad(problem.s0_mean, (n, 0)),
        s0_cov=np.pad(problem.s0_cov, (n, 0)),
        outputs=np.hstack([problem.outputs] * 2),
    )
    multiplicative.require_affordable(problem, noise, "The covariance")
    open_loop = np.zeros((m, 2 * n))
    S, X, D = multiplicative.moments(twin, open_loop, noise)
    mean, mean_noise = multiplicative.means(twin, open_loop, noise)
    S = S - mean[:, :, None] * mean[:, None]
    X = X - mean[:, :, None] * mean_noise[:, None]
    D = D - mean_noise[:, :, None] * mean_noise[:, None]
    pick = np.hstack([identity, identity if part == "whole" else zero])
    return Moments(pick @ S @ pick.T, pick @ X, D)


def coverage(
    problem: Problem, K: ArrayLike, noise: Noise, of: Space = "states", part: Part = "noise"
) -> float:
    """log det of the time-averaged covariance, which grows with the volume explored.

    By default only the part that the noise drives counts, since a wide start swamps it.
    """
    if of not in ("states", "states_and_actions"):
        raise ValueError(f'of must be "states" or "states_and_actions", not {of!r}.')
    return log_volume(problem, K, covariances(problem, K, noise, part).joint.mean(axis=0), of)


def covered(problem: Problem, of: Space) -> list[int]:
    """Which entries of (s, a) count. A controller's memory is no part of the plant's state."""
    actions = range(problem.states, problem.states + problem.actions)
    return [*range(problem.plant_states), *(() if of == "states" else actions)]


def log_volume(problem: Problem, K: ArrayLike, joint: Array, of: Space) -> float:
    """log det of the covered block of a covariance of (s, a)."""
    entries = covered(problem, of)
    correlation, spread = unit_diagonal(joint[np.ix_(entries, entries)])
    values = np.linalg.eigvalsh(correlation)
    if values[0] > SINGULAR:
        return float(np.log(values).sum() + 2 * np.log(spread).sum())
    radius = loop_radius(problem, K)
    if stability(radius) == "unstable" and 2 * problem.horizon * np.log(radius) > 1:
        raise SingularCovariance(
            f"The loop is unstable, with spectral radius {radius:.6g}. Its growing mode swamps "
            "the others, so coverage has no value. Use a stabilising gain."
        )
    raise SingularCovariance(
        f"The covariance is singular: only {np.sum(values > SINGULAR)} of {len(values)} "
        "directions are explored, so coverage has no value. Check that sigma is above zero, "
        "that the actions reach every state, and that the horizon is long enough."
    )


def noise_power(problem: Problem, K: ArrayLike, noise: Noise) -> float:
    """The mean of ε_j[t]² over steps and actions. It is estimated, or refused, as the cost is."""
    return announced(power_as_cost(problem, K, noise), "power").total


def power_as_cost(problem: Problem, K: ArrayLike, noise: Noise) -> Cost:
    noise.check(problem)
    if isinstance(noise, AdditiveNoise):
        per_step = noise.covariance_over(problem).variance()[0].mean(axis=1) / problem.steps
        return Cost({"noise_free": 0 * per_step, "excess": per_step}, loop_radius(problem, K))
    return cost_or_estimate(power_problem(problem, K), 0 * problem.mask, noise)


def power_problem(problem: Problem, K: ArrayLike) -> Problem:
    """The closed loop as a plant whose action is ε, and whose cost is the mean of ε_j[t]²."""
    C = problem.G - problem.H @ problem.state_gain(K)
    return problem.but(G=C, Q=0, R=1 / (problem.steps * problem.actions), discount=1.0)
