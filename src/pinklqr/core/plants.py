"""Problems built from a recipe: a seeded random plant, and a plant under PD control."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.core import limits
from pinklqr.core.arrays import Array, as_count, as_positive, spectral_radius
from pinklqr.core.problem import Problem, as_outputs


def random_plant(states: int, actions: int, seed: int = 0) -> tuple[Array, Array]:
    """G (n, n), standard normal and then scaled to spectral radius 1, and H (n, m) ~ N(0, 1/n)."""
    n = as_count("states", states, 1, limits.STATES)
    m = as_count("actions", actions, 1, limits.ACTIONS)
    rng = np.random.default_rng(as_count("seed", seed, 0))
    G = rng.standard_normal((n, n))
    return G / spectral_radius(G), rng.standard_normal((n, m)) / np.sqrt(n)


def pd_problem(problem: Problem, position: ArrayLike, dt: float) -> Problem:
    """The problem under a = Kp e[t] + Kd (e[t] − e[t−1]) / dt, e = −position · s, e[−1] = e[0].

    `position` is (p, n). The state is extended by the previous position, which costs nothing, and
    gains are [Kp, Kd], of shape (m, 2p).
    """
    if problem.is_structured:
        raise ValueError("PD control sets the outputs itself. Drop outputs and mask.")
    E = as_outputs("position", position, problem.states)
    dt = as_positive("dt", dt)
    p = len(E)
    return problem.but(
        G=np.pad(np.vstack([problem.G, E]), ((0, 0), (0, p))),
        H=np.pad(problem.H, ((0, p), (0, 0))),
        Q=np.pad(problem.Q, (0, p)),
        outputs=np.block([[E, np.zeros((p, p))], [E / dt, -np.eye(p) / dt]]),
        mask=None,
        memory=p,
    )
