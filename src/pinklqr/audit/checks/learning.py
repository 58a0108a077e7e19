"""Checks of what a policy gradient learns, and how fast."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import binom

from pinklqr.audit.checks.choosing import check_exact_coverage
from pinklqr.audit.checks.gains import check_optimal_gain, check_shifts, check_stability
from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import Finding, agrees, is_lowest, undecided, within
from pinklqr.audit.reference.learning import StoredLearner, update
from pinklqr.audit.reference.noise import StoredNoise
from pinklqr.audit.reference.problem import Array

DIFFERENCE_STEP = 1e-5  # relative to the gain's largest entry in that column


def check_learned_grid(evidence: Evidence) -> Iterator[Finding]:
    """Each learned gain as a fixed point of the reference's update, and its regret against K*."""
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


def check_learning_paths(evidence: Evidence) -> Iterator[Finding]:
    """The training steps against the reference's update, and the marked gains and contours too."""
    noise, optimal, paths = evidence.noise, evidence["gain"], evidence["paths"]
    yield from check_optimal_gain(evidence, "K*", optimal, noise)
    yield from check_optimal_gain(evidence, "K₀", evidence["noise_free_gain"], evidence.no_noise)
    yield agrees("first gains against the start", paths[:, :, 0], evidence["start_gain"], 1e-9)
    rows, columns = (evenly_spaced(size, 3) for size in evidence["cost"].shape)
    for i, j in zip(rows, columns[::-1], strict=True):
        K, cost = optimal.copy(), evidence["cost"][i, j]
        K.flat[evidence["entries"]] = evidence["first"][i], evidence["second"][j]
        if np.isfinite(cost):
            yield agrees("a contour's cost against the reference", cost, evidence.cost(K, noise))
    for i, baseline in enumerate(map(str, evidence["baseline"])):
        K, learner = evidence["learned_gain"][i], stored_learner(evidence, i)
        yield from check_fixed_point(evidence, f"learned gain, {baseline}", K, noise, learner, i)
        yield _check_steps(evidence, paths[i][~evidence["diverged"][i]], learner)


def _check_steps(evidence: Evidence, paths: Array, learner: StoredLearner) -> Finding:
    """Early steps of the paths (runs, iterations, m, p), less their expectations, average out.

    The critic is only fitted, so 2% of the first step is allowed beside four standard errors.
    """
    problem = evidence.problem
    check = f"training steps, {learner.baseline}, against the reference update"
    warm_up, shape = paths.shape[1] // 20, paths.shape[2:]
    gains = paths[:4, warm_up : warm_up + 16]
    steps = -np.diff(gains, axis=1).reshape(-1, *shape) / evidence.attrs["step_size"]
    is_warm = len(steps) >= 30 and steps.any(axis=(1, 2)).all()
    if not is_warm or problem.steps * problem.mask.size > 1000:
        return undecided(check, 1, "too few steps of a warm critic, or too large to recompute")
    first, *expected = (
        update(problem, K, evidence.noise, learner)
        for K in (evidence["start_gain"], *gains[:, :-1].reshape(-1, *shape))
    )
    error = np.std(steps - expected, axis=0, ddof=1) / np.sqrt(len(steps))
    allowance = 4 * error + 0.02 * np.abs(first)
    return within(check, steps.mean(axis=0), np.mean(expected, axis=0), allowance)


def check_learning_speed(evidence: Evidence) -> Iterator[Finding]:
    """The gains at which runs arrived against their target, and the medians against the runs.

    The noises' extra cost and coverage, by which they were matched, are held against the reference.
    """
    episodes, no_noise = evidence["episodes"], evidence.no_noise
    K0, best_cost = evidence["noise_free_gain"], evidence["noise_free"]
    yield from check_optimal_gain(evidence, "K₀", K0, no_noise, cost=best_cost)
    if len(arrived := evidence["arrival"][np.isfinite(episodes)]):
        costs = evidence.cost(arrived[evenly_spaced(len(arrived), 200)], no_noise)
        yield is_lowest("arrivals against 5% over the best cost", costs, 1.05 * best_cost)
    never = np.sum(episodes == np.inf, axis=-1)
    yield agrees("never against the runs", evidence["never"], never, 1)

    # The 95% confidence interval of a median lies between two order statistics.
    runs = episodes.shape[-1]
    rank = int(binom.ppf(0.025, runs, 0.5)) - 1
    reference = [np.sort(episodes)[..., i] for i in (runs // 2, rank, -1 - rank)]
    stored = [evidence[name] for name in ("median", "low", "high")]
    yield agrees("medians and intervals against the runs", stored, reference)

    for point in evenly_spaced(len(episodes), 3):
        noise, label = evidence.noise_at(point), evidence.label(point)
        excess, factors = evidence["excess"][point], evidence["factor"][point]
        white = evidence.moments(evidence["K"], no_noise.but(sigma=noise["sigma"]))
        yield agrees(f"{label}: equal cost against white noise", excess[1], white["excess"].sum())
        coverage = {("noise", "states"): evidence["coverage"][point]}
        yield from check_exact_coverage(evidence, label, noise, excess, coverage, factors)
