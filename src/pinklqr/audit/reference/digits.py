"""Second moments can lose every digit, and that must not pass for a wrong result."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np

from pinklqr.audit.reference.problem import Array, StoredProblem

Values = dict[str, Array]  # with an entry "cost"

DECIMAL_PRODUCTS = 3e7  # multiplications in decimal arithmetic that take some seconds


def like(example: Array, values: Any) -> Array:
    """The values in the example's arithmetic."""
    values = np.asarray(values, dtype=float)
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(values)) if example.dtype == object else values


def carefully(
    compute: Callable[[StoredProblem], Values], plant: StoredProblem, products: float
) -> Values:
    """`compute` in floats if its cost survives a change of units, and with 120 digits if not.

    Where that would take too long, all values are NaN.
    """
    found = compute(plant)
    u = np.linspace(1.1, 1.9, len(plant.G)) ** np.e
    other = replace(
        plant,
        G=plant.G * u[:, None] / u,
        H=plant.H * u[:, None],
        Q=plant.Q / u[:, None] / u,
        N=plant.N / u[:, None],
        Q_final=plant.Q_final / u[:, None] / u,
        process_cov=plant.process_cov * u[:, None] * u,
        s0_mean=plant.s0_mean * u,
        s0_cov=plant.s0_cov * u[:, None] * u,
        outputs=plant.outputs / u,
    )
    if np.isclose(compute(other)["cost"], found["cost"], rtol=1e-10, atol=0).all():
        return found
    if products > DECIMAL_PRODUCTS:
        return {name: np.full_like(values, np.nan) for name, values in found.items()}
    names = [*"GHQRN", "Q_final", "process_cov", "s0_mean", "s0_cov", "outputs"]
    decimals = np.empty(0, object)
    changes: dict[str, Any] = {name: like(decimals, getattr(plant, name)) for name in names}
    with localcontext(Context(prec=120, traps=[])):
        found = compute(replace(plant, **changes))
    return {name: values.astype(float) for name, values in found.items()}
