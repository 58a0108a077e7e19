"""Checks of learning_paths.nc."""

from collections.abc import Iterator

import numpy as np

from pinklqr._numerics.arrays import Array
from pinklqr.audit.evidence import Evidence, best_gain, spread_evenly
from pinklqr.audit.findings import Finding, agrees, undecided, within
from pinklqr.audit.fixed_points import fixed_point_checks
from pinklqr.audit.reference.learning import update
from pinklqr.experiments.learning_paths import POINTS


def checks(found: Evidence) -> Iterator[Finding]:
    scheme, best, paths, settled = found.noise, found["gain"], found["paths"], np.array(True)
    yield from best_gain(found, "K*", best, scheme, settled, None)
    yield from best_gain(found, "K₀", found["noise_free_gain"], found.quiet, settled, None)
    yield agrees("first gains against the start", paths[:, :, 0], found["start_gain"], 1e-9)
    for i, j in zip(*(spread_evenly(POINTS, 3)[::k] for k in (1, -1)), strict=True):
        K = best.copy()
        K.flat[found["entries"]] = found["first"][i], found["second"][j]
        if np.isfinite(found["cost"][i, j]):
            again = found.exact(K, scheme)["cost"]
            yield agrees("a contour's cost against the plain recursion", found["cost"][i, j], again)
    for i, baseline in enumerate(map(str, found["baseline"])):
        rest = (
            found["learned_gain"][i],
            scheme,
            baseline,
            found["converged"][i],
            found["attracts"][i],
        )
        yield from fixed_point_checks(found, f"learned gain, {baseline}", *rest)
        yield _steps(found, paths[i][~found["diverged"][i]], baseline)


def _steps(found: Evidence, paths: Array, baseline: str) -> Finding:
    """Early steps less their exact means must average out. The critic is only fitted, so it gets
    2% of the first step beside four standard errors."""
    check, first = f"training steps, {baseline}, against the dense step", paths.shape[1] // 20
    gains = paths[:4, first : first + 16]
    taken = (gains[:, :-1] - gains[:, 1:]).reshape(-1, *gains.shape[2:]) / found.attrs["step_size"]
    if (
        len(taken) < 30
        or not taken.any(axis=(1, 2)).all()
        or found.problem.steps * found["gain"].size > 1000
    ):
        return undecided(check, 1, "too few steps of a warm critic, or too large to recompute")
    points = found["start_gain"], *gains[:, :-1].reshape(taken.shape)
    initial, *exact = (
        update(found.problem, K, found.noise, baseline, found.attrs["gae_lambda"]) for K in points
    )
    error = np.std(taken - exact, axis=0, ddof=1) / np.sqrt(len(taken))
    sampled, mean = taken.mean(axis=0), np.mean(exact, axis=0)
    return within(check, sampled, mean, np.abs(sampled - mean), 4 * error + 0.02 * np.abs(initial))
