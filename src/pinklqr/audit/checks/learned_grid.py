"""Each learned gain as a fixed point of the reference's update, and its regret against K*."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, undecided
from pinklqr.audit.gains import check_optimal_gain, check_shifts, check_stability
from pinklqr.audit.reference.learning import StoredLearner, update
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array

DIFFERENCE_STEP = 1e-5  # relative to the gain's largest entry in that column


def checks(evidence: Evidence) -> Iterator[Finding]:
    learned, optimal = evidence.per_point("gain"), evidence.per_point("optimal_gain")
    K0 = np.broadcast_to(evidence["noise_free_gain"], learned.shape)
    costs = evidence.grid_costs(np.array([learned, optimal, K0]))
    stored = [evidence.per_point(name) for name in ("cost", "optimal_cost", "noise_free_gain_cost")]
    yield agrees("costs against the reference", stored, costs)
    yield agrees("regret against those", evidence.per_point("regret"), costs[0] / costs[1] - 1, 1)
    yield from check_shifts(evidence)
    stability = evidence["stable"], evidence["spectral_radius"]
    yield check_stability(evidence, "the learned gain", evidence["gain"], *stability)
    for point in evidence.points_to_simulate(evidence.per_point("cost")):
        at, noise = f"at {evidence.label(point)}", evidence.noise_at(point)
        learner = stored_learner(evidence)
        yield from check_fixed_point(evidence, f"gain {at}", learned[point], noise, learner, point)
        converged = evidence["optimal_converged"].flat[point]
        yield from check_optimal_gain(evidence, f"K* {at}", optimal[point], noise, converged)
        names = "cost_without_noise", "optimal_cost_without_noise"
        stored = [evidence[name].flat[point] for name in names]
        reference = [evidence.cost(gains[point], evidence.no_noise) for gains in (learned, optimal)]
        yield agrees(f"costs without noise {at}", stored, reference)


def stored_learner(evidence: Evidence, index: int = 0) -> StoredLearner:
    """From the attributes, or that entry of the variables. Before 0.5.0, γ was the discount."""
    settings = {"gamma": evidence.problem.discount, **evidence.attrs}
    settings |= {key: evidence[key][index] for key in StoredLearner._fields if key in evidence}
    return StoredLearner(**{key: settings[key] for key in StoredLearner._fields if key in settings})


def check_fixed_point(
    evidence: Evidence, label: str, K: Array, noise: StoredNoise, learner: StoredLearner, index: int
) -> Iterator[Finding]:
    """u(K) = 0, and K is locally stable if all eigenvalues of ∂u/∂K have positive real parts.

    `index` is that of K in the stored flags `converged` and `attracts`.
    """
    if not evidence["converged"].flat[index]:
        yield undecided(f"{label} is a fixed point", 1, "learning did not converge")
        return
    free = evidence.problem.mask == 1

    def u(gain: Array) -> Array:
        return update(evidence.problem, gain, noise, learner)[free]

    # Zero is judged against how much u changes over a move as large as K, in units of cost.
    size = np.broadcast_to(np.abs(K).max(axis=0) + 1e-6 * np.abs(K).max() + 1e-30, K.shape)
    at_K, nearby = u(K) * size[free], u(K + 0.01 * size * free) * size[free]
    scale = 100 * np.abs(nearby - at_K).max() + evidence.cost(K, noise)
    yield agrees(f"{label}: the reference update against zero", 0.0, at_K, scale)
    if free.sum() <= 8 and not np.isnan(at_K).any():
        moves = DIFFERENCE_STEP * np.eye(K.size)[free.ravel()].reshape(-1, *K.shape) * size
        jacobian = np.array([(u(K + move) - u(K - move)) / (2 * move.sum()) for move in moves])
        rates = np.linalg.eigvals(jacobian).real
        if np.abs(rates).min() > 1e-6 * np.abs(rates).max():
            check = f"{label}: local stability against the reference update"
            yield agrees(check, float(evidence["attracts"].flat[index]), float(rates.min() > 0), 1)
