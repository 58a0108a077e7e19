"""Second moments can lose every digit, and that must not pass for a wrong result."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np

from pinklqr.audit.reference.problem import Array, StoredProblem

Values = dict[str, Array]  # with an entry "cost"

MOST_DECIMAL_PRODUCTS = 3e7  # multiplications in decimal arithmetic that take some seconds


def like(example: Array, values: Any) -> Array:
    """The values in the example's arithmetic, since Decimals and floats do not mix."""
    values = np.asarray(values, dtype=float)
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(values)) if example.dtype == object else values


def with_enough_digits(
    compute: Callable[[StoredProblem], Values], problem: StoredProblem, products: float
) -> Values:
    """`compute` in floats if its cost survives a change of units, and with 120 digits if not.

    `products` is about how many multiplications it takes.
    """
    values = compute(problem)
    rescaled = _in_units(problem, np.linspace(1.1, 1.9, len(problem.G)) ** np.e)
    rescaled_cost = compute(replace(problem, **rescaled))["cost"]
    if np.isclose(rescaled_cost, values["cost"], rtol=1e-10, atol=0).all():
        return values
    if products > MOST_DECIMAL_PRODUCTS:
        return {name: np.full_like(value, np.nan) for name, value in values.items()}
    decimal = np.empty(0, object)
    matrices: dict[str, Any] = {name: like(decimal, getattr(problem, name)) for name in rescaled}
    with localcontext(Context(prec=120, traps=[])):
        values = compute(replace(problem, **matrices))
    return {name: value.astype(float) for name, value in values.items()}


def _in_units(problem: StoredProblem, u: Array) -> dict[str, Any]:
    """The problem's matrices for the state diag(u) s."""
    return {
        "G": problem.G * u[:, None] / u,
        "H": problem.H * u[:, None],
        "Q": problem.Q / u[:, None] / u,
        "R": problem.R,
        "N": problem.N / u[:, None],
        "Q_final": problem.Q_final / u[:, None] / u,
        "process_cov": problem.process_cov * u[:, None] * u,
        "s0_mean": problem.s0_mean * u,
        "s0_cov": problem.s0_cov * u[:, None] * u,
        "outputs": problem.outputs / u,
    }
