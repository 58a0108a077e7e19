"""Plants that are given in continuous time, or as state-space objects."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_positive
from pinklqr.model.arguments import as_plant


def discretise(A: ArrayLike, B: ArrayLike, dt: float) -> tuple[Array, Array]:
    """G and H of ds/dt = A s + B a, with a held for dt: [G H; 0 I] = exp([A B; 0 0] dt)."""
    from scipy.linalg import expm

    A, B = as_plant(A, B, "AB")
    n, m = B.shape
    with np.errstate(all="ignore"):
        held = expm(np.block([[A, B], [np.zeros((m, n + m))]]) * as_positive("dt", dt))
    if not np.isfinite(held).all():
        raise ValueError("exp(A dt) overflows. Check the units of A and dt.")
    return held[:n, :n], held[:n, n:]
