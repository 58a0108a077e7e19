"""Problems built from a recipe, or from another problem."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import (
    Array,
    as_count,
    as_positive,
    regularised_inverse,
    spectral_radius,
)
from pinklqr._numerics.powers import lyapunov
from pinklqr.model.arguments import as_outputs
from pinklqr.model.fields import FIELDS, STATE, SYSTEM_ARRAYS, WEIGHT
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.problem import Problem
from pinklqr.model.system import LinearSystem, Matrices


def random_plant(states: int, actions: int, seed: int = 0) -> tuple[Array, Array]:
    """G = Z / ρ(Z) for a standard normal Z, so that its spectral radius is 1, and H ~ N(0, 1/n).

    Parameters
    ----------
    states, actions : int
        n and m.
    seed : int

    Returns
    -------
    G (n, n) and H (n, m)

    Examples
    --------
    >>> pl.Problem(*pl.random_plant(12, 4), Q=1, R=1)
    Problem(12 states, 4 actions, horizon=30)
    """
    n = as_count("states", states, 1, limits.STATES)
    m = as_count("actions", actions, 1, limits.ACTIONS)
    rng = np.random.default_rng(as_count("seed", seed, 0))
    G = rng.standard_normal((n, n))
    return G / spectral_radius(G), rng.standard_normal((n, m)) / np.sqrt(n)


def pd_problem(problem: Problem, position: ArrayLike, dt: float) -> Problem:
    """The problem under a = Kp e[t] + Kd (e[t] − e[t−1]) / dt, e = −position · s, e[−1] = e[0].

    Parameters
    ----------
    problem : Problem
    position : (p, n) array
    dt : float

    Returns
    -------
    Problem
        Its state also has the previous position, at no cost. Gains are [Kp, Kd], (m, 2p).
        Its `sensor_cov` is that of the measured position, whose noise the derivative amplifies.

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.pd_problem(cart, position=[1, 0], dt=0.1).states
    3
    """
    if problem.is_structured:
        raise ValueError("PD control sets the outputs itself. Drop outputs and mask.")
    E = as_outputs("position", position, problem.states)
    dt = as_positive("dt", dt)
    p = len(E)
    G, H = np.pad(problem.G, (0, p)), np.pad(problem.H, ((0, p), (0, 0)))
    G[-p:, :-p] = E
    outputs = np.block([[E, np.zeros((p, p))], [E / dt, -np.eye(p) / dt]])
    sensor_cov = E @ problem.sensor_cov @ E.T if problem.sensor_cov.any() else None
    return add_states(problem, G, H, outputs=outputs, mask=None, sensor_cov=sensor_cov)


def power_system(system: LinearSystem, K: ArrayLike) -> LinearSystem:
    """The closed loop as a plant whose action is ε, and whose cost is the mean of ε_j[t]²."""
    C, share = ClosedLoop.of(system, K).C[0, 0], 1 / (system.steps * system.actions)
    costs = {name: 0 * getattr(system, name) for name in ("Q", "N", "Q_final")}
    return system.but(G=C, R=share * np.eye(system.actions), discount=1.0, **costs)


# State augmentation: adding states to a problem, such as a controller's memory.


def add_states(problem: Problem, G: Array, H: Array, **changes: Any) -> Problem:
    """The problem with k states z after its own, under G (n+k, n+k) and H (n+k, m).

    They cost nothing, have no process noise or limits, and do not count towards coverage. The
    policy does not see them, unless `changes`, further arguments of `Problem`, give it `outputs`.

    They start at z[0] = G[z, s] · s[0], as if the plant had been at s[0] a step earlier too. So a
    stored measurement starts at its present value, and a stored action at zero.
    """
    n, k = problem.states, len(G) - problem.states
    padded = _padded(problem, 0, k)
    arrays = {name: array for name, array in padded.items() if FIELDS[name].of_plant}
    if problem.memory:  # what was given may cover the earlier added states, and so fit no longer
        lift, low_high = np.vstack([np.eye(n), G[n:, :n]]), problem.state_limits
        unlimited = np.full((*low_high.shape[1:-1], k), np.inf)
        extended = {
            "s0_mean": lift @ problem.s0_mean,
            "s0_cov": lift @ problem.s0_cov @ lift.T,
            "state_limits": np.concatenate([low_high, [-unlimited, unlimited]], axis=-1),
            "constraint_matrix": np.insert(problem.constraint_matrix, [n] * k, 0, axis=1),
        }
        arrays |= {name: extended[name] for name in extended.keys() & problem.given.keys()}
    return problem.but(**arrays | {"G": G, "H": H} | changes, memory=problem.memory + k)


def deviation_loop(loop: ClosedLoop) -> ClosedLoop:
    """A loop of one gain on the state (d, s°), with s° the path without exploration and d = s − s°.

    The start and the disturbance drive s°, and ε drives d. The policy's outputs are those of s.
    """
    system, (n, m) = loop.system, loop.system.H.shape
    doubled = {
        "G": np.kron(np.eye(2), loop.C[0, 0]),
        "H": np.pad(system.H, ((0, n), (0, 0))),
        "outputs": np.hstack([system.outputs] * 2),
    }
    pair = system.but(**_padded(system, n, 0) | doubled)
    return ClosedLoop(pair, np.zeros((1, m, 2 * n)))


def _padded(problem: Matrices, before: int, after: int) -> dict[str, Array]:
    """The problem's arrays, with zeros for states that are added before and after its own."""
    return {
        name: np.pad(
            getattr(problem, name),
            [(before, after) if axis in (STATE, WEIGHT) else (0, 0) for axis in FIELDS[name].axes],
        )
        for name in SYSTEM_ARRAYS
    }


# Problems whose cost per step in the steady state is to be minimised or evaluated.

START_HORIZON = 100  # a steady state has no horizon, but the starts of a search depend on one


def undiscounted(problem: Problem) -> Problem:
    """The problem without the discount and the final cost, which a steady state ignores."""
    return problem.but(discount=1.0, Q_final=None)


def unending(problem: Problem) -> Problem:
    """The problem without a horizon of its own, or limits that might vary over one."""
    return problem.without_limits().but(horizon=START_HORIZON)


def discount_in_plant[Plant: (Problem, LinearSystem)](problem: Plant) -> Plant:
    """The undiscounted problem on √γ G and √γ H, where an unending episode costs the same."""
    root = np.sqrt(problem.discount)
    return problem.but(G=root * problem.G, H=root * problem.H, discount=1.0)


def start_as_disturbance(system: LinearSystem, discount: float) -> LinearSystem:
    """A problem whose steady-state cost is proportional to that of an unending episode.

    `system` is from `discount_in_plant`. With P = W + CᵀPC, the episode costs tr(P E[s0 s0ᵀ]) +
    γ tr(P process_cov) / (1 − γ), and a steady state costs tr(P process_cov) per step.
    """
    source = system.s0_moment
    if system.process_cov.any():
        source = (1 - discount) * source + discount * system.process_cov
    return system.but(process_cov=source)


def regularised(system: LinearSystem, share: float) -> LinearSystem:
    """The problem with this share added to process_cov and Q, so that no mode is left out.

    Each state is measured by how far it can be moved, so the result does not depend on units.
    """
    C = system.G / max(1.0, float(spectral_radius(system.G))) * 0.99
    by_actions = lyapunov(C, system.H @ regularised_inverse(system.R) @ system.H.T)
    reach = np.diag(by_actions + lyapunov(C, system.process_cov))
    reach = np.where(reach > 0, reach, reach.max() or 1.0)
    noise_size = np.sum(np.diag(system.process_cov) / reach) or 1.0
    cost_size = np.sum(np.diag(system.Q) * reach) or 1.0
    return system.but(
        process_cov=system.process_cov + share * noise_size * np.diag(reach),
        Q=system.Q + share * cost_size * np.diag(1 / reach),
    )
