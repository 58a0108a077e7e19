"""Checks of gains: stability by the eigenvalues, and optimality by the costs of their neighbours.

A gain that beats its neighbours is a local minimum. Nothing here shows that it is the global one.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, is_lowest, undecided
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array, StoredProblem
from pinklqr.audit.reference.steady_state import lqr_cost

NEIGHBOUR_STEP = 1e-3  # relative to each entry of the gain
NEIGHBOUR_DIRECTIONS = 4
MARGIN = 1e-8  # a spectral radius this close to 1 is marginal


def with_neighbours(gains: Array) -> Array:
    """The gains (…, m, p), stacked on themselves moved both ways in a few directions."""
    shape = gains.shape[-2:]
    directions = np.eye(shape[0] * shape[1])
    if len(directions) > NEIGHBOUR_DIRECTIONS:
        directions = np.random.default_rng(0).choice([-1, 1], (NEIGHBOUR_DIRECTIONS, *shape))
    moves = [np.zeros(shape), *(sign * d.reshape(shape) for d in directions for sign in (1, -1))]
    return np.array([gains * (1 + NEIGHBOUR_STEP * move) for move in moves])


def cost_if_stable(problem: StoredProblem, gains: Array, cost: Callable[[Array], Array]) -> Array:
    """The cost of each gain (batch, m, p), or infinity if its loop is not stable."""
    stable, costs = problem.spectral_radius(gains) < 1 - MARGIN, np.full(len(gains), np.inf)
    if stable.any():
        costs[stable] = cost(gains[stable])
    return costs


def check_stability(
    evidence: Evidence, name: str, gains: Array, stable: ArrayLike, radius: ArrayLike | None = None
) -> Finding:
    """The stored flag, and the spectral radius if it is stored too, against the eigenvalues."""
    reference = evidence.problem.spectral_radius(gains)
    radius = reference if radius is None else np.asarray(radius)
    # Rounding moves a repeated eigenvalue far, so this asks for four digits. A wrong flag adds 1.
    wrong_flag = (stable != (radius < 1 - MARGIN)) & (np.abs(reference - 1) > 1e-4)
    return agrees(f"{name}: stability against the eigenvalues", radius + wrong_flag, reference, 1e4)


def check_minimum(name: str, costs: Array, converged: ArrayLike = True) -> Iterator[Finding]:
    """`costs` are those of `with_neighbours`."""
    costs, converged = costs.reshape(len(costs), -1), np.ravel(converged).astype(bool)
    if converged.any():
        best_neighbour = costs[1:, converged].min(axis=0)
        yield is_lowest(f"{name} against its neighbours", costs[0, converged], best_neighbour)
    if not converged.all():
        count = int(np.sum(~converged))
        yield undecided(f"{name} is a minimum", count, "the search did not converge")


def check_optimal_gain(
    evidence: Evidence,
    name: str,
    K: Array,
    noise: StoredNoise,
    converged: ArrayLike = True,
    cost: Array | None = None,
) -> Iterator[Finding]:
    """One optimal gain against its neighbours and, if it is stored, its cost."""
    costs = evidence.cost(with_neighbours(K), noise)
    yield from check_minimum(name, costs, converged)
    if cost is not None:
        yield agrees(f"{name}: cost against the reference", cost, costs[0])


def check_shifts(evidence: Evidence) -> Iterator[Finding]:
    """The gain K₀ that is optimal without noise, and how far each stored gain lies from it."""
    K0, converged = evidence["noise_free_gain"], evidence.get("noise_free_converged", True)
    yield from check_optimal_gain(evidence, "K₀", K0, evidence.no_noise, converged)
    if "noise_free_stable" in evidence:
        yield check_stability(evidence, "K₀", K0, evidence["noise_free_stable"])
    shift, scale = evidence["gain"] - K0, np.abs(K0).max()
    if not np.isnan(shift).all():
        norm = np.linalg.norm(shift, axis=(-2, -1))
        yield agrees("gain_shift against K* − K₀", evidence["gain_shift"], shift, scale)
        yield agrees("shift_norm against ‖K* − K₀‖", evidence["shift_norm"], norm, scale)


def check_saving(evidence: Evidence, cost: Array, K0_cost: Array) -> Iterator[Finding]:
    """The saving (J(K₀) − J(K*)) / J(K₀), given both costs under the noise."""
    cost, K0_cost = (np.reshape(J, evidence["saving"].shape) for J in (cost, K0_cost))
    yield agrees("cost of K₀ against the reference", evidence["noise_free_gain_cost"], K0_cost)
    yield is_lowest("K* against K₀", cost, K0_cost)
    saving = (K0_cost - cost) / np.where(K0_cost == 0, 1, K0_cost)
    yield agrees("saving against the reference", evidence["saving"], saving, 1)


def check_stored_gain(evidence: Evidence) -> Iterator[Finding]:
    """What any file says of the gain K that it used."""
    attrs = evidence.attrs
    if "stability" not in attrs:
        return
    problem, K, stable = evidence.problem, evidence["K"], attrs["stability"] == "stable"
    yield check_stability(evidence, "K", K, stable, attrs["spectral_radius"])
    if stable and attrs.get("gain_source") == "LQR gain" and len(problem.G) <= 100:
        costs = cost_if_stable(problem, with_neighbours(K), partial(lqr_cost, problem))
        yield from check_minimum("the LQR gain", costs)
