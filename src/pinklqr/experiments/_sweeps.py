"""Experiments over a grid of the noise's settings, and those that are cut into parts."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from math import prod
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics.arrays import Array, Indices
from pinklqr.exact.families import evaluator
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._sizes import DOUBLE_MB, Size, cost_seconds, working_mb
from pinklqr.io.results import Dataset
from pinklqr.noise import KINDS, Noise
from pinklqr.noise.grid import NoiseGrid, as_axis, check_axes, sweep
from pinklqr.study.noise import noise_keys
from pinklqr.study.step import FromAbove
from pinklqr.study.values import Axis, count

MOST_PANELS = 12
MOST_JOBS = 1000


def axis_values(name: str, axis: Axis) -> Array:
    if isinstance(axis, list):
        return np.sort(as_axis(name, axis))
    values = np.linspace(axis["start"], axis["stop"], axis["num"])
    values[np.abs(values) < 1e-14 * np.abs(values).max()] = 0.0
    return np.sort(as_axis(name, values))


class SweepExperiment(SystemExperiment):
    default_points: ClassVar[int] = 3  # on each axis
    sweeps_sigma: ClassVar[bool] = True  # by default

    sweep: dict[str, Axis] | None = Field(
        default=None,
        max_length=2,
        description="One or two fields of the noise, each a list or {start, stop, num}.",
    )

    def with_defaults(self) -> Self:
        assert self.noise
        given = self.noise.given()
        axes = self.sweep
        if axes is None:
            ranges = KINDS[given["kind"]].shape_range | (
                {"sigma": (0.0, 1.0)} if self.sweeps_sigma else {}
            )
            axes = {
                name: {"start": start, "stop": stop, "num": self.default_points}
                for name, (start, stop) in ranges.items()
                if not np.ndim(given.get(name, 0))  # values per action are the user's, and are kept
            }
        # β comes first and σ last, however the study lists them.
        axes = dict(sorted(axes.items(), key=lambda axis: (axis[0] == "sigma", axis[0])))
        fixed = {k: v for k, v in given.items() if k not in axes or np.ndim(v)}
        return self.but(sweep=axes, noise=noise_keys(**fixed))

    def within_limits(self, section: Self, built: Self) -> Self:
        """The default range of σ ends where the worst of the sweep's noises does."""
        axes, given = self.sweep or {}, self.noise.given() if self.noise else {}
        if "sigma" in given or ("sigma" in axes and section.sweep is not None):
            return self
        noises = built.noise_models()
        factor = built.bearable_factor(noises[i] for i in {0, len(noises) // 2, -1})
        if isinstance(sigmas := axes.get("sigma"), dict):
            ends = {"start": sigmas["start"] * factor, "stop": sigmas["stop"] * factor}
            return self.but(sweep=axes | {"sigma": sigmas | ends})
        return self.but(noise=noise_keys(**given, sigma=factor))

    @cached_property
    def grid(self) -> Mapping[str, Array]:
        axes = self.sweep or {}
        check_axes(
            self.noise_model,
            {k: len(v) if isinstance(v, list) else v["num"] for k, v in axes.items()},
        )
        return {name: axis_values(name, axis) for name, axis in axes.items()}

    @cached_property
    def cells(self) -> NoiseGrid:
        return sweep(self.noise_model, self.grid)

    @property
    def point_count(self) -> int:
        return prod(map(len, self.grid.values()))

    @property
    def last_noise(self) -> Noise:
        return self.noise_model.with_fields(
            **{name: values[-1] for name, values in self.grid.items()}
        )

    @property
    def sharing(self) -> int:
        """How many cells share their work. Under additive noise, those that differ only in σ do."""
        return (
            len(self.grid.get("sigma", [1]))
            if evaluator(self.problem, self.noise_model).scales_with_variance
            else 1
        )

    def noise_models(self) -> list[Noise]:
        """Of a large sweep, the noises at its ends and evenly between."""
        some = {
            k: v[np.unique(np.linspace(0, len(v) - 1, 50, dtype=int))] for k, v in self.grid.items()
        }
        return list(sweep(self.noise_model, some).shapes)

    def size(self) -> Size:
        each = 2 * (cost_seconds(self.problem, self.last_noise) + 1e-4)
        working = working_mb(self.problem, [self.last_noise])
        return Size(
            each * self.point_count / self.sharing, working, 12 * DOUBLE_MB * self.point_count
        )


class ParallelSweep(SweepExperiment):
    """Work made of items that can run anywhere. No number depends on how they are shared out."""

    jobs: Annotated[int, count(1, MOST_JOBS)] | None = Field(
        default=None,
        description="Into how many jobs to split it; by default this follows the size of the work.",
    )
    part: SkipJsonSchema[Annotated[tuple[int, int] | None, FromAbove]] = None

    def item_count(self) -> int:
        raise NotImplementedError

    def solve(self, items: Indices) -> dict[str, Array]:
        """Arrays with one leading entry per item."""
        raise NotImplementedError

    def parts(self) -> list[Self]:
        """No parts if one job will do."""
        count = self.size().jobs(self.jobs)
        return [self.but(part=(i + 1, count)) for i in range(count)] if count > 1 else []

    def run_part(self) -> Dataset:
        import xarray

        (number, count), items = self.part or (1, 1), self.item_count()
        # Neighbours stay together, since they share work.
        mine = np.arange(items * (number - 1) // count, items * number // count)
        workers = min(self._threads, len(mine))
        if workers == 1:
            shares: Sequence[dict[str, Array]] = [self.solve(mine)]
        else:
            with ProcessPoolExecutor(workers) as pool:
                shares = list(pool.map(self.solve, np.array_split(mine, workers)))
        arrays = {name: np.concatenate([share[name] for share in shares]) for name in shares[0]}
        dims = {k: ["item", *(f"{k}_{i}" for i in range(1, v.ndim))] for k, v in arrays.items()}
        return xarray.Dataset({k: (dims[k], v) for k, v in arrays.items()}, {"item": mine})

    def solved(self) -> dict[str, Array]:
        """`solve` for every item: from the stored parts or, if there are none, done here."""
        import xarray

        whole = xarray.concat(self.stored(self.name()) or [self.run_part()], "item").sortby("item")
        if not np.array_equal(whole["item"], range(self.item_count())):
            raise ValueError("The parts do not add up. Run the same command again.")
        return {str(name): values.values for name, values in whole.data_vars.items()}
