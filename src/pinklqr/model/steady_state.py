"""Problems whose cost per step in the steady state is to be minimised or evaluated."""

import numpy as np

from pinklqr._numerics.arrays import regularised_inverse, spectral_radius
from pinklqr._numerics.powers import lyapunov
from pinklqr.model.problem import Problem
from pinklqr.model.system import LinearSystem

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
