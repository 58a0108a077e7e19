"""The training steps against the reference's update, and the marked gains and contours too."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.checks.learned_grid import check_fixed_point, stored_learner
from pinklqr.audit.evidence import Evidence, evenly_spaced
from pinklqr.audit.findings import Finding, agrees, undecided, within
from pinklqr.audit.gains import check_optimal_gain
from pinklqr.audit.reference.learning import StoredLearner, update
from pinklqr.audit.reference.problem import Array


def checks(evidence: Evidence) -> Iterator[Finding]:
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
