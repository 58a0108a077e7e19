"""Experiments under many noises, on a grid or by name, and those that are split into jobs."""

import os
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from math import prod
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from pinklqr._numerics.arrays import Array, Indices
from pinklqr._numerics.processes import end_with
from pinklqr.exact.cost import evaluator
from pinklqr.experiments._base import OnEachSystem, SystemExperiment, error_prefix
from pinklqr.experiments._datasets import Result, Variables, with_risks
from pinklqr.experiments._sizes import Size, Workload
from pinklqr.io.results import Dataset, checksum
from pinklqr.model.problem import Problem
from pinklqr.noise import KINDS, Noise
from pinklqr.noise.grid import NoiseGrid, as_axis, check_axes, sweep
from pinklqr.study.noise import NoiseKeys, NoiseSettings, noise_keys
from pinklqr.study.values import Axis, FromAbove, Label, count

MOST_PANELS = 12
MOST_JOBS = 1000


def axis_values(name: str, axis: Axis) -> Array:
    """The sorted values of a list, or of {start, stop, num}."""
    if isinstance(axis, dict):
        axis = np.linspace(**axis)
        axis[np.abs(axis) < 1e-14 * np.abs(axis).max()] = 0.0
    return np.sort(as_axis(name, axis))


class NoiseSweep(OnEachSystem):
    """An experiment at each point of a grid over one or two fields of the noise."""

    default_points: ClassVar[int] = 3  # on each axis
    default_sigmas: ClassVar[Axis] = None  # the default axis of σ, if not that many from 0 to 1
    sweeps_sigma: ClassVar[bool] = True  # by default

    sweep: dict[str, Axis] | None = Field(
        default=None,
        max_length=2,
        description="One or two fields of the noise, each a list or `{start, stop, num}`.",
    )

    def with_defaults(self) -> Self:
        assert self.noise
        given = self.noise.given()
        axes = self._default_axes() if self.sweep is None else self.sweep
        # β comes first and σ last, however the study lists them.
        axes = dict(sorted(axes.items(), key=lambda axis: (axis[0] == "sigma", axis[0])))
        fixed = {key: value for key, value in given.items() if key not in axes or np.ndim(value)}
        return self.but(sweep=axes, noise=noise_keys(**fixed))

    def _default_axes(self) -> dict[str, Axis]:
        assert self.noise
        given, num = self.noise.given(), self.default_points
        axes = {
            name: {"start": start, "stop": stop, "num": num}
            for name, (start, stop) in KINDS[given["kind"]].shape_range.items()
        }
        if self.sweeps_sigma:
            axes["sigma"] = self.default_sigmas or {"start": 0.0, "stop": 1.0, "num": num}
        # A field with a value per action keeps those values.
        return {name: axis for name, axis in axes.items() if not np.ndim(given.get(name, 0))}

    @cached_property
    def grid(self) -> Mapping[str, Array]:
        axes = self.sweep or {}
        sizes = {
            k: len(axis) if isinstance(axis, list) else axis["num"] for k, axis in axes.items()
        }
        check_axes(self.noise_model, sizes)
        return {name: axis_values(name, axis) for name, axis in axes.items()}

    @cached_property
    def noise_grid(self) -> NoiseGrid:
        """The noise at each grid point, with the last axis varying fastest."""
        return sweep(self.noise_model, self.grid)

    @property
    def point_count(self) -> int:
        return prod(map(len, self.grid.values()))


class SweepExperiment(NoiseSweep, SystemExperiment):
    """A sweep on a linear model."""

    def with_safe_sigma(self, section: Self) -> Self:
        """Scales the default σ, or its default range, to suit the riskiest noise of the sweep."""
        assert self.noise
        axes = self.sweep or {}
        if "sigma" in self.noise.given() or "sigma" in (section.sweep or {}):
            return self
        noises = self.noise_models()
        factor = self.safe_factor(noises[i] for i in {0, len(noises) // 2, -1})
        if isinstance(sigmas := axes.get("sigma"), dict):
            ends = {"start": sigmas["start"] * factor, "stop": sigmas["stop"] * factor}
            return self.but(sweep=axes | {"sigma": sigmas | ends})
        return self.but(noise=self.noise.with_sigma(factor))

    @property
    def distinct_count(self) -> float:
        """How many points need work of their own. Where the cost is ∝ σ², one serves every σ."""
        shared = evaluator(self.problem.system, self.noise_model).scales_with_variance
        return self.point_count / (len(self.grid.get("sigma", [1])) if shared else 1)

    def noise_models(self) -> list[Noise]:
        """Of a large sweep, the noises at its ends and evenly between."""
        coarse = {
            name: axis[np.unique(np.linspace(0, len(axis) - 1, 50, dtype=int))]
            for name, axis in self.grid.items()
        }
        return list(sweep(self.noise_model, coarse).base_noises)

    def workload(self) -> Workload:
        return Workload(costs=2 * self.distinct_count, stored_numbers=2 * self.point_count)

    def size(self) -> Size:
        corner = {name: axis[-1] for name, axis in self.grid.items()}
        return self.workload().size(self.problem.system, [self.noise_model.with_fields(**corner)])

    @classmethod
    def standalone(cls, result: Result, problem: Problem) -> Dataset:
        """A result that was computed without a study, as a dataset that `plot` accepts."""
        env = problem.real_environment and problem.real_environment()
        dataset = with_risks(result, problem, env).to_dataset()
        return dataset.assign_attrs(experiment=cls.name, checksum=checksum(dataset))


class SplitIntoJobs(OnEachSystem):
    """Work on independent items, by default grid points. No number depends on the split."""

    jobs: Annotated[int, count(1, MOST_JOBS)] | None = Field(
        default=None,
        description="Into how many jobs to split it. Default: by the size of the work.",
    )
    part: SkipJsonSchema[Annotated[tuple[int, int] | None, FromAbove]] = None

    def item_count(self) -> int:
        return prod(map(len, self.grid.values()))

    def solve(self, items: Indices) -> dict[str, Array]:
        """Arrays with one leading entry per item."""
        raise NotImplementedError

    def parts(self) -> list[Self]:
        """The jobs into which it is split, or none if one job will do."""
        jobs = self.size().jobs(self.jobs)
        return [self.but(part=(i + 1, jobs)) for i in range(jobs)] if jobs > 1 else []

    def run_part(self) -> Dataset:
        (number, jobs), total = self.part or (1, 1), self.item_count()
        # Neighbours stay together, since they share work.
        items = np.arange(total * (number - 1) // jobs, total * number // jobs)
        variables: Variables = {
            name: (("item", *(f"{name}_{i}" for i in range(1, values.ndim))), values, {})
            for name, values in (self._solve_in_processes(items) | {"item": items}).items()
        }
        return Result(variables, {}).to_dataset()

    def solved(self) -> dict[str, Array]:
        """`solve` for every item: from the stored parts or, if there are none, done here."""
        items = np.arange(self.item_count())
        if not (parts := self.inputs_from(self.name)):
            return self._solve_in_processes(items)
        parts.sort(key=lambda part: int(part["item"][0]))
        arrays = _joined([{str(k): part[k].values for k in part.variables} for part in parts])
        if not np.array_equal(arrays.pop("item"), items):
            raise ValueError("The parts do not add up. Run the same command again.")
        return arrays

    def _solve_in_processes(self, items: Indices) -> dict[str, Array]:
        if (workers := min(self._threads, len(items))) == 1:
            return self.solve(items)
        with ProcessPoolExecutor(workers, initializer=end_with, initargs=(os.getpid(),)) as pool:
            # Without what it has cached, which may be a simulator that cannot be pickled.
            return _joined(list(pool.map(self.but().solve, np.array_split(items, workers))))


class ParallelSweep(SplitIntoJobs, SweepExperiment):
    """A sweep on a linear model that is split so."""


def _joined(shares: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([share[name] for share in shares]) for name in shares[0]}


COLORS = {f"β = {beta}": noise_keys(beta=float(beta)) for beta in (0, 1, 2)}
ADDITIVE = {
    "white": noise_keys("white"),
    "pink": COLORS["β = 1"],
    "red": COLORS["β = 2"],
    "Ornstein–Uhlenbeck": noise_keys("ou"),
}
EACH_STEP = {"parameter, every step": noise_keys("parameter", resample_every=1)}


class SchemeComparison(SystemExperiment):
    """An experiment on named noises. What a scheme leaves out comes from the section's noise."""

    schemes: dict[Label, NoiseSettings] | None = Field(
        default=None,
        min_length=1,
        max_length=MOST_PANELS,
        description="The noises to compare, by name.",
    )

    def default_schemes(self) -> dict[str, NoiseKeys]:
        """The study's own noise if it is not colored, and three colors."""
        assert self.noise
        kind = self.noise.given()["kind"]
        return ({} if kind == "colored" else {kind: self.noise}) | COLORS

    def with_defaults(self) -> Self:
        base, schemes = self.noise or noise_keys(), self.schemes or self.default_schemes()
        return self.but(schemes={k: keys.over(base) for k, keys in schemes.items()}, noise=None)

    def with_safe_sigma(self, section: Self) -> Self:
        """The schemes that have no σ all get the same one."""
        schemes = self.schemes or {}
        unset = [name for name, keys in schemes.items() if "sigma" not in keys.given()]
        sigma = self.safe_factor(self.named_noises[name] for name in unset)
        return self.but(schemes=schemes | {name: schemes[name].with_sigma(sigma) for name in unset})

    @cached_property
    def named_noises(self) -> dict[str, Noise]:
        return {name: keys.build() for name, keys in (self.schemes or {}).items()}

    def noise_models(self) -> list[Noise]:
        return list(self.named_noises.values())

    def check(self) -> None:
        super().check()
        for name, noise in self.named_noises.items():
            with error_prefix(f"schemes.{name}"):
                self.check_scheme(noise)

    def check_scheme(self, noise: Noise) -> None:
        """Raise ValueError for a noise that the experiment cannot take."""

    def workload(self) -> Workload:
        return Workload(searches=2 * len(self.named_noises))


class MatchedComparison(SchemeComparison):
    """A comparison that scales its schemes to equal power, cost or risk, so none inherits a σ."""

    ignores: ClassVar[tuple[str, ...]] = ("noise",)
    usual_schemes: ClassVar[dict[str, NoiseKeys]] = ADDITIVE | EACH_STEP

    def default_schemes(self) -> dict[str, NoiseKeys]:
        """The `usual_schemes`, less parameter noise if it has only a state of zero to act on."""
        start = [moment for moment in (self.s0_mean, self.s0_cov) if moment is not None]
        starts_at_zero = start and not any(map(np.any, start))
        return {
            name: keys
            for name, keys in self.usual_schemes.items()
            if not (starts_at_zero and keys.given()["kind"] == "parameter")
        }

    def with_safe_sigma(self, section: Self) -> Self:
        return self

    def check_scheme(self, noise: Noise) -> None:
        evaluator(self.problem.system, noise).require_effect()
