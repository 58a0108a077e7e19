"""Checks of where learning rests."""

from collections.abc import Iterator

import numpy as np

from pinklqr.audit.evidence import Evidence
from pinklqr.audit.findings import Finding, agrees, undecided
from pinklqr.audit.reference.learning import update
from pinklqr.audit.reference.problem import Array
from pinklqr.audit.reference.scheme import Scheme

NUDGE = 1e-5  # relative to the gain's largest entry in that column


def fixed_point_checks(
    found: Evidence,
    label: str,
    K: Array,
    scheme: Scheme,
    baseline: str,
    converged: bool,
    attracts: bool,
) -> Iterator[Finding]:
    """The step at K, against the change in the step over a move as large as K itself."""
    if not converged:
        yield undecided(f"{label} is at rest", 1, "learning did not converge")
        return

    def step(gain: Array) -> Array:
        return update(found.problem, gain, scheme, baseline, found.attrs["gae_lambda"])[free]

    free = found.problem.mask == 1
    size = np.broadcast_to(np.abs(K).max(axis=0) + 1e-6 * np.abs(K).max() + 1e-30, K.shape)
    here, away = step(K) * size[free], step(K + 0.01 * size * free) * size[free]
    scale = 100 * np.abs(away - here).max() + found.exact(K, scheme)["cost"]
    yield agrees(f"{label}: the dense step against zero", 0.0, here, scale)
    if free.sum() <= 8 and not np.isnan(here).any():
        nudges = NUDGE * np.eye(K.size)[free.ravel()].reshape(-1, *K.shape) * size
        jacobian = np.array([(step(K + d) - step(K - d)) / (2 * d.sum()) for d in nudges])
        rates = np.linalg.eigvals(jacobian).real
        if np.abs(rates).min() > 1e-6 * np.abs(rates).max():
            check = f"{label}: attraction against the dense step"
            yield agrees(check, float(attracts), float(rates.min() > 0), 1)
