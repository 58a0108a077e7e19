"""The cells of a sweep, arranged so that what they share is computed once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from pinklqr.core import limits
from pinklqr.core.arrays import Array, Indices, as_array
from pinklqr.core.covariance import Covariance, stack
from pinklqr.core.noise import AdditiveNoise, Noise
from pinklqr.core.problem import Problem

BATCH_NUMBERS = 2**19  # per stack of matrices: enough to amortise Python, little enough for a cache


@dataclass(frozen=True)
class Cells:
    """Cell i is the model `shapes[shape_of[i]]` with its σ multiplied by `factor[i]`."""

    shapes: Sequence[Noise]
    shape_of: Indices
    factor: Array

    def __len__(self) -> int:
        return len(self.factor)

    def noise(self, cell: int) -> Noise:
        return self.shapes[self.shape_of[cell]].scaled(self.factor[cell])

    def noises(self) -> list[Noise]:
        return [self.noise(cell) for cell in range(len(self))]

    def take(self, cells: Indices) -> "Cells":
        used, shape_of = np.unique(self.shape_of[cells], return_inverse=True)
        return Cells([self.shapes[i] for i in used], shape_of, self.factor[cells])


def single(noise: Noise) -> Cells:
    if not isinstance(noise, Noise):
        raise ValueError(f"noise must be a model such as ColoredNoise(), not {noise!r}.")
    return Cells([noise], np.zeros(1, dtype=np.intp), np.ones(1))


def as_axis(name: str, values: ArrayLike) -> Array:
    """The distinct values in order, with 0.30000000000000004 made 0.3 so that `sel` finds it."""
    axis = np.atleast_1d(as_array(name, values))
    if axis.ndim != 1:
        raise ValueError(f"{name} must be a list of numbers; found shape {axis.shape}.")
    limits.require(f"The number of values of {name}", len(axis), limits.GRID_CELLS)
    short = np.array([float(f"{value:.11g}") for value in axis.tolist()])
    axis = np.where(np.abs(short - axis) <= 1e-14 * np.abs(axis), short, axis)
    return axis[np.sort(np.unique(axis, return_index=True)[1])]


def sweep(noise: Noise, axes: Mapping[str, Array]) -> Cells:
    """Every combination of the axes' values, the last axis varying fastest."""
    check_axes(noise, {name: len(values) for name, values in axes.items()})
    if not axes:
        return single(noise)
    position = np.indices([len(values) for values in axes.values()]).reshape(len(axes), -1)
    shapes: list[dict[str, float]] = [{}]
    shape_of = np.zeros_like(position[0])
    factor: Array = np.ones(position.shape[1])
    for (name, values), index in zip(axes.items(), position, strict=True):
        if name == "sigma":
            noise.with_fields(sigma=values.min())  # refuses a negative one
            noise, factor = noise.with_fields(sigma=1.0), values[index]
        else:
            shapes = [shape | {name: value} for shape in shapes for value in values.tolist()]
            shape_of = shape_of * len(values) + index
    return Cells([noise.with_fields(**shape) for shape in shapes], shape_of, factor)


def check_axes(noise: Noise, sizes: Mapping[str, int]) -> None:
    single(noise)
    known = [field.name for field in fields(noise)]
    for name in sizes:
        if name not in known:
            raise ValueError(f"This noise has no {name} to sweep. It has {', '.join(known)}.")
        if np.ndim(getattr(noise, name)):
            raise ValueError(
                f"{name} cannot be swept while it holds several values. Give it one value"
                + (", and put the ratios in action_scale." if name == "sigma" else ".")
            )
    limits.require("The number of grid cells", prod(sizes.values()), limits.GRID_CELLS)


def stacked_shapes(
    problem: Problem, shapes: Sequence[Noise]
) -> Iterator[tuple[Indices, Covariance]]:
    """The covariances of additive models, without σ, in batches: (their positions, the batch)."""
    waiting: defaultdict[object, list[tuple[int, Covariance]]] = defaultdict(list)

    def release(structure: object) -> tuple[Indices, Covariance]:
        positions, covariances = zip(*waiting.pop(structure), strict=True)
        return np.array(positions), stack(covariances)

    for position, shape in enumerate(shapes):
        assert isinstance(shape, AdditiveNoise)
        shape.check(problem)
        covariance = shape.shape_covariance(problem)
        structure = covariance.structure()
        waiting[structure].append((position, covariance))
        if len(waiting[structure]) >= batch_size(problem, covariance):
            yield release(structure)
    for left in list(waiting):
        yield release(left)


def covariance_batches(problem: Problem, cells: Cells) -> Iterator[tuple[Indices, Covariance]]:
    """Batches of cells, with the covariance of ε that each would have at a `factor` of 1."""
    first = cells.shapes[0]
    assert isinstance(first, AdditiveNoise)
    for positions, shapes in stacked_shapes(problem, cells.shapes):
        members = np.flatnonzero(np.isin(cells.shape_of, positions))
        # The optimiser holds an inverse Hessian per cell and start.
        size = max(1, min(4 * batch_size(problem, shapes), 2**22 // problem.mask.size**2))
        scaled = shapes.scaled(first.amplitude(problem)[None])
        for batch in np.array_split(members, -(-len(members) // size)):
            yield batch, scaled.take(np.searchsorted(positions, cells.shape_of[batch]))


def batch_size(problem: Problem, covariance: Covariance) -> int:
    per_cell = problem.steps * problem.states * max(problem.states, problem.actions)
    return max(1, BATCH_NUMBERS // max(per_cell, covariance.values[0].size))
