"""State augmentation: adding states to a problem, such as a controller's memory."""

from typing import Any

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.model.fields import FIELDS, STATE, SYSTEM_ARRAYS, WEIGHT
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.problem import Problem
from pinklqr.model.system import Matrices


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
