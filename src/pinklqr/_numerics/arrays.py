"""Users' numbers as checked float arrays, and linear algebra that does not depend on units.

Each `as_…` takes the input's name, so that its ValueError can name the input and the remedy.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinklqr._numerics import limits

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

# Asymmetry and negative eigenvalues are put down to rounding up to these shares:
STORAGE_ROUNDING = 1e-6  # of the entries concerned, as single precision leaves them
ARITHMETIC_ROUNDING = 1e-14  # of the largest entry, as sums in double precision leave them
TYPED_ROUNDING = 1e-2  # beyond both, a message names rounding as the likely cause up to this


def as_array(name: str, value: Any, booleans: bool = False) -> Array:
    """A finite float array from nested lists, a NumPy array or a SciPy sparse matrix."""
    if hasattr(value, "toarray"):
        limits.require(f"The size of {name}", prod(value.shape), limits.MATRIX_ENTRIES)
        value = value.toarray()
    try:
        array = np.array(value)
        if array.dtype.kind not in "iufUO" + "b" * booleans:
            raise TypeError
        array = array.astype(float, order="C")
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"{name} must hold real numbers, in rows of equal length.") from None
    if array.size == 0 or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers; it is empty or has a NaN or infinity.")
    return array


def as_number(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> float:
    number = value if isinstance(value, float) else as_array(name, value).tolist()
    if isinstance(number, list) or not (low <= number <= high and abs(number) < np.inf):
        raise ValueError(f"{name} must be one number from {low:g} to {high:g}, not {value}.")
    return float(number)


def as_positive(name: str, value: Any) -> float:
    number = as_number(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be above zero, not {value}.")
    return number


def as_count(name: str, value: Any, low: int, limit: float = np.inf) -> int:
    """A whole number from `low` up to a size limit."""
    number = as_number(name, value)
    if number < low or not number.is_integer():
        raise ValueError(f"{name} must be a whole number of at least {low}, not {number:g}.")
    limits.require(name, number, limit)
    return int(value) if isinstance(value, int | np.integer) else int(number)


def as_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def as_vector(name: str, value: ArrayLike, size: int, per: str) -> Array:
    """One number for all, or a row or column of `size` numbers."""
    array = as_array(name, value)
    if array.ndim == 0:
        return np.full(size, float(array))
    if array.size != size or max(array.shape) != size:
        raise ValueError(
            f"{name} must be one number or {size}, one per {per}; found shape {array.shape}."
        )
    return array.ravel()


def as_matrix(name: str, value: ArrayLike, shape: tuple[int, int], axes: str) -> Array:
    """A matrix of this shape. A single row or column may be given flat."""
    array = as_array(name, value)
    if array.ndim < 2 and 1 in shape and array.size == shape[0] * shape[1]:
        return array.reshape(shape)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} ({axes}); found {array.shape}.")
    return array


def as_semidefinite(name: str, value: ArrayLike, size: int) -> Array:
    """A number (times the identity), a diagonal, or a symmetric positive semidefinite matrix.

    What rounding made asymmetric or negative in a matrix is taken out.
    """
    array = as_array(name, value)
    is_diagonal = array.ndim == 0 or array.shape == (size,)
    if is_diagonal:
        array = np.eye(size) * array
    if array.shape != (size, size):
        raise ValueError(
            f"{name} must be one number, a diagonal of {size} or a matrix of shape "
            f"{(size, size)}; found shape {array.shape}."
        )
    floor = 0.0 if is_diagonal else ARITHMETIC_ROUNDING / STORAGE_ROUNDING * np.abs(array).max()
    root = unit_diagonal(np.diag(np.abs(np.diag(array)) + floor))[1]
    asymmetry = np.abs((array - array.T) / root / root[:, None]).max()
    if asymmetry > STORAGE_ROUNDING:
        raise ValueError(
            f"{name} must be symmetric. {_likely_cause(asymmetry, 'Check it')}, or use "
            f"({name} + {name}ᵀ)/2."
        )
    array = (array + array.T) / 2
    scaled = array / root / root[:, None]
    lowest = np.linalg.eigvalsh(scaled)[0]
    if lowest < -STORAGE_ROUNDING * np.sqrt(size):
        values = np.linalg.eigvalsh(array)
        defect = -values[0] / np.abs(values).max()
        raise ValueError(
            f"{name} must be positive semidefinite; its smallest "
            f"eigenvalue is {values[0]:.3g}. {_likely_cause(defect, 'Check its signs')}."
        )
    if lowest < -1e-15 * size:
        values, vectors = np.linalg.eigh(scaled)
        negative = root[:, None] * vectors * np.sqrt(np.maximum(-values, 0))
        array = array + negative @ negative.T
    np.fill_diagonal(array, np.maximum(np.diag(array), 0))
    return array


def _likely_cause(defect: float, otherwise: str) -> str:
    if defect > TYPED_ROUNDING:
        return otherwise
    return "Rounding is the likely cause: give its entries with more digits"


def unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """(matrix / d dᵀ, d) with d = √|diagonal|, which takes the units out of (..., n, n)."""
    root = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    largest = root.max(axis=-1, keepdims=True)
    root = np.where(root > 0, root, np.where(largest > 0, largest, 1.0))
    return matrix / root[..., :, None] / root[..., None, :], root


def square_root(covariance: Array) -> Array:
    """F with F Fᵀ = covariance, which may be singular or badly scaled."""
    scaled, root = unit_diagonal(covariance)
    values, vectors = np.linalg.eigh(scaled)
    values = np.where(values > 1e-15 * len(values), values, 0.0)
    return root[:, None] * (vectors * np.sqrt(values)) @ vectors.T


def whitening(moment: Array) -> Array:
    """W with W Wᵀ a pseudo-inverse of each semidefinite matrix (..., n, n), in any units."""
    scaled, root = unit_diagonal(np.nan_to_num(moment, posinf=0.0, neginf=0.0))
    values, vectors = np.linalg.eigh(scaled)
    stds = np.sqrt(np.where(values > 1e-13, values, np.inf))
    return vectors / root[..., None] / stds[..., None, :]


def spectral_radius(matrix: Array) -> Array:
    return np.abs(np.linalg.eigvals(matrix)).max(axis=-1)


def regularised_inverse(matrix: Array) -> Array:
    """The inverse of semidefinite matrices (..., n, n), with a ridge that ignores units."""
    scaled, root = unit_diagonal(matrix)
    inverse = np.linalg.inv(scaled + 1e-11 * np.eye(matrix.shape[-1]))
    return inverse / root[..., :, None] / root[..., None, :]


def bisect(
    is_past: Callable[[float], bool], inside: float, outside: float, halvings: int
) -> tuple[float, float]:
    """The last value found before the change and the first found past it."""
    for _ in range(halvings):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if is_past(middle) else (middle, outside)
    return inside, outside


def mean_and_error(samples: Array) -> tuple[Array, Array]:
    """The mean over the last axis, and its standard error."""
    return samples.mean(axis=-1), samples.std(axis=-1, ddof=1) / np.sqrt(samples.shape[-1])
