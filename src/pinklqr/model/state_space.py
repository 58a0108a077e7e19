"""Plants that are given in continuous time, or as state-space objects."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics.arrays import Array, as_positive
from pinklqr.model.arguments import as_plant


def discrete_matrices(system: Any, dt: float | None) -> tuple[Array, Array]:
    """G and H of a python-control or SciPy system. `dt` discretises a continuous one."""
    from scipy.signal import lti

    if not all(hasattr(system, name) for name in ("A", "B", "dt")):
        raise ValueError("system must be a state-space object. Convert it with its to_ss().")
    # SciPy says None for a continuous system, where python-control says 0.
    if system.dt is None and not isinstance(system, lti):
        raise ValueError(
            "system has dt=None, which leaves open whether it is continuous or discrete. "
            "Make it with dt=0 if continuous, or with its step if discrete."
        )
    if system.dt:
        if dt is not None and system.dt is not True and dt != system.dt:
            raise ValueError(f"system is already discrete with step {system.dt}. Drop dt.")
        return system.A, system.B
    if dt is None:
        raise ValueError("system is not discrete. Give dt, the time that an action is held.")
    return discretise(system.A, system.B, dt)


def discretise(A: ArrayLike, B: ArrayLike, dt: float) -> tuple[Array, Array]:
    """G and H of ds/dt = A s + B a under zero-order hold: [G H; 0 I] = exp([A B; 0 0] dt)."""
    from scipy.linalg import expm

    A, B = as_plant(A, B, "AB")
    n, m = B.shape
    with np.errstate(all="ignore"):
        held = expm(np.block([[A, B], [np.zeros((m, n + m))]]) * as_positive("dt", dt))
    if not np.isfinite(held).all():
        raise ValueError("exp(A dt) overflows. Check the units of A and dt.")
    return held[:n, :n], held[:n, n:]
