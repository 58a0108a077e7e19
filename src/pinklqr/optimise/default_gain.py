"""The gain that is used where none is given: the best one for an unending episode."""

from contextlib import suppress

import numpy as np

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array
from pinklqr.model.hardware import in_words
from pinklqr.model.loop import ClosedLoop
from pinklqr.model.lqr import lqr_gain, require_stabilisable, riccati_limit
from pinklqr.model.plants import discount_in_plant, regularised, start_as_disturbance, unending
from pinklqr.model.problem import Problem
from pinklqr.model.stability import MARGIN, is_stable, loop_radius, settling_steps, stability
from pinklqr.model.system import LinearSystem
from pinklqr.optimise.search import in_safe_basis, search_stable, starting_gains

REGULARISATION = 1e-6  # the share of the start and of Q that is added so that every mode counts
DISCOUNT_STEPS = 60
ROUGHLY_SETTLED = 1e-4  # a search under a discount only leads to the next
GIVEN = "given gain"


@np.errstate(all="ignore")
def default_gain(problem: Problem) -> Array:
    """The LQR gain or, under a structure, a delay or a lag, argmin tr(P E[s0 s0ᵀ]), P = W + γCᵀPC.

    That is the stabilising gain with the least noise-free cost over an unending episode, or per
    step if process noise makes that infinite. With a discount it is √γ C that is stable, so under
    a delay or a lag the discount is ignored. Sensor noise always is, as by the LQR gain.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    (m, p) array

    Examples
    --------
    >>> cart = pl.Problem([[1, 0.1], [0, 1]], [0.005, 0.1], Q=1, R=1)
    >>> pl.default_gain(pl.pd_problem(cart, [1, 0], 0.1)).round(2)
    array([[0.85, 1.53]])
    """
    if is_lqr(problem):
        return lqr_gain(problem)
    return _best_stabilising(problem.but(discount=1.0) if problem.has_late_actions else problem)


def is_lqr(problem: Problem) -> bool:
    """Whether the default gain is the LQR gain."""
    return not (problem.is_structured or problem.has_late_actions)


def gain_source(problem: Problem, given: object) -> str:
    """What an answer calls its gain, for which None was `given` to get the default."""
    return GIVEN if given is not None else "LQR gain" if is_lqr(problem) else "default gain"


def _best_stabilising(problem: Problem) -> Array:
    limits.require("The number of entries of K", problem.mask.size, limits.GAIN_ENTRIES, "Give K.")
    given = unending(problem).but(sensor_cov=None)
    require_stabilisable((plant := discount_in_plant(given)).ideal().system)
    starts = starting_gains(plant)
    system = start_as_disturbance(discount_in_plant(given.system), given.discount)
    stable = starts[is_stable(ClosedLoop.on_outputs(system, starts).radii)]
    if not len(stable):
        visited: list[Array] = []
        attempts = (_stabilised(regularised(system, 1.0), K, visited) for K in starts)
        first = next((K for K in attempts if K is not None), None)
        if first is None:
            raise ValueError(_why_none_stabilises(given))
        stable = first[None]
    settling = settling_steps(system.states, loop_radius(system, stable[0]))
    # Where the start or Q leaves out a mode, the cost is least at the very edge of stability.
    for variant in (system, regularised(system, REGULARISATION)):
        best = in_safe_basis(variant, stable, search_stable, settling).point(0)
        if best.converged and best.cost > 0 and best.spectral_radius < 1 - 10 * MARGIN:
            break
    return best.gain


def _why_none_stabilises(problem: Problem) -> str:
    if not problem.has_late_actions:
        return (
            "No gain of this structure was found that stabilises the plant. Let the policy see "
            "more, or give your own K."
        )
    ideal = problem.ideal()
    if riccati_limit(ideal.but(Q=np.ones(ideal.states), N=None).system) is None:
        return (
            "No gain stabilises the plant: it has a mode that does not decay, and that no action "
            "moves. Leave that state out, or give your own K."
        )
    default_gain(ideal)  # if its structure allows no gain either, that is the cause
    return (
        f"No gain was found that stabilises the plant with {' and '.join(in_words(problem))}, "
        "though one does without. A gain does not see the pending actions. Shorten the delay or "
        "the lag, or give your own K."
    )


def why_not_stable(problem: Problem) -> str:
    """Why a best gain's loop may not be stable, and the remedy."""
    for cause, variant in (("horizon", problem), ("discount", problem.but(discount=1.0))):
        with suppress(ValueError):
            verdict = stability(loop_radius(problem.system, default_gain(variant)))
            if verdict == "marginal":
                return "Q ignores a mode that does not decay; give it some weight."
            if verdict == "stable" and cause == "horizon":
                return "The horizon is too short to punish that; try a longer one."
            if verdict == "stable":
                return "The discount hides what comes later; bring it closer to 1."
    return "No stabilising gain is known for this plant and policy."


def _stabilised(system: LinearSystem, K: Array, visited: list[Array]) -> Array | None:
    """A stabilising gain from K by continuation in the discount, or None.

    Any gain is stable under a heavy enough discount: optimise there, ease it, and repeat.
    It gives up on meeting a gain that an earlier attempt `visited`, since that led nowhere.
    """
    dead_ends = visited[:]
    radius = loop_radius(system, K)
    slack = 0.05
    for _ in range(DISCOUNT_STEPS):
        shrink = 1 / (radius * (1 + slack))
        discounted = system.but(G=shrink * system.G, H=shrink * system.H)
        K = search_stable(discounted, K[None], settled=ROUGHLY_SETTLED).gain[0]
        previous, radius = radius, loop_radius(system, K)
        if radius < 1 - 10 * MARGIN:
            return K
        if any(np.allclose(K, other, rtol=1e-4, atol=0) for other in dead_ends):
            return None
        visited.append(K)
        if radius > previous * (1 - slack / 20):
            slack /= 4  # closer to the edge, the slowest mode weighs more
        if slack < 10 * MARGIN:
            break
    return None
