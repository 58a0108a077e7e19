"""The arguments of a problem, checked and in their full form."""

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, as_array, as_matrix


def as_plant(G: ArrayLike, H: ArrayLike, names: str = "GH") -> tuple[Array, Array]:
    """G (n, n) and H (n, m), checked. A flat H is one column, or one row if there is one state."""
    G, H = np.atleast_2d(as_array(names[0], G)), as_array(names[1], H)
    n = len(G)
    limits.require("The number of states", n, limits.STATES)
    G = as_matrix(names[0], G, (n, n), "states × states")
    if H.ndim < 2 and n in (1, H.size):
        H = H.reshape(n, -1)
    if H.ndim != 2 or len(H) != n:
        raise ValueError(
            f"{names[1]} must have shape ({n}, actions), a row per state; found {H.shape}."
        )
    limits.require("The number of actions", H.shape[1], limits.ACTIONS)
    return G, H


def as_outputs(name: str, value: ArrayLike, states: int) -> Array:
    rows = np.atleast_2d(as_array(name, value))
    return as_matrix(name, rows, (len(rows), states), "a column per state")
