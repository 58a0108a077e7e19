"""The noises at the grid points of a sweep. Points that differ only in σ share their work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from pinklqr._numerics import limits
from pinklqr._numerics.arrays import Array, Indices, as_array
from pinklqr.noise import Noise


@dataclass(frozen=True)
class NoiseGrid:
    """Grid point i has the noise `base_noises[base_index[i]]`, with σ times `sigma_factor[i]`.

    Where σ is swept, the base noises have σ = 1, so that points which differ only in σ share work.
    """

    base_noises: Sequence[Noise]
    base_index: Indices
    sigma_factor: Array

    def __len__(self) -> int:
        return len(self.sigma_factor)

    def noise(self, point: int) -> Noise:
        return self.base_noises[self.base_index[point]].scaled(self.sigma_factor[point])

    def noises(self) -> list[Noise]:
        return [self.noise(point) for point in range(len(self))]

    def take(self, points: Indices) -> NoiseGrid:
        used, base_index = np.unique(self.base_index[points], return_inverse=True)
        return NoiseGrid([self.base_noises[i] for i in used], base_index, self.sigma_factor[points])


def single(noise: Noise) -> NoiseGrid:
    """The grid that has this one point."""
    if not isinstance(noise, Noise):
        raise ValueError(f"noise must be a model such as ColoredNoise(), not {noise!r}.")
    return NoiseGrid([noise], np.zeros(1, dtype=np.intp), np.ones(1))


def as_axis(name: str, values: ArrayLike) -> Array:
    """The distinct values in order, with 0.30000000000000004 made 0.3 so that `sel` finds it."""
    axis = np.atleast_1d(as_array(name, values))
    if axis.ndim != 1:
        raise ValueError(f"{name} must be a list of numbers; found shape {axis.shape}.")
    limits.require(f"The number of values of {name}", len(axis), limits.GRID_POINTS)
    rounded = np.array([float(f"{value:.11g}") for value in axis.tolist()])
    axis = np.where(np.abs(rounded - axis) <= 1e-14 * np.abs(axis), rounded, axis)
    return axis[np.sort(np.unique(axis, return_index=True)[1])]


def sweep(noise: Noise, axes: Mapping[str, Array]) -> NoiseGrid:
    """Every combination of the axes' values, the last axis varying fastest."""
    check_axes(noise, {name: len(values) for name, values in axes.items()})
    if not axes:
        return single(noise)
    position = np.indices([len(values) for values in axes.values()]).reshape(len(axes), -1)
    settings: list[dict[str, float]] = [{}]
    base_index = np.zeros_like(position[0])
    sigma_factor: Array = np.ones(position.shape[1])
    for (name, values), index in zip(axes.items(), position, strict=True):
        if name == "sigma":
            noise.with_fields(sigma=values.min())  # refuses a negative one
            noise, sigma_factor = noise.with_fields(sigma=1.0), values[index]
        else:
            settings = [others | {name: value} for others in settings for value in values.tolist()]
            base_index = base_index * len(values) + index
    return NoiseGrid([noise.with_fields(**keys) for keys in settings], base_index, sigma_factor)


def check_axes(noise: Noise, sizes: Mapping[str, int]) -> None:
    """Raise ValueError unless the noise can be swept over axes with these names and sizes."""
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
    limits.require("The number of grid points", prod(sizes.values()), limits.GRID_POINTS)
