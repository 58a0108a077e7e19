"""Problems built from a recipe: a random plant, PD control, and the power of a noise."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_count, as_positive, spectral_radius
from pinklqr.model.added_states import add_states
from pinklqr.model.arguments import as_outputs
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.problem import Problem
from pinklqr.model.system import LinearSystem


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
